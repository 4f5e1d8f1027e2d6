//! Finding stale temporary hosts, whoever left them, and removing them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use super::Engine;
use super::decisions::recorded_reason;
use super::setup::Setup;
use crate::backends::{IfLocked, Removal, Selection};
use crate::domain::audit::Deed;
use crate::domain::host::{HostRecord, InventoryRef, staleness};
use crate::domain::time::elapsed;
use crate::domain::{ProblemKind, Result};
use crate::protocol::{Listing, Purge, PurgeAction, PurgeRow, Survey};
use crate::store::Db;

const SWEEP_PERIOD_START: &str = "sweep_period_start";
const SWEEPER: &str = "hostgate (sweep)";

/// A temporary host, and the job that was seen using it.
#[derive(Clone)]
pub struct Observed {
    host: HostRecord,
    in_use: Option<String>,
}

fn judge(db: &Db, inventory: &InventoryRef, seen: &Observed, prefix: &str, stale_after: Duration) -> Result<PurgeRow> {
    let host = &seen.host;
    let wanted_by = db.wanting_host(&host.name)?.map(|callback| format!("callback {callback}"));
    let verdict = staleness(host, prefix, wanted_by.as_deref(), stale_after, Timestamp::now());
    let (action, reason) = match (verdict, &seen.in_use) {
        (Ok(why), None) => (PurgeAction::WouldRemove, why),
        (Ok(_), Some(why)) => (PurgeAction::Kept, why.clone()),
        (Err(why), _) => (PurgeAction::Kept, why),
    };
    let id = format!("{}:{}", inventory.backend, host.id);
    Ok(PurgeRow {
        id,
        name: host.name.clone(),
        inventory: inventory.name.clone(),
        action,
        reason,
        last_active: host.last_active,
    })
}

async fn temporary_hosts(setup: &Setup, inventory: &InventoryRef) -> Result<Vec<HostRecord>> {
    let found =
        setup.inventory(inventory.backend)?.records(inventory, Selection::Prefix(&setup.config.cleanup.prefix)).await;
    found
        .map_err(|problem| if problem.kind == ProblemKind::NotFound { problem.about("awx.inventory") } else { problem })
}

impl Engine {
    pub(super) async fn survey(&self, Survey { older_than, fresh }: Survey) -> Listing<PurgeRow> {
        let setup = self.setup();
        let inventories = setup.config.provisioning_inventories();
        join_all(inventories.into_iter().map(|inventory| self.survey_one(&setup, inventory, older_than, fresh)))
            .await
            .into_iter()
            .collect()
    }

    async fn survey_one(
        &self,
        setup: &Setup,
        inventory: InventoryRef,
        older_than: Option<Duration>,
        fresh: bool,
    ) -> Result<Vec<PurgeRow>> {
        let observe = async {
            let hosts = temporary_hosts(setup, &inventory).await?;
            let in_use = if hosts.is_empty() {
                Vec::new()
            } else {
                setup.inventory(inventory.backend)?.in_use(&inventory, &hosts).await?
            };
            Ok(hosts.into_iter().zip(in_use).map(|(host, in_use)| Observed { host, in_use }).collect())
        };
        let observed = setup.caches.temporary.get(inventory.clone(), self.hosts_revision(), fresh, observe).await?;
        let cleanup = setup.config.cleanup.clone();
        let stale_after = older_than.unwrap_or(cleanup.stale_after);
        self.store
            .read(move |db| {
                observed.iter().map(|seen| judge(db, &inventory, seen, &cleanup.prefix, stale_after)).collect()
            })
            .await
    }

    /// Removes at most `most` hosts. Staleness is judged again here, whatever a survey showed.
    pub(super) async fn purge(&self, by: &str, ask: Purge, mut most: usize) -> Listing<PurgeRow> {
        let (setup, mut parts) = (self.setup(), Vec::new());
        for inventory in setup.config.provisioning_inventories() {
            let part = self.purge_one(&setup, by, &ask, inventory, most).await;
            most -= part.iter().flatten().filter(|row| row.action == PurgeAction::Removed).count();
            parts.push(part);
        }
        parts.into_iter().collect()
    }

    async fn purge_one(
        &self,
        setup: &Setup,
        by: &str,
        ask: &Purge,
        inventory: InventoryRef,
        most: usize,
    ) -> Result<Vec<PurgeRow>> {
        let backend = setup.inventory(inventory.backend)?;
        let hosts = temporary_hosts(setup, &inventory).await?;
        let (cleanup, only, owner, place) =
            (setup.config.cleanup.clone(), ask.only.clone(), self.owner.id.clone(), inventory.clone());
        let stale_after = ask.older_than.unwrap_or(cleanup.stale_after);
        // Judging and reserving in one transaction leaves no moment for an attempt to take the name.
        let (mut rows, doomed, doomed_rows) = self
            .store
            .write(move |db| {
                let (mut kept, mut doomed, mut doomed_rows) = (Vec::new(), Vec::new(), Vec::new());
                for host in hosts {
                    let seen = Observed { host, in_use: None };
                    let row = judge(db, &place, &seen, &cleanup.prefix, stale_after)?;
                    let spared = |why: &str| PurgeRow { action: PurgeAction::Kept, reason: why.into(), ..row.clone() };
                    match row.action {
                        _ if only.as_ref().is_some_and(|only| !only.contains(&row.id)) => {}
                        PurgeAction::WouldRemove if doomed.len() >= most => {
                            kept.push(spared("left for the next sweep"))
                        }
                        PurgeAction::WouldRemove if !db.reserve_for_removal(&row.name, &owner)? => {
                            kept.push(spared("already being removed"))
                        }
                        PurgeAction::WouldRemove => (doomed.push(seen.host), doomed_rows.push(row)).0,
                        _ => kept.push(row),
                    }
                }
                Ok((kept, doomed, doomed_rows))
            })
            .await?;
        if doomed.is_empty() {
            return Ok(rows);
        }
        let removals = backend
            .remove(&inventory, &doomed, IfLocked::Leave)
            .await
            .unwrap_or_else(|problem| vec![Removal::Failed(problem); doomed.len()]);
        let finish = |(row, removal): (PurgeRow, Removal)| match removal {
            Removal::Removed => PurgeRow { action: PurgeAction::Removed, ..row },
            Removal::Held(reason) => PurgeRow { action: PurgeAction::Kept, reason, ..row },
            Removal::Failed(problem) => PurgeRow { action: PurgeAction::Failed, reason: problem.message, ..row },
        };
        let tried: Vec<PurgeRow> = doomed_rows.into_iter().zip(removals).map(finish).collect();
        rows.extend(tried.iter().cloned());
        let (by, owner) = (by.to_owned(), self.owner.id.clone());
        let given = ask.reason.clone().filter(|reason| !reason.trim().is_empty());
        let given = given.map(|reason| format!("; {}", recorded_reason(Some(reason)))).unwrap_or_default();
        self.persist(move |db| {
            tried.iter().try_for_each(|row| {
                if row.action == PurgeAction::Removed {
                    db.audit(&by, Deed::Purge, &row.name, &format!("from {}: {}{given}", row.inventory, row.reason))?;
                }
                db.release_after_removal(&row.name, &owner)
            })
        })
        .await?;
        self.note_hosts_changed();
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }

    /// Returns whether a period has run out. Its start is saved, so that restarts do not put the sweep off for ever.
    async fn start_sweep_period(&self, every: Duration) -> Result<bool> {
        let (started, now) = (self.store.read(|db| db.note::<Timestamp>(SWEEP_PERIOD_START)).await?, Timestamp::now());
        let is_over = started.is_some_and(|started| elapsed(started, now) >= every);
        if is_over || started.is_none_or(|started| started > now) {
            self.store.write(move |db| db.set_note(SWEEP_PERIOD_START, &now)).await?;
        }
        Ok(is_over)
    }

    pub(super) async fn sweep_on_schedule(self: Arc<Self>) {
        loop {
            super::next_second().await;
            let cleanup = self.setup().config.cleanup.clone();
            if let Some(every) = cleanup.sweep_every
                && !self.closing.is_cancelled()
                && self.start_sweep_period(every).await == Ok(true)
            {
                let sweep =
                    self.purge(SWEEPER, Purge { older_than: None, only: None, reason: None }, cleanup.max_per_sweep);
                let swept = self.in_flight.track_future(sweep).await;
                let failed = swept.rows.iter().find(|row| row.action == PurgeAction::Failed).map(|row| &row.reason);
                let trouble = swept.problems.first().map(|problem| &problem.message).or(failed);
                self.report("sweep", trouble.map(|why| format!("the last sweep failed: {why}")));
            }
        }
    }
}
