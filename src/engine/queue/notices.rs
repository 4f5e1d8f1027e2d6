//! Looks for lasting hosts that have a new callback's address, MAC or name.
//!
//! It runs after the call has been answered, and reads the inventories once for all callbacks that have come meanwhile.

use std::sync::Arc;
use std::time::Duration;

use wildmatch::WildMatch;

use super::Queue;
use crate::domain::Problem;
use crate::domain::Result;
use crate::domain::backoff::Backoff;
use crate::domain::callback::{CallbackId, State};
use crate::domain::host::InventorySummary;
use crate::domain::job::Backend;
use crate::engine::services::{FAILURES_BEFORE_ALERT, LoadedConfig};
use crate::planning::lasting_hosts::LastingHosts;
use crate::store::Db;

/// A round is followed by a pause of this many times its own length, so that it takes a fixed share of a backend's time.
const PAUSE_PER_ROUND: u32 = 10;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const AFTER_FAILURE: Backoff = Backoff::seconds(5, 60);
/// Keeps each transaction short, so that intake never waits long behind it.
const CALLBACKS_PER_WRITE: usize = 200;
const MAX_HOSTS: u64 = 250_000;

impl Queue {
    pub async fn run_notices(self: Arc<Self>) {
        let mut failures = 0;

        loop {
            let started = self.clock.instant();
            let result = self.alerts.watch("looking for lasting hosts", self.add_notices()).await;
            failures = if result.is_ok() { 0 } else { failures + 1 };

            // An outage of the controller is in the header already, and matters here only if decisions wait for it.
            let has_lasted = failures >= FAILURES_BEFORE_ALERT && self.controller.is_answering();
            if self.config.get().rules.need_notices() {
                self.alerts
                    .set_from("lasting hosts", "the rules are waiting for notices", &result);
            } else if has_lasted || result.is_ok() {
                self.alerts
                    .set_from("lasting hosts", "new callbacks have no notices", &result);
            }

            match result {
                Ok(false) => self.signals.arrival.notified().await,
                Ok(true) => {
                    self.signals.deferred_decision.notify_one();
                    let pause = self.clock.elapsed(started) * PAUSE_PER_ROUND;
                    self.clock.sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                }
                Err(_) => self.clock.sleep(AFTER_FAILURE.delay(failures - 1)).await,
            }
        }
    }

    /// Returns whether any callback was waiting for this.
    async fn add_notices(&self) -> Result<bool> {
        // The inventories are read afterwards, so they are newer than each of these calls.
        let ids = self.store.read(|db| db.pending_ids_after(db.noticed_up_to()?)).await?;
        let Some(&last) = ids.last() else { return Ok(false) };

        let hosts = Arc::new(self.read_lasting_hosts(&self.config.get()).await?);
        for batch in ids.chunks(CALLBACKS_PER_WRITE).filter(|_| !hosts.is_empty()) {
            let (hosts, batch) = (hosts.clone(), batch.to_vec());
            self.store.write(move |db| save_notices(db, &hosts, &batch)).await?;
        }

        self.store.write(move |db| db.set_noticed_up_to(last)).await?;
        Ok(true)
    }

    async fn read_lasting_hosts(&self, config: &LoadedConfig) -> Result<LastingHosts> {
        let mut lasting = LastingHosts::default();
        if config.notices.inventories.is_empty() {
            return Ok(lasting);
        }

        for backend in config.backends.with_hosts() {
            for summary in self.lasting_inventories(config, backend).await? {
                let hosts = match config.backends.inventory(backend)?.hosts(&summary.inventory).await {
                    // It has just gone, or the account may see its name and no more.
                    Err(problem) if !problem.is_retryable() => continue,
                    hosts => hosts?,
                };
                // A smart inventory can show the temporary hosts of another.
                let is_lasting = |name: &str| !name.starts_with(&config.cleanup.prefix);
                hosts
                    .into_iter()
                    .filter(|host| is_lasting(&host.name))
                    .for_each(|host| lasting.add(host));
            }
        }
        Ok(lasting)
    }

    async fn lasting_inventories(&self, config: &LoadedConfig, backend: Backend) -> Result<Vec<InventorySummary>> {
        if self.controller.is_known_outage(backend) {
            return Err(Problem::unavailable("the controller is down"));
        }

        let provisioning = config.provisioning_inventories();
        let mut inventories = config.backends.inventory(backend)?.inventories().await?;
        inventories.retain(|InventorySummary { inventory, hosts, .. }| {
            let is_named = config
                .notices
                .inventories
                .iter()
                .any(|glob| WildMatch::new(glob).matches(&inventory.name));
            *hosts > 0 && is_named && !provisioning.iter().any(|temporary| temporary.may_be(inventory))
        });

        if inventories
            .iter()
            .fold(0, |sum, summary| summary.hosts.saturating_add(sum))
            > MAX_HOSTS
        {
            return Err(Problem::refused(format!(
                "the inventories have more than the limit of {MAX_HOSTS} hosts; name fewer in notices.inventories"
            )));
        }
        Ok(inventories)
    }
}

fn save_notices(db: &Db, hosts: &LastingHosts, ids: &[CallbackId]) -> Result<()> {
    for id in ids {
        let mut callback = db.callback(*id)?;
        let mut found = hosts.notices_for(&callback);
        found.retain(|new| callback.notices.iter().all(|known| known.code != new.code));

        if callback.state == State::Pending && callback.workflow_step.is_none() && !found.is_empty() {
            callback.notices.extend(found);
            db.save_callback(&callback)?;
        }
    }
    Ok(())
}
