//! Cancel, relaunch, pause and resume.

use jiff::Timestamp;

use super::Engine;
use super::conclusion::{Ending, conclude};
use super::decisions::{enqueue, plan_for, recorded_reason, require_as_seen};
use crate::domain::attempt::{Attempt, Cause, Pause, Step};
use crate::domain::audit::Deed;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::job::{JobId, JobStatus, Verdict};
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::protocol::{Cancel, Effect, PauseChange, Relaunch, SetPause, Subject};

/// What is left to do once the wish to cancel is saved.
enum Stop {
    NothingStarted,
    /// Whoever drives the attempt stops the job when it shows.
    LaunchInFlight,
    Job(JobId),
}

impl Engine {
    /// None for a job that hostgate did not start.
    pub(super) async fn callback_behind(&self, subject: Subject) -> Result<Option<Callback>> {
        let setup = self.setup();
        self.store
            .read(move |db| match subject {
                Subject::Callback(id) => db.callback(id).map(Some).map_err(|problem| Subject::or_a_job(id, problem)),
                Subject::Job(job) => {
                    setup.attempt_behind(db, job)?.map(|attempt| db.callback(attempt.callback)).transpose()
                }
            })
            .await
    }

    pub(super) async fn cancel(&self, by: String, Cancel { subject, reason }: Cancel) -> Result<Effect> {
        let reason = recorded_reason(reason);
        let callback = self.callback_behind(subject).await?.map(|callback| callback.id);
        let stop = match (subject, callback) {
            (_, Some(id)) => self.ask_attempt_to_stop(id, subject, by.clone(), reason.clone()).await?,
            (Subject::Job(job), None) => Stop::Job(job),
            (Subject::Callback(_), None) => Stop::NothingStarted,
        };
        let without_job = |message: &str| Ok(Effect { id: subject, callback, job: None, message: message.into() });
        let job = match stop {
            Stop::Job(job) => job,
            Stop::NothingStarted => return without_job("canceled before it started"),
            Stop::LaunchInFlight => return without_job("its launch is on its way; the job will be canceled at once"),
        };
        let stopped = self.stop_job(job).await;
        let is_canceled = self.board.lock().live(job).is_some_and(|(job, _)| job.status == JobStatus::Canceled);
        if stopped.is_err() && callback.is_some() && !is_canceled {
            // The job goes on, or ended by itself, so its result is not a cancellation.
            self.persist(move |db| {
                let attempt = db.attempt_with_job(job)?.filter(|attempt| attempt.step == Step::Following);
                attempt.map_or(Ok(()), |attempt| db.save_attempt(&Attempt { canceled_by: None, ..attempt }))
            })
            .await?;
        }
        stopped?;
        if callback.is_none() {
            self.persist(move |db| db.audit(&by, Deed::Cancel, &job.to_string(), &reason)).await?;
        }
        Ok(Effect { id: subject, callback, job: Some(job), message: format!("cancelling {job}") })
    }

    async fn ask_attempt_to_stop(&self, id: CallbackId, subject: Subject, by: String, reason: String) -> Result<Stop> {
        let setup = self.setup();
        self.store
            .write(move |db| {
                let callback = db.callback(id)?;
                let current =
                    db.attempts_of(id)?.pop().filter(|_| matches!(callback.state, State::Queued | State::Running));
                let mut attempt = match (current, subject) {
                    (Some(attempt), Subject::Callback(_)) => attempt,
                    (Some(attempt), Subject::Job(job)) if attempt.job == Some(job) => attempt,
                    // An earlier job of this callback: the backend will say how it ended.
                    (_, Subject::Job(job)) => return Ok(Stop::Job(job)),
                    (None, _) if callback.state == State::Pending => {
                        return Err(Problem::refused(format!(
                            "callback {id} is still pending, so nothing runs; deny it instead"
                        )));
                    }
                    (None, _) => return Err(Problem::refused(format!("callback {id} is already {}", callback.state))),
                };
                attempt.canceled_by = Some(by.clone());
                db.save_attempt(&attempt)?;
                db.chronicle(&by, Deed::Cancel, &callback, &reason)?;
                if attempt.step == Step::Waiting {
                    conclude(db, &setup.config, &attempt.marker, Ending::Judged(Verdict::Canceled))?;
                }
                Ok(match attempt.job {
                    Some(job) => Stop::Job(job),
                    None if attempt.step == Step::Launching => Stop::LaunchInFlight,
                    None => Stop::NothingStarted,
                })
            })
            .await
            .inspect(|_| self.wake.removers.wake())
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
            late => Err(Problem::refused(format!("job {id} had already ended as {}", late.job.status))),
        }
    }

    pub(super) async fn relaunch(&self, by: String, ask: Relaunch) -> Result<Effect> {
        let (subject, reason, setup) = (ask.subject, recorded_reason(ask.reason), self.setup());
        let Some(callback) = self.callback_behind(subject).await? else {
            let (Subject::Job(old), None) = (subject, &ask.server_type) else {
                return Err(Problem::refused(format!("hostgate did not start {subject}, so it has no type to change")));
            };
            let job = setup.runner(old.backend)?.relaunch(old.number, ask.failed_hosts).await?;
            let new = job.id;
            self.update_board(|board| board.put(job));
            self.persist(move |db| db.audit(&by, Deed::Relaunch, &old.to_string(), &format!("as {new}: {reason}")))
                .await?;
            return Ok(Effect { id: subject, callback: None, job: Some(new), message: format!("relaunched as {new}") });
        };
        let id = callback.id;
        let last = self.store.read(move |db| Ok(db.attempts_of(id)?.pop())).await?;
        if let Some(unknown) = last.filter(|attempt| attempt.step == Step::Unknown)
            && let Some(job) = self.look_again(&unknown, true).await?
        {
            return Err(Problem::refused(format!(
                "its last launch did start {job}, which is now followed; nothing new was started"
            )));
        }
        self.store
            .write(move |db| {
                let mut callback = db.callback(id)?;
                if callback.plan().is_none() || callback.state.is_open() {
                    let fix = if callback.state == State::Pending {
                        "approve it instead"
                    } else {
                        callback.way_past_denial().unwrap_or("only a run that has ended can be")
                    };
                    return Err(Problem::refused(format!(
                        "callback {id} is {} and cannot be relaunched; {fix}",
                        callback.state
                    )));
                }
                if db.attempts_of(id)?.pop().is_some_and(|last| last.step == Step::Unknown) {
                    return Err(Problem::refused("its last launch has only just ended as unknown; relaunch it again"));
                }
                let plan = plan_for(&setup.config, &callback, ask.server_type.as_deref())?;
                require_as_seen(ask.seen.as_ref(), Some(&plan), &callback)?;
                enqueue(db, &mut callback, plan, Cause::Relaunch, &by, &reason)
            })
            .await?;
        self.wake.scheduler.notify_one();
        let mut message = format!("{} is queued again, as callback {id}", callback.host_name);
        message.extend(callback.done_already().map(|note| format!("; {note}")));
        if ask.failed_hosts {
            message += "; it has one host, so choosing the failed ones changes nothing";
        }
        Ok(Effect { id: subject, callback: Some(id), job: None, message })
    }

    pub(super) async fn set_pause(&self, by: String, ask: SetPause) -> Result<PauseChange> {
        let (setup, reason) = (self.setup(), recorded_reason(ask.reason));
        let change = self
            .store
            .write(move |db| {
                let types = &setup.config.types;
                let name = ask.server_type.as_deref().map(|name| types.canonical(name));
                // A type that has left the config can still be resumed.
                let lifted = if ask.paused { Vec::new() } else { db.lift_pauses(name)? };
                if let (Some(name), true) = (name, lifted.is_empty()) {
                    types.require(name)?;
                }
                let target = name.unwrap_or("all types");
                let mut message = if ask.paused {
                    let (server_type, at) = (name.map(str::to_owned), Timestamp::now());
                    db.set_pause(&Pause { server_type, by: by.clone(), at, reason: reason.clone(), brake: false })?;
                    db.audit(&by, Deed::Pause, target, &reason)?;
                    format!("paused {target}; callbacks are still taken, and running jobs go on")
                } else if lifted.is_empty() {
                    name.map_or("nothing was paused".into(), |name| format!("{name} had no pause of its own"))
                } else {
                    db.audit(&by, Deed::Resume, target, &reason)?;
                    format!(
                        "resumed {}",
                        joined(lifted.iter().map(|pause| pause.server_type.as_deref().unwrap_or("all types")), ", ")
                    )
                };
                let pauses = db.pauses()?;
                if !ask.paused && pauses.iter().any(|pause| pause.server_type.is_none()) {
                    message += "; all launches are still paused until `hostgate resume`";
                }
                Ok(PauseChange { message, pauses })
            })
            .await?;
        // The note on every queued row depends on the pauses.
        self.new_epoch();
        self.wake.scheduler.notify_one();
        Ok(change)
    }
}
