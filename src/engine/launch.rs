//! Getting an attempt its one job: check, add the host, launch, and find the job again if the reply was lost.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Engine;
use super::conclusion::{Ending, record_job};
use super::setup::Setup;
use crate::backends::{Added, IfLocked, LaunchFailure, Launched, Removal};
use crate::domain::attempt::{Attempt, Cause, Marker, Step};
use crate::domain::audit::{Deed, ENGINE};
use crate::domain::callback::Callback;
use crate::domain::host::InventoryRef;
use crate::domain::job::{JobId, Verdict};
use crate::domain::time::later;
use crate::domain::{Problem, Result};
use crate::store::Db;

/// A launch whose reply was lost may still be on its way into the controller.
const PAUSES_BETWEEN_LOOKS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
const BLOCKED_HOST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
const SILENCE_RETRY: Duration = Duration::from_secs(1);

/// Why preparing stopped short of a launch.
enum Setback {
    Problem(Problem),
    /// An old host of the same name cannot be removed yet.
    HostInTheWay(String),
    /// The backend cannot get through to the machine.
    Silent(String),
    Canceled,
    /// A pause, or the engine's own end.
    Held,
}

impl From<Problem> for Setback {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

/// The last moment at which a cancel or a pause can stop the launch. After it, the launch may have been sent.
fn commit_to_launch(db: &Db, marker: &Marker, host_id: Option<String>) -> Result<Result<(), Setback>> {
    let mut attempt = db.attempt(marker)?;
    let plan = &attempt.plan;
    if std::mem::replace(&mut attempt.host_id, host_id.clone()) != host_id {
        let place = format!("to {}, at {}", plan.recipe.require_inventory()?, plan.require_address()?);
        db.chronicle(ENGINE, Deed::AddHost, &db.callback(attempt.callback)?, &place)?;
    }
    let verdict = if attempt.canceled_by.is_some() {
        Err(Setback::Canceled)
    } else if db.pauses()?.iter().any(|pause| pause.holds(&plan.server_type, attempt.cause == Cause::Relaunch)) {
        Err(Setback::Held)
    } else {
        (attempt.step, attempt.launched_at) = (Step::Launching, Some(Timestamp::now()));
        Ok(())
    };
    db.save_attempt(&attempt).map(|()| verdict)
}

impl Engine {
    pub(super) async fn prepare_and_launch(&self, attempt: &Attempt) -> Result<()> {
        let (why, delay) = match self.try_launch(attempt).await {
            Ok(()) => return Ok(()),
            Err(Setback::Canceled) => return self.end(attempt, Ending::Judged(Verdict::Canceled)).await,
            Err(Setback::Held) => (None, Duration::ZERO),
            Err(Setback::Silent(why)) => return self.end(attempt, Ending::Judged(Verdict::Unreachable(why))).await,
            Err(Setback::HostInTheWay(why)) => {
                (Some(format!("waiting to replace an old host of this name: {why}")), BLOCKED_HOST_RETRY)
            }
            Err(Setback::Problem(problem)) if problem.is_passing() => {
                self.hold_backend(attempt.plan.backend(), &problem);
                (Some(format!("waiting: {problem}")), Duration::ZERO)
            }
            Err(Setback::Problem(problem)) => {
                return self.end(attempt, Ending::Judged(Verdict::Failed(problem.message))).await;
            }
        };
        // Back in the queue it holds no slot, so other backends' work goes on.
        let (marker, not_before) = (attempt.marker.clone(), later(Timestamp::now(), delay));
        let requeued = self.persist(move |db| {
            let attempt = Attempt { step: Step::Waiting, not_before, launched_at: None, ..db.attempt(&marker)? };
            // In the queue, a cancel that came meanwhile would wait for the outage or the pause to end.
            if attempt.canceled_by.is_some() {
                return Ok(false);
            }
            db.save_attempt(&attempt)?;
            db.save_callback(&Callback { reason: why, ..db.callback(attempt.callback)? }).map(|()| true)
        });
        if requeued.await? { Ok(()) } else { self.end(attempt, Ending::Judged(Verdict::Canceled)).await }
    }

    /// An error means that certainly no job was made.
    async fn try_launch(&self, attempt: &Attempt) -> Result<(), Setback> {
        let (setup, plan) = (self.setup(), &attempt.plan);
        if attempt.canceled_by.is_some() {
            return Err(Setback::Canceled);
        }
        setup.require_same_controller(plan.recipe.controller.as_ref())?;
        let checked = setup.runner(plan.backend())?.check(plan, &attempt.marker).await?;
        self.await_machine(&setup, attempt).await?;
        let host_id = match &plan.recipe.inventory {
            Some(place) => Some(self.place_host(&setup, attempt, place).await?),
            None => None,
        };

        let marker = attempt.marker.clone();
        self.store.write(move |db| commit_to_launch(db, &marker, host_id)).await??;
        match checked.send.await {
            Ok(launched) => {
                self.release_backend(plan.backend());
                // If this is not saved, the attempt is still at `Launching`, and the job is found by its marker.
                let _ = self.adopt(attempt, launched).await;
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

    /// A machine that was only just let in may take a while to connect to its backend.
    async fn await_machine(&self, setup: &Setup, attempt: &Attempt) -> Result<(), Setback> {
        let (runner, started, id) = (setup.runner(attempt.plan.backend())?, Instant::now(), attempt.callback);
        loop {
            let asked = self.closing.run_until_cancelled(runner.silence(&attempt.plan)).await;
            let Some(why) = asked.ok_or(Setback::Held)?? else { return Ok(()) };
            if started.elapsed() > LONGEST_SILENCE {
                return Err(Setback::Silent(format!("unreachable: {why}")));
            }
            if self.read_attempt(&attempt.marker).await?.canceled_by.is_some() {
                return Err(Setback::Canceled);
            }
            self.store.write(move |db| db.set_reason(id, format!("waiting: {why}"))).await?;
            tokio::time::sleep(SILENCE_RETRY).await;
        }
    }

    /// Makes the temporary host this attempt's own, and returns its id.
    async fn place_host(&self, setup: &Setup, attempt: &Attempt, place: &InventoryRef) -> Result<String, Setback> {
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
                Added::Taken(host) => match inventory.remove(place, &[host], IfLocked::Leave).await?.pop() {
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
        let inventory = place.clone();
        if self.store.read(move |db| db.duties_of(id)).await?.iter().any(|duty| duty.inventory.may_be(&inventory)) {
            self.store.write(move |db| db.drop_duties_of(id, &inventory)).await?;
        }
        self.note_hosts_changed();
        Ok(host_id)
    }

    async fn adopt(&self, attempt: &Attempt, Launched { job, fault }: Launched) -> Result<()> {
        let (marker, id) = (attempt.marker.clone(), job.id);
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
        let found = match setup.runner(attempt.plan.backend())?.find(&attempt.plan, &attempt.marker, since).await {
            Ok(Some(found)) => found,
            Err(problem) if problem.is_passing() => return Err(problem),
            // A controller that refuses the search will never show the job.
            Ok(None) | Err(_) => return Ok(None),
        };
        let id = found.job.id;
        self.adopt(attempt, found).await.map(|()| Some(id))
    }

    pub(super) async fn find_launch(&self, attempt: &Attempt) -> Result<()> {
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
}
