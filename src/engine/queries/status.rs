//! The engine's summary of itself, for which a client can wait until something changes.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::Queries;
use crate::domain::Result;
use crate::domain::access::Actor;
use crate::domain::attempt::Pause;
use crate::domain::callback::{CallbackId, Source, State};
use crate::domain::time::earlier;
use crate::engine::services::{LoadedConfig, recent_incidents, with_alerts_of_others};
use crate::protocol::{Activity, ControllerStatus, Counts, Endpoint, Revisions, Status};
use crate::store::Db;

/// A client hears from us at least this often, so it can tell a quiet engine from a dead one.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
const ACTIVITY_QUARTERS: usize = 24;

/// One of the two ports that an engine can listen on.
#[derive(Debug, Clone, Copy)]
pub enum Surface {
    Listener,
    Api,
}

#[derive(Clone, Default)]
pub(super) struct Endpoints {
    pub listener: Option<Endpoint>,
    pub api: Option<Endpoint>,
}

/// The part of the status that comes from the store.
struct Stored {
    counts: Counts,
    pauses: Vec<Pause>,
    activity: Activity,
    incidents: Vec<String>,
    newest_pending: Option<CallbackId>,
}

fn read_stored(db: &Db) -> Result<Stored> {
    let totals = db.totals()?;
    let total = |state| totals.get(&state).copied().unwrap_or_default();
    let day_ago = earlier(db.now(), DAY);
    let counts = Counts {
        pending: total(State::Pending),
        queued: total(State::Queued),
        running: total(State::Running),
        failed: db.failed_since(day_ago)?,
        refused: db.refused_since(day_ago)?,
        cleanup_pending: db.removal_count()?,
        ..Counts::default()
    };

    let series = |event| db.activity(event, db.now(), ACTIVITY_QUARTERS);
    let activity = Activity {
        arrived: series("arrived")?,
        done: series("done")?,
        failed: series("failed")?,
    };

    Ok(Stored {
        counts,
        pauses: db.pauses()?,
        activity,
        incidents: recent_incidents(db)?,
        newest_pending: db.newest_pending()?,
    })
}

fn type_gates(config: &LoadedConfig) -> BTreeMap<String, Source> {
    config
        .types
        .iter()
        .filter_map(|known| Some((known.name.clone(), known.gate()?)))
        .collect()
}

impl Queries {
    pub fn set_endpoint(&self, surface: Surface, endpoint: Endpoint) {
        match surface {
            Surface::Listener => self.endpoints.lock().listener = Some(endpoint),
            Surface::Api => self.endpoints.lock().api = Some(endpoint),
        }
        self.revisions.status_changed();
    }

    /// With `seen`, first waits a while for the revisions to differ from those.
    pub async fn status(&self, actor: Actor, seen: Option<Revisions>) -> Result<Status> {
        if let Some(seen) = seen {
            self.wait_for_change(seen).await?;
        }

        // Read first: if the rest is newer than these, the client only fetches once more.
        let revisions = self.current_revisions().await?;
        let Stored {
            mut counts,
            pauses,
            activity,
            incidents,
            newest_pending,
        } = self.store.read(read_stored).await?;
        counts.local_jobs = self.attempts.own_local_jobs().await?;
        counts.active_jobs = self.jobs.active_count();

        let config = self.config.get();
        let endpoints = self.endpoints.lock().clone();
        let replicas = self.replicas.rows();
        Ok(Status {
            version: env!("CARGO_PKG_VERSION").into(),
            now: self.clock.now(),
            revisions,
            actor,
            engine_running: self.scope.is_serving() || self.replicas.has_leader(),
            listener: endpoints.listener,
            api: endpoints.api,
            controller: self.controller_status(&config),
            counts,
            pauses,
            alerts: [with_alerts_of_others(self.alerts.lines(), &replicas), incidents].concat(),
            types: config
                .types
                .iter()
                .map(|server_type| server_type.name.clone())
                .collect(),
            type_gates: type_gates(&config),
            activity,
            newest_pending,
            replicas,
        })
    }

    fn controller_status(&self, config: &LoadedConfig) -> Option<ControllerStatus> {
        let controller = config.backends.controller()?;
        let link = self.controller.state();
        Some(ControllerStatus {
            name: controller.name.clone(),
            url: Some(controller.url.clone()),
            gateway: controller.is_behind_gateway(),
            websocket: link.websocket_state(),
            last_ok: link.last_ok,
            problem: link.problem,
        })
    }

    async fn wait_for_change(&self, seen: Revisions) -> Result<()> {
        let started = self.clock.instant();
        let mut memory_changes = self.revisions.subscribe();
        let mut store_changes = self.store.changes();
        store_changes.mark_unchanged();

        while self.current_revisions().await? == seen && self.clock.elapsed(started) < LONGEST_WAIT {
            tokio::select! {
                _ = store_changes.changed() => {}
                _ = memory_changes.changed() => {}
                // Other processes' commits may raise no signal here.
                () = self.clock.next_second() => {}
                () = self.tasks.closing.cancelled() => break,
            }
        }
        Ok(())
    }

    async fn current_revisions(&self) -> Result<Revisions> {
        let read = |db: &Db| Ok((db.revision()?, db.last_audit_id()?, db.expected_revision()?));
        let (callbacks, audit, expected) = self.store.read(read).await?;
        let jobs = self.jobs.cache_revisions();

        Ok(Revisions {
            epoch: self.revisions.epoch(),
            callbacks,
            audit,
            expected,
            jobs: jobs.jobs,
            jobs_epoch: jobs.epoch,
            hosts: self.revisions.hosts(),
            status: self.revisions.status(),
        })
    }

    /// Whether a callback could be saved now.
    ///
    /// A replica writes only after a write has failed. Otherwise one long import would make all replicas wait for the
    /// write lock together, and a load balancer would drop them all.
    pub async fn check_ready(&self) -> Result<()> {
        if self.store.membership().is_none() {
            return self.check_writable().await;
        }
        if self.alerts.is_raised("store") {
            self.check_writable().await?;
            self.alerts.clear("store");
        }
        self.store.read(|db| db.revision()).await.map(drop)
    }

    pub(super) async fn check_writable(&self) -> Result<()> {
        self.store
            .write(|db| db.set_meta("ready_at", &db.now().as_second()))
            .await
    }

    /// Every callback on record by state, and when the one that has waited longest arrived.
    pub async fn totals(&self) -> Result<(BTreeMap<State, u64>, Option<Timestamp>)> {
        self.store.read(|db| Ok((db.totals()?, db.oldest_pending()?))).await
    }
}
