//! Finds stale temporary hosts, whoever left them, and removes them on request or on a schedule.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use super::Cleaner;
use super::on_request::{callback_that_added, forget_earlier_tries};
use crate::backends::{Removal, Selection};
use crate::domain::audit::AuditAction;
use crate::domain::callback::State;
use crate::domain::host::{HostRecord, InventoryRef, staleness};
use crate::domain::pending::{Action, HostRemoval, HostToRemove, PendingAction, PendingActionId};
use crate::domain::text::counted;
use crate::domain::time::elapsed;
use crate::domain::{ProblemKind, Result};
use crate::engine::callbacks::given_reason;
use crate::engine::services::{Freshness, LoadedConfig};
use crate::protocol::{Listing, PreviewPurge, Purge, PurgeAction, PurgeRow};
use crate::store::Db;

const SWEEP_PERIOD_START_KEY: &str = "sweep_period_start";
/// The results of this many hosts are saved together.
const BATCH_SIZE: usize = 200;
/// The actor of a scheduled purge in the audit trail.
const SWEEPER: &str = "hostgate (sweep)";

/// A temporary host, and the job that was seen using it.
#[derive(Clone)]
pub struct ObservedHost {
    host: HostRecord,
    in_use_by: Option<String>,
}

/// What makes a host of one inventory stale.
struct Criteria {
    inventory: InventoryRef,
    prefix: String,
    stale_after: Duration,
}

impl Criteria {
    fn new(config: &LoadedConfig, inventory: InventoryRef, older_than: Option<Duration>) -> Self {
        let stale_after = older_than.unwrap_or(config.cleanup.stale_after);
        Self {
            inventory,
            prefix: config.cleanup.prefix.clone(),
            stale_after,
        }
    }

    fn row_id(&self, host: &HostRecord) -> String {
        format!("{}:{}", self.inventory.backend, host.id)
    }

    /// The host's row, which says whether it would be removed and why.
    fn judge(&self, db: &Db, host: &HostRecord, in_use_by: Option<&str>) -> Result<PurgeRow> {
        let wanted_by = db
            .wanting_host(&host.name)?
            .map(|callback| format!("callback {callback}"));
        let verdict = staleness(host, &self.prefix, wanted_by.as_deref(), self.stale_after, db.now());

        let id = self.row_id(host);
        let kept = db.kept_host(&host.name)?;
        let (action, mut reason) = match (&kept, verdict, in_use_by) {
            (Some(kept), ..) => (PurgeAction::Kept, kept.to_string()),
            (None, Ok(why), None) => (PurgeAction::WouldRemove, why),
            (None, Ok(_), Some(job)) => (PurgeAction::Kept, job.into()),
            (None, Err(why), _) => (PurgeAction::Kept, why),
        };

        let callback = callback_that_added(db, &self.inventory, host)?;
        if let Some(callback) = callback
            .as_ref()
            .filter(|callback| kept.is_none() && !callback.state.is_open())
        {
            let ending = match callback.state {
                State::Failed => "failed".into(),
                state => format!("was {state}"),
            };
            reason = format!("callback {} {ending}; {reason}", callback.id);
        }

        Ok(PurgeRow {
            id,
            kept: kept.map(Box::new),
            callback: callback.map(|callback| callback.id),
            name: host.name.clone(),
            inventory: self.inventory.name.clone(),
            action,
            reason,
            last_active: host.last_active,
        })
    }
}

/// A purge of one inventory.
struct InventoryPurge {
    criteria: Criteria,
    /// With a list, only the rows with these ids.
    only: Option<HashSet<String>>,
    max_hosts: usize,
    /// Who asked and why. Each batch is saved as a copy of this, with its own hosts.
    request: PendingAction,
    owner: String,
}

struct StaleHost {
    host: HostRecord,
    row: PurgeRow,
}

/// Stale hosts whose names are reserved, and whose removal is saved.
struct Batch {
    id: PendingActionId,
    removal: HostRemoval,
    rows: Vec<PurgeRow>,
}

struct Started {
    kept: Vec<PurgeRow>,
    batches: Vec<Batch>,
}

fn purge_of(inventory: &InventoryRef, hosts: Vec<HostToRemove>) -> HostRemoval {
    HostRemoval {
        inventory: inventory.clone(),
        hosts,
        replaced_for: None,
        resume: true,
    }
}

impl InventoryPurge {
    /// Judges and reserves in one transaction, which leaves no moment for an attempt to take a name.
    fn start(&self, db: &Db, hosts: Vec<HostRecord>) -> Result<Started> {
        let mut kept = Vec::new();
        let mut stale = Vec::new();

        for host in hosts {
            let is_left_out = |only: &HashSet<String>| !only.contains(&self.criteria.row_id(&host));
            if self.only.as_ref().is_some_and(is_left_out) {
                continue;
            }

            let row = self.criteria.judge(db, &host, None)?;
            if row.action != PurgeAction::WouldRemove {
                kept.push(row);
            } else if stale.len() >= self.max_hosts {
                kept.push(kept_row(row, "left for the next sweep".into()));
            } else if db.reserve_for_removal(&row.name, &self.owner)? {
                stale.push(StaleHost { host, row });
            } else {
                kept.push(kept_row(row, "already being removed".into()));
            }
        }

        Ok(Started {
            kept,
            batches: self.save_intent(db, &stale)?,
        })
    }

    fn save_intent(&self, db: &Db, stale: &[StaleHost]) -> Result<Vec<Batch>> {
        if stale.is_empty() {
            return Ok(Vec::new());
        }
        let inventory = &self.criteria.inventory;

        let mut intent = format!("{} {}", AuditAction::Purge, counted(stale.len(), "host"));
        if !self.request.reason.is_empty() {
            intent += &format!(": {}", self.request.reason);
        }
        db.audit(&self.request.by, AuditAction::Intent, &inventory.name, &intent)?;

        let ids: Vec<String> = stale.iter().map(|stale| stale.host.id.clone()).collect();
        forget_earlier_tries(db, inventory, &ids)?;
        stale.chunks(BATCH_SIZE).map(|some| self.save_batch(db, some)).collect()
    }

    fn save_batch(&self, db: &Db, stale: &[StaleHost]) -> Result<Batch> {
        let to_remove = |stale: &StaleHost| HostToRemove {
            record: stale.host.clone(),
            why: stale.row.reason.clone(),
        };
        let removal = purge_of(&self.criteria.inventory, stale.iter().map(to_remove).collect());

        let pending = PendingAction {
            action: Action::RemoveHosts(removal.clone()),
            ..self.request.clone()
        };
        let id = db.add_pending_action(&pending)?;
        Ok(Batch {
            id,
            removal,
            rows: stale.iter().map(|stale| stale.row.clone()).collect(),
        })
    }
}

fn kept_row(row: PurgeRow, reason: String) -> PurgeRow {
    PurgeRow {
        action: PurgeAction::Kept,
        reason,
        ..row
    }
}

fn row_after(row: PurgeRow, result: Removal) -> PurgeRow {
    match result {
        Removal::Removed | Removal::WasGone => PurgeRow {
            action: PurgeAction::Removed,
            ..row
        },
        Removal::Held(reason) => kept_row(row, reason),
        Removal::Failed(problem) => PurgeRow {
            action: PurgeAction::Failed,
            reason: problem.message,
            ..row
        },
    }
}

async fn temporary_hosts(config: &LoadedConfig, inventory: &InventoryRef) -> Result<Vec<HostRecord>> {
    let backend = config.backends.inventory(inventory.backend)?;

    match backend
        .records(inventory, Selection::Prefix(&config.cleanup.prefix))
        .await
    {
        Err(problem) if problem.kind == ProblemKind::NotFound => Err(problem.about("awx.inventory")),
        found => found,
    }
}

async fn observe_hosts(config: &LoadedConfig, inventory: &InventoryRef) -> Result<Vec<ObservedHost>> {
    let hosts = temporary_hosts(config, inventory).await?;
    if hosts.is_empty() {
        return Ok(Vec::new());
    }

    let in_use_by = config
        .backends
        .inventory(inventory.backend)?
        .in_use(inventory, &hosts)
        .await?;
    Ok(hosts
        .into_iter()
        .zip(in_use_by)
        .map(|(host, in_use_by)| ObservedHost { host, in_use_by })
        .collect())
}

impl Cleaner {
    /// Every temporary host, with why it is stale or kept. Changes nothing.
    pub async fn preview_purge(&self, request: PreviewPurge) -> Listing<PurgeRow> {
        let config = self.config.get();
        let previews = config.provisioning_inventories().into_iter().map(|inventory| {
            let criteria = Criteria::new(&config, inventory, request.older_than);
            self.preview_inventory(&config, criteria, request.fresh)
        });
        join_all(previews).await.into_iter().collect()
    }

    async fn preview_inventory(&self, config: &LoadedConfig, criteria: Criteria, fresh: bool) -> Result<Vec<PurgeRow>> {
        let wanted = Freshness {
            revision: self.revisions.hosts(),
            force: fresh,
        };
        let observe = observe_hosts(config, &criteria.inventory);
        let observed = self
            .temporary_hosts
            .get(config, criteria.inventory.clone(), wanted, observe)
            .await?;

        let judge = move |db: &Db| {
            observed
                .iter()
                .map(|seen| criteria.judge(db, &seen.host, seen.in_use_by.as_deref()))
                .collect()
        };
        self.store.read(judge).await
    }

    /// Removes the stale hosts. Staleness is judged again here, whatever a preview showed.
    pub async fn purge(&self, by: &str, request: Purge) -> Listing<PurgeRow> {
        self.purge_at_most(by, request, usize::MAX).await
    }

    async fn purge_at_most(&self, by: &str, request: Purge, mut max_hosts: usize) -> Listing<PurgeRow> {
        let config = self.config.get();

        // Hosts that an interrupted purge removed are recorded as its work. What cannot be finished now stays saved.
        if let Err(problem) = self.actions.finish_interrupted(self).await {
            tracing::warn!(%problem, "an interrupted action is not finished yet");
        }

        let reason = given_reason(request.reason.as_deref()).unwrap_or_default();
        let mut results = Vec::new();
        for inventory in config.provisioning_inventories() {
            let purge = InventoryPurge {
                request: self
                    .actions
                    .pending(by, &reason, Action::RemoveHosts(purge_of(&inventory, Vec::new()))),
                criteria: Criteria::new(&config, inventory, request.older_than),
                only: request.only.clone().map(HashSet::from_iter),
                max_hosts,
                owner: self.own_id(),
            };

            let rows = self.purge_inventory(&config, purge).await;
            max_hosts -= rows
                .iter()
                .flatten()
                .filter(|row| row.action == PurgeAction::Removed)
                .count();
            results.push(rows);
        }
        results.into_iter().collect()
    }

    async fn purge_inventory(&self, config: &LoadedConfig, purge: InventoryPurge) -> Result<Vec<PurgeRow>> {
        let hosts = temporary_hosts(config, &purge.criteria.inventory).await?;
        self.release_abandoned_names().await?;
        let Started {
            kept: mut rows,
            batches,
        } = self.store.write(move |db| purge.start(db, hosts)).await?;

        for batch in batches {
            let results = self.remove_and_record(batch.id, &batch.removal).await?;
            rows.extend(
                batch
                    .rows
                    .into_iter()
                    .zip(results)
                    .map(|(row, result)| row_after(row, result)),
            );
        }

        rows.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(rows)
    }

    /// Purges once in every `cleanup.sweep_every`.
    pub async fn run_sweeps(self: Arc<Self>) {
        loop {
            self.clock.next_second().await;

            let config = self.config.get();
            let Some(period) = config.cleanup.sweep_every else {
                continue;
            };
            if self.tasks.is_closing() {
                continue;
            }

            let is_due = self.start_period_if_over(period).await;
            self.alerts
                .set_from("sweep schedule", "stale hosts are not being swept", &is_due);
            if is_due == Ok(true) {
                self.sweep(config.cleanup.max_per_sweep).await;
            }
        }
    }

    /// Returns whether a period has run out. Its start is saved, so that restarts do not put the sweep off for ever.
    async fn start_period_if_over(&self, period: Duration) -> Result<bool> {
        let started = self
            .store
            .read(|db| db.meta::<Timestamp>(SWEEP_PERIOD_START_KEY))
            .await?;
        let now = self.clock.now();

        let is_over = started.is_some_and(|started| elapsed(started, now) >= period);
        let has_no_usable_start = started.is_none_or(|started| started > now);
        if is_over || has_no_usable_start {
            self.store
                .write(move |db| db.set_meta(SWEEP_PERIOD_START_KEY, &now))
                .await?;
        }
        Ok(is_over)
    }

    async fn sweep(&self, max_hosts: usize) {
        let purge = self.purge_at_most(
            SWEEPER,
            Purge {
                older_than: None,
                only: None,
                reason: None,
            },
            max_hosts,
        );
        let swept = self
            .tasks
            .in_flight
            .track_future(self.alerts.watch("the sweep", purge))
            .await;

        let failed_host = swept
            .rows
            .iter()
            .find(|row| row.action == PurgeAction::Failed)
            .map(|row| &row.reason);
        let failure = swept.problems.first().map(|problem| &problem.message).or(failed_host);
        self.alerts
            .set("sweep", failure.map(|why| format!("the last sweep failed: {why}")));
    }
}
