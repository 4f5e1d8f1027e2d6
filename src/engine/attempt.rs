//! Driving one attempt: check, add the host, launch, follow, verify. It can be picked up at any step.

use std::time::Duration;

use jiff::Timestamp;

use super::conclusion::{Ending, conclude, record_job};
use super::setup::Setup;
use super::{Engine, backoff};
use crate::backends::{Added, LaunchFailure, Removal};
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::audit::{Deed, ENGINE};
use crate::domain::job::{Job, JobId, JobStatus, Verdict, judge};
use crate::domain::text::{brief, later};
use crate::domain::{Problem, Result};

const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// A launch whose reply was lost may still be on its way into the controller.
const PAUSES_BETWEEN_LOOKS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
const BLOCKED_HOST_RETRY: Duration = Duration::from_secs(5);
const OUTCOME_RETRY: Duration = Duration::from_millis(500);
const FOLLOW_TICK: Duration = Duration::from_secs(1);

/// Why preparing stopped short of a launch.
enum Setback {
    Problem(Problem),
    /// An old host of the same name cannot be removed yet.
    HostInTheWay(String),
    Canceled,
}

impl From<Problem> for Setback {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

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

    async fn read_attempt(&self, marker: &Marker) -> Result<Attempt> {
        let marker = marker.clone();
        self.store.read(move |db| db.attempt(&marker)).await
    }

    async fn end(&self, attempt: &Attempt, ending: Ending) -> Result<()> {
        let (setup, marker) = (self.setup(), attempt.marker.clone());
        let braked = self.persist(move |db| conclude(db, &setup.config, &marker, ending)).await?;
        if braked {
            self.new_epoch();
        }
        self.update_board(|board| attempt.job.into_iter().for_each(|job| board.touch(job)));
        self.note_hosts_changed();
        self.wake.remover.notify_one();
        Ok(())
    }

    async fn prepare_and_launch(&self, attempt: &Attempt) -> Result<()> {
        let (why, delay) = match self.try_launch(attempt).await {
            Ok(()) => return Ok(()),
            Err(Setback::Canceled) => return self.end(attempt, Ending::Judged(Verdict::Canceled)).await,
            Err(Setback::HostInTheWay(why)) => {
                (format!("waiting to replace an old host of this name: {why}"), BLOCKED_HOST_RETRY)
            }
            Err(Setback::Problem(problem)) if problem.is_passing() => {
                self.hold_backend(attempt.plan.backend(), &problem);
                (format!("waiting: {problem}"), Duration::ZERO)
            }
            Err(Setback::Problem(problem)) => {
                return self.end(attempt, Ending::Judged(Verdict::Failed(problem.message))).await;
            }
        };
        // Back in the queue it holds no slot, so other backends' work goes on.
        let (marker, not_before) = (attempt.marker.clone(), later(Timestamp::now(), delay));
        self.persist(move |db| {
            let attempt = Attempt { step: Step::Waiting, not_before, launched_at: None, ..db.attempt(&marker)? };
            db.save_attempt(&attempt)?;
            db.set_reason(attempt.callback, why)
        })
        .await
    }

    /// An error means that certainly no job was made.
    async fn try_launch(&self, attempt: &Attempt) -> Result<(), Setback> {
        let (setup, plan) = (self.setup(), &attempt.plan);
        if attempt.canceled_by.is_some() {
            return Err(Setback::Canceled);
        }
        setup.require_same_controller(plan.recipe.controller.as_ref())?;
        let checked = setup.runner(plan.backend())?.check(plan, &attempt.marker).await?;
        let host_id = self.place_host(&setup, attempt).await?;

        let marker = attempt.marker.clone();
        let go_ahead = self.store.write(move |db| {
            let mut attempt = Attempt { host_id: Some(host_id), ..db.attempt(&marker)? };
            if attempt.canceled_by.is_none() {
                (attempt.step, attempt.launched_at) = (Step::Launching, Some(Timestamp::now()));
            }
            db.save_attempt(&attempt)?;
            let inventory = &attempt.plan.recipe.inventory;
            db.chronicle(
                ENGINE,
                Deed::AddHost,
                &db.callback(attempt.callback)?,
                &format!("to {inventory}, at {}", attempt.plan.address),
            )?;
            Ok(attempt.step == Step::Launching)
        });
        if !go_ahead.await? {
            return Err(Setback::Canceled);
        }
        match checked.send.await {
            Ok(launched) => {
                self.release_backend(plan.backend());
                // If this is not saved, the attempt is still at `Launching`, and the job is found by its marker.
                let _ = self.adopt(attempt, launched.job, launched.fault).await;
            }
            Err(LaunchFailure::NotLaunched(problem)) => return Err(problem.into()),
            Err(LaunchFailure::Unknown(problem)) => {
                // The next launches would end as unknown too.
                self.hold_backend(plan.backend(), &problem);
                tracing::warn!(marker = %attempt.marker, %problem, "a launch got no answer");
            }
        }
        Ok(())
    }

    /// Makes the temporary host this attempt's own, and returns its id.
    async fn place_host(&self, setup: &Setup, attempt: &Attempt) -> Result<String, Setback> {
        let (plan, marker, id) = (&attempt.plan, attempt.marker.clone(), attempt.callback);
        let inventory = setup.inventory(plan.backend())?;
        let ours = self
            .store
            .write(move |db| {
                db.save_attempt(&Attempt { may_have_host: true, ..db.attempt(&marker)? })?;
                db.attempts_of(id)
            })
            .await?;
        let mut replaced = false;
        let host_id = loop {
            match inventory.add(plan, &attempt.marker).await? {
                Added::New(host_id) => break host_id,
                Added::Taken(host) if ours.iter().any(|earlier| host.bears(&earlier.marker)) => {
                    inventory.reclaim(&host, plan, &attempt.marker).await?;
                    break host.id;
                }
                Added::Taken(_) if replaced => return Err(Setback::HostInTheWay("something keeps adding it".into())),
                // It may point at another machine, or carry variables that nobody approved.
                Added::Taken(host) => match inventory.remove(&plan.recipe.inventory, &[host]).await?.pop() {
                    Some(Removal::Held(why)) => return Err(Setback::HostInTheWay(why)),
                    Some(Removal::Failed(problem)) => return Err(problem.into()),
                    Some(Removal::Removed) | None => {
                        replaced = true;
                        let why = "removed a host of this name that this callback had not added";
                        self.persist(move |db| db.chronicle(ENGINE, Deed::ReplaceHost, &db.callback(id)?, why)).await?;
                    }
                },
            }
        };
        // An earlier run's duty to remove this host must not take it from this one.
        let inventory = plan.recipe.inventory.clone();
        if self.store.read(move |db| db.duties_of(id)).await?.iter().any(|duty| duty.inventory.may_be(&inventory)) {
            self.store.write(move |db| db.drop_duties_of(id, &inventory)).await?;
        }
        self.note_hosts_changed();
        Ok(host_id)
    }

    async fn adopt(&self, attempt: &Attempt, job: Job, fault: Option<String>) -> Result<()> {
        let (marker, id) = (attempt.marker.clone(), job.id);
        // The reply that would have listed ignored fields may be the one that was lost.
        let misaimed = job.limit.split(',').next() != Some(&attempt.plan.host_name);
        let fault = fault.or(misaimed.then(|| "the controller ignored our limit; check the template's prompts".into()));
        self.persist(move |db| record_job(db, &marker, id, fault)).await?;
        self.update_board(|board| {
            board.put(job);
            board.touch(id);
        });
        self.wake.watcher(id.backend).notify_one();
        Ok(())
    }

    /// Looks once for the job of a launch that may have been sent, and follows it if there is one.
    async fn look_for_job(&self, attempt: &Attempt) -> Result<Option<JobId>> {
        let (setup, since) = (self.setup(), attempt.launched_at.unwrap_or(attempt.not_before));
        let job = match setup.runner(attempt.plan.backend())?.find(&attempt.plan, &attempt.marker, since).await {
            Ok(Some(job)) => job,
            Err(problem) if problem.is_passing() => return Err(problem),
            // With its template gone there is nowhere left to look.
            Ok(None) | Err(_) => return Ok(None),
        };
        let id = job.id;
        self.adopt(attempt, job, None).await.map(|()| Some(id))
    }

    async fn find_launch(&self, attempt: &Attempt) -> Result<()> {
        let mut pauses = PAUSES_BETWEEN_LOOKS.into_iter();
        while self.look_for_job(attempt).await?.is_none() {
            match pauses.next() {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return self.end(attempt, Ending::Unknown).await,
            }
        }
        Ok(())
    }

    /// For an attempt of unknown outcome. With `give_up`, finding nothing settles it and frees its host name.
    pub(super) async fn look_again(&self, attempt: &Attempt, give_up: bool) -> Result<Option<JobId>> {
        let (found, marker) = (self.look_for_job(attempt).await?, attempt.marker.clone());
        if found.is_none() && give_up {
            self.store
                .write(move |db| match db.attempt(&marker)? {
                    attempt if attempt.step == Step::Unknown => {
                        db.save_attempt(&Attempt { step: Step::Finished, ..attempt })
                    }
                    _ => Ok(()),
                })
                .await?;
        }
        self.wake.scheduler.notify_one();
        Ok(found)
    }

    async fn follow(&self, attempt: &Attempt) -> Result<()> {
        let id = attempt.job.ok_or_else(|| Problem::invalid("an attempt is following no job"))?;
        if let Err(problem) = self.setup().require_same_controller(attempt.plan.recipe.controller.as_ref()) {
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
        let job = self.await_end(attempt, id).await?;
        let (setup, host) = (self.setup(), &attempt.plan.host_name);
        let verdict = loop {
            match setup.runner(id.backend)?.outcome(&job, host).await {
                Ok(Some(outcome)) => break judge(&job, host, &outcome),
                Ok(None) => tokio::time::sleep(OUTCOME_RETRY).await,
                Err(problem) if problem.is_passing() => return Err(problem),
                Err(problem) => break Verdict::Failed(format!("what job {id} did cannot be read: {problem}")),
            }
        };
        self.end(attempt, Ending::Judged(verdict)).await
    }

    /// Keeps the callback's note in step with its job until that ends. The backend's one watcher does the asking.
    async fn await_end(&self, attempt: &Attempt, id: JobId) -> Result<Job> {
        let (mut changes, mut noted, callback) = (self.changes.subscribe(), None, attempt.callback);
        loop {
            let seen = self.board.lock().live(id);
            if let Some((job, cancelling)) = seen {
                let note = match job.status {
                    status if !status.is_active() => return Ok(job),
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
