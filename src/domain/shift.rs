//! What one shift leaves on record for the next: notes, acknowledgements, kept hosts and past alerts.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Someone has seen a failure, so it no longer needs attention.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Acknowledgement {
    pub by: String,
    pub at: Timestamp,
    pub note: Option<String>,
}

impl fmt::Display for Acknowledgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "acknowledged by {}", self.by)?;
        self.note.iter().try_for_each(|note| write!(f, ": {note}"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub by: String,
    pub at: Timestamp,
    pub text: String,
}

/// A temporary host that sweeps, purges and later callbacks leave alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeptHost {
    pub name: String,
    pub inventory: String,
    pub by: String,
    pub at: Timestamp,
    /// With none, it is kept until someone lifts that.
    pub until: Option<Timestamp>,
    pub reason: Option<String>,
}

impl fmt::Display for KeptHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kept by {}", self.by)?;
        self.until.iter().try_for_each(|until| write!(f, " until {until:.0}"))?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

/// The topic of the alert that says that the controller is down.
pub const CONTROLLER_TOPIC: &str = "controller";

/// The time during which one alert was raised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AlertPeriod {
    pub topic: String,
    /// What it said at its start.
    pub message: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}
