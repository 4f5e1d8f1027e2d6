//! What the tests, the live suites and the benchmarks share. Each uses only a part of it.

#![allow(dead_code)]

pub mod awx;
pub mod database;
pub mod loopback;
pub mod netbox;
pub mod ports;
#[cfg(unix)]
pub mod postgres;
pub mod proofs;
pub mod puppet;
pub mod rack;
pub mod relay;
#[cfg(unix)]
pub mod replicas;
pub mod rig;
pub mod salt;
pub mod site;
// What Windows' pseudo-console sends is not what the program wrote.
#[cfg(unix)]
pub mod terminal;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Generous, since it is reached only when a test is about to fail.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// `HOSTGATE_PATIENCE` gives other seconds, for running tests that are expected to fail.
pub fn patience() -> Duration {
    static SECONDS: LazyLock<Option<u64>> = LazyLock::new(|| {
        std::env::var("HOSTGATE_PATIENCE")
            .ok()
            .map(|text| text.parse().expect("HOSTGATE_PATIENCE is whole seconds"))
    });
    SECONDS.map_or(PATIENCE, Duration::from_secs)
}

/// Tries `attempt` until it gives a value. Its error, on the last try, is the failure message.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if started.elapsed() > patience() => panic!("gave up waiting: {last}"),
            Err(_) => {
                std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(400)))
            }
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| if holds() { Ok(()) } else { Err(what.to_owned()) });
}

#[track_caller]
pub fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

/// One field of every row of a JSON list, as text.
pub fn column(rows: &serde_json::Value, field: &str) -> Vec<String> {
    let text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    rows.as_array()
        .expect("a list")
        .iter()
        .map(|row| text(&row[field]))
        .collect()
}
