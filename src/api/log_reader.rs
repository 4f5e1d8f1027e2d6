//! Reading a job's whole output, a stretch at a time.

use std::time::Duration;

use super::Client;
use crate::domain::Result;
use crate::domain::job::JobId;
use crate::protocol::{LogLine, LogPlace, ReadLog};

const WHILE_LOADING: Duration = Duration::from_millis(100);

pub struct LogReader {
    job: JobId,
    from: u64,
}

pub struct Stretch {
    /// None of these has been given before.
    pub lines: Vec<LogLine>,
    /// There is nothing more for now.
    pub caught_up: bool,
    /// The job has ended, and all its output is there.
    pub complete: bool,
}

impl LogReader {
    pub fn of(job: JobId) -> Self {
        Self { job, from: 0 }
    }

    /// An unfinished line comes again, so it is held back while the job may finish it and the caller `will_wait`.
    pub async fn next(&mut self, client: &Client, will_wait: bool) -> Result<Stretch> {
        let mut chunk = client
            .ask(ReadLog {
                job: self.job,
                place: LogPlace::From(self.from),
            })
            .await?;
        let has_moved = std::mem::replace(&mut self.from, chunk.next) != chunk.next;
        let caught_up = !chunk.loading && (!has_moved || chunk.next == chunk.size);
        if !has_moved && !caught_up {
            tokio::time::sleep(WHILE_LOADING).await;
        }
        let is_last = caught_up && (chunk.complete || !will_wait);
        if is_last {
            self.from = chunk.size;
        }
        chunk.lines.retain(|line| line.offset < chunk.next || is_last);
        Ok(Stretch {
            lines: chunk.lines,
            caught_up,
            complete: chunk.complete,
        })
    }
}
