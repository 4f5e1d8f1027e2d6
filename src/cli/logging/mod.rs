//! Where structured logs go: standard error for the service, a file for the console.

mod queue;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use queue::Queue;

use crate::config::Home;
use crate::domain::text::{counted, printable};
use crate::domain::time::until_next_second;
use crate::engine::Engine;

/// A log that has grown past this makes way for a new one. One old log is kept.
const LARGEST_LOG: u64 = 10 * 1024 * 1024;
/// How long a process that is ending waits for its last lines to be written.
const LONGEST_FLUSH: Duration = Duration::from_secs(2);

static QUEUE: Queue = Queue::new();

/// Queues each event as one line that cannot steer a terminal. The logger writes an event in one piece.
struct Lines;

impl Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        QUEUE.push(format!("{}\n", printable(String::from_utf8_lossy(event).trim_end())));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn start(json: bool, write: impl FnMut(&str) -> io::Result<()> + Send + 'static) {
    let logger = tracing_subscriber::fmt()
        .with_writer(|| Lines)
        .with_target(false)
        .log_internal_errors(false);
    let started = if json {
        logger.json().flatten_event(true).try_init()
    } else {
        logger.try_init()
    };
    // The only failure is that a logger is set already.
    if started.is_err() {
        return;
    }

    std::thread::spawn(move || QUEUE.drain(write));
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        flush();
        report(panic);
    }));
}

/// For a process that is about to end.
pub fn flush() {
    QUEUE.flush(LONGEST_FLUSH);
}

/// Keeps an alert up while lines are being dropped, until the engine closes.
pub fn alert_on_dropped_lines(engine: Arc<Engine>) {
    tokio::spawn(engine.closing().run_until_cancelled_owned(async move {
        let mut known = 0..=0;
        loop {
            tokio::time::sleep(until_next_second(Timestamp::now())).await;
            let dropped = QUEUE.dropped();
            if known.contains(&dropped) {
                continue;
            }

            let alert = format!(
                "the log cannot be written, and has lost {}; check what reads standard error, or the disk that \
                 holds the log. The audit trail is whole",
                counted(dropped as usize, "line")
            );
            engine.report("log", (dropped > 0).then_some(alert));
            // The alert is logged too, and the loss of that one line is no news.
            known = if dropped > 0 { dropped..=dropped + 1 } else { 0..=0 };
        }
    }));
}

pub fn to_stderr(json: bool) {
    start(json, |line| io::stderr().write_all(line.as_bytes()));
}

/// Opened for each line, since several consoles share the file and any of them may move it aside.
fn append(path: &Path, line: &str) -> io::Result<()> {
    if path.metadata().is_ok_and(|log| log.len() > LARGEST_LOG) {
        let _ = std::fs::rename(path, path.with_extension("log.old"));
    }
    File::options()
        .create(true)
        .append(true)
        .open(path)?
        .write_all(line.as_bytes())
}

/// Logs must never draw over the console, so with no file to write to there are none.
pub fn to_file(home: &Home) {
    let path = home.state_dir().join("hostgate.log");
    if home.prepare().is_ok() {
        start(true, move |line| append(&path, line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_outgrows_its_limit_starts_again_and_the_old_one_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("hostgate.log");
        File::create(&path).unwrap().set_len(LARGEST_LOG).unwrap();
        append(&path, "last\n").unwrap();
        append(&path, "first\n").unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "first\n");
        assert_eq!(
            folder.path().join("hostgate.log.old").metadata().unwrap().len(),
            LARGEST_LOG + 5
        );
    }
}
