//! Finds out what came of the actions whose process stopped before it saved their result.

use async_trait::async_trait;

use super::Actions;
use super::command::record_interruption;
use crate::domain::job::JobStatus;
use crate::domain::pending::{Action, HostRemoval, PendingAction, PendingActionId};
use crate::domain::{Problem, Result};
use crate::store::Db;

/// Clean-up goes on with an interrupted removal of hosts, since only it can remove them safely.
#[async_trait]
pub trait FinishRemoval: Sync {
    async fn finish_removal(&self, id: PendingActionId, pending: &PendingAction, removal: &HostRemoval) -> Result<()>;
}

impl Actions {
    /// Finishes each action whose process has gone. One that cannot be finished now does not hold up the others.
    pub async fn finish_interrupted(&self, cleanup: &dyn FinishRemoval) -> Result<()> {
        let all = self.store.read(|db| db.pending_actions()).await?;
        self.finish_each(all, cleanup).await
    }

    /// The same for launches alone.
    pub async fn finish_interrupted_launches(&self, cleanup: &dyn FinishRemoval) -> Result<()> {
        let mut all = self.store.read(|db| db.pending_actions()).await?;
        all.retain(|(_, pending)| matches!(pending.action, Action::Launch(_)));
        self.finish_each(all, cleanup).await
    }

    async fn finish_each(&self, all: Vec<(PendingActionId, PendingAction)>, cleanup: &dyn FinishRemoval) -> Result<()> {
        let mut first_failure = Ok(());

        for (id, pending) in all {
            let has_live_owner = pending
                .owner
                .as_ref()
                .is_some_and(|owner| self.processes.is_alive(owner));
            if has_live_owner || !self.take_ownership(id, &pending).await? {
                continue;
            }

            let finished = match self.finish(id, &pending, cleanup).await {
                // Its result can never be read, so the audit trail says that it was not confirmed.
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
    async fn take_ownership(&self, id: PendingActionId, seen: &PendingAction) -> Result<bool> {
        let seen = seen.clone();
        let owner = Some(self.processes.own_id());

        let take = move |db: &Db| {
            if db.pending_action(id)?.as_ref() != Some(&seen) {
                return Ok(false);
            }
            db.save_pending_action(id, &PendingAction { owner, ..seen })?;
            Ok(true)
        };
        self.store.write(take).await
    }

    /// Reads the other system back, and records what it shows.
    async fn finish(&self, id: PendingActionId, pending: &PendingAction, cleanup: &dyn FinishRemoval) -> Result<()> {
        let config = self.config.get();
        let backends = &config.backends;

        let result = match &pending.action {
            Action::RemoveHosts(removal) => return cleanup.finish_removal(id, pending, removal).await,
            Action::Launch(launch) => return self.finish_launch(id, pending, launch).await,
            Action::Command { .. } => return self.writer.write(move |db| record_interruption(db, id)).await,
            Action::Relaunch { .. } => Err(unanswered("it may have started, so look at the jobs")),
            Action::Cancel { job, .. } => {
                backends.require_same_controller(pending.controller.as_deref())?;
                match backends.runner(job.backend)?.job(job.number).await?.status {
                    JobStatus::Canceled => Ok(pending.reason.clone()),
                    status => Err(unanswered(&format!("{job} is {status}"))),
                }
            }
            Action::CreateInventory { name, organization } => {
                backends.require_same_controller(pending.controller.as_deref())?;
                if backends.require_controller()?.has_inventory(name, organization).await? {
                    Ok(pending.reason.clone())
                } else {
                    Err(unanswered("the controller shows no such inventory"))
                }
            }
            Action::Revoke {
                source,
                name,
                fingerprint,
            } => match backends.gate(*source)?.admitted(name).await? {
                Some(held) if held == *fingerprint => Err(Problem::refused(format!("{source} still holds {held}"))),
                _ => Ok(format!("{source} {fingerprint}: {}", pending.reason)),
            },
        };
        self.save_result(id, result).await
    }
}

fn unanswered(what_is_known: &str) -> Problem {
    Problem::unavailable(format!("hostgate stopped before it had an answer; {what_is_known}"))
}
