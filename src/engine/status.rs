//! The engine's summary of itself, and waiting for it to change.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Engine;
use super::alerts::{Alerts, recent_incidents};
use crate::domain::Result;
use crate::domain::access::Actor;
use crate::domain::callback::State;
use crate::domain::job::Backend;
use crate::domain::time::earlier;
use crate::protocol::{Activity, Counts, Endpoint, Feed, Revisions, Status};

/// A client hears from us at least this often, so it can tell a quiet engine from a dead one.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const DAY: Duration = Duration::from_secs(24 * 3600);
const ACTIVITY_QUARTERS: usize = 24;

#[derive(Debug, Clone, Copy)]
pub enum Surface {
    Listener,
    Api,
}

/// What the engine knows of itself that is not in the store.
pub struct Vitals {
    epoch: u64,
    hosts: u64,
    status: u64,
    listener: Option<Endpoint>,
    api: Option<Endpoint>,
    pub(super) alerts: Alerts,
    controller_ok_at: Option<Timestamp>,
    controller_problem: Option<String>,
    /// Backends that launches are holding off from: until when, after how many tries, and why.
    pub(super) holds: BTreeMap<Backend, (Instant, u32, String)>,
}

impl Vitals {
    pub fn new() -> Self {
        Self {
            // Random, so that a client notices a restart.
            epoch: fastrand::u32(..).into(),
            hosts: 0,
            status: 0,
            listener: None,
            api: None,
            alerts: Alerts::default(),
            controller_ok_at: None,
            controller_problem: None,
            holds: BTreeMap::new(),
        }
    }
}

impl Engine {
    pub(super) fn update_vitals(&self, change: impl FnOnce(&mut Vitals)) {
        let mut vitals = self.vitals.lock();
        change(&mut vitals);
        vitals.status += 1;
        self.changes.send_replace(());
    }

    pub fn set_endpoint(&self, surface: Surface, endpoint: Endpoint) {
        self.update_vitals(|vitals| match surface {
            Surface::Listener => vitals.listener = Some(endpoint),
            Surface::Api => vitals.api = Some(endpoint),
        });
    }

    pub(super) fn note_controller(&self, result: Result<()>) {
        self.update_vitals(|vitals| {
            let problem = result.err().map(|problem| problem.message);
            match &problem {
                None => vitals.controller_ok_at = Some(Timestamp::now()),
                Some(problem) if vitals.controller_problem.is_none() => {
                    tracing::warn!(problem, "the controller is not answering")
                }
                Some(_) => {}
            }
            vitals.controller_problem = problem;
        });
    }

    pub(super) fn controller_is_answering(&self) -> bool {
        self.vitals.lock().controller_problem.is_none()
    }

    pub(super) fn note_status_change(&self) {
        self.update_vitals(|_| {});
    }

    pub(super) fn note_hosts_changed(&self) {
        self.update_vitals(|vitals| vitals.hosts += 1);
    }

    pub(super) fn hosts_revision(&self) -> u64 {
        self.vitals.lock().hosts
    }

    /// Makes clients drop the rows that they hold.
    pub(super) fn new_epoch(&self) {
        self.update_vitals(|vitals| vitals.epoch += 1);
    }

    async fn revisions(&self) -> Result<Revisions> {
        let (callbacks, audit) = self.store.read(|db| Ok((db.revision()?, db.last_audit_id()?))).await?;
        let (jobs, jobs_epoch) = self.board.lock().revisions();
        let Vitals {
            epoch, hosts, status, ..
        } = *self.vitals.lock();
        Ok(Revisions {
            epoch,
            callbacks,
            audit,
            jobs,
            jobs_epoch,
            hosts,
            status,
        })
    }

    pub(super) async fn status_after(&self, actor: Actor, seen: Option<Revisions>) -> Result<Status> {
        let (mut commits, mut changes, started) = (self.store.changes(), self.changes.subscribe(), Instant::now());
        commits.mark_unchanged();
        while seen.is_some() && seen == Some(self.revisions().await?) && started.elapsed() < LONGEST_WAIT {
            tokio::select! {
                _ = commits.changed() => {}
                _ = changes.changed() => {}
                // Other processes' commits raise no signal here.
                () = super::next_second() => {}
                () = self.closing.cancelled() => break,
            }
        }
        self.status(actor).await
    }

    pub(super) async fn own_local_jobs(&self) -> Result<u64> {
        let owner = self.owner.id.clone();
        self.store.read(move |db| db.local_jobs_of(&owner)).await
    }

    async fn status(&self, actor: Actor) -> Result<Status> {
        // Read first: if the rest is newer than these, the client only fetches once more.
        let revisions = self.revisions().await?;
        let (now, setup) = (Timestamp::now(), self.setup());
        let (mut counts, pauses, activity) = self
            .store
            .read(move |db| {
                let totals = db.totals()?;
                let total = |state| totals.get(&state).copied().unwrap_or_default();
                let counts = Counts {
                    pending: total(State::Pending),
                    queued: total(State::Queued),
                    running: total(State::Running),
                    failed: db.failed_since(earlier(now, DAY))?,
                    refused: db.refused_since(earlier(now, DAY))?,
                    cleanup_pending: db.removal_count()?,
                    ..Counts::default()
                };
                let series = |event| db.activity(event, now, ACTIVITY_QUARTERS);
                Ok((
                    counts,
                    db.pauses()?,
                    Activity {
                        arrived: series("arrived")?,
                        done: series("done")?,
                        failed: series("failed")?,
                    },
                ))
            })
            .await?;
        counts.local_jobs = self.own_local_jobs().await?;
        let incidents = self.store.read(move |db| recent_incidents(db, now)).await?;
        counts.active_jobs = self.board.lock().active_count();
        let engine_running = self.is_in_charge();
        let vitals = self.vitals.lock();
        let controller = setup.config.awx.as_ref().map(|awx| Feed {
            name: awx.url.authority().into(),
            last_ok: vitals.controller_ok_at,
            problem: vitals.controller_problem.clone(),
        });
        Ok(Status {
            version: env!("CARGO_PKG_VERSION").into(),
            now,
            revisions,
            actor,
            engine_running,
            listener: vitals.listener.clone(),
            api: vitals.api.clone(),
            controller,
            counts,
            pauses,
            alerts: [vitals.alerts.lines(Instant::now()), incidents].concat(),
            types: setup
                .config
                .types
                .iter()
                .map(|server_type| server_type.name.clone())
                .collect(),
            type_gates: setup
                .config
                .types
                .iter()
                .filter_map(|known| Some((known.name.clone(), known.gate()?)))
                .collect(),
            activity,
        })
    }

    /// Whether a callback could be saved now.
    pub async fn check_ready(&self) -> Result<()> {
        self.store
            .write(|db| db.set_meta("ready_at", &Timestamp::now().as_second()))
            .await
    }

    /// Every callback on record by state, and when the one that has waited longest arrived.
    pub async fn totals(&self) -> Result<(BTreeMap<State, u64>, Option<Timestamp>)> {
        self.store.read(|db| Ok((db.totals()?, db.oldest_pending()?))).await
    }
}
