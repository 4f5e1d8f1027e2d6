//! Gets an attempt its one job: checks the plan, adds the temporary host, and sends the launch once.

use std::time::Duration;

use tokio::sync::Notify;

use super::Attempts;
use super::revoked_tokens::revoked_token_of;
use super::transitions::{apply, apply_unless_moved, apply_with_callback};
use crate::backends::{Added, CheckedLaunch, LaunchFailure, Launched, Removal, Selection};
use crate::config::Config;
use crate::domain::attempt::{Attempt, Event, Marker, Step};
use crate::domain::audit::ENGINE;
use crate::domain::host::{HostRecord, InventoryRef};
use crate::domain::job::{JobId, Verdict};
use crate::domain::pending::{Action, HostRemoval, HostToRemove};
use crate::domain::{Problem, Result};
use crate::engine::cleanup::{close_earlier_removals, save_removal_intent};
use crate::engine::services::LoadedConfig;
use crate::store::Db;

const HOST_IN_THE_WAY_DELAY: Duration = Duration::from_secs(5);
const LONGEST_WAIT_FOR_MACHINE: Duration = Duration::from_secs(45);
const MACHINE_CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Why preparing stopped short of a launch. In every case, certainly no job was made.
enum PrepareError {
    Problem(Problem),
    /// An old host of the same name cannot be removed yet.
    HostInTheWay(String),
    /// The backend cannot get through to the machine.
    Unreachable(String),
    Canceled,
    /// Launches are paused, or the engine is stopping.
    Paused,
    /// Another process has the attempt, or it has been ended.
    NoLongerOurs,
}

impl From<Problem> for PrepareError {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

struct AddedHost {
    id: String,
    /// False if an earlier attempt of the same callback had added it.
    is_new: bool,
}

/// An earlier stage has added the host, so adding it again would only be refused.
async fn host_of_earlier_stage(
    config: &LoadedConfig,
    attempt: &Attempt,
    inventory: &InventoryRef,
) -> Result<Option<Added>> {
    if attempt.plan.stages_done() == 0 || attempt.host_id.is_none() {
        return Ok(None);
    }
    let same_name = Selection::Names(std::slice::from_ref(&attempt.plan.host_name));
    let found = config
        .backends
        .inventory(attempt.plan.backend())?
        .records(inventory, same_name)
        .await?;
    Ok(found.into_iter().next().map(Added::Taken))
}

impl Attempts {
    pub(super) async fn prepare_and_launch(&self, mut attempt: Attempt) -> Result<()> {
        let Err(error) = self.try_launch(&mut attempt).await else {
            return Ok(());
        };

        match error {
            PrepareError::NoLongerOurs => Ok(()),
            PrepareError::Canceled => self.end_with(&attempt, Verdict::Canceled).await,
            PrepareError::Unreachable(why) => self.end_with(&attempt, Verdict::Unreachable(why)).await,
            PrepareError::Paused => self.postpone(&attempt, None, Duration::ZERO).await,
            PrepareError::HostInTheWay(why) => {
                let reason = format!("waiting to replace an old host of this name: {why}");
                self.postpone(&attempt, Some(reason), HOST_IN_THE_WAY_DELAY).await
            }
            PrepareError::Problem(problem) if problem.is_retryable() => {
                self.backend_backoff.launch_failed(attempt.plan.backend(), &problem);
                self.postpone(&attempt, Some(format!("waiting: {problem}")), Duration::ZERO)
                    .await
            }
            PrepareError::Problem(problem) => self.end_with(&attempt, Verdict::Failed(problem.message)).await,
        }
    }

    /// Back in the queue the attempt holds no slot, so other backends' work goes on.
    pub(super) async fn postpone(&self, attempt: &Attempt, reason: Option<String>, delay: Duration) -> Result<()> {
        self.record(attempt, Event::Postponed { reason, delay }).await
    }

    /// `attempt` is left at the step that it has reached.
    async fn try_launch(&self, attempt: &mut Attempt) -> Result<(), PrepareError> {
        if attempt.canceled_by.is_some() {
            return Err(PrepareError::Canceled);
        }
        let config = self.config.get();
        let backend = attempt.plan.backend();

        config
            .backends
            .require_same_controller(attempt.plan.job_spec.controller.as_deref())?;
        let (checked, started) = self.check_and_start_adding(&config, attempt).await?;
        self.wait_for_machine(&config, attempt).await?;

        let host_id = match &attempt.plan.job_spec.inventory {
            Some(inventory) => Some(self.add_host(&config, attempt, inventory, started).await?),
            None => None,
        };
        *attempt = self.commit_to_launch(attempt, host_id).await?;

        // This is the launch. `check` built the request, and awaiting it sends it.
        match checked.send.await {
            Ok(launched) => {
                self.backend_backoff.launch_worked(backend);
                // If this is not saved, the attempt is still at `Launching`, and the job is found by its marker.
                let _ = self.record_job(&attempt.marker, launched).await;
            }
            Err(LaunchFailure::NotLaunched(problem)) => return Err(problem.into()),
            Err(LaunchFailure::Unknown(problem)) => {
                // The next launches would probably get no answer either.
                self.backend_backoff.launch_failed(backend, &problem);
                tracing::warn!(marker = %attempt.marker, %problem, "a launch got no answer");
            }
        }
        Ok(())
    }

    /// Checks the plan. If the backend allows, the first step towards the temporary host is taken meanwhile.
    async fn check_and_start_adding(
        &self,
        config: &LoadedConfig,
        attempt: &Attempt,
    ) -> Result<(CheckedLaunch, Option<Added>), PrepareError> {
        let runner = config.backends.runner(attempt.plan.backend())?;
        let may_add_host = Notify::new();
        let mut check = runner.check_beside_host(&attempt.plan, &attempt.marker, &may_add_host);

        let inventory = tokio::select! {
            biased;
            checked = &mut check => return Ok((checked?, None)),
            () = may_add_host.notified() => attempt.plan.job_spec.require_inventory()?,
        };
        match tokio::join!(check, self.start_adding(config, attempt, inventory)) {
            (Ok(checked), started) => Ok((checked, started?)),
            (Err(problem), Ok(Some(Added::New(host_id)))) => {
                self.record(attempt, Event::HostAdded { host_id }).await?;
                Err(problem.into())
            }
            (Err(problem), _) => Err(problem.into()),
        }
    }

    /// Changes no host that exists already, since the check may yet fail.
    async fn start_adding(
        &self,
        config: &LoadedConfig,
        attempt: &Attempt,
        inventory: &InventoryRef,
    ) -> Result<Option<Added>, PrepareError> {
        let callback = attempt.callback;
        let is_first = self.store.read(move |db| db.attempts_of(callback)).await?.len() == 1;
        if !is_first {
            return Ok(host_of_earlier_stage(config, attempt, inventory).await?);
        }

        self.save_intent_to_add_host(attempt).await?;
        let backend = config.backends.inventory(attempt.plan.backend())?;
        Ok(Some(backend.add(&attempt.plan, &attempt.marker).await?))
    }

    /// A machine that was only just let in may take a while to connect to its backend.
    async fn wait_for_machine(&self, config: &LoadedConfig, attempt: &Attempt) -> Result<(), PrepareError> {
        let runner = config.backends.runner(attempt.plan.backend())?;
        let longest_wait = LONGEST_WAIT_FOR_MACHINE.min(attempt.plan.job_spec.timeout);
        let started = self.clock.instant();

        loop {
            let Some(answer) = self
                .tasks
                .closing
                .run_until_cancelled(runner.why_unreachable(&attempt.plan))
                .await
            else {
                return Err(PrepareError::Paused);
            };
            let Some(why) = answer? else { return Ok(()) };

            if self.clock.elapsed(started) > longest_wait {
                return Err(PrepareError::Unreachable(format!("unreachable: {why}")));
            }
            if self.read_attempt(&attempt.marker).await?.canceled_by.is_some() {
                return Err(PrepareError::Canceled);
            }

            self.show_progress(attempt, format!("waiting: {why}")).await?;
            self.clock.sleep(MACHINE_CHECK_PERIOD).await;
        }
    }

    /// Makes the temporary host this attempt's own, and returns its id.
    async fn add_host(
        &self,
        config: &LoadedConfig,
        attempt: &Attempt,
        inventory: &InventoryRef,
        started: Option<Added>,
    ) -> Result<String, PrepareError> {
        if let Some(Added::New(id)) = started {
            self.revisions.hosts_changed();
            return Ok(id);
        }

        let own_markers = self.save_intent_to_add_host(attempt).await?;
        let host = self
            .add_or_replace_host(config, attempt, inventory, &own_markers, started)
            .await?;

        // Only an earlier attempt can have left a removal open.
        if own_markers.len() > 1 {
            let callback = attempt.callback;
            let inventory = inventory.clone();
            let host_id = host.id.clone();
            self.store
                .write(move |db| close_earlier_removals(db, callback, &inventory, host_id, host.is_new))
                .await?;
        }

        self.revisions.hosts_changed();
        Ok(host.id)
    }

    /// Returns the markers of all of the callback's attempts.
    async fn save_intent_to_add_host(&self, attempt: &Attempt) -> Result<Vec<Marker>, PrepareError> {
        let config = self.config.get();
        let seen = attempt.clone();

        let save = move |db: &Db| {
            if apply_unless_moved(db, &config, &seen, Event::AddingHost)?.is_none() {
                return Ok(None);
            }
            Ok(Some(
                db.attempts_of(seen.callback)?
                    .into_iter()
                    .map(|each| each.marker)
                    .collect(),
            ))
        };
        self.store.write(save).await?.ok_or(PrepareError::NoLongerOurs)
    }

    async fn add_or_replace_host(
        &self,
        config: &LoadedConfig,
        attempt: &Attempt,
        inventory: &InventoryRef,
        own_markers: &[Marker],
        mut started: Option<Added>,
    ) -> Result<AddedHost, PrepareError> {
        let backend = config.backends.inventory(attempt.plan.backend())?;
        let mut has_replaced = false;

        if started.is_none() {
            started = host_of_earlier_stage(config, attempt, inventory).await?;
        }

        loop {
            let added = match started.take() {
                Some(added) => added,
                None => backend.add(&attempt.plan, &attempt.marker).await?,
            };
            let existing = match added {
                Added::New(id) => return Ok(AddedHost { id, is_new: true }),
                Added::Taken(existing) => existing,
            };

            if own_markers.iter().any(|marker| existing.has_marker(marker)) {
                backend.reclaim(&existing, &attempt.plan, &attempt.marker).await?;
                return Ok(AddedHost {
                    id: existing.id,
                    is_new: false,
                });
            }
            if has_replaced {
                return Err(PrepareError::HostInTheWay("something keeps adding it".into()));
            }

            // It is never reused, since it may point at another machine, or carry variables that nobody approved.
            self.remove_old_host(attempt, inventory, existing).await?;
            has_replaced = true;
        }
    }

    async fn remove_old_host(
        &self,
        attempt: &Attempt,
        inventory: &InventoryRef,
        record: HostRecord,
    ) -> Result<(), PrepareError> {
        let name = record.name.clone();
        if let Some(kept) = self.store.read(move |db| db.kept_host(&name)).await? {
            return Err(PrepareError::HostInTheWay(format!("it is {kept}")));
        }

        let why = "removed a host of this name that this callback had not added".into();
        let removal = HostRemoval {
            inventory: inventory.clone(),
            hosts: vec![HostToRemove { record, why }],
            replaced_for: Some(attempt.callback),
            resume: false,
        };
        let pending = self.actions.pending(ENGINE, "", Action::RemoveHosts(removal.clone()));

        // If another process has taken the attempt over, the host may by now be the one that it added.
        let seen = attempt.clone();
        let save_intent = move |db: &Db| match db.attempt_unless_moved(&seen)? {
            Some(_) => save_removal_intent(db, &pending).map(Some),
            None => Ok(None),
        };
        let id = self.store.write(save_intent).await?.ok_or(PrepareError::NoLongerOurs)?;

        match self.cleaner.remove_and_record(id, &removal).await?.pop() {
            Some(Removal::Held(why)) => Err(PrepareError::HostInTheWay(why)),
            Some(Removal::Failed(problem)) => Err(problem.into()),
            Some(Removal::Removed | Removal::WasGone) | None => Ok(()),
        }
    }

    /// Saves that the launch is about to be sent. After this, no process ever sends it a second time.
    async fn commit_to_launch(&self, attempt: &Attempt, host_id: Option<String>) -> Result<Attempt, PrepareError> {
        let config = self.config.get();
        let seen = attempt.clone();

        let save = move |db: &Db| {
            let Some(attempt) = db.attempt_unless_moved(&seen)? else {
                return Ok(None);
            };
            let callback = db.callback(attempt.callback)?;

            let event = Event::Prepared {
                host_id,
                revoked_token: revoked_token_of(db, &callback)?,
                is_paused: attempt.is_held_by(&db.pauses()?),
            };
            apply_with_callback(db, &config, attempt, callback, event).map(Some)
        };
        let applied = self.store.write(save).await?.ok_or(PrepareError::NoLongerOurs)?;
        self.announce(&applied);

        match applied.attempt.step {
            Step::Launching => Ok(applied.attempt),
            Step::Preparing if applied.attempt.canceled_by.is_some() => Err(PrepareError::Canceled),
            Step::Preparing => Err(PrepareError::Paused),
            _ => Err(PrepareError::NoLongerOurs),
        }
    }

    /// Gives the attempt its job, at whatever step it is by now, since a job that exists must be on record.
    pub(super) async fn record_job(&self, marker: &Marker, Launched { job, fault }: Launched) -> Result<()> {
        let config = self.config.get();
        let marker = marker.clone();
        let id = job.id;

        self.writer
            .write(move |db| save_job(db, &config, &marker, id, fault))
            .await?;
        self.jobs.add_launched(job);
        Ok(())
    }
}

fn save_job(db: &Db, config: &Config, marker: &Marker, job: JobId, fault: Option<String>) -> Result<()> {
    let attempt = db.attempt(marker)?;

    let earlier = db
        .attempts_of(attempt.callback)?
        .into_iter()
        .take_while(|other| other.marker != *marker);
    let earlier_jobs = earlier.filter(|other| other.job.is_some()).count();

    apply(
        db,
        config,
        attempt,
        Event::JobFound {
            job,
            fault,
            earlier_jobs,
        },
    )
    .map(drop)
}
