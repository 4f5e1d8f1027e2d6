//! Reads a job's whole output, for `hostgate logs` and for the console's key that saves it to a file.

use std::path::PathBuf;
use std::time::Duration;

use super::console_files::Export;
use crate::api::{Client, LogReader};
use crate::domain::job::JobId;
use crate::domain::{Problem, Result, output};
use crate::protocol::{LogLine, LogPlace, ReadLog, ShowCallback, Subject};

const FOLLOW_POLL: Duration = Duration::from_millis(250);
const RESET_COLOUR: &str = "\x1b[0m";

/// The job that `subject` means. For a callback, that is its latest job.
pub async fn find_job(client: &Client, subject: Subject) -> Result<JobId> {
    let id = match subject {
        Subject::Job(job) => return Ok(job),
        Subject::Callback(id) => id,
    };

    let detail = client
        .ask(ShowCallback { id })
        .await
        .map_err(|problem| Subject::or_a_job(id, problem))?;
    detail.row.jobs.last().copied().ok_or_else(|| {
        Problem::refused(format!(
            "callback {id} has no job; for a job, write its id as awx:{id} or local:{id}"
        ))
    })
}

pub struct JobOutput<'a> {
    pub client: &'a Client,
    pub job: JobId,
    /// Whether to keep reading until the job ends.
    pub follow: bool,
    pub keep_colour: bool,
}

impl JobOutput<'_> {
    /// Whether the job has ended and all its output is there. With `follow`, waits until that is so.
    pub async fn is_complete(&self) -> Result<bool> {
        loop {
            let read_end = ReadLog {
                job: self.job,
                place: LogPlace::From(u64::MAX),
            };
            let end = self.client.ask(read_end).await?;
            if !end.loading && (end.complete || !self.follow) {
                return Ok(end.complete);
            }
            tokio::time::sleep(FOLLOW_POLL).await;
        }
    }

    /// Passes the output to `write` in pieces. `write` returns false to stop early.
    pub async fn stream(&self, mut write: impl FnMut(&str) -> Result<bool>) -> Result<()> {
        let mut reader = LogReader::of(self.job);
        loop {
            let chunk = reader.next(self.client, self.follow).await?;
            if !write(&self.text_of(&chunk.lines))? {
                return Ok(());
            }

            if chunk.caught_up {
                if chunk.complete || !self.follow {
                    return Ok(());
                }
                tokio::time::sleep(FOLLOW_POLL).await;
            }
        }
    }

    fn text_of(&self, lines: &[LogLine]) -> String {
        let mut text = String::new();
        for line in lines {
            if self.keep_colour {
                text += &line.text;
                if line.text.contains('\x1b') {
                    text += RESET_COLOUR;
                }
            } else {
                text += &output::plain(&line.text);
            }
            text += line.ending();
        }
        text
    }
}

/// Writes the output so far to a new file in the current folder, and returns its path.
pub async fn save_to_file(client: Client, job: JobId) -> Result<PathBuf> {
    let mut file = Export::start(&format!("{}-{}", job.backend, job.number), "log")?;
    let output = JobOutput {
        client: &client,
        job,
        follow: false,
        keep_colour: false,
    };
    output.stream(|text: &str| file.append(text).map(|()| true)).await?;
    file.finish()
}
