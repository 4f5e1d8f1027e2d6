//! Arithmetic on times that cannot overflow, and durations in few letters, and times as operators type them.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::text::quoted;
use super::{Problem, Result};

/// Within these, no sum comes near the largest `Duration`, at which humantime panics.
const MAX_DURATION_BYTES: usize = 64;
const MAX_DURATION_DIGITS: usize = 11;

pub fn parse_duration(text: &str) -> Result<Duration> {
    let problem = || {
        Problem::invalid(format!(
            "{} is not a duration; write one like 90s, 30m, 24h or 7d",
            quoted(text)
        ))
    };
    let digits = |number: &str| number.bytes().filter(u8::is_ascii_digit).count();

    let has_long_number = text
        .split(char::is_alphabetic)
        .any(|number| digits(number) > MAX_DURATION_DIGITS);
    if has_long_number || text.len() > MAX_DURATION_BYTES {
        return Err(problem());
    }
    humantime::parse_duration(text.trim()).map_err(|error| problem().caused_by(error))
}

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

/// The start of a period that ends `now`: a duration, a time of day, a date, or both. With no offset it is in `zone`.
pub fn parse_since(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp> {
    let text = text.trim();
    let in_zone = |local: civil::DateTime| zone.to_timestamp(local).ok();
    let latest_time_of_day = || {
        let time = civil::Time::strptime("%H:%M", text)
            .or_else(|_| civil::Time::strptime("%T", text))
            .ok()?;
        let today = zone.to_datetime(now).date();
        let mut candidates = [today, today.yesterday().ok()?]
            .into_iter()
            .filter_map(|day| in_zone(day.to_datetime(time)));
        candidates.find(|start| *start <= now)
    };

    let start = parse_duration(text)
        .ok()
        .map(|duration| earlier(now, duration))
        .or_else(|| text.parse().ok())
        .or_else(|| in_zone(text.parse().ok()?))
        .or_else(latest_time_of_day);
    match start {
        Some(start) if start <= now => Ok(start),
        Some(_) => Err(Problem::invalid(format!(
            "{} is in the future; give an earlier time",
            quoted(text)
        ))),
        None => Err(Problem::invalid(format!(
            "{} is not a duration or a time; write one like 90m, 8h, 07:30, 2026-03-02 or 2026-03-02T07:30",
            quoted(text)
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_starts_at_a_duration_or_at_a_local_time() {
        let now = "2026-03-02T09:30:00Z".parse().unwrap();
        let since = |text| parse_since(text, now, &TimeZone::fixed(jiff::tz::offset(2))).map(|start| start.to_string());

        for (text, start) in [
            ("90m", "2026-03-02T08:00:00Z"),
            ("7:30", "2026-03-02T05:30:00Z"),
            ("22:00", "2026-03-01T20:00:00Z"),
            ("2026-03-01", "2026-02-28T22:00:00Z"),
            ("2026-03-01 12:00", "2026-03-01T10:00:00Z"),
            ("2026-03-01t12:00:00z", "2026-03-01T12:00:00Z"),
        ] {
            assert_eq!(since(text).unwrap(), start, "{text}");
        }
        assert!(since("2026-03-03").unwrap_err().message.contains("in the future"));
        assert!(since("8").unwrap_err().message.contains("not a duration or a time"));
    }
}
