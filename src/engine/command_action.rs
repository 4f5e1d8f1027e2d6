//! The audit entries of a command that works beside the engine, such as `stack`. Its result gets on record even if it
//! is killed.

use super::locks::Owner;
use crate::config::Home;
use crate::domain::Result;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::pending::{Action, PendingAction, PendingActionId};
use crate::platform;
use crate::store::{Db, Store};

/// Records that the command behind this action stopped before it had a result.
pub(super) fn record_interruption(db: &Db, id: PendingActionId) -> Result<()> {
    let Some(PendingAction {
        action: Action::Command { target, if_interrupted },
        ..
    }) = db.pending_action(id)?
    else {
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
    _owner: Owner,
}

impl CommandAction {
    /// Writes the first entry. If this process dies, the next engine or such command writes `if_interrupted`.
    pub async fn begin(
        home: &Home,
        store: Store,
        target: String,
        first: (AuditAction, String),
        if_interrupted: AuditAction,
    ) -> Result<Self> {
        let owner = Owner::new(home)?;
        let mut orphans = store.read(|db| db.pending_actions()).await?;
        orphans.retain(|(_, pending)| pending.owner.as_ref().is_none_or(|id| !owner.is_alive(id)));

        let (deed, reason) = first;
        let action = Action::Command {
            target: target.clone(),
            if_interrupted,
        };
        let pending = PendingAction {
            by: platform::user_name(),
            reason,
            owner: Some(owner.id.clone()),
            controller: None,
            action,
        };
        let subject = target.clone();
        let save = move |db: &Db| {
            orphans
                .into_iter()
                .try_for_each(|(id, _)| record_interruption(db, id))?;
            db.audit(&pending.by, deed, &subject, &pending.reason)?;
            db.add_pending_action(&pending)
        };

        let id = store.write(save).await?;
        Ok(Self {
            store,
            id,
            target,
            _owner: owner,
        })
    }

    /// Writes an entry for a step on the way.
    pub async fn note(&self, deed: AuditAction, reason: String) -> Result<()> {
        let target = self.target.clone();
        self.store
            .write(move |db| db.audit(&platform::user_name(), deed, &target, &reason))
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
