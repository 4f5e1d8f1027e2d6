//! Audit entries for a command that works without an engine, such as `stack`. A killed one still gets a result.

use std::sync::Arc;

use crate::clock::Clock;
use crate::config::Home;
use crate::domain::Result;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::pending::{Action, PendingAction, PendingActionId};
use crate::engine::locks::ProcessLock;
use crate::engine::services::Liveness;
use crate::platform;
use crate::store::{Db, Store};

/// Records that the command behind this action stopped before it had a result.
pub(super) fn record_interruption(db: &Db, id: PendingActionId) -> Result<()> {
    let Some(Action::Command { target, if_interrupted }) = db.pending_action(id)?.map(|pending| pending.action) else {
        return Ok(());
    };
    db.drop_pending_action(id)?;
    db.audit(
        ENGINE,
        if_interrupted,
        &target,
        "interrupted: hostgate stopped before it recorded a result",
    )
}

pub struct CommandAction {
    store: Store,
    id: PendingActionId,
    target: String,
    /// Shows other processes that this one is alive.
    _process: Arc<dyn Liveness>,
}

impl CommandAction {
    /// Writes the first entry. If this process dies, the next engine or such command writes `if_interrupted`.
    pub async fn begin(
        home: &Home,
        store: Store,
        target: String,
        (first_entry, reason): (AuditAction, String),
        if_interrupted: AuditAction,
    ) -> Result<Self> {
        let process = Arc::new(ProcessLock::new(home, Clock::System)?).liveness_on(&store);
        let mut orphans = store.read(|db| db.pending_actions()).await?;
        orphans.retain(|(_, pending)| pending.owner.as_ref().is_none_or(|id| !process.is_alive(id)));

        let pending = PendingAction {
            by: platform::user_name(),
            reason,
            owner: Some(process.own_id()),
            controller: None,
            action: Action::Command {
                target: target.clone(),
                if_interrupted,
            },
        };
        let audit_target = target.clone();
        let save = move |db: &Db| {
            for (id, _) in orphans {
                record_interruption(db, id)?;
            }
            db.audit(&pending.by, first_entry, &audit_target, &pending.reason)?;
            db.add_pending_action(&pending)
        };

        let id = store.write(save).await?;
        Ok(Self {
            store,
            id,
            target,
            _process: process,
        })
    }

    /// Writes an entry for a step on the way.
    pub async fn note(&self, entry: AuditAction, reason: String) -> Result<()> {
        let target = self.target.clone();
        self.store
            .write(move |db| db.audit(&platform::user_name(), entry, &target, &reason))
            .await
    }

    pub async fn end(&self, result: AuditAction, reason: String) -> Result<()> {
        let id = self.id;
        let target = self.target.clone();

        let save = move |db: &Db| {
            db.drop_pending_action(id)?;
            db.audit(&platform::user_name(), result, &target, &reason)
        };
        self.store.write(save).await
    }
}
