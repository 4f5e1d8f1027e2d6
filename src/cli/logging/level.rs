//! Reads `HOSTGATE_LOG`, and decides which events and spans are logged.

use std::sync::OnceLock;

use tracing::{Level, Metadata};

use crate::domain::{Problem, Result};

const VARIABLE: &str = "HOSTGATE_LOG";
const DEFAULT: Level = Level::INFO;

/// Stays empty if the variable is not set.
static REQUESTED: OnceLock<Level> = OnceLock::new();

/// Reads the variable. Call it once, before anything is logged.
pub fn read_level() -> Result<()> {
    let text = std::env::var_os(VARIABLE).unwrap_or_default();
    if !text.is_empty() {
        let level = parse(&text.to_string_lossy())?;
        REQUESTED.get_or_init(|| level);
    }
    Ok(())
}

fn parse(text: &str) -> Result<Level> {
    match text.trim().to_ascii_lowercase().as_str() {
        "error" => Ok(Level::ERROR),
        "warn" => Ok(Level::WARN),
        "info" => Ok(Level::INFO),
        "debug" => Ok(Level::DEBUG),
        _ => Err(Problem::invalid(format!(
            "{VARIABLE} is \"{text}\", which is not a log level; set it to error, warn, info or debug"
        ))),
    }
}

/// Whether the operator has asked for a log. If not, only an engine that runs the queue writes one.
pub fn is_requested() -> bool {
    REQUESTED.get().is_some()
}

pub fn is_debug() -> bool {
    current() == Level::DEBUG
}

fn current() -> Level {
    REQUESTED.get().copied().unwrap_or(DEFAULT)
}

/// The most detailed level that `is_logged` accepts for anything.
pub fn most_detailed() -> Level {
    current().max(DEFAULT)
}

pub fn is_logged(metadata: &Metadata<'_>) -> bool {
    *metadata.level() <= limit(current(), metadata.target(), metadata.is_span())
}

/// The most detailed level to log from the module `target`. In `tracing`, a more detailed level is greater.
fn limit(requested: Level, target: &str, is_span: bool) -> Level {
    let is_ours = target.split("::").next() == Some(env!("CARGO_CRATE_NAME"));
    if !is_ours {
        // A library's debug events can hold headers and bodies, with secrets that we cannot recognise.
        return requested.min(DEFAULT);
    }

    // A span prints nothing by itself. It tells which callback or job a warning or an error is about.
    if is_span { requested.max(DEFAULT) } else { requested }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_levels_are_known_in_any_case_and_the_error_names_them() {
        assert_eq!(parse("DEBUG").unwrap(), Level::DEBUG);
        assert_eq!(parse("warn").unwrap(), Level::WARN);

        for text in ["trace", "1", "hostgate=debug"] {
            assert!(parse(text).unwrap_err().message.contains("error, warn, info or debug"));
        }
    }

    #[test]
    fn debug_is_only_for_our_own_events() {
        assert_eq!(limit(Level::DEBUG, "hostgate::engine", false), Level::DEBUG);
        assert_eq!(limit(Level::DEBUG, "hyper_util::client", false), Level::INFO);
        assert_eq!(limit(Level::DEBUG, "hostgate_plugin", true), Level::INFO);
    }

    #[test]
    fn a_quiet_log_keeps_our_spans_and_quietens_libraries_too() {
        assert_eq!(limit(Level::ERROR, "hostgate::engine", false), Level::ERROR);
        assert_eq!(limit(Level::ERROR, "hostgate::engine", true), Level::INFO);
        assert_eq!(limit(Level::ERROR, "zbus", false), Level::ERROR);
    }
}
