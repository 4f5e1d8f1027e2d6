//! Where structured logs go: standard error for the service, a file for the console.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use crate::config::Home;
use crate::domain::text::printable;

/// A log that has grown past this makes way for a new one. One old log is kept.
const LARGEST_LOG: u64 = 10 * 1024 * 1024;

/// Hands on each event as one line that cannot steer a terminal. The logger writes an event in one piece.
struct Lines<F>(F);

impl<F: FnMut(&str) -> io::Result<()>> Write for Lines<F> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", printable(String::from_utf8_lossy(event).trim_end()));
        self.0(&line).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn start(json: bool, write: impl FnMut(&str) -> io::Result<()> + Send + 'static) {
    let logger =
        tracing_subscriber::fmt().with_writer(Mutex::new(Lines(write))).with_target(false).log_internal_errors(false);
    // The only failure is that a logger is set already.
    let _ = if json { logger.json().flatten_event(true).try_init() } else { logger.try_init() };
}

pub fn to_stderr(json: bool) {
    start(json, |line| io::stderr().write_all(line.as_bytes()));
}

/// Opened for each line, since several consoles share the file and any of them may move it aside.
fn append(path: &Path, line: &str) -> io::Result<()> {
    if path.metadata().is_ok_and(|log| log.len() > LARGEST_LOG) {
        let _ = std::fs::rename(path, path.with_extension("log.old"));
    }
    File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())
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
        assert_eq!(folder.path().join("hostgate.log.old").metadata().unwrap().len(), LARGEST_LOG + 5);
    }
}
