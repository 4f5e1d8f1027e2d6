//! Canceling. The wish is saved first, and the trail says `cancel` only once the backend has accepted it.

use std::sync::Arc;

use super::Engine;
use super::conclusion::{Ending, conclude};
use super::decisions::recorded_reason;
use super::pending::not_done;
use crate::config::Config;
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::job::{JobId, JobStatus, Verdict};
use crate::domain::pending::Action;
use crate::domain::{Problem, ProblemKind, Result};
use crate::protocol::{Cancel, Effect, Subject};
use crate::store::Db;

/// What is left to do once the wish to cancel is saved.
enum Stop {
    NothingStarted,
    /// Whoever drives the attempt stops the job when it shows.
    LaunchInFlight,
    /// The attempt holds the wish.
    OwnJob(Marker, JobId),
    /// Someone else's job, an earlier one of the callback, or one that was canceled before.
    OtherJob(JobId),
}

/// Records what came of the attempt's cancel, unless that is on record already. The caller saves the attempt.
pub(super) fn settle_cancel(db: &Db, attempt: &mut Attempt, callback: &Callback, result: Result<()>) -> Result<()> {
    let (Some(by), Some(reason)) = (attempt.canceled_by.clone(), attempt.unconfirmed_cancel.take()) else {
        return Ok(());
    };
    match result {
        Ok(()) => db.audit_callback(&by, AuditAction::Cancel, callback, &reason),
        Err(problem) => {
            // The job goes on, or ended by itself, so its result is not a cancellation.
            attempt.canceled_by = None;
            if problem.kind == ProblemKind::Unavailable {
                attempt.maybe_canceled_by = Some(by.clone());
            }
            db.audit_callback(
                &by,
                AuditAction::Error,
                callback,
                &not_done(AuditAction::Cancel, &problem),
            )
        }
    }
}

fn save_wish(db: &Db, config: &Config, id: CallbackId, subject: Subject, by: &str, reason: &str) -> Result<Stop> {
    let callback = db.callback(id)?;
    let current = db
        .attempts_of(id)?
        .pop()
        .filter(|_| matches!(callback.state, State::Queued | State::Running));
    let mut attempt = match (current, subject) {
        (Some(attempt), Subject::Callback(_)) => attempt,
        (Some(attempt), Subject::Job(job)) if attempt.job == Some(job) => attempt,
        // An earlier job of this callback: the backend will say how it ended.
        (_, Subject::Job(job)) => return Ok(Stop::OtherJob(job)),
        (None, _) if callback.state == State::Pending => {
            return Err(Problem::refused(format!(
                "callback {id} is still pending, so nothing runs; deny it instead"
            )));
        }
        (None, _) => return Err(Problem::refused(format!("callback {id} is already {}", callback.state))),
    };

    let is_first = attempt.canceled_by.is_none();
    if is_first {
        attempt.canceled_by = Some(by.into());
        attempt.unconfirmed_cancel = Some(reason.into());
        db.save_attempt(&attempt)?;
    }
    if attempt.step == Step::Waiting {
        conclude(db, config, &attempt, Ending::Judged(Verdict::Canceled))?;
    } else if is_first {
        db.audit_callback(
            by,
            AuditAction::Intent,
            &callback,
            &format!("{}: {reason}", AuditAction::Cancel),
        )?;
    }

    Ok(match attempt.job {
        Some(job) if is_first => Stop::OwnJob(attempt.marker, job),
        Some(job) => Stop::OtherJob(job),
        None if attempt.step == Step::Launching => Stop::LaunchInFlight,
        None => Stop::NothingStarted,
    })
}

impl Engine {
    pub(super) async fn cancel(self: &Arc<Self>, by: String, Cancel { subject, reason }: Cancel) -> Result<Effect> {
        let reason = recorded_reason(reason);
        let record = self.callback_behind(subject).await?;
        let callback = record.as_ref().map(|record| record.id);
        let effect = |job, message: &str| Effect {
            id: subject,
            callback,
            job,
            message: message.into(),
        };
        let active_job = match subject {
            Subject::Job(job) => Some(job),
            Subject::Callback(_) => record
                .filter(|it| it.state == State::Running)
                .and_then(|it| it.jobs.last().copied()),
        };

        let stop = match (callback, active_job) {
            (Some(id), _) => {
                let (setup, by, reason) = (self.setup(), by.clone(), reason.clone());
                self.store
                    .write(move |db| save_wish(db, &setup.config, id, subject, &by, &reason))
                    .await
            }
            (None, job) => Ok(job.map_or(Stop::NothingStarted, Stop::OtherJob)),
        };
        self.wake.removers.wake_all();

        let job = match (stop, active_job) {
            (Ok(Stop::NothingStarted), _) => return Ok(effect(None, "canceled before it started")),
            (Ok(Stop::LaunchInFlight), _) => {
                return Ok(effect(
                    None,
                    "its launch is on its way; the job will be canceled at once",
                ));
            }
            (Ok(Stop::OwnJob(marker, job)), _) => {
                let stopped = self.stop_job(job).await;
                self.save_cancel_result(&marker, stopped.clone()).await?;
                if stopped
                    .as_ref()
                    .is_err_and(|problem| problem.kind == ProblemKind::NotFound)
                {
                    return Err(self.give_up_on(&marker, job).await?);
                }
                stopped.map(|()| job)
            }
            (Ok(Stop::OtherJob(job)), _) => self.cancel_other_job(job, callback, by, reason).await.map(|()| job),
            (Err(problem), Some(job)) if problem.is_retryable() => {
                self.cancel_unsaved(job, by, reason).await.map(|()| job)
            }
            (Err(problem), _) => Err(problem),
        };
        let job = job.map_err(|problem| match active_job {
            Some(job) if problem.is_retryable() => problem.about(format!("{job} may run on, so cancel it again")),
            _ => problem,
        })?;
        Ok(effect(Some(job), &format!("cancelling {job}")))
    }

    /// A job that we may no longer read would hold its slot for good. Gives what to tell the operator.
    async fn give_up_on(&self, marker: &Marker, job: JobId) -> Result<Problem> {
        let why =
            format!("given up: {job} can be neither read nor canceled, and may still be running; check the machine");
        let attempt = self.read_attempt(marker).await?;
        if attempt.step == Step::Following {
            self.end(&attempt, Ending::Judged(Verdict::Interrupted(why.clone())))
                .await?;
        }
        Ok(Problem::refused(why))
    }

    pub(super) async fn save_cancel_result(&self, marker: &Marker, result: Result<()>) -> Result<()> {
        let marker = marker.clone();
        let save = move |db: &Db| {
            let mut attempt = db.attempt(&marker)?;
            let callback = db.callback(attempt.callback)?;
            settle_cancel(db, &mut attempt, &callback, result)?;
            db.save_attempt(&attempt)
        };
        self.persist(save).await
    }

    async fn cancel_other_job(
        self: &Arc<Self>,
        job: JobId,
        callback: Option<CallbackId>,
        by: String,
        reason: String,
    ) -> Result<()> {
        let id = match self
            .save_intent(self.pending_action(&by, &reason, Action::Cancel { job, callback }))
            .await
        {
            Err(problem) if problem.is_retryable() => return self.cancel_unsaved(job, by, reason).await,
            saved => saved?,
        };

        let stopped = self.stop_job(job).await;
        self.save_result(id, stopped.clone().map(|()| reason)).await?;
        stopped
    }

    /// The job may be what has filled the disk, so it is stopped first, and recorded when there is room.
    async fn cancel_unsaved(self: &Arc<Self>, job: JobId, by: String, reason: String) -> Result<()> {
        if !self.unsaved_cancels.lock().insert(job) {
            return self.stop_job(job).await;
        }
        self.stop_job(job).await.inspect_err(|_| {
            self.unsaved_cancels.lock().remove(&job);
        })?;

        let save = move |db: &Db| match db.attempt_with_job(job)? {
            Some(attempt) => {
                db.audit_callback(&by, AuditAction::Cancel, &db.callback(attempt.callback)?, &reason)?;
                db.save_attempt(&Attempt {
                    canceled_by: attempt.canceled_by.clone().or(Some(by)),
                    ..attempt
                })
            }
            None => db.audit(&by, AuditAction::Cancel, &job.to_string(), &reason),
        };
        let engine = self.clone();
        self.spawn(async move {
            if let Err(problem) = engine.persist(save).await {
                tracing::error!(%job, %problem, "a cancel is not on record");
            }
            engine.unsaved_cancels.lock().remove(&job);
        });
        Ok(())
    }

    /// Shows the job as cancelling at once, since the backend can take seconds to answer.
    pub(super) async fn stop_job(&self, id: JobId) -> Result<()> {
        let setup = self.setup();
        let runner = setup.runner(id.backend)?;
        self.update_board(|board| board.set_cancelling(id, true));
        let result = runner.cancel(id.number).await;
        self.update_board(|board| match &result {
            Ok(cancel) => board.put(cancel.job.clone()),
            Err(_) => board.set_cancelling(id, false),
        });
        self.wake.watcher(id.backend).notify_one();

        match result? {
            cancel if cancel.accepted => Ok(()),
            late if late.job.status == JobStatus::Canceled => {
                Err(Problem::refused(format!("job {id} was already canceled")))
            }
            late => Err(Problem::refused(format!(
                "job {id} had already ended as {}",
                late.job.status
            ))),
        }
    }
}
