//! Starts queued attempts as slots come free, and takes over those whose process has gone.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Attempts;
use super::transitions::{apply_unless_moved, apply_with_callback};
use crate::config::Config;
use crate::domain::Result;
use crate::domain::attempt::{Attempt, Event, Marker};
use crate::domain::callback::CallbackId;
use crate::domain::job::Verdict;
use crate::engine::services::{TaskGroup, WorkScope};
use crate::store::{Db, Readiness};

/// Every commit wakes the scheduler, and most start nothing. This rest keeps a flood of calls from keeping it busy.
const SHORTEST_REST: Duration = Duration::from_millis(20);
const CANNOT_START: &str = "queued work cannot be started";
const COMMAND_GONE: &str = "interrupted: the command that ran it has ended; check the machine, then relaunch";

/// The attempts that have a driver in this process.
#[derive(Default)]
struct Drivers {
    running: Mutex<HashSet<Marker>>,
    ended: Notify,
}

/// What one read of the store shows the scheduler.
struct Overview {
    under_way: Vec<(Marker, CallbackId)>,
    can_start_more: bool,
    /// The processes that hold host names for a removal.
    removing_owners: Vec<String>,
    /// The attempts that only one process may run.
    pinned: Vec<Attempt>,
}

fn overview(db: &Db, config: &Config, readiness: &Readiness) -> Result<Overview> {
    let under_way = db.markers_under_way()?;
    let has_free_slot = under_way.len() < config.jobs.slots();

    Ok(Overview {
        under_way,
        can_start_more: has_free_slot && !db.ready_attempts(readiness, 1)?.is_empty(),
        removing_owners: db.removing_owners()?,
        pinned: db.pinned_attempts()?,
    })
}

struct Claimed {
    attempts: Vec<(Marker, CallbackId)>,
    /// Why a ready attempt was passed over, if one was.
    first_failure: Result<()>,
}

/// Counting and claiming in one transaction is what keeps `max_running` true across processes.
fn claim(db: &Db, config: &Config, readiness: &Readiness) -> Result<Claimed> {
    let free_slots = config.jobs.slots().saturating_sub(db.slots_in_use()?);
    let mut claimed = Claimed {
        attempts: Vec::new(),
        first_failure: Ok(()),
    };

    for ready in db.ready_attempts(readiness, free_slots)? {
        // One callback that cannot be read must not keep the others from starting.
        let callback = match db.callback(ready.callback) {
            Ok(callback) => callback,
            Err(problem) => {
                let failure = Err(problem.about(format!("callback {}", ready.callback)));
                claimed.first_failure = claimed.first_failure.and(failure);
                continue;
            }
        };

        // Two attempts that want one host name can both be ready, and the second must wait.
        if db.reserve_for_attempt(&ready)? {
            let event = Event::Claimed {
                owner: readiness.owner.clone(),
            };
            let attempt = apply_with_callback(db, config, ready, callback, event)?.attempt;
            claimed.attempts.push((attempt.marker, attempt.callback));
        }
    }
    Ok(claimed)
}

impl Attempts {
    /// The drivers that it starts run in `group`.
    pub async fn run_scheduler(self: Arc<Self>, group: TaskGroup) {
        let drivers = Arc::new(Drivers::default());
        let mut store_changes = self.store.changes();

        while !self.tasks.is_closing() {
            let round_started = self.clock.instant();
            store_changes.mark_unchanged();

            let started = self
                .alerts
                .watch("the queue", self.start_drivers(&drivers, &group))
                .await;
            self.alerts.set_from("queue", CANNOT_START, &started);
            self.backend_backoff.clear_old_alerts();

            let rest = SHORTEST_REST.max(self.clock.elapsed(round_started));
            let store_changed = async {
                self.clock.sleep(rest).await;
                let _ = store_changes.changed().await;
            };
            tokio::select! {
                () = store_changed => {}
                () = drivers.ended.notified() => {}
                // Delays run out, and other processes change the store, without any signal.
                () = self.clock.next_second() => {}
            }
        }
    }

    /// One round of the scheduler.
    async fn start_drivers(self: &Arc<Self>, drivers: &Arc<Drivers>, group: &TaskGroup) -> Result<()> {
        let mut undriven = self.claim_ready().await?;
        undriven
            .retain(|(marker, callback)| self.scope.includes(*callback) && !drivers.running.lock().contains(marker));

        // One attempt that cannot be read must not keep the others from starting.
        let mut first_failure = Ok(());
        for (marker, callback) in undriven {
            match self.ensure_ours(&marker).await {
                Ok(true) => self.start_driver(marker, callback, drivers, group),
                Ok(false) => {}
                Err(problem) => first_failure = first_failure.and(Err(problem)),
            }
        }
        first_failure
    }

    /// Claims as many queued attempts as there are free slots. Returns every attempt that is then under way.
    pub(in crate::engine) async fn claim_ready(&self) -> Result<Vec<(Marker, CallbackId)>> {
        // A read comes first, so that an idle engine writes nothing.
        let config = self.config.get();
        let readiness = self.readiness();
        let overview = self.store.read(move |db| overview(db, &config, &readiness)).await?;

        self.end_orphaned(overview.pinned).await?;
        self.cleaner.release_names_of_dead(overview.removing_owners).await?;

        let mut under_way = overview.under_way;
        let mut result = Ok(());
        if overview.can_start_more {
            result = self.claim().await.and_then(|claimed| {
                under_way.extend(claimed.attempts);
                claimed.first_failure
            });
        }

        // What is under way needs its drivers even if nothing more could be claimed.
        self.alerts.set_from("claims", CANNOT_START, &result);
        Ok(under_way)
    }

    async fn claim(&self) -> Result<Claimed> {
        let config = self.config.get();
        let readiness = self.readiness();
        self.store.write(move |db| claim(db, &config, &readiness)).await
    }

    fn readiness(&self) -> Readiness {
        let only = match self.scope.get() {
            WorkScope::Only(callbacks) => Some(callbacks),
            WorkScope::Nothing | WorkScope::Follower | WorkScope::Everything => None,
        };
        Readiness {
            now: self.clock.now(),
            held: self.backend_backoff.held(),
            only,
            owner: self.own_id(),
        }
    }

    /// Ends the attempts whose pinned process has gone. Nobody can run these, so any engine frees their slots.
    async fn end_orphaned(&self, pinned: Vec<Attempt>) -> Result<()> {
        for attempt in pinned {
            let process = attempt.plan.pinned_process.as_ref();
            if attempt.step.is_open() && process.is_some_and(|process| !self.processes.is_alive(process)) {
                self.end_with(&attempt, Verdict::Interrupted(COMMAND_GONE.into()))
                    .await?;
            }
        }
        Ok(())
    }

    /// Returns whether the attempt is ours to drive. If its owner has gone, this takes it over first.
    pub(super) async fn ensure_ours(&self, marker: &Marker) -> Result<bool> {
        let attempt = self.read_attempt(marker).await?;
        let own_id = self.own_id();

        if !attempt.step.is_under_way() {
            return Ok(false);
        }
        if attempt
            .plan
            .pinned_process
            .as_ref()
            .is_some_and(|process| *process != own_id)
        {
            return Ok(false);
        }
        if let Some(owner) = attempt.owner.as_ref().filter(|owner| self.processes.is_alive(owner)) {
            return Ok(*owner == own_id);
        }

        let config = self.config.get();
        let take = move |db: &Db| apply_unless_moved(db, &config, &attempt, Event::TakenOver { owner: own_id });
        Ok(self.store.write(take).await?.is_some())
    }

    fn start_driver(self: &Arc<Self>, marker: Marker, callback: CallbackId, drivers: &Arc<Drivers>, group: &TaskGroup) {
        drivers.running.lock().insert(marker.clone());

        let attempts = self.clone();
        let drivers = drivers.clone();
        group.spawn(async move {
            attempts.drive(&marker, callback).await;
            drivers.running.lock().remove(&marker);
            drivers.ended.notify_one();
        });
    }
}
