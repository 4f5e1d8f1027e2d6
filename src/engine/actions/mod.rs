//! Actions in other systems. Each is saved before it is taken, so that its result gets on record whatever crashes.

mod command;
mod launch;
mod recovery;

use std::sync::Arc;

pub use self::command::CommandAction;
pub use self::launch::LaunchIntent;
pub use self::recovery::FinishRemoval;
use super::services::{CurrentConfig, Liveness, RetryingWriter, Services};
use crate::domain::Result;
use crate::domain::audit::{AuditAction, not_done};
use crate::domain::pending::{Action, PendingAction, PendingActionId};
use crate::store::{Db, Store};

pub struct Actions {
    store: Store,
    writer: RetryingWriter,
    config: Arc<CurrentConfig>,
    processes: Arc<dyn Liveness>,
}

impl Actions {
    pub fn new(services: &Services) -> Self {
        Self {
            store: services.store.clone(),
            writer: services.writer.clone(),
            config: services.config.clone(),
            processes: services.processes.clone(),
        }
    }

    /// The record of an action that this process is about to take. The caller saves it.
    pub fn pending(&self, by: &str, reason: &str, action: Action) -> PendingAction {
        PendingAction {
            by: by.into(),
            reason: reason.into(),
            owner: Some(self.processes.own_id()),
            controller: self.config.get().backends.controller_url(),
            action,
        }
    }

    /// Saves the action with an `intent` entry in the audit trail. Call this before taking it.
    pub async fn save_intent(&self, by: &str, reason: &str, action: Action) -> Result<PendingActionId> {
        let pending = self.pending(by, reason, action);
        let save = move |db: &Db| {
            let intent = format!("{}: {}", audit_action(&pending.action), pending.reason);
            audit(db, &pending, AuditAction::Intent, &intent)?;
            db.add_pending_action(&pending)
        };
        self.store.write(save).await
    }

    /// Records what came of an action. A success holds the reason for its audit entry.
    pub async fn save_result(&self, id: PendingActionId, result: Result<String>) -> Result<()> {
        let save = move |db: &Db| {
            let Some(pending) = db.pending_action(id)? else {
                return Ok(());
            };
            db.drop_pending_action(id)?;

            let action = audit_action(&pending.action);
            match result {
                Ok(reason) => audit(db, &pending, action, &reason),
                Err(problem) => audit(db, &pending, AuditAction::Error, &not_done(action, &problem)),
            }
        };
        self.writer.write(save).await
    }

    /// Leaves the action to whichever engine can next find out what came of it.
    pub async fn give_up_ownership(&self, id: PendingActionId) -> Result<()> {
        let release = move |db: &Db| match db.pending_action(id)? {
            Some(pending) => db.save_pending_action(id, &PendingAction { owner: None, ..pending }),
            None => Ok(()),
        };
        self.writer.write(release).await
    }
}

/// Writes an entry about the action, on its callback's timeline if it has one.
fn audit(db: &Db, pending: &PendingAction, entry: AuditAction, reason: &str) -> Result<()> {
    let target = match &pending.action {
        Action::Cancel { callback: Some(id), .. } if let Ok(callback) = db.callback(*id) => {
            return db.audit_callback(&pending.by, entry, &callback, reason);
        }
        Action::Cancel { job, .. } | Action::Relaunch { job } => job.to_string(),
        Action::Revoke { name, .. } | Action::Command { target: name, .. } => name.clone(),
        Action::CreateInventory { name, .. } => name.clone(),
        Action::RemoveHosts(removal) => removal.inventory.to_string(),
        Action::Launch(launch) => launch.template_name.clone(),
    };
    db.audit(&pending.by, entry, &target, reason)
}

/// The word for this action in the audit trail, once it has been done.
fn audit_action(action: &Action) -> AuditAction {
    match action {
        Action::Cancel { .. } => AuditAction::Cancel,
        Action::Relaunch { .. } => AuditAction::Relaunch,
        Action::Revoke { .. } => AuditAction::Revoke,
        Action::RemoveHosts(_) => AuditAction::Purge,
        Action::Launch(_) => AuditAction::Launch,
        Action::CreateInventory { .. } => AuditAction::CreateInventory,
        Action::Command { .. } => AuditAction::Done,
    }
}
