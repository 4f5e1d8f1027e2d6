//! Printing a job's output as it grows, on a thread of its own, so that a reader who stalls holds up no work.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::task::JoinHandle;

use super::super::{Options, print};
use crate::domain::output;
use crate::stack::log::LogReader;

const PERIOD: Duration = Duration::from_millis(100);
/// A longer line is printed in pieces.
const LONGEST_LINE: usize = 64 * 1024;

pub struct Echo {
    /// Dropping it tells the thread that the output is complete.
    running: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

/// `line` holds the start of a line that is not finished yet.
fn print_new_lines(log: &mut impl BufRead, line: &mut Vec<u8>, options: &Options) {
    loop {
        let room = (LONGEST_LINE - line.len()) as u64;
        let is_read = log.by_ref().take(room).read_until(b'\n', line).is_ok();
        if !is_read || !(line.ends_with(b"\n") || line.len() == LONGEST_LINE) {
            return;
        }

        let text = output::plain(&String::from_utf8_lossy(&std::mem::take(line)));
        match text.trim_end() {
            // The tool hides every output, and the report shows those that it may.
            text if text == "Outputs:" || text.ends_with(" = <sensitive>") => {}
            text => print::progress_line(options, text),
        }
    }
}

impl Echo {
    pub fn start(log: LogReader, options: Options) -> Self {
        let (running, ended) = mpsc::channel();
        let thread = tokio::task::spawn_blocking(move || {
            let mut log = BufReader::new(log);
            let mut line = Vec::new();
            while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                print_new_lines(&mut log, &mut line, &options);
            }
            print_new_lines(&mut log, &mut line, &options);
        });
        Self { running, thread }
    }

    /// Returns once the rest is printed.
    pub async fn finish(self) {
        drop(self.running);
        let _ = self.thread.await;
    }
}
