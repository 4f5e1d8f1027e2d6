//! Where structured logs go: standard error for the service, a file for the console.

use std::fs::File;

use crate::config::Home;

/// At start-up, a log that has grown past this makes way for a new one. One old log is kept.
const LARGEST_LOG: u64 = 10 * 1024 * 1024;

pub fn to_stderr(json: bool) {
    let logger = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    // The only failure is that a logger is set already.
    let _ = if json { logger.json().flatten_event(true).try_init() } else { logger.try_init() };
}

/// Logs must never draw over the console, so with no file to write to there are none.
pub fn to_file(home: &Home) {
    let path = home.state_dir().join("hostgate.log");
    if path.metadata().is_ok_and(|log| log.len() > LARGEST_LOG) {
        let _ = std::fs::rename(&path, path.with_extension("log.old"));
    }
    if let (Ok(()), Ok(file)) = (home.prepare(), File::options().create(true).append(true).open(path)) {
        let logger = tracing_subscriber::fmt().with_writer(file).with_target(false).log_internal_errors(false);
        let _ = logger.json().flatten_event(true).try_init();
    }
}
