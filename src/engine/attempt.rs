//! Driving one attempt: launch, follow, verify. It can be picked up at any step.

use std::time::Duration;

use jiff::Timestamp;

use super::conclusion::{Ending, conclude};
use super::{Engine, backoff};
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::job::{Job, JobId, JobStatus, Verdict, judge};
use crate::domain::time::brief;
use crate::domain::{Problem, Result};

const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// Doubles, since each job whose events lag is asked after by itself.
const FIRST_OUTCOME_RETRY: Duration = Duration::from_millis(500);
const LONGEST_OUTCOME_RETRY: Duration = Duration::from_secs(4);
const FOLLOW_TICK: Duration = Duration::from_secs(1);

impl Engine {
    /// Returns when the attempt has ended or gone back to the queue.
    pub(super) async fn drive(&self, marker: &Marker) {
        let mut failures = 0;
        loop {
            match self.take_step(marker).await {
                Ok(true) => failures = 0,
                Ok(false) => return,
                Err(problem) => {
                    tracing::warn!(%marker, %problem, "an attempt is held up");
                    tokio::time::sleep(backoff(failures, LONGEST_RETRY)).await;
                    failures += 1;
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
            Step::Preparing => self.in_flight.track_future(self.prepare_and_launch(&attempt)).await?,
            Step::Launching => self.find_launch(&attempt).await?,
            Step::Following => self.follow(&attempt).await?,
            Step::Waiting | Step::Unknown | Step::Finished => return Ok(false),
        }
        Ok(true)
    }

    pub(super) async fn read_attempt(&self, marker: &Marker) -> Result<Attempt> {
        let marker = marker.clone();
        self.store.read(move |db| db.attempt(&marker)).await
    }

    pub(super) async fn end(&self, attempt: &Attempt, ending: Ending) -> Result<()> {
        let (setup, marker) = (self.setup(), attempt.marker.clone());
        let braked = self.persist(move |db| conclude(db, &setup.config, &marker, ending)).await?;
        if braked {
            self.new_epoch();
        }
        self.update_board(|board| attempt.job.into_iter().for_each(|job| board.touch(job)));
        self.note_hosts_changed();
        self.wake.removers.wake();
        Ok(())
    }

    async fn follow(&self, attempt: &Attempt) -> Result<()> {
        let id = attempt.job.ok_or_else(|| Problem::invalid("an attempt is following no job"))?;
        if let Err(problem) = self.setup().require_same_backend(&attempt.plan) {
            return self.end(attempt, Ending::Judged(Verdict::Interrupted(problem.message))).await;
        }
        if attempt.canceled_by.is_some() || attempt.fault.is_some() {
            match self.stop_job(id).await {
                Err(problem) if problem.is_passing() => return Err(problem),
                // It had ended already, or cannot be stopped by us. Either way, it is followed to its end.
                Err(problem) => tracing::warn!(job = %id, %problem, "a job was not canceled"),
                Ok(()) => {}
            }
        }
        let Some(job) = self.await_end(attempt, id).await? else { return Ok(()) };
        let (setup, host, mut pause) = (self.setup(), &attempt.plan.host_name, FIRST_OUTCOME_RETRY);
        let verdict = loop {
            match setup.runner(id.backend)?.outcome(&job, host).await {
                Ok(Some(outcome)) => break judge(&job, host, &outcome),
                Ok(None) => {
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_OUTCOME_RETRY.min(pause * 2);
                }
                Err(problem) if problem.is_passing() => return Err(problem),
                Err(problem) => break Verdict::Failed(format!("what job {id} did cannot be read: {problem}")),
            }
        };
        self.end(attempt, Ending::Judged(verdict)).await
    }

    /// Keeps the callback's note in step with its job until that ends. The backend's one watcher does the asking.
    /// Gives none if the backend has gone, or become another one where the job's number means another job.
    async fn await_end(&self, attempt: &Attempt, id: JobId) -> Result<Option<Job>> {
        let (mut changes, mut noted, callback) = (self.changes.subscribe(), None, attempt.callback);
        loop {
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
                        format!("{id} is overdue: it has run for more than {}", brief(attempt.plan.recipe.timeout))
                    }
                    _ => job.task.unwrap_or_else(|| format!("{id} is running")),
                };
                if noted.as_ref() != Some(&note) {
                    noted = Some(note.clone());
                    self.update_board(|board| board.touch(id));
                    self.store.write(move |db| db.set_reason(callback, note)).await?;
                }
            }
            let _ = tokio::time::timeout(FOLLOW_TICK, changes.changed()).await;
        }
    }
}
