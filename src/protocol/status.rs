//! The engine's summary of itself, which also tells clients what to fetch again.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::access::Actor;
use crate::domain::attempt::Pause;
use crate::domain::callback::{CallbackId, Source};

/// A number for each topic, which changes when that topic's rows do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revisions {
    /// Changes when rows that a client holds may be wrong or gone: at a restart, a reload or retention.
    pub epoch: u64,
    /// Changes whenever a callback is added or changed.
    pub callbacks: u64,
    /// Grows with every audit entry, so it also tracks rows that change only by a recorded action, such as tokens.
    pub audit: u64,
    /// Changes whenever a known job does.
    pub jobs: u64,
    /// Changes when the jobs that an earlier run saved are replaced by the backend's own list.
    pub jobs_epoch: u64,
    /// Changes when this engine adds or removes a host. What others change on the controller does not count.
    pub hosts: u64,
    /// Changes when an expected list gains, loses or changes rows.
    #[serde(default)]
    pub expected: u64,
    /// Anything else in the status.
    pub status: u64,
}

/// The state of the connection to the controller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ControllerStatus {
    pub name: String,
    pub last_ok: Option<Timestamp>,
    pub problem: Option<String>,
    #[serde(default)]
    pub websocket: WebsocketState,
    #[serde(default)]
    pub url: Option<String>,
    /// Whether it is AAP 2.5 or later, whose web pages have other addresses.
    #[serde(default)]
    pub gateway: bool,
}

/// The controller's websocket, which wakes the polls.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "problem")]
pub enum WebsocketState {
    /// It is switched off, or has not been tried yet.
    #[default]
    Off,
    Open,
    Failed(String),
}

/// The address of the listener or of the operator API.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub bound: SocketAddr,
    pub url: String,
    pub fingerprint: Option<String>,
    /// The certificate in PEM, when it is a generated one that callers have to be given.
    pub generated_certificate: Option<String>,
}

/// Counts for each quarter of an hour, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub arrived: Vec<u64>,
    pub done: Vec<u64>,
    pub failed: Vec<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub pending: u64,
    pub queued: u64,
    pub running: u64,
    /// In the last 24 hours, and not acknowledged.
    pub failed: u64,
    /// In the last 24 hours.
    pub refused: u64,
    pub cleanup_pending: u64,
    /// Local jobs that would be interrupted if the engine stopped now.
    pub local_jobs: u64,
    pub active_jobs: u64,
}

/// One of the engines that share a store in PostgreSQL.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replica {
    pub name: String,
    pub leader: bool,
    /// Whether it is the one that gave this answer.
    pub answering: bool,
    pub version: String,
    pub started_at: Timestamp,
    /// Where it takes operators, if it does.
    pub api_url: Option<String>,
    /// Its own alerts. Those of all replicas are also in the status.
    pub alerts: Vec<String>,
}

impl Replica {
    pub fn role(&self) -> &'static str {
        if self.leader { "leader" } else { "follower" }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub now: Timestamp,
    pub revisions: Revisions,
    pub actor: Actor,
    /// False when a command answers for itself because no engine runs.
    pub engine_running: bool,
    pub listener: Option<Endpoint>,
    pub api: Option<Endpoint>,
    pub controller: Option<ControllerStatus>,
    pub counts: Counts,
    pub pauses: Vec<Pause>,
    /// Faults that need an operator, such as a bad config or a listener that could not start.
    pub alerts: Vec<String>,
    pub types: Vec<String>,
    /// The types that are only for the machines of one gate.
    #[serde(default)]
    pub type_gates: BTreeMap<String, Source>,
    pub activity: Activity,
    /// The pending callback that arrived last.
    #[serde(default)]
    pub newest_pending: Option<CallbackId>,
    /// By name. It is empty with SQLite.
    #[serde(default)]
    pub replicas: Vec<Replica>,
}
