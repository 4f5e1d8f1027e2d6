//! Removing the temporary hosts of finished attempts, however long that takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use strum::EnumCount;
use tokio::sync::Notify;

use super::setup::Setup;
use super::webhook::post;
use super::{Engine, backoff, doze};
use crate::backends::{IfLocked, Inventory, Removal, Selection};
use crate::config::Config;
use crate::domain::Result;
use crate::domain::audit::{Deed, ENGINE, NoticeKind};
use crate::domain::callback::{Cleanup, State};
use crate::domain::host::{HostRecord, InventoryRef, RemovalDuty};
use crate::domain::job::Backend;
use crate::domain::text::quoted;
use crate::domain::time::{elapsed, later};
use crate::store::Db;

const TICK: Duration = Duration::from_secs(1);
const IDLE_TICK: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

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

    pub fn wake(&self) {
        self.0.iter().for_each(|remover| remover.waker.notify_one());
    }

    /// Tries every waiting removal now, whatever its back-off.
    pub fn hurry(&self, backend: Backend) {
        self.of(backend).hurried.store(true, Ordering::Relaxed);
        self.of(backend).waker.notify_one();
    }
}

#[derive(Clone)]
enum Progress {
    Removed,
    LeftAlone(String),
    Blocked(String),
}

fn record(db: &Db, config: &Config, mut duty: RemovalDuty, progress: Progress) -> Result<()> {
    let (mut callback, now) = (db.callback(duty.callback)?, Timestamp::now());
    let (cleanup, note) = match progress {
        Progress::Blocked(why) => {
            let is_stuck = elapsed(duty.since, now) >= config.notify.stuck_after;
            if is_stuck && !std::mem::replace(&mut duty.reported_stuck, true) {
                post(db, config, NoticeKind::CleanupStuck, Some(callback.id), &duty.host_name, &why)?;
            }
            (duty.next_try, duty.tries) = (later(now, backoff(duty.tries, LONGEST_BACKOFF)), duty.tries + 1);
            db.update_duty(&duty)?;
            (Cleanup::Pending, format!("cleanup pending: {why}"))
        }
        Progress::Removed => {
            db.drop_duty(&duty.marker)?;
            db.chronicle(ENGINE, Deed::RemoveHost, &callback, &format!("from {}", duty.inventory))?;
            (Cleanup::Removed, "host removed".into())
        }
        Progress::LeftAlone(why) => {
            db.drop_duty(&duty.marker)?;
            db.chronicle(ENGINE, Deed::KeepHost, &callback, &why)?;
            (Cleanup::Kept, why)
        }
    };
    // Once a relaunch has its job, the row is about that attempt. With several hosts, the last one speaks.
    let others_remain = cleanup != Cleanup::Pending && !db.duties_of(callback.id)?.is_empty();
    if callback.cleanup != Some(Cleanup::Pending) || others_remain {
        return Ok(());
    }
    let reason = if callback.state == State::Done { Some(note) } else { callback.reason.clone() };
    if (Some(cleanup), &reason) != (callback.cleanup, &callback.reason) {
        (callback.cleanup, callback.reason) = (Some(cleanup), reason);
        db.save_callback(&callback)?;
    }
    Ok(())
}

/// For a host that is not there by its name. It may be gone by our own delete, whose reply was lost.
async fn renamed_or_gone(backend: &dyn Inventory, duty: &RemovalDuty) -> Progress {
    let Some(id) = &duty.host_id else { return Progress::Removed };
    match backend.records(&duty.inventory, Selection::Id(id)).await.map(|mut found| found.pop()) {
        Ok(Some(host)) => Progress::LeftAlone(format!("host kept: it was renamed to {}", quoted(&host.name))),
        Ok(None) => Progress::Removed,
        Err(problem) => Progress::Blocked(problem.message),
    }
}

impl Engine {
    pub(super) async fn remove_hosts(self: Arc<Self>, backend: Backend) {
        let remover = self.wake.removers.of(backend);
        loop {
            let hurried = remover.hurried.swap(false, Ordering::Relaxed);
            let mut by_inventory: BTreeMap<_, Vec<RemovalDuty>> = BTreeMap::new();
            for duty in self.store.read(|db| db.duties()).await.unwrap_or_default() {
                if duty.inventory.backend == backend && self.drives(duty.callback) {
                    by_inventory.entry((duty.inventory.clone(), duty.controller.clone())).or_default().push(duty);
                }
            }
            let tick = if by_inventory.is_empty() { IDLE_TICK } else { TICK };
            // One inventory's duties go together: they cost the same few requests as one.
            for ((inventory, controller), duties) in by_inventory {
                if hurried || duties.iter().any(|duty| duty.next_try <= Timestamp::now()) {
                    self.discharge(&inventory, controller, duties).await;
                }
            }
            doze(&remover.waker, tick).await;
        }
    }

    async fn discharge(&self, inventory: &InventoryRef, controller: Option<String>, duties: Vec<RemovalDuty>) {
        let (setup, owner) = (self.setup(), self.owner.id.clone());
        // A name that an attempt holds is skipped, and the duty is read again since a relaunch may have dropped it.
        let reserved = self.store.write(move |db| {
            let mut reserved = Vec::new();
            for duty in duties {
                if db.duties_of(duty.callback)?.contains(&duty) && db.reserve_for_removal(&duty.host_name, &owner)? {
                    reserved.push(duty);
                }
            }
            Ok(reserved)
        });
        let Some(duties) = reserved.await.ok().filter(|duties| !duties.is_empty()) else { return };
        let progress = match setup.require_same_controller(controller.as_ref()) {
            Err(problem) => vec![Progress::LeftAlone(format!("host left in place: {problem}")); duties.len()],
            Ok(()) => {
                let tried = self.try_duties(&setup, inventory, &duties).await;
                tried.unwrap_or_else(|problem| vec![Progress::Blocked(problem.message); duties.len()])
            }
        };
        let (owner, changed) =
            (self.owner.id.clone(), progress.iter().any(|progress| !matches!(progress, Progress::Blocked(_))));
        let recorded = self.persist(move |db| {
            duties.into_iter().zip(progress).try_for_each(|(duty, progress)| {
                db.release_after_removal(&duty.host_name, &owner)?;
                record(db, &setup.config, duty, progress)
            })
        });
        if recorded.await.is_ok() && changed {
            self.note_hosts_changed();
        }
        self.wake.scheduler.notify_one();
    }

    async fn try_duties(
        &self,
        setup: &Setup,
        inventory: &InventoryRef,
        duties: &[RemovalDuty],
    ) -> Result<Vec<Progress>> {
        let backend = setup.inventory(inventory.backend)?;
        let names: Vec<String> = duties.iter().map(|duty| duty.host_name.clone()).collect();
        // By name, so that a host that its playbook renamed is not found, and stays.
        let mut hosts: Vec<HostRecord> = backend.records(inventory, Selection::Names(&names)).await?;
        hosts.retain(|host| duties.iter().any(|duty| duty.is_for(host)));
        let removals = backend.remove(inventory, &hosts, IfLocked::Disable).await?;
        let mut progress = Vec::new();
        for duty in duties {
            progress.push(match hosts.iter().zip(&removals).find(|(host, _)| duty.is_for(host)) {
                Some((_, Removal::Removed)) => Progress::Removed,
                Some((_, Removal::Held(why))) => Progress::Blocked(why.clone()),
                Some((_, Removal::Failed(problem))) => Progress::Blocked(problem.message.clone()),
                None => renamed_or_gone(backend, duty).await,
            });
        }
        Ok(progress)
    }
}
