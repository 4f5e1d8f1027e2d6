//! The rows that replies carry and `--json` prints. Their field names are a public contract.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ProofRow;
use super::{ExpectedAs, HandoverRow, Seen, Subject};
use crate::domain::access::Token;
use crate::domain::approvals::Approval;
use crate::domain::attempt::Pause;
use crate::domain::audit::AuditEntry;
use crate::domain::callback::{CallbackId, Cleanup, Detail, Source, State};
use crate::domain::choices::JobVariable;
use crate::domain::facts::MachineFacts;
use crate::domain::health::{Finding, Level};
use crate::domain::host::InventorySummary;
use crate::domain::job::{Backend, Job, JobId, JobInputs};
use crate::domain::job_report::WorkflowStep;
use crate::domain::mac::Mac;
use crate::domain::machine_notice::MachineNotice;
use crate::domain::outline::numbered;
use crate::domain::proof::ProofKind;
use crate::domain::shift::{Acknowledgement, KeptHost, Note};
use crate::domain::stages::StagePosition;
use crate::domain::text::joined;
use crate::domain::variables::Variables;
use crate::domain::warning::Warning;

/// A callback, as lists show it.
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
    /// The fingerprint of the key or request that waits at a gate.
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
    /// The same as `plan`, in full words.
    #[serde(default)]
    pub steps: Vec<String>,
    pub decided_by: Option<String>,
    pub cleanup: Option<Cleanup>,
    /// The stage that it has reached, if its type has several.
    #[serde(default)]
    pub stage: Option<StagePosition>,
    #[serde(default)]
    pub handover: Option<Box<HandoverRow>>,
    /// Set if it stands for an approval that a workflow waits for, and not for a machine.
    #[serde(default)]
    pub workflow_step: Option<Box<WorkflowStep>>,
    /// What the machine says about itself.
    #[serde(default)]
    pub facts: Box<MachineFacts>,
    #[serde(default)]
    pub expected: Option<Box<ExpectedAs>>,
    /// Whether it is an open call that fits no row, although there are expected lists.
    #[serde(default)]
    pub unexpected: bool,
    #[serde(default)]
    pub notices: Vec<MachineNotice>,
    /// The rule that matched it.
    #[serde(default)]
    pub rule: Option<String>,
    /// On what that rule matched, or why none did.
    #[serde(default)]
    pub rule_reason: Option<String>,
    /// Who has approved its plan.
    #[serde(default)]
    pub approvals: Vec<Approval>,
    /// Whether `approvals` has one approval, which waits for a second person's.
    #[serde(default)]
    pub needs_second_approver: bool,
    #[serde(default)]
    pub proofs: Vec<ProofRow>,
    /// Who has seen its failure.
    #[serde(default)]
    pub acknowledged: Option<Box<Acknowledgement>>,
    #[serde(default)]
    pub last_note: Option<Box<Note>>,
}

/// A callback, as `hostgate show` and the detail pane show it.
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
    /// What the job of the stage that it has reached is given.
    #[serde(default)]
    pub job_variables: Vec<JobVariable>,
}

/// What an approval or a relaunch would do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DecisionPreview {
    /// The callback concerned; none for a job that hostgate did not start.
    pub callback: Option<CallbackId>,
    pub server_type: Option<String>,
    pub plan: String,
    /// The same as `plan`, in full words, if that is a type's.
    #[serde(default)]
    pub steps: Vec<String>,
    pub inputs: JobInputs,
    pub warnings: Vec<Warning>,
    /// What the operator should know, but need not accept as a warning must be.
    pub notes: Vec<String>,
    pub seen: Seen,
    /// The same variables as in `inputs`, each with where it comes from.
    #[serde(default)]
    pub job_variables: Vec<JobVariable>,
    #[serde(default)]
    pub handover: Option<HandoverRow>,
    /// For a relaunch that skips the stages that are done, the step that it goes on from.
    #[serde(default)]
    pub goes_on_from: Option<String>,
}

/// What a cancel or a relaunch did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub id: Subject,
    pub callback: Option<CallbackId>,
    pub job: Option<JobId>,
    pub message: String,
    /// Nothing has been queued, because a second person must ask for the same relaunch.
    #[serde(default, skip_serializing_if = "crate::domain::is_default")]
    pub needs_second_approver: bool,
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
    /// Set while a workflow waits for a person.
    #[serde(default)]
    pub approval: Option<AwaitedApproval>,
}

/// An approval node that a workflow has reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AwaitedApproval {
    pub name: String,
    /// The callback to approve or deny.
    pub callback: CallbackId,
}

impl fmt::Display for AwaitedApproval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "needs approval: {} (callback {})", self.name, self.callback)
    }
}

impl JobRow {
    /// The STATE column.
    pub fn state(&self) -> String {
        match self.job.status {
            status if status.is_active() && self.cancelling => "cancelling".into(),
            status if status.is_active() && self.overdue => "overdue".into(),
            status => status.to_string(),
        }
    }

    /// The NOTE column: why it failed, the approval that it waits for, or the task that it is on.
    pub fn note(&self) -> Cow<'_, str> {
        match &self.approval {
            Some(approval) => approval.to_string().into(),
            None => self
                .job
                .reason
                .as_deref()
                .or(self.job.task.as_deref())
                .unwrap_or_default()
                .into(),
        }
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

impl LogLine {
    pub fn ending(&self) -> &'static str {
        if self.ends { "\n" } else { "" }
    }
}

/// A part of a job's output. Offsets count bytes of the whole output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogChunk {
    /// The last may be one that the job has not finished.
    pub lines: Vec<LogLine>,
    /// Where the last whole line ends, which is where the next read starts.
    pub next: u64,
    /// The length of the output so far.
    pub size: u64,
    /// The backend has more that is still being fetched.
    pub loading: bool,
    /// No more will come.
    pub complete: bool,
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
    /// What each stage after the first runs.
    #[serde(default)]
    pub then: Vec<String>,
    #[serde(default)]
    pub handover: Option<HandoverRow>,
    #[serde(default)]
    pub needs_two_approvers: bool,
    /// A machine needs a known proof of one of these kinds.
    #[serde(default)]
    pub require_proof: Vec<ProofKind>,
}

impl DecisionPreview {
    pub fn plan_in_words(&self) -> String {
        numbered(&self.steps).unwrap_or_else(|| self.plan.clone())
    }
}

impl TypeRow {
    /// The RUNS column.
    pub fn stages(&self) -> String {
        joined([&self.action].into_iter().chain(&self.then), " → ")
    }

    /// The NOTE column: why it is paused, or else its worst finding.
    pub fn note(&self) -> String {
        if let Some(pause) = &self.paused {
            return pause.to_string();
        }
        if self.health == Level::Ok {
            return String::new();
        }

        let worst = self.findings.iter().find(|finding| finding.status == self.health);
        worst.map(|finding| finding.message.clone()).unwrap_or_default()
    }
}

/// A type that has just been written to the config, with the results of its checks.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct AddedType {
    #[serde(flatten)]
    pub row: TypeRow,
    /// Whether it was written over a type of the same name.
    pub replaced: bool,
    /// The name of the provisioning inventory, if that was created.
    pub created_inventory: Option<String>,
    pub config: std::path::PathBuf,
}

impl AddedType {
    /// What was done, as in "created the inventory New and added type web".
    pub fn sentence(&self) -> String {
        let verb = if self.replaced { "replaced" } else { "added" };
        let added = format!("{verb} type {}", self.row.name);
        match &self.created_inventory {
            Some(inventory) => format!("created the inventory {inventory} and {added}"),
            None => added,
        }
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
    /// Identifies this very host. One that is made later under the same name has another id.
    pub id: String,
    pub name: String,
    pub inventory: String,
    pub action: PurgeAction,
    pub reason: String,
    pub last_active: Timestamp,
    /// Set while an operator keeps it.
    #[serde(default)]
    pub kept: Option<Box<KeptHost>>,
    /// The callback that added it.
    #[serde(default)]
    pub callback: Option<CallbackId>,
}

impl PurgeRow {
    /// Whether an operator keeps it, in words.
    pub fn keeping_sentence(&self) -> String {
        match &self.kept {
            Some(kept) => format!("{} is {kept}", self.name),
            None => format!("{} is no longer kept", self.name),
        }
    }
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
    /// What `Token::state` says, such as `active` or `revoked`.
    pub state: String,
}
