//! One file for each kind of row: its columns, its order, and what the panel says of it.

mod audit;
pub mod callbacks;
mod cleanup;
mod inventories;
pub mod jobs;
mod types;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::keys::Place;
use super::style::{Text, Tone};
use crate::domain::time::{age, elapsed};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum View {
    Callbacks,
    Jobs,
    Inventories,
    Types,
    Cleanup,
    Audit,
}

impl View {
    pub fn place(self) -> Place {
        match self {
            Self::Callbacks => Place::Callbacks,
            Self::Jobs => Place::Jobs,
            Self::Inventories => Place::Inventories,
            Self::Types => Place::Types,
            Self::Cleanup => Place::Cleanup,
            Self::Audit => Place::Audit,
        }
    }
}

/// The time as the engine has it, and the zone that the operator reads it in.
#[derive(Debug, Clone)]
pub struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl Clock {
    pub fn age(&self, then: Timestamp) -> Text {
        Tone::Plain.text(age(then, self.now))
    }

    pub fn seconds_since(&self, then: Timestamp) -> u64 {
        elapsed(then, self.now).as_secs()
    }

    /// The time of day, with the date if that is not today's.
    pub fn stamp(&self, time: Timestamp) -> String {
        let local = time.to_zoned_datetime(self.zone.clone());
        let is_today = local.date() == self.now.to_zoned_datetime(self.zone.clone()).date();
        local
            .strftime(if is_today { "%H:%M:%S" } else { "%b %d %H:%M" })
            .to_string()
    }
}
