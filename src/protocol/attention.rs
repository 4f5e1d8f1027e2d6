//! The rows of the console's first screen, and the results of a search for one machine and of an emergency stop.

use serde::{Deserialize, Serialize};

use super::{CallbackRow, Effect, ListSummary};
use crate::domain::Problem;
use crate::domain::attempt::Pause;
use crate::domain::callback::CallbackId;
use crate::domain::host::Host;

/// Of the callbacks in each state. The Callbacks view has the rest.
pub const MAX_ATTENTION_ROWS: usize = 200;

/// Why a row is on the first screen. The rows come in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Decision,
    /// It failed in the last week, and nobody has acknowledged that.
    Acknowledgement,
    /// Its job has run for longer than its type's time-out.
    Overdue,
    /// A list of which some machines have called, and others have not.
    Arrivals,
    /// It is queued or running, and needs nobody.
    InProgress,
    /// It ended a short while ago, and needs nobody.
    Ended,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttentionRow {
    Callback { need: Need, row: Box<CallbackRow> },
    List(Box<ListSummary>),
}

impl AttentionRow {
    pub fn need(&self) -> Need {
        match self {
            Self::Callback { need, .. } => *need,
            Self::List(_) => Need::Arrivals,
        }
    }
}

/// A place where a machine was found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FoundMachine {
    Host(Box<Host>),
    Callback(Box<CallbackRow>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stopped {
    pub message: String,
    /// The pauses now in force.
    pub pauses: Vec<Pause>,
    pub canceled: Vec<Effect>,
    /// These may still be running.
    pub not_canceled: Vec<NotCanceled>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NotCanceled {
    pub id: CallbackId,
    pub problem: Problem,
}
