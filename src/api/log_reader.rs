//! Reads a job's whole output, one part at a time.

use std::time::Duration;

use super::Client;
use crate::domain::Result;
use crate::domain::job::JobId;
use crate::protocol::{LogLine, LogPlace, ReadLog};

/// How long to wait while the engine is still fetching output from the backend.
const LOADING_DELAY: Duration = Duration::from_millis(100);

pub struct LogReader {
    job: JobId,
    /// Where the next read starts.
    offset: u64,
}

/// The result of one read.
pub struct LogPart {
    /// The lines that no earlier read has returned.
    pub lines: Vec<LogLine>,
    /// Whether there is nothing more for now.
    pub caught_up: bool,
    /// Whether the job has ended, and the engine has all its output.
    pub complete: bool,
}

impl LogReader {
    pub fn of(job: JobId) -> Self {
        Self { job, offset: 0 }
    }

    /// Reads on. A line that the job has not finished is left for a later read if the caller `will_wait` for the job.
    pub async fn next(&mut self, client: &Client, will_wait: bool) -> Result<LogPart> {
        let request = ReadLog {
            job: self.job,
            place: LogPlace::From(self.offset),
        };
        let mut chunk = client.ask(request).await?;

        let has_advanced = chunk.next != self.offset;
        let caught_up = !chunk.loading && (!has_advanced || chunk.next == chunk.size);
        if !has_advanced && !caught_up {
            tokio::time::sleep(LOADING_DELAY).await;
        }

        let is_last_read = caught_up && (chunk.complete || !will_wait);
        if is_last_read {
            self.offset = chunk.size;
        } else {
            self.offset = chunk.next;
            chunk.lines.retain(|line| line.offset < chunk.next);
        }

        Ok(LogPart {
            lines: chunk.lines,
            caught_up,
            complete: chunk.complete,
        })
    }
}
