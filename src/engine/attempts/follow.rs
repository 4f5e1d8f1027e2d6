//! Follows an attempt's job to its end, and judges what it did on the machine.

use std::time::Duration;

use super::{Attempts, driver};
use crate::domain::attempt::{Attempt, Ending};
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::backoff::Backoff;
use crate::domain::job::{Artifacts, Job, JobId, JobStatus, Outcome, Verdict, judge};
use crate::domain::time::brief;
use crate::domain::{Problem, Result};
use crate::engine::jobs::LiveJob;
use crate::engine::services::raise_incident;
use crate::secrets::masking::mask;
use crate::store::Db;

/// The delay grows, since each job whose events lag costs a request of its own.
const OUTCOME_BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(4));
const FOLLOW_PERIOD: Duration = Duration::from_secs(1);
const UNSAVED_CANCEL_CHECK_PERIOD: Duration = Duration::from_millis(100);
/// Another process may save a cancel and die before it sends it.
const REREAD_PERIOD: Duration = Duration::from_secs(10);

impl Attempts {
    pub(super) async fn follow(&self, attempt: &Attempt) -> Result<()> {
        let id = attempt
            .job
            .ok_or_else(|| Problem::invalid("an attempt is following no job"))?;
        if let Err(problem) = self.config.get().backends.require_same_backend(&attempt.plan) {
            return self.end_with(attempt, Verdict::Interrupted(problem.message)).await;
        }

        if attempt.canceled_by.is_some() || attempt.fault.is_some() {
            self.stop_followed_job(attempt, id).await?;
        }
        // While the job runs, it is the poller that reports any fault in reaching it.
        if self.jobs.live(id).is_none_or(|live| live.job.status.is_active()) {
            self.alerts.clear_for(driver::ALERT_TOPIC, attempt.marker.as_str());
        }

        let Some(job) = self.wait_for_end(attempt, id).await? else {
            return Ok(());
        };
        let ending = self
            .alerts
            .watch("reading a job's result", self.judge_job(attempt, &job))
            .await?;

        while self.unsaved_cancels.lock().contains(&id) {
            self.clock.sleep(UNSAVED_CANCEL_CHECK_PERIOD).await;
        }
        self.end(attempt, ending).await
    }

    /// A job that had already ended, or that we may not cancel, is followed to its end all the same.
    async fn stop_followed_job(&self, attempt: &Attempt, id: JobId) -> Result<()> {
        let stopped = self.jobs.stop_again(id).await;

        if let Err(problem) = &stopped {
            if problem.is_retryable() {
                return stopped;
            }
            tracing::warn!(job = %id, %problem, "a job was not canceled");
            self.report_wrong_job_not_stopped(attempt, id, problem).await?;
        }
        self.record_cancel_result(&attempt.marker, stopped).await
    }

    async fn report_wrong_job_not_stopped(&self, attempt: &Attempt, id: JobId, problem: &Problem) -> Result<()> {
        let Some(fault) = &attempt.fault else { return Ok(()) };
        let callback = attempt.callback;
        let why =
            format!("{id} may run on other hosts than callback {callback}'s, and was not canceled: {problem}; {fault}");

        let save = move |db: &Db| {
            db.audit_callback(ENGINE, AuditAction::Error, &db.callback(callback)?, &why)?;
            raise_incident(db, &why)
        };
        self.writer.write(save).await
    }

    /// Keeps the callback's row in step with the job until that ends. The backend's poller makes the requests.
    ///
    /// Gives `None` if the attempt or its backend has changed meanwhile, so that the driver looks at it afresh.
    async fn wait_for_end(&self, attempt: &Attempt, id: JobId) -> Result<Option<Job>> {
        let job_changed = self.jobs.subscribe(id);
        let mut shown_note = None;
        let mut read_at = self.clock.instant();

        loop {
            if self.clock.elapsed(read_at) > REREAD_PERIOD {
                read_at = self.clock.instant();
                if self.has_changed_in_store(attempt, id).await? {
                    return Ok(None);
                }
            }

            // The job is read before the check, since after a reload its number may mean another controller's job.
            let live = self.jobs.live(id);
            if self.config.get().backends.require_same_backend(&attempt.plan).is_err() {
                return Ok(None);
            }

            if let Some(live) = live {
                if !live.job.status.is_active() {
                    return Ok(Some(live.job));
                }

                let note = self.progress_note(attempt, &live);
                if shown_note.as_ref() != Some(&note) {
                    shown_note = Some(note.clone());
                    self.jobs.row_changed(id);
                    self.show_progress(attempt, note).await?;
                }
            }
            self.clock.timeout(FOLLOW_PERIOD, job_changed.notified()).await;
        }
    }

    async fn has_changed_in_store(&self, seen: &Attempt, id: JobId) -> Result<bool> {
        let current = self.read_attempt(&seen.marker).await?;
        let has_unsent_cancel = current.unconfirmed_cancel.is_some() && !self.jobs.is_cancelling(id);
        Ok(has_unsent_cancel || current.step != seen.step || current.owner != seen.owner)
    }

    /// What the callback's row says while its job is active.
    fn progress_note(&self, attempt: &Attempt, live: &LiveJob) -> String {
        let job = &live.job;
        let id = job.id;

        if let Some(fault) = &attempt.fault {
            format!("cancelling {id}: {fault}")
        } else if live.is_cancelling {
            format!("cancelling {id}")
        } else if let Some(approval) = &live.awaited_approval {
            approval.to_string()
        } else if job.status == JobStatus::Waiting {
            format!("{id} is waiting in the controller")
        } else if attempt.is_overdue(job, self.clock.now()) {
            format!(
                "{id} is overdue: it has run for more than {}",
                brief(attempt.plan.job_spec.timeout)
            )
        } else if let Some(task) = &job.task {
            mask(task).into_owned()
        } else {
            format!("{id} is running")
        }
    }

    async fn judge_job(&self, attempt: &Attempt, job: &Job) -> Result<Ending> {
        let config = self.config.get();
        let runner = config.backends.runner(job.id.backend)?;

        let mut tries = 0;
        let outcome = loop {
            match runner.outcome(job, &attempt.plan).await {
                Ok(Some(outcome)) => break outcome,
                // The backend is still recording the job's events.
                Ok(None) => self.clock.sleep(OUTCOME_BACKOFF.delay(tries)).await,
                Err(problem) if problem.is_retryable() => return Err(problem),
                Err(problem) => {
                    let why = format!("what job {} did cannot be read: {problem}", job.id);
                    return Ok(Ending::Verdict(Verdict::Failed(why)));
                }
            }
            tries += 1;
        };

        Ok(match judge(job, &attempt.plan.host_name, &outcome) {
            Verdict::Done => success(attempt, outcome),
            verdict => Ending::Verdict(verdict),
        })
    }
}

/// Artifacts are kept only for a step that can use them.
fn success(attempt: &Attempt, outcome: Outcome) -> Ending {
    let published = if attempt.plan.has_next_step() {
        outcome.artifacts
    } else {
        Artifacts::default()
    };

    Ending::Done {
        remarks: [outcome.remarks, published.remarks].concat(),
        artifacts: published.values,
    }
}
