//! `hostgate logs` prints a job's output.

use std::io::IsTerminal;

use clap::Args;

use crate::app::Session;
use crate::app::job_output::{self, JobOutput};
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::platform;
use crate::protocol::Subject;

/// Print a job's output
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate logs awx:103 -f")]
pub struct Logs {
    /// A job such as awx:103, or a callback's id for its latest job
    #[arg(value_name = "JOB")]
    subject: Subject,
    /// Keep printing until the job ends
    #[arg(short, long)]
    follow: bool,
}

impl EngineCommand for Logs {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let output = JobOutput {
            client: &session.client,
            job: job_output::find_job(&session.client, self.subject).await?,
            follow: self.follow,
            keep_colour: !options.json && std::io::stdout().is_terminal() && platform::wants_colour(),
        };

        if options.json {
            print_as_json(&output).await?;
        } else {
            output.stream(print::raw).await?;
        }
        Ok(Exit::Success)
    }
}

/// The output can be larger than memory, so the JSON object is written around it as it comes.
async fn print_as_json(output: &JobOutput<'_>) -> Result<()> {
    let complete = output.is_complete().await?;
    let job = output.job;
    print::raw(&format!(
        "{{\n  \"complete\": {complete},\n  \"id\": \"{job}\",\n  \"output\": \""
    ))?;

    let write_without_quotes = |text: &str| {
        let quoted = print::json_text(&text)?;
        print::raw(&quoted[1..quoted.len() - 1])
    };
    output.stream(write_without_quotes).await?;

    print::raw("\"\n}\n")?;
    Ok(())
}
