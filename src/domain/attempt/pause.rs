//! Pauses, which keep queued attempts from launching.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Attempt;
use crate::domain::audit::NO_REASON;
use crate::domain::text::counted;

/// A pause of one server type, or with no type, of all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub server_type: Option<String>,
    pub by: String,
    pub at: Timestamp,
    pub reason: String,
    /// Set by hostgate after failures in a row, and not by an operator.
    #[serde(rename = "brake")]
    pub automatic: bool,
}

impl Pause {
    pub fn covers(&self, server_type: &str) -> bool {
        self.server_type
            .as_deref()
            .is_none_or(|paused| paused.to_lowercase() == server_type.to_lowercase())
    }

    /// An automatic pause lets a relaunch through, so that an operator can try a fix on one machine.
    pub fn holds(&self, server_type: &str, is_relaunch: bool) -> bool {
        self.covers(server_type) && !(self.automatic && is_relaunch)
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.server_type {
            Some(name) => write!(f, "{name} is paused")?,
            None => write!(f, "all launches are paused")?,
        }
        if !self.automatic {
            write!(f, " by {}", self.by)?;
        }
        if self.reason != NO_REASON {
            write!(f, ": {}", self.reason)?;
        }
        Ok(())
    }
}

/// Why the type of a `failed` attempt must be paused, if it must. A `limit` of zero means no limit.
pub fn automatic_pause_reason(failed: &Attempt, failures_in_a_row: u64, limit: u32) -> Option<String> {
    let cause = match &failed.fault {
        // A template that drops our limit must not get a second chance at the whole inventory.
        Some(fault) => fault.clone(),
        None if limit > 0 && failures_in_a_row >= limit.into() => {
            format!("{} failed in a row", counted(failures_in_a_row as usize, "job"))
        }
        None => return None,
    };
    Some(format!(
        "{cause}; fix the cause, then `hostgate resume {}`",
        failed.plan.server_type
    ))
}
