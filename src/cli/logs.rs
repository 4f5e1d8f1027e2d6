//! `logs`: a job's output.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;

use super::session::Session;
use super::{Exit, print};
use crate::api::LogReader;
use crate::domain::job::JobId;
use crate::domain::{Problem, Result, output};
use crate::platform;
use crate::protocol::{LogPlace, ReadLog, ShowCallback, Subject};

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

    /// Whether the job has ended and all its output is there. With --follow, waits until that is so.
    async fn is_complete(&self, session: &Session, job: JobId) -> Result<bool> {
        loop {
            let end = session
                .ask(ReadLog {
                    job,
                    place: LogPlace::From(u64::MAX),
                })
                .await?;
            if !end.loading && (end.complete || !self.follow) {
                return Ok(end.complete);
            }
            tokio::time::sleep(FOLLOW_POLL).await;
        }
    }

    /// Hands the output to `write` a stretch at a time, until that says that nobody is reading.
    async fn stream(&self, session: &Session, job: JobId, write: impl Fn(&str) -> Result<bool>) -> Result<()> {
        let colour = !session.options.json && std::io::stdout().is_terminal() && platform::wants_colour();
        let mut reader = LogReader::of(job);
        loop {
            let (stretch, mut text) = (reader.next(&session.client, self.follow).await?, String::new());
            for line in &stretch.lines {
                text += &if colour {
                    line.text.clone()
                } else {
                    output::plain(&line.text)
                };
                text += if colour && line.text.contains('\x1b') {
                    "\x1b[0m"
                } else {
                    ""
                };
                text += line.ending();
            }

            if !write(&text)? || stretch.caught_up && (stretch.complete || !self.follow) {
                return Ok(());
            }
            if stretch.caught_up {
                tokio::time::sleep(FOLLOW_POLL).await;
            }
        }
    }

    pub async fn run(self, session: &Session) -> Result<Exit> {
        let job = self.job(session).await?;
        if !session.options.json {
            return self.stream(session, job, print::raw).await.map(|()| Exit::Success);
        }

        // The output can be larger than memory, so the object is written around it as it comes.
        let complete = self.is_complete(session, job).await?;
        print::raw(&format!(
            "{{\n  \"complete\": {complete},\n  \"id\": \"{job}\",\n  \"output\": \""
        ))?;
        let write_unquoted = |text: &str| {
            let quoted = print::json_text(&text)?;
            print::raw(&quoted[1..quoted.len() - 1])
        };
        self.stream(session, job, write_unquoted).await?;
        print::raw("\"\n}\n").map(|_| Exit::Success)
    }
}
