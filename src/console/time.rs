//! Shows times and ages to the operator.

use std::cell::Cell;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::style::{Text, plain};
use crate::domain::time::{age, elapsed};

/// The engine's time at the latest event, and the time zone that the operator reads it in.
#[derive(Debug, Clone)]
pub struct DisplayClock {
    pub now: Timestamp,
    pub zone: TimeZone,
    /// For a file that is read later, in which an age would mean nothing.
    is_exact: bool,
    /// Whether an age in seconds has been shown, so that the screen must be drawn again each second.
    pub has_shown_seconds: Cell<bool>,
}

impl DisplayClock {
    pub fn new(now: Timestamp, zone: TimeZone) -> Self {
        Self {
            now,
            zone,
            is_exact: false,
            has_shown_seconds: Cell::new(false),
        }
    }

    pub fn with_exact_times(&self) -> Self {
        Self {
            is_exact: true,
            ..self.clone()
        }
    }

    /// How long ago `then` was, such as `3m`.
    pub fn age(&self, then: Timestamp) -> Text {
        if self.is_exact {
            return plain(self.format(then));
        }
        self.has_shown_seconds
            .update(|shown| shown || self.seconds_since(then) < 60);
        plain(age(then, self.now))
    }

    pub fn seconds_since(&self, then: Timestamp) -> u64 {
        elapsed(then, self.now).as_secs()
    }

    /// The time of day, with the date if that is not today's.
    pub fn format(&self, time: Timestamp) -> String {
        if self.is_exact {
            return format!("{time:.0}");
        }
        let local = time.to_zoned_datetime(self.zone.clone());
        let today = self.now.to_zoned_datetime(self.zone.clone()).date();
        let pattern = if local.date() == today {
            "%H:%M:%S"
        } else {
            "%b %d %H:%M"
        };
        local.strftime(pattern).to_string()
    }
}
