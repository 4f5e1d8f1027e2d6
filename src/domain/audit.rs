//! The audit trail of who did what, the listener's refusals, and the notices that the webhook sends.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::callback::CallbackId;
use super::{Problem, ProblemKind};

/// The actor's name in an audit entry for something that the engine did by itself.
pub const ENGINE: &str = "hostgate";
/// Recorded for a decision that came without a reason.
pub const NO_REASON: &str = "no reason given";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditAction {
    Call,
    Approve,
    Deny,
    Expire,
    AddHost,
    ReplaceHost,
    Launch,
    Retry,
    Done,
    Fail,
    Cancel,
    Relaunch,
    RemoveHost,
    KeepHost,
    Purge,
    Pause,
    Resume,
    CreateToken,
    RevokeToken,
    ReloadConfig,
    /// A server type was written to the config, as a new one or over an old one.
    AddType,
    CreateInventory,
    /// A key is to be approved when it arrives at its gate.
    Expect,
    /// A Salt key or a Puppet certificate was revoked.
    Revoke,
    /// Someone asked for an action in another system. A later entry gives the result.
    Intent,
    /// An action was tried and not done, or its outcome is unknown.
    Error,
    /// An automatic approval was withdrawn before its launch.
    Hold,
    /// The store was replaced by a backup.
    Restore,
    /// A stage succeeded, and the plan has more steps.
    Stage,
    /// The lasting host was made or adopted, and read back.
    HandOver,
    /// A callback gave up its lasting name and its expected row.
    Release,
    /// An expected list was read from a file, or changed with its source.
    ImportList,
    RemoveList,
    /// A row of an expected list is awaited again.
    ResetRow,
    /// NetBox was told that a machine is done.
    WriteBack,
    /// Someone has seen a failure.
    Acknowledge,
    Note,
    /// A temporary host is spared from sweeps and purges.
    Keep,
    /// It is no longer spared.
    Unkeep,
    /// The controller stopped answering.
    Outage,
    OutageEnd,
    /// Any other alert was raised.
    Alert,
    AlertEnd,
    /// A replica became the leader.
    Lead,
    /// This store was made as a copy of another.
    CopyStore,
    /// An SSH host key that was trusted on first use is no longer on record.
    ForgetKey,
}

/// The reason of an `error` entry. If the other system was unavailable, it may have acted all the same.
pub fn not_done(action: AuditAction, problem: &Problem) -> String {
    let outcome = match problem.kind {
        ProblemKind::Unavailable => "was not confirmed",
        _ => "was not done",
    };
    format!("{action} {outcome}: {problem}")
}

/// One entry of the audit trail. The entries of one callback are its timeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub id: String,
    pub at: Timestamp,
    pub actor: String,
    pub action: AuditAction,
    pub target: String,
    pub callback: Option<CallbackId>,
    pub reason: String,
}

/// Calls that the listener refused, counted by address and cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub observed_ip: IpAddr,
    pub status: u16,
    pub reason: String,
    pub count: u64,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    TypePaused,
    JobFailed,
    HostWaiting,
    CleanupStuck,
}

/// Something that people should be told without watching the console.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub event: NoticeKind,
    pub at: Timestamp,
    pub callback: Option<CallbackId>,
    /// The host or the type.
    pub subject: String,
    pub message: String,
}
