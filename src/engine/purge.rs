//! Finding stale temporary hosts, whoever left them, and removing them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use super::Engine;
use super::decisions::recorded_reason;
use super::setup::Setup;
use crate::backends::{Removal, Selection};
use crate::domain::audit::AuditAction;
use crate::domain::host::{HostRecord, InventoryRef, staleness};
use crate::domain::pending::{Action, HostRemoval, HostToRemove, PendingAction, PendingActionId};
use crate::domain::text::counted;
use crate::domain::time::elapsed;
use crate::domain::{ProblemKind, Result};
use crate::protocol::{Listing, PreviewPurge, Purge, PurgeAction, PurgeRow};
use crate::store::Db;

const SWEEP_PERIOD_START: &str = "sweep_period_start";
/// The results of this many hosts are saved together.
const HOSTS_PER_BATCH: usize = 200;
const SWEEPER: &str = "hostgate (sweep)";

/// A temporary host, and the job that was seen using it.
#[derive(Clone)]
pub struct Observed {
    host: HostRecord,
    in_use: Option<String>,
}

fn judge(db: &Db, inventory: &InventoryRef, seen: &Observed, prefix: &str, stale_after: Duration) -> Result<PurgeRow> {
    let host = &seen.host;
    let wanted_by = db
        .wanting_host(&host.name)?
        .map(|callback| format!("callback {callback}"));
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

struct Stale {
    host: HostRecord,
    row: PurgeRow,
}

/// Hosts that are judged stale, whose names are reserved, and whose removal is saved as an intent.
struct Batch {
    id: PendingActionId,
    removal: HostRemoval,
    rows: Vec<PurgeRow>,
}

/// What a purge of one inventory is to do.
struct PurgeTerms {
    prefix: String,
    stale_after: Duration,
    /// With a list, only these rows' ids.
    only: Option<HashSet<String>>,
    most: usize,
    owner: String,
}

/// Gives the rows of the hosts that stay, and the hosts that are to go. Judging and reserving in one transaction leaves
/// no moment for an attempt to take a name.
fn choose(
    db: &Db,
    inventory: &InventoryRef,
    hosts: Vec<HostRecord>,
    terms: &PurgeTerms,
) -> Result<(Vec<PurgeRow>, Vec<Stale>)> {
    let mut kept = Vec::new();
    let mut stale = Vec::new();
    for host in hosts {
        let seen = Observed { host, in_use: None };
        let row = judge(db, inventory, &seen, &terms.prefix, terms.stale_after)?;
        let spared = |why: &str| PurgeRow {
            action: PurgeAction::Kept,
            reason: why.into(),
            ..row.clone()
        };
        match row.action {
            _ if terms.only.as_ref().is_some_and(|only| !only.contains(&row.id)) => {}
            PurgeAction::WouldRemove if stale.len() >= terms.most => kept.push(spared("left for the next sweep")),
            PurgeAction::WouldRemove if !db.reserve_for_removal(&row.name, &terms.owner)? => {
                kept.push(spared("already being removed"));
            }
            PurgeAction::WouldRemove => stale.push(Stale { host: seen.host, row }),
            _ => kept.push(row),
        }
    }
    Ok((kept, stale))
}

/// `purge` says who asked and why, and holds no hosts yet.
fn save_intent(db: &Db, purge: &PendingAction, empty: &HostRemoval, stale: &[Stale]) -> Result<Vec<Batch>> {
    if !stale.is_empty() {
        let given = if purge.reason.is_empty() {
            String::new()
        } else {
            format!(": {}", purge.reason)
        };
        let reason = format!("{} {}{given}", AuditAction::Purge, counted(stale.len(), "host"));
        db.audit(&purge.by, AuditAction::Intent, &empty.inventory.name, &reason)?;
    }

    let save = |some: &[Stale]| {
        let hosts = some.iter().map(|Stale { host, row }| HostToRemove {
            record: host.clone(),
            why: row.reason.clone(),
        });
        let removal = HostRemoval {
            hosts: hosts.collect(),
            ..empty.clone()
        };
        let id = db.add_pending_action(&PendingAction {
            action: Action::RemoveHosts(removal.clone()),
            ..purge.clone()
        })?;
        Ok(Batch {
            id,
            removal,
            rows: some.iter().map(|stale| stale.row.clone()).collect(),
        })
    };
    stale.chunks(HOSTS_PER_BATCH).map(save).collect()
}

async fn temporary_hosts(setup: &Setup, inventory: &InventoryRef) -> Result<Vec<HostRecord>> {
    let found = setup
        .inventory(inventory.backend)?
        .records(inventory, Selection::Prefix(&setup.config.cleanup.prefix))
        .await;
    found.map_err(|problem| {
        if problem.kind == ProblemKind::NotFound {
            problem.about("awx.inventory")
        } else {
            problem
        }
    })
}

impl Engine {
    pub(super) async fn survey(&self, PreviewPurge { older_than, fresh }: PreviewPurge) -> Listing<PurgeRow> {
        let setup = self.setup();
        let inventories = setup.config.provisioning_inventories();
        join_all(
            inventories
                .into_iter()
                .map(|inventory| self.survey_one(&setup, inventory, older_than, fresh)),
        )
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
            Ok(hosts
                .into_iter()
                .zip(in_use)
                .map(|(host, in_use)| Observed { host, in_use })
                .collect())
        };
        let observed = setup
            .caches
            .temporary
            .get(inventory.clone(), self.hosts_revision(), fresh, observe)
            .await?;
        let cleanup = setup.config.cleanup.clone();
        let stale_after = older_than.unwrap_or(cleanup.stale_after);
        self.store
            .read(move |db| {
                observed
                    .iter()
                    .map(|seen| judge(db, &inventory, seen, &cleanup.prefix, stale_after))
                    .collect()
            })
            .await
    }

    /// Removes at most `most` hosts. Staleness is judged again here, whatever a survey showed.
    pub(super) async fn purge(&self, by: &str, ask: Purge, mut most: usize) -> Listing<PurgeRow> {
        let (setup, mut parts) = (self.setup(), Vec::new());
        // Hosts that an interrupted purge was removing are its to record. What cannot be finished now stays saved.
        if let Err(problem) = self.finish_pending_actions().await {
            tracing::warn!(%problem, "an interrupted action is not finished yet");
        }
        for inventory in setup.config.provisioning_inventories() {
            let part = self.purge_one(&setup, by, &ask, inventory, most).await;
            most -= part
                .iter()
                .flatten()
                .filter(|row| row.action == PurgeAction::Removed)
                .count();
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
        let hosts = temporary_hosts(setup, &inventory).await?;
        self.release_dead_removers(self.store.read(|db| db.removing_owners()).await?)
            .await?;

        let cleanup = &setup.config.cleanup;
        let terms = PurgeTerms {
            prefix: cleanup.prefix.clone(),
            stale_after: ask.older_than.unwrap_or(cleanup.stale_after),
            only: ask.only.as_ref().map(|ids| ids.iter().cloned().collect()),
            most,
            owner: self.owner.id.clone(),
        };
        let given = ask.reason.clone().filter(|reason| !reason.trim().is_empty());
        let reason = given.map(|reason| recorded_reason(Some(reason))).unwrap_or_default();
        let empty = HostRemoval {
            inventory,
            hosts: Vec::new(),
            replaced_for: None,
            resume: true,
        };
        let purge = self.pending_action(by, &reason, Action::RemoveHosts(empty.clone()));
        let begin = move |db: &Db| {
            let (kept, stale) = choose(db, &empty.inventory, hosts, &terms)?;
            Ok((kept, save_intent(db, &purge, &empty, &stale)?))
        };
        let (mut rows, batches) = self.store.write(begin).await?;

        for batch in batches {
            let results = self.remove_and_record(batch.id, &batch.removal).await?;
            rows.extend(batch.rows.into_iter().zip(results).map(|(row, result)| match result {
                Removal::Removed => PurgeRow {
                    action: PurgeAction::Removed,
                    ..row
                },
                Removal::Held(reason) => PurgeRow {
                    action: PurgeAction::Kept,
                    reason,
                    ..row
                },
                Removal::Failed(problem) => PurgeRow {
                    action: PurgeAction::Failed,
                    reason: problem.message,
                    ..row
                },
            }));
        }
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }

    /// Returns whether a period has run out. Its start is saved, so that restarts do not put the sweep off for ever.
    async fn start_sweep_period(&self, every: Duration) -> Result<bool> {
        let (started, now) = (
            self.store.read(|db| db.meta::<Timestamp>(SWEEP_PERIOD_START)).await?,
            Timestamp::now(),
        );
        let is_over = started.is_some_and(|started| elapsed(started, now) >= every);
        if is_over || started.is_none_or(|started| started > now) {
            self.store
                .write(move |db| db.set_meta(SWEEP_PERIOD_START, &now))
                .await?;
        }
        Ok(is_over)
    }

    pub(super) async fn sweep_on_schedule(self: Arc<Self>) {
        loop {
            super::next_second().await;
            let cleanup = self.setup().config.cleanup.clone();
            let Some(every) = cleanup.sweep_every.filter(|_| !self.closing.is_cancelled()) else {
                continue;
            };
            let is_due = self.start_sweep_period(every).await;
            self.report_failure("sweep schedule", "stale hosts are not being swept", &is_due);
            if is_due != Ok(true) {
                continue;
            }

            let sweep = self.purge(
                SWEEPER,
                Purge {
                    older_than: None,
                    only: None,
                    reason: None,
                },
                cleanup.max_per_sweep,
            );
            let swept = self.in_flight.track_future(self.watched("the sweep", sweep)).await;
            let failed = swept
                .rows
                .iter()
                .find(|row| row.action == PurgeAction::Failed)
                .map(|row| &row.reason);
            let trouble = swept.problems.first().map(|problem| &problem.message).or(failed);
            self.report("sweep", trouble.map(|why| format!("the last sweep failed: {why}")));
        }
    }
}
