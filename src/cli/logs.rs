//! `logs`: a job's output.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::session::Session;
use super::{Exit, print};
use crate::domain::job::JobId;
use crate::domain::{Problem, Result, output};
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
                let latest = session.ask(ShowCallback { id }).await?.row.jobs.pop();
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
        let colour = !json
            && std::io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let (mut from, mut collected) = (0, String::new());
        loop {
            let chunk = session.ask(ReadLog { job, place: LogPlace::From(from) }).await?;
            let caught_up = chunk.is_caught_up(from);
            let is_last = caught_up && (chunk.complete || !self.follow);
            let mut text = String::new();
            for line in chunk.new_lines(is_last) {
                text += &if colour { line.text.clone() } else { output::plain(&line.text) };
                text += if colour && line.text.contains('\x1b') { "\x1b[0m" } else { "" };
                text += line.ending();
            }
            if json {
                collected += &text;
            } else if !print::raw(&text)? {
                return Ok(Exit::Success);
            }
            if is_last {
                return if json {
                    print::json(&json!({"id": job, "output": collected, "complete": chunk.complete}))
                } else {
                    Ok(())
                }
                .map(|()| Exit::Success);
            }
            if caught_up {
                tokio::time::sleep(FOLLOW_POLL).await;
            }
            from = chunk.next;
        }
    }
}
