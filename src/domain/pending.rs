//! An action in another system, such as a cancel. It is saved before it is taken, so that its result reaches the audit
//! trail even after a crash.

use serde::{Deserialize, Serialize};

use super::audit::AuditAction;
use super::callback::{CallbackId, Source};
use super::host::{HostRecord, InventoryRef};
use super::job::JobId;
use super::launch::SentLaunch;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PendingActionId(pub i64);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingAction {
    pub by: String,
    pub reason: String,
    /// The process that is carrying it out. If there is none, or it has exited, any engine may look up the result.
    pub owner: Option<String>,
    /// The controller that its ids belong to.
    pub controller: Option<String>,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    /// The first cancel of an attempt's own job is saved on the attempt instead.
    Cancel {
        job: JobId,
        callback: Option<CallbackId>,
    },
    Relaunch {
        job: JobId,
    },
    Revoke {
        source: Source,
        name: String,
        fingerprint: String,
    },
    RemoveHosts(HostRemoval),
    Launch(SentLaunch),
    CreateInventory {
        name: String,
        organization: String,
    },
    /// The work of a command that writes its own audit entries. No other process can find out its result.
    Command {
        target: String,
        if_interrupted: AuditAction,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostRemoval {
    pub inventory: InventoryRef,
    pub hosts: Vec<HostToRemove>,
    /// The callback that needs the host's name. With none, this is a purge.
    pub replaced_for: Option<CallbackId>,
    /// Whether the hosts that a crash left in place are still to be removed.
    pub resume: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostToRemove {
    /// The host as it was when it was chosen for removal.
    pub record: HostRecord,
    pub why: String,
}

impl HostRemoval {
    pub fn records(&self) -> Vec<HostRecord> {
        self.hosts.iter().map(|host| host.record.clone()).collect()
    }
}
