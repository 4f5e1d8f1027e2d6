//! Driving one attempt: launch, follow, verify. It can be picked up at any step.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::alerts::{LASTING, raise_incident};
use super::conclusion::{Ending, conclude};
use super::{Engine, backoff, doze};
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::callback::CallbackId;
use crate::domain::job::{Job, JobId, JobStatus, Verdict, judge};
use crate::domain::time::brief;
use crate::domain::{Problem, Result};
use crate::secrets::masking::mask;
use crate::store::Db;

const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// Doubles, since each job whose events lag is asked after by itself.
const FIRST_OUTCOME_RETRY: Duration = Duration::from_millis(500);
const LONGEST_OUTCOME_RETRY: Duration = Duration::from_secs(4);
const FOLLOW_TICK: Duration = Duration::from_secs(1);
const UNSAVED_CANCEL_CHECK: Duration = Duration::from_millis(100);
/// Another process may save a cancel and die before it sends it.
const READ_ATTEMPT_EVERY: Duration = Duration::from_secs(10);

impl Engine {
    /// Returns when the attempt has ended or gone back to the queue.
    pub(super) async fn drive(&self, marker: &Marker, callback: CallbackId) {
        let mut failures = 0;
        loop {
            let stepped = self.take_step(marker).await;
            failures = if stepped.is_ok() { 0 } else { failures + 1 };
            let lasting = stepped
                .as_ref()
                .err()
                .filter(|_| failures >= LASTING && self.controller_is_answering());
            let alert = lasting.map(|problem| format!("callback {callback} is held up: {problem}"));
            self.report_about("attempts", marker.as_str(), alert);

            match stepped {
                Ok(true) => {}
                Ok(false) => return,
                Err(problem) => {
                    tracing::warn!(%marker, %problem, "an attempt is held up");
                    tokio::time::sleep(backoff(failures - 1, LONGEST_RETRY)).await;
                }
            }
        }
    }

    /// Returns whether there is another step to take.
    async fn take_step(&self, marker: &Marker) -> Result<bool> {
        let attempt = self.read_attempt(marker).await?;
        match attempt.step {
            _ if attempt.owner.as_ref() != Some(&self.owner.id) => return Ok(false),
            Step::Preparing if self.closing.is_cancelled() => return Ok(false),
            Step::Preparing => {
                self.in_flight
                    .track_future(self.watched("preparing a launch", self.prepare_and_launch(attempt)))
                    .await?
            }
            Step::Launching => self.find_launch(&attempt).await?,
            Step::Following => self.follow(&attempt).await?,
            Step::Waiting | Step::Unknown | Step::Abandoned | Step::Finished => return Ok(false),
        }
        Ok(true)
    }

    pub(super) async fn read_attempt(&self, marker: &Marker) -> Result<Attempt> {
        let marker = marker.clone();
        self.store.read(move |db| db.attempt(&marker)).await
    }

    /// Says on the callback's row what the attempt is doing, while it is still ours.
    pub(super) async fn set_note(&self, attempt: &Attempt, note: String) -> Result<()> {
        let seen = attempt.clone();
        let save = move |db: &Db| match db.attempt_unless_moved(&seen)? {
            Some(_) => db.set_reason(seen.callback, note),
            None => Ok(()),
        };
        self.store.write(save).await
    }

    /// Ends the attempt, unless it has moved on or changed hands since it was read.
    pub(super) async fn end(&self, attempt: &Attempt, ending: Ending) -> Result<()> {
        let (setup, seen) = (self.setup(), attempt.clone());
        let braked = self
            .persist(move |db| conclude(db, &setup.config, &seen, ending))
            .await?;
        if braked {
            self.new_epoch();
        }
        self.update_board(|board| attempt.job.into_iter().for_each(|job| board.touch(job)));
        self.note_hosts_changed();
        self.wake.removers.wake(attempt.plan.backend());
        Ok(())
    }

    async fn follow(&self, attempt: &Attempt) -> Result<()> {
        let id = attempt
            .job
            .ok_or_else(|| Problem::invalid("an attempt is following no job"))?;
        if let Err(problem) = self.setup().require_same_backend(&attempt.plan) {
            return self
                .end(attempt, Ending::Judged(Verdict::Interrupted(problem.message)))
                .await;
        }
        if attempt.canceled_by.is_some() || attempt.fault.is_some() {
            self.stop_followed_job(attempt, id).await?;
        }
        // From here on, a fault in reaching the job is the poll's to report.
        if self.board.lock().live(id).is_none_or(|(job, _)| job.status.is_active()) {
            self.report_about("attempts", attempt.marker.as_str(), None::<&str>);
        }

        let Some(job) = self.await_end(attempt, id).await? else {
            return Ok(());
        };
        let ending = self
            .watched("reading a job's result", self.judge_job(attempt, &job))
            .await?;
        while self.unsaved_cancels.lock().contains(&id) {
            tokio::time::sleep(UNSAVED_CANCEL_CHECK).await;
        }
        self.end(attempt, ending).await
    }

    async fn stop_followed_job(&self, attempt: &Attempt, id: JobId) -> Result<()> {
        let stopped = match self.stop_job(id).await {
            Err(problem) if problem.is_retryable() => return Err(problem),
            // An earlier try got through, and its result was not saved.
            Err(_)
                if self
                    .board
                    .lock()
                    .live(id)
                    .is_some_and(|(job, _)| job.status == JobStatus::Canceled) =>
            {
                Ok(())
            }
            stopped => stopped,
        };

        // It had ended already, or cannot be stopped by us. Either way, it is followed to its end.
        if let Err(problem) = &stopped {
            tracing::warn!(job = %id, %problem, "a job was not canceled");
            if let Some(fault) = &attempt.fault {
                let callback = attempt.callback;
                let why = format!(
                    "{id} may run on other hosts than callback {callback}'s, and was not canceled: {problem}; {fault}"
                );
                let save = move |db: &Db| {
                    db.audit_callback(ENGINE, AuditAction::Error, &db.callback(callback)?, &why)?;
                    raise_incident(db, &why)
                };
                self.persist(save).await?;
            }
        }
        self.save_cancel_result(&attempt.marker, stopped).await
    }

    async fn judge_job(&self, attempt: &Attempt, job: &Job) -> Result<Ending> {
        let setup = self.setup();
        let mut pause = FIRST_OUTCOME_RETRY;
        let outcome = loop {
            match setup.runner(job.id.backend)?.outcome(job, &attempt.plan).await {
                Ok(Some(outcome)) => break outcome,
                Ok(None) => {
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_OUTCOME_RETRY.min(pause * 2);
                }
                Err(problem) if problem.is_retryable() => return Err(problem),
                Err(problem) => {
                    let why = format!("what job {} did cannot be read: {problem}", job.id);
                    return Ok(Ending::Judged(Verdict::Failed(why)));
                }
            }
        };

        Ok(match judge(job, &attempt.plan.host_name, &outcome) {
            Verdict::Done => Ending::Done {
                remarks: outcome.remarks,
            },
            verdict => Ending::Judged(verdict),
        })
    }

    /// Keeps the callback's note in step with its job until that ends. The backend's one watcher does the asking.
    /// Gives none if the attempt has changed, or its backend has gone or become one where the number means another job.
    async fn await_end(&self, attempt: &Attempt, id: JobId) -> Result<Option<Job>> {
        let changed = self.board.lock().subscribe(id);
        let mut noted = None;
        let mut read_at = Instant::now();
        loop {
            if read_at.elapsed() > READ_ATTEMPT_EVERY {
                read_at = Instant::now();
                let now = self.read_attempt(&attempt.marker).await?;
                let has_unsent_cancel = now.unconfirmed_cancel.is_some() && !self.board.lock().is_cancelling(id);
                if has_unsent_cancel || (now.step, &now.owner) != (attempt.step, &attempt.owner) {
                    return Ok(None);
                }
            }

            let seen = self.board.lock().live(id);
            if self.setup().require_same_backend(&attempt.plan).is_err() {
                return Ok(None);
            }
            if let Some((job, cancelling)) = seen {
                let note = match job.status {
                    status if !status.is_active() => return Ok(Some(job)),
                    _ if attempt.fault.is_some() => {
                        format!("cancelling {id}: {}", attempt.fault.as_deref().unwrap_or_default())
                    }
                    _ if cancelling => format!("cancelling {id}"),
                    JobStatus::Waiting => format!("{id} is waiting in the controller"),
                    _ if attempt.is_overdue(&job, Timestamp::now()) => {
                        format!(
                            "{id} is overdue: it has run for more than {}",
                            brief(attempt.plan.job_spec.timeout)
                        )
                    }
                    _ => job
                        .task
                        .map_or_else(|| format!("{id} is running"), |task| mask(&task).into_owned()),
                };
                if noted.as_ref() != Some(&note) {
                    noted = Some(note.clone());
                    self.update_board(|board| board.touch(id));
                    self.set_note(attempt, note).await?;
                }
            }
            doze(&changed, FOLLOW_TICK).await;
        }
    }
}
