//! Starting queued attempts as slots come free, and taking over those whose process has gone.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Charge, Engine, backoff};
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::job::Backend;
use crate::domain::{Problem, Result};
use crate::store::{Db, Readiness};

const LONGEST_HOLD: Duration = Duration::from_secs(15);

/// The attempts that have a task in this process.
type Driven = Arc<Mutex<HashSet<Marker>>>;

/// Counting and claiming in one transaction is what keeps `max_running` true across processes.
fn claim(db: &Db, readiness: &Readiness, most: usize, owner: &str) -> Result<Vec<Attempt>> {
    let mut claimed = Vec::new();
    for _ in db.attempts_under_way()?.len()..most {
        let Some(ready) = db.next_ready(readiness)? else { break };
        let attempt = Attempt { step: Step::Preparing, owner: Some(owner.into()), ..ready };
        db.save_attempt(&attempt)?;
        db.reserve_for_attempt(&attempt)?;
        claimed.push(attempt);
    }
    Ok(claimed)
}

impl Engine {
    pub(super) async fn schedule(self: Arc<Self>) {
        let driven = Driven::default();
        while !self.closing.is_cancelled() {
            if let Err(problem) = self.start_what_can_start(&driven).await {
                self.report("store", Some(problem));
            }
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
        let only = if let Charge::Only(callbacks) = &*self.charge.lock() { Some(callbacks.clone()) } else { None };
        Readiness { now: Timestamp::now(), held, only, owner: self.owner.id.clone() }
    }

    async fn start_what_can_start(self: &Arc<Self>, driven: &Driven) -> Result<()> {
        let (most, readiness) = (self.setup().config.jobs.max_running.get() as usize, self.readiness());
        // A read first, so that an idle engine writes nothing.
        let (mut under_way, any_ready, removers, kept) = self
            .store
            .read(move |db| {
                let under_way = db.attempts_under_way()?;
                let any_ready = under_way.len() < most && db.next_ready(&readiness)?.is_some();
                Ok((under_way, any_ready, db.removing_owners()?, db.attempts_with_keeper()?))
            })
            .await?;
        self.end_abandoned(kept).await?;
        for gone in removers.into_iter().filter(|owner| !self.owner.is_alive(owner)) {
            self.store.write(move |db| db.release_all_of(&gone)).await?;
        }
        if any_ready {
            let (readiness, owner) = (self.readiness(), self.owner.id.clone());
            under_way.extend(self.store.write(move |db| claim(db, &readiness, most, &owner)).await?);
        }
        for attempt in under_way.into_iter().filter(|attempt| self.drives(attempt.callback)) {
            if driven.lock().contains(&attempt.marker) || !self.take_over(&attempt).await? {
                continue;
            }
            driven.lock().insert(attempt.marker.clone());
            let (engine, driven) = (self.clone(), driven.clone());
            self.spawn(async move {
                engine.drive(&attempt.marker).await;
                driven.lock().remove(&attempt.marker);
                engine.wake.scheduler.notify_one();
            });
        }
        Ok(())
    }

    /// Whether the attempt is ours to drive: already, or because its owner has gone.
    async fn take_over(&self, attempt: &Attempt) -> Result<bool> {
        match attempt.plan.keeper.as_ref().or(attempt.owner.as_ref()) {
            Some(owner) if *owner == self.owner.id => return Ok(true),
            Some(owner) if attempt.plan.keeper.is_some() || self.owner.is_alive(owner) => return Ok(false),
            _ => {}
        }
        let (marker, gone, owner) = (attempt.marker.clone(), attempt.owner.clone(), Some(self.owner.id.clone()));
        self.store
            .write(move |db| {
                let attempt = db.attempt(&marker)?;
                let still_orphaned = attempt.owner == gone;
                if still_orphaned {
                    db.save_attempt(&Attempt { owner, ..attempt })?;
                }
                Ok(still_orphaned)
            })
            .await
    }

    /// Keeps the whole queue from trying a backend that is down, one attempt after another.
    pub(super) fn hold_backend(&self, backend: Backend, problem: &Problem) {
        let mut vitals = self.vitals.lock();
        let tries = match vitals.holds.get(&backend) {
            Some((until, ..)) if *until > Instant::now() => return,
            Some((_, tries, _)) => tries + 1,
            None => 0,
        };
        vitals
            .holds
            .insert(backend, (Instant::now() + backoff(tries, LONGEST_HOLD), tries, format!("waiting: {problem}")));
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
            self.new_epoch();
        }
    }
}
