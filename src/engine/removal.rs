//! Removing the temporary hosts of finished attempts, however long that takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use strum::EnumCount;
use tokio::sync::Notify;

use super::alerts::LASTING;
use super::host_removals::forget_earlier_tries;
use super::setup::Setup;
use super::webhook::post;
use super::{Engine, backoff, doze};
use crate::backends::{IfLocked, Inventory, Removal, Selection};
use crate::config::Config;
use crate::domain::audit::{AuditAction, ENGINE, NoticeKind};
use crate::domain::callback::{Callback, Cleanup, State};
use crate::domain::host::{HostRecord, InventoryRef, PendingRemoval};
use crate::domain::job::Backend;
use crate::domain::text::quoted;
use crate::domain::time::{elapsed, later};
use crate::domain::{Problem, ProblemKind, Result};
use crate::store::Db;

const TICK: Duration = Duration::from_secs(1);
const IDLE_TICK: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// The results of this many removals are saved together.
const DUTIES_PER_BATCH: usize = 200;
/// After a round that left many removals waiting, clean-up rests this many times as long as the round took.
const REST_PER_ROUND: u32 = 4;

#[derive(Default)]
struct Remover {
    waker: Notify,
    hurried: AtomicBool,
}

/// Each backend has its own, so that a stalled controller holds up no local clean-up.
#[derive(Default)]
pub struct Removers([Remover; Backend::COUNT]);

impl Removers {
    fn of(&self, backend: Backend) -> &Remover {
        &self.0[backend as usize]
    }

    pub fn wake(&self, backend: Backend) {
        self.of(backend).waker.notify_one();
    }

    pub fn wake_all(&self) {
        self.0.iter().for_each(|remover| remover.waker.notify_one());
    }

    /// Tries every waiting removal now, whatever its back-off.
    pub fn hurry(&self, backend: Backend) {
        self.of(backend).hurried.store(true, Ordering::Relaxed);
        self.of(backend).waker.notify_one();
    }
}

/// What a round of clean-up found to do.
#[derive(PartialEq)]
enum Round {
    Idle,
    Busy,
    ManyWaiting,
}

#[derive(Clone)]
enum Progress {
    Removed,
    /// Someone else removed it, or we did and the reply was lost, or it was never added.
    WasGone,
    LeftAlone(String),
    /// A job may be using it.
    Blocked(String),
    Failed(String),
}

/// Ends the duty. With `was_gone`, the host was not there to be removed.
pub(super) fn record_removal(db: &Db, callback: &Callback, duty: &PendingRemoval, was_gone: bool) -> Result<()> {
    if !was_gone {
        forget_earlier_tries(db, &duty.inventory, &Vec::from_iter(&duty.host_id))?;
    }

    let how = if was_gone { ", where it is no longer found" } else { "" };
    db.drop_removal(&duty.marker)?;
    db.audit_callback(
        ENGINE,
        AuditAction::RemoveHost,
        callback,
        &format!("from {}{how}", duty.inventory),
    )
}

fn record(db: &Db, config: &Config, mut duty: PendingRemoval, progress: Progress) -> Result<()> {
    let (mut callback, now) = (db.callback(duty.callback)?, Timestamp::now());
    duty.failure = if let Progress::Failed(why) = &progress {
        Some(why.clone())
    } else {
        None
    };
    let (cleanup, note) = match progress {
        Progress::Blocked(why) | Progress::Failed(why) => {
            let is_stuck = elapsed(duty.since, now) >= config.notify.stuck_after;
            if is_stuck && !std::mem::replace(&mut duty.reported_stuck, true) {
                post(
                    db,
                    config,
                    NoticeKind::CleanupStuck,
                    Some(callback.id),
                    &duty.host_name,
                    &why,
                )?;
            }
            (duty.next_try, duty.tries) = (later(now, backoff(duty.tries, LONGEST_BACKOFF)), duty.tries + 1);
            db.update_removal(&duty)?;
            (Cleanup::Pending, format!("cleanup pending: {why}"))
        }
        Progress::Removed | Progress::WasGone => {
            record_removal(db, &callback, &duty, matches!(progress, Progress::WasGone))?;
            (Cleanup::Removed, "host removed".into())
        }
        Progress::LeftAlone(why) => {
            db.drop_removal(&duty.marker)?;
            db.audit_callback(ENGINE, AuditAction::KeepHost, &callback, &why)?;
            (Cleanup::Kept, why)
        }
    };
    // Once a relaunch has its job, the row is about that attempt. With several hosts, the last one speaks.
    let others_remain = cleanup != Cleanup::Pending && !db.removals_of(callback.id)?.is_empty();
    if callback.cleanup != Some(Cleanup::Pending) || others_remain {
        return Ok(());
    }
    let reason = if callback.state == State::Done {
        callback.with_remarks(Some(note))
    } else {
        callback.reason.clone()
    };
    if (Some(cleanup), &reason) != (callback.cleanup, &callback.reason) {
        (callback.cleanup, callback.reason) = (Some(cleanup), reason);
        db.save_callback(&callback)?;
    }
    Ok(())
}

/// For a host that is not there by its name. It may be gone by our own delete, whose reply was lost.
async fn renamed_or_gone(backend: &dyn Inventory, duty: &PendingRemoval) -> Progress {
    let Some(id) = &duty.host_id else {
        return Progress::WasGone;
    };
    let found = backend
        .records(&duty.inventory, Selection::Ids(std::slice::from_ref(id)))
        .await;
    match found.map(|mut found| found.pop()) {
        // A list may have left it out, so this is believed only when it repeats.
        Ok(Some(host)) if host.name == duty.host_name && duty.tries < LASTING => {
            Progress::Blocked(format!("it is not listed in {}", duty.inventory))
        }
        Ok(Some(host)) if host.name == duty.host_name => Progress::LeftAlone(format!(
            "host kept: it is no longer in an inventory called {}",
            duty.inventory
        )),
        Ok(Some(host)) => Progress::LeftAlone(format!("host kept: it was renamed to {}", quoted(&host.name))),
        Ok(None) => Progress::WasGone,
        Err(problem) => Progress::Failed(problem.message),
    }
}

impl Engine {
    pub(super) async fn remove_hosts(self: Arc<Self>, backend: Backend) {
        let remover = self.wake.removers.of(backend);
        loop {
            let hurried = remover.hurried.swap(false, Ordering::Relaxed);
            let started = Instant::now();
            let round = self
                .watched("clean-up", self.remove_what_is_due(backend, hurried))
                .await;
            let alert = round
                .as_ref()
                .err()
                .map(|problem| format!("temporary hosts are not being removed: {problem}"));
            self.report_about("clean-up", &backend.to_string(), alert);

            // Every job's end wakes us. With thousands of removals waiting, that must not keep the store busy with them.
            if !matches!(round, Ok(Round::Idle | Round::Busy)) {
                tokio::time::sleep(LONGEST_BACKOFF.min(started.elapsed() * REST_PER_ROUND)).await;
            }
            doze(&remover.waker, if round == Ok(Round::Idle) { IDLE_TICK } else { TICK }).await;
        }
    }

    async fn remove_what_is_due(&self, backend: Backend, hurried: bool) -> Result<Round> {
        let mut by_inventory: BTreeMap<_, Vec<PendingRemoval>> = BTreeMap::new();
        for duty in self.store.read(move |db| db.removals_on(backend)).await? {
            if self.drives(duty.callback) {
                by_inventory
                    .entry((duty.inventory.clone(), duty.controller.clone()))
                    .or_default()
                    .push(duty);
            }
        }

        // One inventory's duties go together: they cost the same few requests as one.
        for ((inventory, controller), duties) in &by_inventory {
            for batch in duties.chunks(DUTIES_PER_BATCH) {
                if hurried || batch.iter().any(|duty| duty.next_try <= Timestamp::now()) {
                    self.discharge(inventory, controller.clone(), batch.to_vec()).await?;
                }
            }
        }

        let failing = by_inventory
            .values()
            .flatten()
            .find_map(|duty| duty.failure.as_ref().filter(|_| duty.tries >= LASTING));
        match failing.filter(|_| !self.is_known_outage(backend)) {
            Some(why) => Err(Problem::unavailable(why)),
            None if by_inventory.is_empty() => Ok(Round::Idle),
            None if by_inventory.values().flatten().filter(|duty| duty.tries > 0).count() > DUTIES_PER_BATCH => {
                Ok(Round::ManyWaiting)
            }
            None => Ok(Round::Busy),
        }
    }

    async fn discharge(
        &self,
        inventory: &InventoryRef,
        controller: Option<String>,
        duties: Vec<PendingRemoval>,
    ) -> Result<()> {
        let (setup, owner) = (self.setup(), self.owner.id.clone());
        // A name that an attempt holds is skipped, and the duty is read again since a relaunch may have dropped it.
        let reserved = self.store.write(move |db| {
            let mut reserved = Vec::new();
            for duty in duties {
                if db.removals_of(duty.callback)?.contains(&duty) && db.reserve_for_removal(&duty.host_name, &owner)? {
                    reserved.push(duty);
                }
            }
            Ok(reserved)
        });
        let duties = reserved.await?;
        if duties.is_empty() {
            return Ok(());
        }

        let progress = match setup.require_same_controller(controller.as_ref()) {
            Err(problem) => vec![Progress::LeftAlone(format!("host left in place: {problem}")); duties.len()],
            Ok(()) => {
                let tried = self.try_duties(&setup, inventory, &duties).await;
                tried.unwrap_or_else(|problem| vec![Progress::Failed(problem.message); duties.len()])
            }
        };
        let (owner, changed) = (
            self.owner.id.clone(),
            progress
                .iter()
                .any(|progress| !matches!(progress, Progress::Blocked(_) | Progress::Failed(_))),
        );
        let recorded = self.persist(move |db| {
            duties.into_iter().zip(progress).try_for_each(|(duty, progress)| {
                db.release_after_removal(&duty.host_name, &owner)?;
                record(db, &setup.config, duty, progress)
            })
        });
        recorded.await?;

        if changed {
            self.note_hosts_changed();
        }
        self.wake.scheduler.notify_one();
        Ok(())
    }

    async fn try_duties(
        &self,
        setup: &Setup,
        inventory: &InventoryRef,
        duties: &[PendingRemoval],
    ) -> Result<Vec<Progress>> {
        let backend = setup.inventory(inventory.backend)?;
        let names: Vec<String> = duties.iter().map(|duty| duty.host_name.clone()).collect();
        // By name, so that a host that its playbook renamed is not found, and stays.
        let mut hosts: Vec<HostRecord> = match backend.records(inventory, Selection::Names(&names)).await {
            // The inventory was deleted or renamed, and each host's id will tell which.
            Err(problem) if problem.kind == ProblemKind::NotFound => Vec::new(),
            found => found?,
        };
        hosts.retain(|host| duties.iter().any(|duty| duty.is_for(host)));
        let removals = backend.remove(inventory, &hosts, IfLocked::Disable).await?;
        let mut progress = Vec::new();
        for duty in duties {
            progress.push(match hosts.iter().zip(&removals).find(|(host, _)| duty.is_for(host)) {
                Some((_, Removal::Removed)) => Progress::Removed,
                Some((_, Removal::Held(why))) => Progress::Blocked(why.clone()),
                Some((_, Removal::Failed(problem))) => Progress::Failed(problem.message.clone()),
                None => renamed_or_gone(backend, duty).await,
            });
        }
        Ok(progress)
    }
}
