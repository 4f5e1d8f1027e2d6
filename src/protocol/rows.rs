//! The rows that replies carry and `--json` prints. Their field names are a public contract.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Seen, Subject};
use crate::domain::access::Token;
use crate::domain::attempt::Pause;
use crate::domain::audit::AuditEntry;
use crate::domain::callback::{CallbackId, Cleanup, Detail, Source, State};
use crate::domain::health::{Finding, Level};
use crate::domain::host::InventorySummary;
use crate::domain::job::{Backend, Job, JobId, JobInputs};
use crate::domain::mac::Mac;
use crate::domain::text::{clipped, counted, joined};
use crate::domain::time::age;
use crate::domain::variables::{self, Variables};
use crate::domain::warning::Warning;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallbackRow {
    pub id: CallbackId,
    pub source: Source,
    pub state: State,
    pub reason: Option<String>,
    pub server_type: Option<String>,
    pub mac: Option<Mac>,
    /// The address that a job connects to.
    pub ip: Option<IpAddr>,
    /// False when the caller named no address, and `ip` is the observed one.
    pub ip_claimed: bool,
    pub observed_ip: Option<IpAddr>,
    pub via: Option<IpAddr>,
    pub host_name: String,
    /// The name that the machine gave for itself.
    pub reported_name: Option<String>,
    /// Of the key or request that waits at a gate.
    #[serde(default)]
    pub fingerprint: Option<String>,
    #[serde(default)]
    pub details: Vec<Detail>,
    pub warnings: Vec<Warning>,
    pub jobs: Vec<JobId>,
    pub token: Option<String>,
    pub calls: u64,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub closed_at: Option<Timestamp>,
    pub previous: Option<CallbackId>,
    pub auto_approval: String,
    pub plan: Option<String>,
    pub decided_by: Option<String>,
    pub cleanup: Option<Cleanup>,
}

impl CallbackRow {
    /// Where it stands and why, as a command reports it.
    pub fn sentence(&self) -> String {
        let reason = self
            .reason
            .as_ref()
            .map(|reason| format!(": {reason}"))
            .unwrap_or_default();
        format!("{} {} {}{reason}", self.id, self.host_name, self.state)
    }

    /// What most needs saying about it, in a few words.
    pub fn note(&self) -> String {
        match &self.reason {
            _ if self.state == State::Pending && !self.warnings.is_empty() => {
                format!(
                    "! {}",
                    joined(self.warnings.iter().map(|warning| warning.code.label()), ", ")
                )
            }
            Some(reason) => reason.clone(),
            None => String::new(),
        }
    }

    /// Each of its `details` on a line.
    pub fn asks_for(&self) -> impl Iterator<Item = String> {
        self.details
            .iter()
            .map(|Detail { label, value }| format!("{label}: {value}"))
    }

    /// What it claims beside what we saw, as one labelled line.
    pub fn evidence(&self) -> (&'static str, String) {
        if let Some(fingerprint) = &self.fingerprint {
            return ("Fingerprint", fingerprint.clone());
        }
        let address = match (self.ip, self.observed_ip) {
            (Some(claimed), Some(seen)) if self.ip_claimed => format!("claims {claimed}, seen from {seen}"),
            (_, Some(seen)) => format!("claims no address, so {seen}, where it called from"),
            (Some(claimed), None) => format!("claims {claimed}"),
            (None, None) => "claims no address".to_owned(),
        };
        let via = self.via.map(|via| format!(" via {via}")).unwrap_or_default();
        let token = self.token.iter().map(|name| format!("token {name}"));
        let calls = counted(usize::try_from(self.calls).unwrap_or(usize::MAX), "call");
        (
            "Evidence",
            joined([address + &via].into_iter().chain(token).chain([calls]), " · "),
        )
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallbackDetail {
    #[serde(flatten)]
    pub row: CallbackRow,
    pub instance_id: Option<String>,
    pub ssh_host_keys: Vec<String>,
    pub variables: Variables,
    /// Other records with its MAC or address, newest first.
    pub related: Vec<CallbackRow>,
    pub timeline: Vec<AuditEntry>,
}

impl CallbackDetail {
    /// All that is known of it, as labelled lines for a person.
    pub fn facts(&self, now: Timestamp) -> Vec<(&'static str, String)> {
        let row = &self.row;
        let ago = |time: Timestamp| format!("{time:.0} ({} ago)", age(time, now));
        let state = joined([row.state.to_string()].into_iter().chain(row.reason.clone()), ": ");
        let mut facts = vec![
            ("Callback", format!("{} (source: {})", row.id, row.source)),
            ("State", state),
            ("Host", row.host_name.clone()),
        ];
        facts.extend(row.server_type.clone().map(|name| ("Type", name)));
        facts.extend(row.mac.as_ref().map(|mac| ("MAC", mac.to_string())));
        facts.extend([
            row.evidence(),
            ("First seen", ago(row.first_seen)),
            ("Last seen", ago(row.last_seen)),
        ]);
        facts.extend(row.asks_for().map(|detail| ("Asks for", detail)));
        facts.extend(row.reported_name.clone().map(|name| ("Own name", name)));
        facts.extend(self.instance_id.clone().map(|id| ("Instance", id)));
        facts.extend(self.ssh_host_keys.iter().map(|key| ("Host key", clipped(key, 100))));
        facts.extend(
            self.variables
                .iter()
                .map(|(name, value)| ("Variable", format!("{name} = {}", variables::shown(value)))),
        );
        facts.extend(
            row.warnings
                .iter()
                .map(|warning| ("Warning", format!("{}: {}", warning.code.label(), warning.message))),
        );
        facts.push(("Approval", row.auto_approval.clone()));
        facts.extend(row.plan.clone().map(|plan| ("Plan", plan)));
        facts.extend((!row.jobs.is_empty()).then(|| ("Jobs", joined(&row.jobs, ", "))));
        facts.extend(row.cleanup.map(|cleanup| ("Cleanup", cleanup.to_string())));
        facts.extend(self.related.iter().map(|other| {
            let place = other.ip.map(|ip| format!(" at {ip}")).unwrap_or_default();
            (
                "Related",
                format!(
                    "callback {}: {}{place}, {}, {} ago",
                    other.id,
                    other.host_name,
                    other.state,
                    age(other.first_seen, now)
                ),
            )
        }));
        facts
    }
}

/// What an approval or a relaunch would do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DecisionPreview {
    /// The callback concerned; none for a job that hostgate did not start.
    pub callback: Option<CallbackId>,
    pub server_type: Option<String>,
    pub plan: String,
    pub inputs: JobInputs,
    pub warnings: Vec<Warning>,
    /// Things that are no reason to hold back, but that the operator should know.
    pub notes: Vec<String>,
    pub seen: Seen,
}

/// What a cancel or a relaunch did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub id: Subject,
    pub callback: Option<CallbackId>,
    pub job: Option<JobId>,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PauseChange {
    pub message: String,
    /// The pauses now in force.
    pub pauses: Vec<Pause>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRow {
    #[serde(flatten)]
    pub job: Job,
    pub callback: Option<CallbackId>,
    pub server_type: Option<String>,
    /// A cancel was accepted, and the job has not stopped yet.
    pub cancelling: bool,
    /// Running for longer than its type's time-out.
    pub overdue: bool,
    /// Saved by an earlier run, and not yet confirmed by the backend.
    pub stale: bool,
}

impl JobRow {
    pub fn state(&self) -> String {
        match self.job.status {
            status if status.is_active() && self.cancelling => "cancelling".into(),
            status if status.is_active() && self.overdue => "overdue".into(),
            status => status.to_string(),
        }
    }

    pub fn note(&self) -> &str {
        self.job
            .reason
            .as_deref()
            .or(self.job.task.as_deref())
            .unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    pub offset: u64,
    /// It holds no control codes but tabs and colours.
    pub text: String,
    /// False for a piece of a very long line, and for a last line with no line end.
    pub ends: bool,
}

/// A stretch of a job's output. Offsets count bytes of the whole output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogChunk {
    /// The last may be one that the job has not finished.
    pub lines: Vec<LogLine>,
    /// Where the last whole line ends, and so where to read on.
    pub next: u64,
    pub size: u64,
    /// The backend has more that is still being fetched.
    pub loading: bool,
    /// No more will come.
    pub complete: bool,
}

impl LogLine {
    pub fn ending(&self) -> &'static str {
        if self.ends { "\n" } else { "" }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InventoryRow {
    #[serde(flatten)]
    pub summary: InventorySummary,
    /// Whether temporary hosts go here.
    pub provisioning: bool,
}

impl InventoryRow {
    pub fn purpose(&self) -> &'static str {
        if self.provisioning { "provisioning" } else { "" }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TypeRow {
    pub name: String,
    pub aliases: Vec<String>,
    pub backend: Backend,
    pub action: String,
    pub inventory: String,
    pub auto_approve: Vec<String>,
    pub timeout: String,
    pub paused: Option<Pause>,
    pub health: Level,
    pub findings: Vec<Finding>,
}

impl TypeRow {
    pub fn note(&self) -> String {
        let trouble = self
            .findings
            .iter()
            .find(|finding| finding.status == self.health && self.health != Level::Ok);
        let trouble = trouble.map(|finding| finding.message.clone());
        self.paused
            .as_ref()
            .map(Pause::to_string)
            .or(trouble)
            .unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PurgeAction {
    WouldRemove,
    Removed,
    Kept,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PurgeRow {
    /// Names this very host: another one made later under the same name has another id.
    pub id: String,
    pub name: String,
    pub inventory: String,
    pub action: PurgeAction,
    pub reason: String,
    pub last_active: Timestamp,
}

/// What must be typed to confirm a purge of this many hosts, if a plain yes is not enough.
pub fn confirmation_count(hosts: usize) -> Option<String> {
    const MANY: usize = 10;
    (hosts >= MANY).then(|| hosts.to_string())
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenRow {
    #[serde(flatten)]
    pub token: Token,
    pub state: String,
}
