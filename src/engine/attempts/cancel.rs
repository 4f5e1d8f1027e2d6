//! Cancels a callback or a job. The request is saved first, and its result once the backend has answered.

use std::sync::Arc;

use super::Attempts;
use super::transitions::{apply, apply_with_callback};
use crate::config::Config;
use crate::domain::attempt::{Event, Marker, Step};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::job::{Backend, JobId, Verdict};
use crate::domain::pending::Action;
use crate::domain::{Code, Problem, ProblemKind, Result};
use crate::engine::callbacks::{self, recorded_reason};
use crate::protocol::{Cancel, Effect, Subject};
use crate::store::Db;

#[derive(Clone)]
struct CancelRequest {
    subject: Subject,
    by: String,
    reason: String,
}

/// What is left to stop once the request is saved.
enum Target {
    /// The attempt had not launched. Its host may be waiting for removal on this backend.
    NothingStarted(Backend),
    /// The attempt's driver stops the job when it shows up.
    LaunchInFlight,
    /// A hand-over has no job to stop, and its driver reads the request before its next try.
    HandoverInFlight,
    /// The attempt's own job, whose cancel is saved on the attempt.
    OwnJob(Marker, JobId),
    /// Someone else's job, an earlier one of the callback, or one that was canceled before.
    OtherJob(JobId),
}

fn save_request(db: &Db, config: &Config, id: CallbackId, request: CancelRequest) -> Result<Target> {
    let callback = db.callback(id)?;
    let state = callback.state;
    let open_attempt = db
        .attempts_of(id)?
        .pop()
        .filter(|_| matches!(state, State::Queued | State::Running));

    let attempt = match (open_attempt, request.subject) {
        (Some(attempt), Subject::Callback(_)) => attempt,
        (Some(attempt), Subject::Job(job)) if attempt.job == Some(job) => attempt,
        // An earlier job of this callback: the backend will say how it ended.
        (_, Subject::Job(job)) => return Ok(Target::OtherJob(job)),
        (None, Subject::Callback(_)) => return Err(nothing_to_cancel(id, state)),
    };

    let is_first_request = attempt.canceled_by.is_none();
    let event = Event::CancelRequested {
        by: request.by,
        reason: request.reason,
    };
    let attempt = apply_with_callback(db, config, attempt, callback, event)?.attempt;

    Ok(match attempt.job {
        Some(job) if is_first_request => Target::OwnJob(attempt.marker, job),
        Some(job) => Target::OtherJob(job),
        None if attempt.step == Step::Launching => Target::LaunchInFlight,
        None if attempt.step == Step::HandingOver => Target::HandoverInFlight,
        None => Target::NothingStarted(attempt.plan.backend()),
    })
}

fn nothing_to_cancel(id: CallbackId, state: State) -> Problem {
    let why = match state {
        State::Pending => format!("callback {id} is still pending, so nothing runs; deny it instead"),
        _ => format!("callback {id} is already {state}"),
    };
    Problem::refused(why).with_code(Code::WrongState)
}

fn running_job(subject: Subject, callback: Option<&Callback>) -> Option<JobId> {
    match subject {
        Subject::Job(job) => Some(job),
        Subject::Callback(_) => callback
            .filter(|callback| callback.state == State::Running)
            .filter(|callback| callback.plan().is_none_or(|plan| plan.due_handover().is_none()))?
            .jobs
            .last()
            .copied(),
    }
}

impl Attempts {
    pub async fn cancel(self: &Arc<Self>, by: String, Cancel { subject, reason }: Cancel) -> Result<Effect> {
        let request = CancelRequest {
            subject,
            by,
            reason: recorded_reason(reason.as_deref()),
        };
        let config = self.config.get();
        let callback = self
            .store
            .read(move |db| callbacks::of_subject(db, &config, subject))
            .await?;

        let id = callback.as_ref().map(|callback| callback.id);
        let effect = |job, message: &str| Effect {
            id: subject,
            needs_second_approver: false,
            callback: id,
            job,
            message: message.into(),
        };

        let (job, stopped) = match self.save_cancel_request(id, &request).await {
            Ok(Target::NothingStarted(backend)) => {
                self.cleaner.wake(backend);
                return Ok(effect(None, "canceled before it started"));
            }
            Ok(Target::LaunchInFlight) => {
                return Ok(effect(
                    None,
                    "its launch is on its way; the job will be canceled at once",
                ));
            }
            Ok(Target::HandoverInFlight) => {
                return Ok(effect(
                    None,
                    "its hand-over is under way, and is canceled unless it ends first",
                ));
            }
            Ok(Target::OwnJob(marker, job)) => (job, self.cancel_own_job(&marker, job).await),
            Ok(Target::OtherJob(job)) => (job, self.cancel_other_job(job, id, request).await),
            Err(problem) => match running_job(subject, callback.as_ref()) {
                Some(job) if problem.is_retryable() => (job, self.cancel_without_store(job, request).await),
                _ => return Err(problem),
            },
        };

        match stopped {
            Ok(()) => Ok(effect(Some(job), &format!("cancelling {job}"))),
            Err(problem) if problem.is_retryable() => {
                Err(problem.about(format!("{job} may run on, so cancel it again")))
            }
            Err(problem) => Err(problem),
        }
    }

    /// `callback` is `None` for a job that hostgate did not start.
    async fn save_cancel_request(&self, callback: Option<CallbackId>, request: &CancelRequest) -> Result<Target> {
        let id = match (callback, request.subject) {
            (Some(id), _) | (None, Subject::Callback(id)) => id,
            (None, Subject::Job(job)) => return Ok(Target::OtherJob(job)),
        };

        let config = self.config.get();
        let request = request.clone();
        self.store.write(move |db| save_request(db, &config, id, request)).await
    }

    async fn cancel_own_job(&self, marker: &Marker, job: JobId) -> Result<()> {
        let stopped = self.jobs.stop(job).await;
        self.record_cancel_result(marker, stopped.clone()).await?;

        if stopped
            .as_ref()
            .is_err_and(|problem| problem.kind == ProblemKind::NotFound)
        {
            return self.give_up_on(marker, job).await;
        }
        stopped
    }

    /// Ends an attempt whose job we may no longer read, since it would hold its slot for good. Always an error.
    async fn give_up_on(&self, marker: &Marker, job: JobId) -> Result<()> {
        let why =
            format!("given up: {job} can be neither read nor canceled, and may still be running; check the machine");

        let attempt = self.read_attempt(marker).await?;
        if attempt.step == Step::Following {
            self.end_with(&attempt, Verdict::Interrupted(why.clone())).await?;
        }
        Err(Problem::refused(why))
    }

    /// Records the backend's answer to an attempt's cancel, at whatever step the attempt is by now.
    pub(super) async fn record_cancel_result(&self, marker: &Marker, result: Result<()>) -> Result<()> {
        let config = self.config.get();
        let marker = marker.clone();

        let save = move |db: &Db| apply(db, &config, db.attempt(&marker)?, Event::CancelAnswered(result));
        self.writer.write(save).await.map(drop)
    }

    async fn cancel_other_job(
        self: &Arc<Self>,
        job: JobId,
        callback: Option<CallbackId>,
        request: CancelRequest,
    ) -> Result<()> {
        let action = Action::Cancel { job, callback };
        let id = match self.actions.save_intent(&request.by, &request.reason, action).await {
            Err(problem) if problem.is_retryable() => return self.cancel_without_store(job, request).await,
            saved => saved?,
        };

        let stopped = self.jobs.stop(job).await;
        self.actions
            .save_result(id, stopped.clone().map(|()| request.reason))
            .await?;
        stopped
    }

    /// The job may be what has filled the disk, so it is stopped first, and recorded when there is room.
    async fn cancel_without_store(self: &Arc<Self>, job: JobId, request: CancelRequest) -> Result<()> {
        let is_first_request = self.unsaved_cancels.lock().insert(job);
        let stopped = self.jobs.stop(job).await;
        if !is_first_request {
            return stopped;
        }

        if stopped.is_ok() {
            self.tasks.all.spawn(self.clone().record_unsaved_cancel(job, request));
        } else {
            self.unsaved_cancels.lock().remove(&job);
        }
        stopped
    }

    async fn record_unsaved_cancel(self: Arc<Self>, job: JobId, CancelRequest { by, reason, .. }: CancelRequest) {
        let config = self.config.get();
        let save = move |db: &Db| match db.attempt_with_job(job)? {
            Some(attempt) => apply(db, &config, attempt, Event::CanceledUnrecorded { by, reason }).map(drop),
            None => db.audit(&by, AuditAction::Cancel, &job.to_string(), &reason),
        };

        if let Err(problem) = self.writer.write(save).await {
            tracing::error!(%job, %problem, "a cancel is not on record");
        }
        self.unsaved_cancels.lock().remove(&job);
    }
}
