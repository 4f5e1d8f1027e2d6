//! Writes the structured log: to standard error for `serve` and the commands, and to a file for the console.
//!
//! Code that logs only puts a line in a queue. One thread masks the secrets in each line and writes it.

mod level;
mod queue;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
pub use level::{is_debug, is_requested, read_level};
use queue::Queue;
use tracing::Dispatch;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;

use crate::app::Session;
use crate::config::Home;
use crate::domain::text::{counted, printable};
use crate::domain::time::until_next_second;
use crate::engine::Engine;
use crate::secrets::masking::mask;

/// A log file that has grown past this is renamed, and a new one is started. One old file is kept.
const MAX_FILE_BYTES: u64 = 10 * 1024 * 1024;
/// How long a process that is ending waits for its last lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static QUEUE: Queue = Queue::new();

/// Starts the log on standard error. Only the first call of this or `to_file` has an effect.
pub fn to_stderr(json: bool) {
    start(json, |line| io::stderr().write_all(line.as_bytes()));
}

/// Starts the log in the home's `hostgate.log`. If the home cannot be written, there is no log.
pub fn to_file(home: &Home) {
    let path = home.state_dir().join("hostgate.log");
    if home.prepare().is_ok() {
        start(true, move |line| append(&path, line));
    }
}

/// Waits briefly for the queued lines to be written. Call it before the process ends.
pub fn flush() {
    QUEUE.flush(FLUSH_TIMEOUT);
}

fn start(json: bool, mut write: impl FnMut(&str) -> io::Result<()> + Send + 'static) {
    // This fails only if the log has been started already.
    if tracing::dispatcher::set_global_default(logger(json, &QUEUE)).is_err() {
        return;
    }
    std::thread::spawn(move || QUEUE.drain(|event| write(&safe_line(event))));

    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        flush();
        report_panic(panic);
    }));
}

/// Formats each event, with the fields of the spans around it, and puts it in `queue`.
fn logger(json: bool, queue: &'static Queue) -> Dispatch {
    let filter = filter_fn(level::is_logged).with_max_level_hint(level::most_detailed());
    let filtered = tracing_subscriber::registry().with(filter);
    let format = tracing_subscriber::fmt::layer()
        .with_writer(move || QueueWriter(queue))
        .with_target(false)
        .log_internal_errors(false);

    if json {
        Dispatch::new(filtered.with(format.json().flatten_event(true)))
    } else {
        Dispatch::new(filtered.with(format))
    }
}

/// The formatter writes each event with one call, so each call becomes one line.
struct QueueWriter(&'static Queue);

impl Write for QueueWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.push(String::from_utf8_lossy(event).into_owned());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An event as one line that holds no secret and cannot steer a terminal.
fn safe_line(event: &str) -> String {
    format!("{}\n", printable(&mask(event.trim_end())))
}

/// Opens the file for each line, since several consoles share it and any of them may rename it.
fn append(path: &Path, line: &str) -> io::Result<()> {
    if path.metadata().is_ok_and(|log| log.len() > MAX_FILE_BYTES) {
        // On Windows a reader can prevent this. The file then grows by a line, and the next line tries again.
        let _ = std::fs::rename(path, path.with_extension("log.old"));
    }

    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(line.as_bytes())
}

/// If this process runs the home's engine, keeps an alert up for as long as log lines are being dropped.
pub fn alert_on_dropped_lines(session: &Session) {
    if let Some(engine) = session.held_engine() {
        let watch = watch_dropped_lines(engine.clone());
        tokio::spawn(engine.closing().run_until_cancelled_owned(watch));
    }
}

async fn watch_dropped_lines(engine: Arc<Engine>) {
    let mut reported = 0..=0;
    loop {
        tokio::time::sleep(until_next_second(Timestamp::now())).await;
        let dropped = QUEUE.dropped();
        if reported.contains(&dropped) {
            continue;
        }

        let alert = format!(
            "the log cannot be written, and has lost {}; check what reads standard error, or the disk that \
             holds the log. The audit trail has lost nothing",
            counted(dropped as usize, "line")
        );
        engine.set_alert("log", (dropped > 0).then_some(alert));
        // The alert is logged too. If that one line is dropped, it must not raise the alert again.
        reported = if dropped > 0 { dropped..=dropped + 1 } else { 0..=0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_outgrows_its_limit_starts_again_and_the_old_one_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("hostgate.log");
        File::create(&path).unwrap().set_len(MAX_FILE_BYTES).unwrap();
        append(&path, "last\n").unwrap();
        append(&path, "first\n").unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "first\n");
        assert_eq!(
            folder.path().join("hostgate.log.old").metadata().unwrap().len(),
            MAX_FILE_BYTES + 5
        );
    }

    /// The line that is written for a warning inside two spans.
    fn line_in_spans(json: bool, queue: &'static Queue) -> String {
        crate::secrets::masking::remember("the-log-\"password\"");
        tracing::dispatcher::with_default(&logger(json, queue), || {
            let _attempt = tracing::info_span!("attempt", callback = 12).entered();
            let _job = tracing::info_span!("job", job = "awx:103").entered();
            tracing::warn!(said = "bad the-log-\"password\"", "first\nsecond");
        });

        assert!(queue.has_lines());
        safe_line(&queue.next_line())
    }

    #[test]
    fn a_text_line_has_the_fields_of_its_spans_and_no_secret() {
        static TEXT: Queue = Queue::new();
        let line = line_in_spans(false, &TEXT);

        let expected = "WARN attempt{callback=12}:job{job=\"awx:103\"}: first second said=\"bad <hidden>\"\n";
        assert!(line.ends_with(expected), "{line}");
    }

    #[test]
    fn a_json_line_has_the_fields_of_its_spans_and_no_secret() {
        static JSON: Queue = Queue::new();
        let line: serde_json::Value = line_in_spans(true, &JSON).parse().unwrap();

        assert_eq!(line["spans"][0]["callback"], 12);
        assert_eq!(line["spans"][1]["job"], "awx:103");
        assert_eq!(line["said"], "bad <hidden>");
    }
}
