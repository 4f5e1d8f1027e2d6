//! Removes the temporary hosts of finished attempts, however long that takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Cleaner;
use super::on_request::{forget_earlier_tries, open_actions, removed_from};
use crate::backends::{IfLocked, Inventory, Removal, Selection};
use crate::config::Config;
use crate::domain::audit::{AuditAction, ENGINE, NoticeKind};
use crate::domain::backoff::Backoff;
use crate::domain::callback::{Callback, CallbackId, Cleanup, HOST_REMOVED, State};
use crate::domain::host::{HostRecord, InventoryRef, PendingRemoval};
use crate::domain::job::Backend;
use crate::domain::text::quoted;
use crate::domain::time::{elapsed, later};
use crate::domain::{Problem, ProblemKind, Result};
use crate::engine::notify::queue_notice;
use crate::engine::services::{FAILURES_BEFORE_ALERT, LoadedConfig};
use crate::store::Db;

const BUSY_PERIOD: Duration = Duration::from_secs(1);
const IDLE_PERIOD: Duration = Duration::from_secs(5);
const BACKOFF: Backoff = Backoff::seconds(1, 30);
/// The results of this many removals are saved together.
const BATCH_SIZE: usize = 200;
/// After a round that left many removals waiting, clean-up rests this many times as long as the round took.
const REST_PER_ROUND: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(30);

/// What a round of clean-up found to do.
#[derive(PartialEq)]
pub(super) enum Round {
    Idle,
    Busy,
    ManyWaiting,
}

/// Removals from one inventory go together, since they cost the same few requests as one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    inventory: InventoryRef,
    controller: Option<String>,
}

/// What came of one try to remove a host.
#[derive(Clone)]
enum Progress {
    Removed,
    /// Someone else removed it, or we did and the reply was lost, or it was never added.
    WasGone,
    /// It is no longer ours to remove.
    LeftAlone(String),
    /// A job may be using it.
    Blocked(String),
    Failed(String),
}

impl Progress {
    fn is_final(&self) -> bool {
        !matches!(self, Self::Blocked(_) | Self::Failed(_))
    }
}

impl Cleaner {
    pub async fn run_removals(self: Arc<Self>, backend: Backend) {
        // A job that ends may be the one that kept a host from being removed, so that skips the back-off.
        let mut job_endings = self.jobs.subscribe_to_endings(backend);
        let mut has_job_ended = false;

        loop {
            let started = self.clock.instant();
            let round = self
                .alerts
                .watch("clean-up", self.remove_due(backend, has_job_ended))
                .await;
            let alert = round
                .as_ref()
                .err()
                .map(|problem| format!("temporary hosts are not being removed: {problem}"));
            self.alerts.set_for("clean-up", &backend.to_string(), alert);

            // With thousands of removals waiting, a round after every job's end would keep the store busy.
            if !matches!(round, Ok(Round::Idle | Round::Busy)) {
                self.clock
                    .sleep(LONGEST_REST.min(self.clock.elapsed(started) * REST_PER_ROUND))
                    .await;
            }

            let period = if round == Ok(Round::Idle) {
                IDLE_PERIOD
            } else {
                BUSY_PERIOD
            };
            has_job_ended = tokio::select! {
                biased;
                _ = job_endings.changed() => true,
                () = self.wakers[backend as usize].notified() => false,
                () = self.clock.sleep(period) => false,
            };
        }
    }

    pub(super) async fn remove_due(&self, backend: Backend, skip_backoff: bool) -> Result<Round> {
        let mut by_place: BTreeMap<Place, Vec<PendingRemoval>> = BTreeMap::new();
        for removal in self.store.read(move |db| db.removals_on(backend)).await? {
            if self.scope.includes(removal.callback) {
                let place = Place {
                    inventory: removal.inventory.clone(),
                    controller: removal.controller.clone(),
                };
                by_place.entry(place).or_default().push(removal);
            }
        }

        for (place, removals) in &by_place {
            for batch in removals.chunks(BATCH_SIZE) {
                let now = self.clock.now();
                if skip_backoff || batch.iter().any(|removal| removal.next_try <= now) {
                    self.remove_batch(place, batch.to_vec()).await?;
                }
            }
        }

        self.summarize(backend, &by_place.into_values().flatten().collect::<Vec<_>>())
    }

    /// Fails if any removal has been failing for a while, so that it becomes an alert.
    fn summarize(&self, backend: Backend, removals: &[PendingRemoval]) -> Result<Round> {
        let lasting_failure = removals
            .iter()
            .filter(|removal| removal.tries >= FAILURES_BEFORE_ALERT)
            .find_map(|removal| removal.failure.as_ref());
        if let Some(why) = lasting_failure
            && !self.controller.is_known_outage(backend)
        {
            return Err(Problem::unavailable(why));
        }

        let waiting = removals.iter().filter(|removal| removal.tries > 0).count();
        Ok(if removals.is_empty() {
            Round::Idle
        } else if waiting > BATCH_SIZE {
            Round::ManyWaiting
        } else {
            Round::Busy
        })
    }

    async fn remove_batch(&self, place: &Place, removals: Vec<PendingRemoval>) -> Result<()> {
        let config = self.config.get();
        let owner = self.own_id();
        let removals = self.store.write(move |db| reserve(db, removals, &owner)).await?;
        if removals.is_empty() {
            return Ok(());
        }

        let progress = match config.backends.require_same_controller(place.controller.as_deref()) {
            Err(problem) => vec![Progress::LeftAlone(format!("host left in place: {problem}")); removals.len()],
            Ok(()) => match self.try_batch(&config, &place.inventory, &removals).await {
                Ok(progress) => progress,
                Err(problem) => vec![Progress::Failed(problem.message); removals.len()],
            },
        };
        let is_any_final = progress.iter().any(Progress::is_final);

        let owner = self.own_id();
        let save = move |db: &Db| {
            for (removal, progress) in removals.into_iter().zip(progress) {
                db.release_after_removal(&removal.host_name, &owner)?;
                record_progress(db, &config, removal, progress)?;
            }
            Ok(())
        };
        self.writer.write(save).await?;

        if is_any_final {
            self.revisions.hosts_changed();
        }
        Ok(())
    }

    /// Gives the progress of each removal, in the same order.
    async fn try_batch(
        &self,
        config: &LoadedConfig,
        inventory: &InventoryRef,
        removals: &[PendingRemoval],
    ) -> Result<Vec<Progress>> {
        let backend = config.backends.inventory(inventory.backend)?;
        let hosts = find_hosts(backend, inventory, removals).await?;
        self.forget_earlier_tries_on(inventory, &hosts).await?;
        let results = backend.remove(inventory, &hosts, IfLocked::Disable).await?;

        let mut progress = Vec::new();
        for removal in removals {
            let result = hosts.iter().zip(&results).find(|(host, _)| removal.is_for(host));
            progress.push(match result.map(|(_, result)| result) {
                Some(Removal::Removed) => Progress::Removed,
                Some(Removal::WasGone) => Progress::WasGone,
                Some(Removal::Held(why)) => Progress::Blocked(why.clone()),
                Some(Removal::Failed(problem)) => Progress::Failed(problem.message.clone()),
                None => renamed_or_gone(backend, removal).await,
            });
        }
        Ok(progress)
    }

    async fn forget_earlier_tries_on(&self, inventory: &InventoryRef, hosts: &[HostRecord]) -> Result<()> {
        // There are seldom any, and a read costs less than a write.
        if self.store.read(open_actions).await?.is_empty() {
            return Ok(());
        }

        let inventory = inventory.clone();
        let ids: Vec<String> = hosts.iter().map(|host| host.id.clone()).collect();
        self.store
            .write(move |db| forget_earlier_tries(db, &inventory, &ids))
            .await
    }
}

/// Keeps the removals whose host name could be reserved. A name that an attempt holds is skipped.
fn reserve(db: &Db, removals: Vec<PendingRemoval>, owner: &str) -> Result<Vec<PendingRemoval>> {
    let mut reserved = Vec::new();
    for removal in removals {
        // Read again, since a relaunch may have dropped it.
        let is_still_wanted = db.removals_of(removal.callback)?.contains(&removal);
        if is_still_wanted && db.reserve_for_removal(&removal.host_name, owner)? {
            reserved.push(removal);
        }
    }
    Ok(reserved)
}

/// Looks by name, so that a host that its playbook renamed is not found, and stays.
async fn find_hosts(
    backend: &dyn Inventory,
    inventory: &InventoryRef,
    removals: &[PendingRemoval],
) -> Result<Vec<HostRecord>> {
    let names: Vec<String> = removals.iter().map(|removal| removal.host_name.clone()).collect();

    let mut hosts = match backend.records(inventory, Selection::Names(&names)).await {
        // The inventory was deleted or renamed, and each host's id will tell which.
        Err(problem) if problem.kind == ProblemKind::NotFound => Vec::new(),
        found => found?,
    };
    hosts.retain(|host| removals.iter().any(|removal| removal.is_for(host)));
    Ok(hosts)
}

/// For a host that was not found by its name. Our own delete, whose reply was lost, may have removed it.
async fn renamed_or_gone(backend: &dyn Inventory, removal: &PendingRemoval) -> Progress {
    let Some(id) = &removal.host_id else {
        return Progress::WasGone;
    };
    let inventory = &removal.inventory;

    let host = match backend
        .records(inventory, Selection::Ids(std::slice::from_ref(id)))
        .await
    {
        Ok(mut found) => found.pop(),
        Err(problem) => return Progress::Failed(problem.message),
    };
    let Some(host) = host else { return Progress::WasGone };

    if host.name != removal.host_name {
        Progress::LeftAlone(format!("host kept: it was renamed to {}", quoted(&host.name)))
    } else if removal.tries < FAILURES_BEFORE_ALERT {
        // A list may have left it out, so this is believed only when it repeats.
        Progress::Blocked(format!("it is not listed in {inventory}"))
    } else {
        Progress::LeftAlone(format!("host kept: it is no longer in an inventory called {inventory}"))
    }
}

fn record_progress(db: &Db, config: &Config, mut removal: PendingRemoval, progress: Progress) -> Result<()> {
    let callback = db.callback(removal.callback)?;

    match progress {
        Progress::Removed | Progress::WasGone => {
            db.stop_keeping_host(&callback.host_name)?;
            record_removed(db, &callback, &removal, matches!(progress, Progress::WasGone))?;
            update_callback(db, callback, Cleanup::Removed, HOST_REMOVED.into())
        }
        Progress::LeftAlone(why) => {
            db.drop_removal(&removal.marker)?;
            db.audit_callback(ENGINE, AuditAction::KeepHost, &callback, &why)?;
            update_callback(db, callback, Cleanup::Kept, why)
        }
        Progress::Blocked(why) => {
            removal.failure = None;
            try_again_later(db, config, callback, removal, &why)
        }
        Progress::Failed(why) => {
            removal.failure = Some(why.clone());
            try_again_later(db, config, callback, removal, &why)
        }
    }
}

fn try_again_later(db: &Db, config: &Config, callback: Callback, mut removal: PendingRemoval, why: &str) -> Result<()> {
    let is_stuck = elapsed(removal.since, db.now()) >= config.notify.stuck_after;
    if is_stuck && !removal.reported_stuck {
        removal.reported_stuck = true;
        queue_notice(
            db,
            config,
            NoticeKind::CleanupStuck,
            Some(callback.id),
            &removal.host_name,
            why,
        )?;
    }

    removal.next_try = later(db.now(), BACKOFF.delay(removal.tries));
    removal.tries += 1;
    db.update_removal(&removal)?;

    update_callback(db, callback, Cleanup::Pending, format!("cleanup pending: {why}"))
}

/// With `was_gone`, the host was not there to be removed.
fn record_removed(db: &Db, callback: &Callback, removal: &PendingRemoval, was_gone: bool) -> Result<()> {
    db.drop_removal(&removal.marker)?;

    db.audit_callback(
        ENGINE,
        AuditAction::RemoveHost,
        callback,
        &removed_from(&removal.inventory, was_gone),
    )
}

/// Shows the state of the clean-up on the callback's row.
fn update_callback(db: &Db, mut callback: Callback, cleanup: Cleanup, note: String) -> Result<()> {
    // Once a relaunch has its job, the row is about that attempt.
    if callback.cleanup != Some(Cleanup::Pending) {
        return Ok(());
    }
    // If a callback has several hosts, only the last removal sets its clean-up state.
    if cleanup != Cleanup::Pending && !db.removals_of(callback.id)?.is_empty() {
        return Ok(());
    }

    let reason = match callback.state {
        State::Done => callback.with_remarks(Some(note)),
        _ => callback.reason.clone(),
    };
    if callback.cleanup == Some(cleanup) && callback.reason == reason {
        return Ok(());
    }

    callback.cleanup = Some(cleanup);
    callback.reason = reason;
    db.save_callback(&callback)
}

/// Closes the removals that a callback's earlier attempts left open in `inventory`, now that a new attempt has a host
/// there. Otherwise they would take that host from it.
pub fn close_earlier_removals(
    db: &Db,
    callback: CallbackId,
    inventory: &InventoryRef,
    host_id: String,
    is_new_host: bool,
) -> Result<()> {
    forget_earlier_tries(db, inventory, &[host_id])?;

    for removal in db.removals_of(callback)? {
        if !removal.inventory.may_be(inventory) {
            continue;
        }
        if is_new_host {
            // The name was free, so the old host has gone, perhaps by a delete whose reply was lost.
            record_removed(db, &db.callback(callback)?, &removal, true)?;
        } else {
            db.drop_removal(&removal.marker)?;
        }
    }
    Ok(())
}
