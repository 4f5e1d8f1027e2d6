//! Reports a stack job's output as it grows. It has a thread of its own, so that a stalled reader delays no work.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::task::JoinHandle;

use crate::app::Context;
use crate::domain::output;
use crate::stack::log::LogReader;

const POLL: Duration = Duration::from_millis(100);
/// A longer line is reported in pieces.
const MAX_LINE_BYTES: usize = 64 * 1024;

pub struct Echo {
    /// Dropping it tells the thread that the output is complete.
    running: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Echo {
    pub fn start(log: LogReader, context: Context) -> Self {
        let (running, ended) = mpsc::channel();
        let thread = tokio::task::spawn_blocking(move || {
            let mut log = BufReader::new(log);
            let mut line = Vec::new();
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                report_new_lines(&mut log, &mut line, &context);
            }
            report_new_lines(&mut log, &mut line, &context);
        });
        Self { running, thread }
    }

    /// Returns once the rest of the output is reported.
    pub async fn finish(self) {
        drop(self.running);
        let _ = self.thread.await;
    }
}

/// Between calls, `line` holds the start of a line that is not finished yet.
fn report_new_lines(log: &mut impl BufRead, line: &mut Vec<u8>, context: &Context) {
    loop {
        let room = (MAX_LINE_BYTES - line.len()) as u64;
        if log.by_ref().take(room).read_until(b'\n', line).is_err() {
            return;
        }
        if !line.ends_with(b"\n") && line.len() < MAX_LINE_BYTES {
            return;
        }

        let text = output::plain(&String::from_utf8_lossy(line));
        line.clear();

        // The tool prints every output as sensitive. The result shows those that are not.
        let text = text.trim_end();
        if text != "Outputs:" && !text.ends_with(" = <sensitive>") {
            context.output(text);
        }
    }
}
