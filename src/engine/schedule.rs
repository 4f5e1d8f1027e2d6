//! Starting queued attempts as slots come free, and taking over those whose process has gone.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::alerts::LASTING;
use super::{Charge, Engine, backoff};
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::callback::CallbackId;
use crate::domain::job::Backend;
use crate::domain::{Problem, Result};
use crate::store::{Db, Readiness};

const LONGEST_HOLD: Duration = Duration::from_secs(15);

/// The attempts that have a task in this process.
type Driven = Arc<Mutex<HashSet<Marker>>>;

/// Counting and claiming in one transaction is what keeps `max_running` true across processes.
fn claim(db: &Db, readiness: &Readiness, most: usize, owner: &str) -> Result<Vec<(Marker, CallbackId)>> {
    let mut claimed = Vec::new();
    for ready in db.ready_attempts(readiness, most.saturating_sub(db.slots_in_use()?))? {
        // Two that want one name can both be ready, and the second must wait.
        if db.reserve_for_attempt(&ready)? {
            let attempt = Attempt {
                step: Step::Preparing,
                owner: Some(owner.into()),
                ..ready
            };
            db.save_attempt(&attempt)?;
            claimed.push((attempt.marker, attempt.callback));
        }
    }
    Ok(claimed)
}

impl Engine {
    pub(super) async fn schedule(self: Arc<Self>) {
        let driven = Driven::default();
        while !self.closing.is_cancelled() {
            let started = self.watched("the queue", self.start_what_can_start(&driven)).await;
            self.report_failure("queue", "queued work cannot be started", &started);
            self.clear_old_holds();
            // Delays run out, and other processes change the store, without waking us.
            tokio::select! { () = self.wake.scheduler.notified() => {}, () = super::next_second() => {} }
        }
    }

    fn readiness(&self) -> Readiness {
        let held = self
            .vitals
            .lock()
            .holds
            .iter()
            .filter(|(_, hold)| hold.0 > Instant::now())
            .map(|(backend, _)| *backend)
            .collect();
        let only = if let Charge::Only(callbacks) = &*self.charge.lock() {
            Some(callbacks.clone())
        } else {
            None
        };
        Readiness {
            now: Timestamp::now(),
            held,
            only,
            owner: self.owner.id.clone(),
        }
    }

    async fn start_what_can_start(self: &Arc<Self>, driven: &Driven) -> Result<()> {
        let (most, readiness) = (self.setup().config.jobs.max_running.get() as usize, self.readiness());
        // A read first, so that an idle engine writes nothing.
        let (mut under_way, any_ready, removers, kept) = self
            .store
            .read(move |db| {
                let under_way = db.markers_under_way()?;
                let any_ready = under_way.len() < most && !db.ready_attempts(&readiness, 1)?.is_empty();
                Ok((under_way, any_ready, db.removing_owners()?, db.pinned_attempts()?))
            })
            .await?;
        self.end_abandoned(kept).await?;
        self.release_dead_removers(removers).await?;
        if any_ready {
            let (readiness, owner) = (self.readiness(), self.owner.id.clone());
            under_way.extend(self.store.write(move |db| claim(db, &readiness, most, &owner)).await?);
        }

        // One attempt that cannot be read must not keep the others from starting.
        let mut first_failure = Ok(());
        for (marker, callback) in under_way.into_iter().filter(|(_, callback)| self.drives(*callback)) {
            if driven.lock().contains(&marker) {
                continue;
            }
            match async { self.take_over(self.read_attempt(&marker).await?).await }.await {
                Ok(true) => self.start_driver(marker, callback, driven),
                Ok(false) => {}
                Err(problem) => first_failure = first_failure.and(Err(problem)),
            }
        }
        first_failure
    }

    fn start_driver(self: &Arc<Self>, marker: Marker, callback: CallbackId, driven: &Driven) {
        driven.lock().insert(marker.clone());
        let (engine, driven) = (self.clone(), driven.clone());
        self.spawn(async move {
            engine.drive(&marker, callback).await;
            driven.lock().remove(&marker);
            engine.wake.scheduler.notify_one();
        });
    }

    /// Whether the attempt is ours to drive: already, or because its owner has gone.
    async fn take_over(&self, attempt: Attempt) -> Result<bool> {
        match attempt.plan.pinned_process.as_ref().or(attempt.owner.as_ref()) {
            _ if !attempt.step.is_under_way() => return Ok(false),
            Some(owner) if *owner == self.owner.id => return Ok(true),
            Some(owner) if attempt.plan.pinned_process.is_some() || self.owner.is_alive(owner) => return Ok(false),
            _ => {}
        }

        let owner = Some(self.owner.id.clone());
        let take = move |db: &Db| match db.attempt_unless_moved(&attempt)? {
            Some(orphan) => db.save_attempt(&Attempt { owner, ..orphan }).map(|()| true),
            None => Ok(false),
        };
        self.store.write(take).await
    }

    /// Keeps the whole queue from trying a backend that is down, one attempt after another.
    pub(super) fn hold_backend(&self, backend: Backend, problem: &Problem) {
        let mut vitals = self.vitals.lock();
        let tries = match vitals.holds.get(&backend) {
            Some((until, ..)) if *until > Instant::now() => return,
            Some((_, tries, _)) => tries + 1,
            None => 0,
        };
        vitals.holds.insert(
            backend,
            (
                Instant::now() + backoff(tries, LONGEST_HOLD),
                tries,
                format!("waiting: {problem}"),
            ),
        );
        drop(vitals);

        let is_lasting = tries + 1 >= LASTING && !self.is_known_outage(backend);
        self.report_about(
            "launches",
            &backend.to_string(),
            is_lasting.then(|| format!("{backend} launches are waiting: {problem}")),
        );
    }

    /// Clears the alert of each backend that nothing has been held back from for a while, as when its queue was canceled.
    fn clear_old_holds(&self) {
        let is_old = |until: &Instant| until.elapsed() > 2 * LONGEST_HOLD;
        let holds = self.vitals.lock().holds.clone();
        for (backend, _) in holds.into_iter().filter(|(_, (until, ..))| is_old(until)) {
            self.report_about("launches", &backend.to_string(), None::<&str>);
        }
    }

    /// A hold stays on record until a launch works, which may be long after its cause has passed.
    pub(super) fn reasons_for_holds(&self) -> Vec<(Backend, String)> {
        let is_down = !self.controller_is_answering();
        let mut holds = self.vitals.lock().holds.clone();
        holds.retain(|backend, (until, ..)| *until > Instant::now() || (*backend == Backend::Awx && is_down));
        holds.into_iter().map(|(backend, (_, _, why))| (backend, why)).collect()
    }

    pub(super) fn release_backend(&self, backend: Backend) {
        if self.vitals.lock().holds.remove(&backend).is_some() {
            self.report_about("launches", &backend.to_string(), None::<&str>);
            self.new_epoch();
        }
    }
}
