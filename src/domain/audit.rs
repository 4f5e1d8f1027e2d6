//! The record of who did what. The entries of one callback are its timeline.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::callback::CallbackId;

/// The actor of what the engine does by itself.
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
    /// A key is to be let in when it arrives.
    Expect,
    /// A key or certificate was taken back.
    Revoke,
    /// Someone asked for an action in another system. A later entry says what came of it.
    Intent,
    /// An action was tried and not done, or its outcome is unknown.
    Error,
    /// An automatic approval was taken back before its launch.
    Hold,
    /// The store was replaced by a backup.
    Restore,
}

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

/// Calls that the listener turned away, counted by address and cause.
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
