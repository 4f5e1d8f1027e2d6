//! Arithmetic on times that cannot overflow, and durations in few letters.

use std::time::Duration;

use jiff::Timestamp;

/// A duration in its largest unit: `12s`, `3m`, `5h`, `2d`.
pub fn brief(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Time since `then`; zero if the clocks disagree about the order.
pub fn elapsed(then: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(now.duration_since(then)).unwrap_or_default()
}

pub fn age(then: Timestamp, now: Timestamp) -> String {
    brief(elapsed(then, now))
}

pub fn until_next_second(now: Timestamp) -> Duration {
    Duration::from_secs(1).saturating_sub(Duration::from_nanos(now.subsec_nanosecond().unsigned_abs().into()))
}

pub fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

pub fn earlier(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_sub(by).unwrap_or(Timestamp::MIN)
}
