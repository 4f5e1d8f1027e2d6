//! Getting an attempt its one job: check, add the host, launch, and find the job again if the reply was lost.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Engine;
use super::conclusion::{Ending, record_job};
use super::host_removals::forget_earlier_tries;
use super::removal::record_removal;
use super::revocation::hold_if_token_revoked;
use super::setup::Setup;
use crate::backends::{Added, LaunchFailure, Launched, Removal};
use crate::domain::attempt::{Attempt, Cause, Step};
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::callback::{Callback, CallbackId};
use crate::domain::host::{HostRecord, InventoryRef};
use crate::domain::job::{JobId, Verdict};
use crate::domain::pending::{Action, HostRemoval, HostToRemove};
use crate::domain::time::later;
use crate::domain::{Problem, Result};
use crate::store::Db;

/// A launch whose reply was lost may still be on its way into the controller.
const PAUSES_BETWEEN_LOOKS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
const BLOCKED_HOST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
const SILENCE_RETRY: Duration = Duration::from_secs(1);

/// Why preparing stopped short of a launch.
enum PrepareError {
    Problem(Problem),
    /// An old host of the same name cannot be removed yet.
    HostInTheWay(String),
    /// The backend cannot get through to the machine.
    Silent(String),
    Canceled,
    /// A pause, or the engine's own end.
    Held,
    /// Another process has the attempt, or it has been ended.
    NoLongerOurs,
}

impl From<Problem> for PrepareError {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

/// The last moment at which a cancel or a pause can stop the launch. After it, the launch may have been sent.
fn commit_to_launch(db: &Db, seen: &Attempt, host_id: Option<String>) -> Result<Result<(), PrepareError>> {
    let Some(mut attempt) = db.attempt_unless_moved(seen)? else {
        return Ok(Err(PrepareError::NoLongerOurs));
    };
    let plan = &attempt.plan;
    if std::mem::replace(&mut attempt.host_id, host_id.clone()) != host_id {
        let place = format!(
            "to {}, at {}",
            plan.job_spec.require_inventory()?,
            plan.require_address()?
        );
        db.audit_callback(ENGINE, AuditAction::AddHost, &db.callback(attempt.callback)?, &place)?;
    }
    let verdict = if attempt.canceled_by.is_some() {
        Err(PrepareError::Canceled)
    } else if hold_if_token_revoked(db, &attempt)? {
        return Ok(Err(PrepareError::NoLongerOurs));
    } else if db
        .pauses()?
        .iter()
        .any(|pause| pause.holds(&plan.server_type, attempt.cause == Cause::Relaunch))
    {
        Err(PrepareError::Held)
    } else {
        (attempt.step, attempt.launched_at) = (Step::Launching, Some(Timestamp::now()));
        Ok(())
    };
    db.save_attempt(&attempt).map(|()| verdict)
}

/// An earlier run's duty to remove the callback's host must not take it from this one.
fn close_earlier_removals(db: &Db, id: CallbackId, place: &InventoryRef, host_id: &String, is_new: bool) -> Result<()> {
    forget_earlier_tries(db, place, &[host_id])?;

    for duty in db
        .removals_of(id)?
        .into_iter()
        .filter(|duty| duty.inventory.may_be(place))
    {
        // The name was free, so the old host has gone, perhaps by a delete whose reply was lost.
        if is_new {
            record_removal(db, &db.callback(id)?, &duty, true)
        } else {
            db.drop_removal(&duty.marker)
        }?;
    }
    Ok(())
}

impl Engine {
    pub(super) async fn prepare_and_launch(&self, mut attempt: Attempt) -> Result<()> {
        let tried = self.try_launch(&mut attempt).await;
        let attempt = &attempt;
        let (why, delay) = match tried {
            Ok(()) => return Ok(()),
            Err(PrepareError::NoLongerOurs) => {
                self.wake.removers.wake(attempt.plan.backend());
                return Ok(());
            }
            Err(PrepareError::Canceled) => return self.end(attempt, Ending::Judged(Verdict::Canceled)).await,
            Err(PrepareError::Held) => (None, Duration::ZERO),
            Err(PrepareError::Silent(why)) => {
                return self.end(attempt, Ending::Judged(Verdict::Unreachable(why))).await;
            }
            Err(PrepareError::HostInTheWay(why)) => (
                Some(format!("waiting to replace an old host of this name: {why}")),
                BLOCKED_HOST_RETRY,
            ),
            Err(PrepareError::Problem(problem)) if problem.is_retryable() => {
                self.hold_backend(attempt.plan.backend(), &problem);
                (Some(format!("waiting: {problem}")), Duration::ZERO)
            }
            Err(PrepareError::Problem(problem)) => {
                return self
                    .end(attempt, Ending::Judged(Verdict::Failed(problem.message)))
                    .await;
            }
        };
        // Back in the queue it holds no slot, so other backends' work goes on.
        let (seen, not_before) = (attempt.clone(), later(Timestamp::now(), delay));
        let requeued = self.persist(move |db| {
            let Some(attempt) = db.attempt_unless_moved(&seen)? else {
                return Ok(true);
            };
            let attempt = Attempt {
                step: Step::Waiting,
                not_before,
                launched_at: None,
                ..attempt
            };
            // In the queue, a cancel that came meanwhile would wait for the outage or the pause to end.
            if attempt.canceled_by.is_some() {
                return Ok(false);
            }
            db.save_attempt(&attempt)?;
            db.save_callback(&Callback {
                reason: why,
                ..db.callback(attempt.callback)?
            })
            .map(|()| true)
        });
        if requeued.await? {
            Ok(())
        } else {
            self.end(attempt, Ending::Judged(Verdict::Canceled)).await
        }
    }

    /// An error means that certainly no job was made. `attempt` is left at the step that it has reached.
    async fn try_launch(&self, attempt: &mut Attempt) -> Result<(), PrepareError> {
        let (setup, plan) = (self.setup(), &attempt.plan.clone());
        if attempt.canceled_by.is_some() {
            return Err(PrepareError::Canceled);
        }
        setup.require_same_controller(plan.job_spec.controller.as_ref())?;
        let checked = setup.runner(plan.backend())?.check(plan, &attempt.marker).await?;
        self.await_machine(&setup, attempt).await?;
        let host_id = match &plan.job_spec.inventory {
            Some(place) => Some(self.place_host(&setup, attempt, place).await?),
            None => None,
        };

        let seen = attempt.clone();
        self.store
            .write(move |db| commit_to_launch(db, &seen, host_id))
            .await??;
        attempt.step = Step::Launching;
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
    async fn await_machine(&self, setup: &Setup, attempt: &Attempt) -> Result<(), PrepareError> {
        let (runner, started) = (setup.runner(attempt.plan.backend())?, Instant::now());
        loop {
            let asked = self.closing.run_until_cancelled(runner.silence(&attempt.plan)).await;
            let Some(why) = asked.ok_or(PrepareError::Held)?? else {
                return Ok(());
            };
            if started.elapsed() > LONGEST_SILENCE.min(attempt.plan.job_spec.timeout) {
                return Err(PrepareError::Silent(format!("unreachable: {why}")));
            }
            if self.read_attempt(&attempt.marker).await?.canceled_by.is_some() {
                return Err(PrepareError::Canceled);
            }
            self.set_note(attempt, format!("waiting: {why}")).await?;
            tokio::time::sleep(SILENCE_RETRY).await;
        }
    }

    /// Makes the temporary host this attempt's own, and returns its id.
    async fn place_host(&self, setup: &Setup, attempt: &Attempt, place: &InventoryRef) -> Result<String, PrepareError> {
        let (plan, seen, id) = (&attempt.plan, attempt.clone(), attempt.callback);
        let inventory = setup.inventory(plan.backend())?;
        let save_intent = move |db: &Db| {
            let Some(attempt) = db.attempt_unless_moved(&seen)? else {
                return Ok(None);
            };
            db.save_attempt(&Attempt {
                may_have_host: true,
                ..attempt
            })?;
            db.attempts_of(id).map(Some)
        };
        let ours = self.store.write(save_intent).await?.ok_or(PrepareError::NoLongerOurs)?;

        let mut replaced = false;
        let (host_id, is_new) = loop {
            match inventory.add(plan, &attempt.marker).await? {
                Added::New(host_id) => break (host_id, true),
                Added::Taken(host) if ours.iter().any(|earlier| host.bears(&earlier.marker)) => {
                    inventory.reclaim(&host, plan, &attempt.marker).await?;
                    break (host.id, false);
                }
                Added::Taken(_) if replaced => {
                    return Err(PrepareError::HostInTheWay("something keeps adding it".into()));
                }
                // It may point at another machine, or carry variables that nobody approved.
                Added::Taken(host) => {
                    self.remove_namesake(attempt, place, host).await?;
                    replaced = true;
                }
            }
        };
        // Only an earlier attempt can have left a removal open.
        if ours.len() > 1 {
            let (place, host_id) = (place.clone(), host_id.clone());
            self.store
                .write(move |db| close_earlier_removals(db, id, &place, &host_id, is_new))
                .await?;
        }
        self.note_hosts_changed();
        Ok(host_id)
    }

    async fn remove_namesake(
        &self,
        attempt: &Attempt,
        place: &InventoryRef,
        record: HostRecord,
    ) -> Result<(), PrepareError> {
        let why = "removed a host of this name that this callback had not added".into();
        let removal = HostRemoval {
            inventory: place.clone(),
            hosts: vec![HostToRemove { record, why }],
            replaced_for: Some(attempt.callback),
            resume: false,
        };
        let pending = self.pending_action(ENGINE, "", Action::RemoveHosts(removal.clone()));
        // The host may by now be that of the process that has taken the attempt over.
        let seen = attempt.clone();
        let save_intent = move |db: &Db| {
            db.attempt_unless_moved(&seen)?
                .map(|_| db.add_pending_action(&pending))
                .transpose()
        };
        let id = self.store.write(save_intent).await?.ok_or(PrepareError::NoLongerOurs)?;

        match self.remove_and_record(id, &removal).await?.pop() {
            Some(Removal::Held(why)) => Err(PrepareError::HostInTheWay(why)),
            Some(Removal::Failed(problem)) => Err(problem.into()),
            Some(Removal::Removed) | None => Ok(()),
        }
    }

    async fn adopt(&self, attempt: &Attempt, Launched { job, fault }: Launched) -> Result<()> {
        let (marker, id) = (attempt.marker.clone(), job.id);
        self.persist(move |db| record_job(db, &marker, id, fault)).await?;
        self.update_board(|board| {
            board.put(job);
            board.touch(id);
        });
        self.wake.watcher(id.backend).notify_one();
        if attempt.step == Step::Unknown {
            self.wake.scheduler.notify_one();
        }
        Ok(())
    }

    /// Looks once for the job of a launch that may have been sent, and records it if there is one.
    pub(super) async fn look_for_job(&self, attempt: &Attempt) -> Result<Option<JobId>> {
        let (setup, since) = (self.setup(), attempt.launched_at.unwrap_or(attempt.not_before));
        if setup.require_same_backend(&attempt.plan).is_err() {
            return Ok(None);
        }
        let found = match setup
            .runner(attempt.plan.backend())?
            .find(&attempt.plan, &attempt.marker, since)
            .await
        {
            Ok(Some(found)) => found,
            Err(problem) if problem.is_retryable() => return Err(problem),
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
}
