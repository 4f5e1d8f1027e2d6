//! Saves an operator's launch before it is sent, and then what came of it. A launch is never sent twice.

use std::time::Duration;

use super::{Actions, audit};
use crate::backends::Launched;
use crate::domain::audit::{AuditAction, ENGINE, not_done};
use crate::domain::job::{Job, JobId};
use crate::domain::launch::{LaunchRecord, SentLaunch};
use crate::domain::pending::{Action, PendingAction, PendingActionId};
use crate::domain::time::elapsed;
use crate::domain::{Code, Problem, Result};
use crate::store::Db;

/// A launch that got no answer may still be on its way into the controller, so its job is looked for this long.
const SEARCHED_FOR: Duration = Duration::from_secs(15 * 60);

pub enum LaunchIntent {
    Saved(PendingActionId),
    /// A launch with this marker was sent before.
    Repeated(LaunchRecord),
}

fn record_of(pending: &PendingAction, launch: &SentLaunch, job: Option<JobId>) -> LaunchRecord {
    LaunchRecord {
        by: pending.by.clone(),
        at: launch.at,
        controller: pending.controller.clone(),
        job,
    }
}

fn pending_launch(db: &Db, id: PendingActionId) -> Result<Option<(PendingAction, SentLaunch)>> {
    Ok(db.pending_action(id)?.and_then(|pending| match pending.action.clone() {
        Action::Launch(launch) => Some((pending, launch)),
        _ => None,
    }))
}

/// The one job among `candidates` that can belong to no other launch.
fn only_unclaimed(db: &Db, id: PendingActionId, candidates: Vec<Launched>) -> Result<Option<Launched>> {
    let Some((pending, launch)) = pending_launch(db, id)? else {
        return Ok(None);
    };
    let is_rival = |(other_id, other): &(PendingActionId, PendingAction)| match &other.action {
        Action::Launch(other) => *other_id != id && !other.is_marked && other.template_number == launch.template_number,
        _ => false,
    };
    if db.pending_actions()?.iter().any(is_rival) {
        return Ok(None);
    }

    let mut unclaimed = Vec::new();
    for candidate in candidates {
        if db
            .launch_of_job(candidate.job.id, pending.controller.as_deref())?
            .is_none()
        {
            unclaimed.push(candidate);
        }
    }
    Ok(unclaimed.pop().filter(|_| unclaimed.is_empty()))
}

impl Actions {
    pub async fn save_launch_intent(&self, by: &str, reason: &str, launch: SentLaunch) -> Result<LaunchIntent> {
        let pending = self.pending(by, reason, Action::Launch(launch.clone()));
        let save = move |db: &Db| {
            if let Some(earlier) = db.launch(&launch.marker)? {
                return Ok(LaunchIntent::Repeated(earlier));
            }

            db.save_launch(&launch.marker, &record_of(&pending, &launch, None))?;
            let intent = format!("{}: {}", AuditAction::Launch, pending.reason);
            audit(db, &pending, AuditAction::Intent, &intent)?;
            db.add_pending_action(&pending).map(LaunchIntent::Saved)
        };
        self.store.write(save).await
    }

    /// For a launch that certainly made no job, and so may be asked for again.
    pub async fn save_launch_refusal(&self, id: PendingActionId, problem: Problem) -> Result<()> {
        let save = move |db: &Db| {
            let Some((pending, launch)) = pending_launch(db, id)? else {
                return Ok(());
            };
            db.drop_pending_action(id)?;
            db.drop_launch(&launch.marker)?;

            let why = not_done(AuditAction::Launch, &Problem::refused(problem.message));
            audit(db, &pending, AuditAction::Error, &why)
        };
        self.writer.write(save).await
    }

    /// Records the launch's job. One that is not what was asked for is canceled, and that is then an error.
    pub async fn save_launched(&self, id: PendingActionId, Launched { job, fault }: Launched) -> Result<Job> {
        let job_id = job.id;
        let cancel = Action::Cancel {
            job: job_id,
            callback: None,
        };
        let cancel = fault.as_deref().map(|fault| self.pending(ENGINE, fault, cancel));

        let save = move |db: &Db| {
            let Some((pending, launch)) = pending_launch(db, id)? else {
                return Ok(None);
            };
            db.drop_pending_action(id)?;
            db.save_launch(&launch.marker, &record_of(&pending, &launch, Some(job_id)))?;
            audit(
                db,
                &pending,
                AuditAction::Launch,
                &format!("as {job_id}: {}", pending.reason),
            )?;

            let Some(cancel) = cancel else { return Ok(None) };
            let intent = format!("{}: {}", AuditAction::Cancel, cancel.reason);
            audit(db, &cancel, AuditAction::Intent, &intent)?;
            db.add_pending_action(&cancel).map(Some)
        };

        match self.writer.write(save).await?.zip(fault) {
            Some((cancel, fault)) => Err(self.cancel_wrong_job(cancel, job_id, fault).await?),
            None => Ok(job),
        }
    }

    /// Returns what to tell the operator.
    async fn cancel_wrong_job(&self, cancel: PendingActionId, job: JobId, fault: String) -> Result<Problem> {
        let config = self.config.get();
        let result = match config.backends.runner(job.backend)?.cancel(job.number).await {
            Ok(cancellation) if cancellation.accepted => Ok(fault.clone()),
            Ok(cancellation) => Err(Problem::refused(format!(
                "it had already ended as {}",
                cancellation.job.status
            ))),
            Err(problem) => Err(problem),
        };

        let outcome = match &result {
            Ok(_) => "was canceled".into(),
            Err(problem) => format!("could not be canceled ({problem})"),
        };
        self.save_result(cancel, result).await?;
        Ok(Problem::refused(format!("{job} started and {outcome}: {fault}")).with_code(Code::TemplateUnsafe))
    }

    /// Looks once for the job of a launch that got no answer.
    pub async fn look_for_launch(&self, id: PendingActionId, launch: &SentLaunch) -> Result<Option<Launched>> {
        let config = self.config.get();
        let candidates = config.backends.launcher()?.jobs_of_launch(launch).await?;
        if launch.is_marked {
            return Ok(candidates.into_iter().next());
        }
        self.store.read(move |db| only_unclaimed(db, id, candidates)).await
    }

    /// Says once that the launch was not confirmed, and leaves the search for its job to any engine.
    pub async fn save_launch_unconfirmed(&self, id: PendingActionId, why: String) -> Result<()> {
        let save = move |db: &Db| {
            let Some((pending, launch)) = pending_launch(db, id)? else {
                return Ok(());
            };
            if !launch.is_reported {
                let entry = not_done(AuditAction::Launch, &Problem::unavailable(why));
                audit(db, &pending, AuditAction::Error, &entry)?;
            }
            if elapsed(launch.at, db.now()) > SEARCHED_FOR {
                return db.drop_pending_action(id);
            }

            let reported = SentLaunch {
                is_reported: true,
                ..launch
            };
            let released = PendingAction {
                owner: None,
                action: Action::Launch(reported),
                ..pending
            };
            db.save_pending_action(id, &released)
        };
        self.writer.write(save).await
    }

    /// For a launch whose process has stopped, or has stopped waiting.
    pub(super) async fn finish_launch(
        &self,
        id: PendingActionId,
        pending: &PendingAction,
        launch: &SentLaunch,
    ) -> Result<()> {
        let config = self.config.get();
        config.backends.require_same_controller(pending.controller.as_deref())?;

        let Some(launched) = self.look_for_launch(id, launch).await? else {
            let why = "hostgate stopped before it had an answer, and no job has shown up so far";
            return self.save_launch_unconfirmed(id, why.into()).await;
        };
        match self.save_launched(id, launched).await {
            // The audit trail has the wrong job and its cancel.
            Err(problem) if problem.code == Code::TemplateUnsafe => Ok(()),
            saved => saved.map(drop),
        }
    }
}
