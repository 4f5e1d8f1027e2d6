//! Saving an action before it is taken and its result after, and finding out the result when a crash came between.

use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use super::command_action::record_interruption;
use crate::domain::Result;
use crate::domain::audit::AuditAction;
use crate::domain::job::JobStatus;
use crate::domain::pending::{Action, PendingAction, PendingActionId};
use crate::domain::{Problem, ProblemKind};
use crate::store::Db;

const LOOK_EVERY: Duration = Duration::from_secs(5);

/// Writes an entry about the action, on its callback's timeline if it has one.
fn write_entry(db: &Db, pending: &PendingAction, deed: AuditAction, reason: &str) -> Result<()> {
    let target = match &pending.action {
        Action::Cancel { callback: Some(id), .. } if let Ok(callback) = db.callback(*id) => {
            return db.audit_callback(&pending.by, deed, &callback, reason);
        }
        Action::Cancel { job, .. } | Action::Relaunch { job } => job.to_string(),
        Action::Revoke { name, .. } | Action::Command { target: name, .. } => name.clone(),
        Action::RemoveHosts(removal) => removal.inventory.to_string(),
    };
    db.audit(&pending.by, deed, &target, reason)
}

fn deed_of(action: &Action) -> AuditAction {
    match action {
        Action::Cancel { .. } => AuditAction::Cancel,
        Action::Relaunch { .. } => AuditAction::Relaunch,
        Action::Revoke { .. } => AuditAction::Revoke,
        Action::RemoveHosts(_) => AuditAction::Purge,
        Action::Command { .. } => AuditAction::Done,
    }
}

/// The reason of an `error` entry. After a fault that may pass, the other system may have acted all the same.
pub(super) fn not_done(deed: AuditAction, problem: &Problem) -> String {
    let outcome = if problem.kind == ProblemKind::Unavailable {
        "was not confirmed"
    } else {
        "was not done"
    };
    format!("{deed} {outcome}: {problem}")
}

impl Engine {
    pub(super) fn pending_action(&self, by: &str, reason: &str, action: Action) -> PendingAction {
        let owner = Some(self.owner.id.clone());
        PendingAction {
            by: by.into(),
            reason: reason.into(),
            owner,
            controller: self.setup().controller_url(),
            action,
        }
    }

    pub(super) async fn save_intent(&self, pending: PendingAction) -> Result<PendingActionId> {
        let save = move |db: &Db| {
            write_entry(
                db,
                &pending,
                AuditAction::Intent,
                &format!("{}: {}", deed_of(&pending.action), pending.reason),
            )?;
            db.add_pending_action(&pending)
        };
        self.store.write(save).await
    }

    /// Records what came of an action. A success gives the reason of its entry.
    pub(super) async fn save_result(&self, id: PendingActionId, result: Result<String>) -> Result<()> {
        let save = move |db: &Db| {
            let Some(pending) = db.pending_action(id)? else {
                return Ok(());
            };
            db.drop_pending_action(id)?;
            let deed = deed_of(&pending.action);
            match result {
                Ok(reason) => write_entry(db, &pending, deed, &reason),
                Err(problem) => write_entry(db, &pending, AuditAction::Error, &not_done(deed, &problem)),
            }
        };
        self.persist(save).await
    }

    /// Leaves it to whichever engine can next find out what came of the action.
    pub(super) async fn give_up_ownership(&self, id: PendingActionId) -> Result<()> {
        let release = move |db: &Db| match db.pending_action(id)? {
            Some(pending) => db.save_pending_action(id, &PendingAction { owner: None, ..pending }),
            None => Ok(()),
        };
        self.persist(release).await
    }

    pub(super) async fn finish_pending_actions_forever(self: Arc<Self>) {
        loop {
            let finished = self
                .watched("finishing interrupted actions", self.finish_pending_actions())
                .await;
            self.report_failure(
                "pending actions",
                "the result of an action is not on record yet",
                &finished,
            );
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Completes each action whose process has gone. One that cannot be completed now does not hold up the others.
    pub(super) async fn finish_pending_actions(&self) -> Result<()> {
        let mut first_failure = Ok(());
        for (id, pending) in self.store.read(|db| db.pending_actions()).await? {
            if pending.owner.as_ref().is_some_and(|owner| self.owner.is_alive(owner))
                || !self.take_action(id, &pending).await?
            {
                continue;
            }

            let finished = match self.finish_action(id, &pending).await {
                Err(problem) if !problem.is_retryable() => {
                    self.save_result(id, Err(Problem::unavailable(problem.message))).await
                }
                finished => finished,
            };
            if finished.is_err() {
                self.give_up_ownership(id).await?;
            }
            first_failure = first_failure.and(finished);
        }
        first_failure
    }

    /// Returns false if another engine took it first.
    async fn take_action(&self, id: PendingActionId, seen: &PendingAction) -> Result<bool> {
        let seen = seen.clone();
        let owner = Some(self.owner.id.clone());
        let take = move |db: &Db| {
            if db.pending_action(id)?.as_ref() != Some(&seen) {
                return Ok(false);
            }
            db.save_pending_action(id, &PendingAction { owner, ..seen })
                .map(|()| true)
        };
        self.store.write(take).await
    }

    async fn finish_action(&self, id: PendingActionId, pending: &PendingAction) -> Result<()> {
        let setup = self.setup();
        let interrupted =
            |state: String| Problem::unavailable(format!("hostgate stopped before it had an answer; {state}"));

        let result = match &pending.action {
            Action::RemoveHosts(removal) => return self.finish_removal(id, pending, removal).await,
            Action::Command { .. } => return self.persist(move |db| record_interruption(db, id)).await,
            Action::Relaunch { .. } => Err(interrupted("it may have started, so look at the jobs".into())),
            Action::Cancel { job, .. } => {
                setup.require_same_controller(pending.controller.as_ref())?;
                match setup.runner(job.backend)?.job(job.number).await?.status {
                    JobStatus::Canceled => Ok(pending.reason.clone()),
                    status => Err(interrupted(format!("{job} is {status}"))),
                }
            }
            Action::Revoke {
                source,
                name,
                fingerprint,
            } => match setup.gate(*source)?.admitted(name).await? {
                Some(held) if held == *fingerprint => Err(Problem::refused(format!("{source} still holds {held}"))),
                _ => Ok(format!("{source} {fingerprint}: {}", pending.reason)),
            },
        };
        self.save_result(id, result).await
    }
}
