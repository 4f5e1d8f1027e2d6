//! `logs`: a job's output.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::session::Session;
use super::{Exit, print};
use crate::api::LogReader;
use crate::domain::job::JobId;
use crate::domain::{Problem, Result, output};
use crate::platform;
use crate::protocol::{ShowCallback, Subject};

const FOLLOW_POLL: Duration = Duration::from_millis(250);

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

impl Logs {
    async fn job(&self, session: &Session) -> Result<JobId> {
        match self.subject {
            Subject::Job(job) => Ok(job),
            Subject::Callback(id) => {
                let latest = session
                    .ask(ShowCallback { id })
                    .await
                    .map_err(|problem| Subject::or_a_job(id, problem))?
                    .row
                    .jobs
                    .pop();
                latest.ok_or_else(|| {
                    Problem::refused(format!(
                        "callback {id} has no job; for a job, write its id as awx:{id} or local:{id}"
                    ))
                })
            }
        }
    }

    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (job, json) = (self.job(session).await?, session.options.json);
        let colour = !json && std::io::stdout().is_terminal() && platform::wants_colour();
        let (mut reader, mut collected) = (LogReader::of(job), String::new());
        let complete = loop {
            let (stretch, mut text) = (reader.next(&session.client, self.follow).await?, String::new());
            for line in &stretch.lines {
                text += &if colour { line.text.clone() } else { output::plain(&line.text) };
                text += if colour && line.text.contains('\x1b') { "\x1b[0m" } else { "" };
                text += line.ending();
            }
            if json {
                collected += &text;
            } else if !print::raw(&text)? {
                return Ok(Exit::Success);
            }
            match stretch.caught_up {
                true if stretch.complete || !self.follow => break stretch.complete,
                true => tokio::time::sleep(FOLLOW_POLL).await,
                false => {}
            }
        };
        if json {
            print::json(&json!({"id": job, "output": collected, "complete": complete}))?;
        }
        Ok(Exit::Success)
    }
}
