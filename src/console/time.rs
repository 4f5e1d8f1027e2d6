//! Shows times and ages to the operator.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::style::{Text, plain};
use crate::domain::time::{age, elapsed};

/// The engine's time at the latest event, and the time zone that the operator reads it in.
#[derive(Debug, Clone)]
pub struct DisplayClock {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl DisplayClock {
    /// How long ago `then` was, such as `3m`.
    pub fn age(&self, then: Timestamp) -> Text {
        plain(age(then, self.now))
    }

    pub fn seconds_since(&self, then: Timestamp) -> u64 {
        elapsed(then, self.now).as_secs()
    }

    /// The time of day, with the date if that is not today's.
    pub fn format(&self, time: Timestamp) -> String {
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
