//! Removes temporary hosts, and drops old records.
//!
//! A host goes in one of three ways: after its attempt (`after_attempts`), in a purge (`purge`), or because a new
//! attempt needs its name. The last two share `on_request`. Each way first reserves the host's name in the store, so
//! that no other attempt can start to use it meanwhile.

mod after_attempts;
mod keep;
mod on_request;
mod purge;
mod retention;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use strum::EnumCount;
use tokio::sync::Notify;

pub use self::after_attempts::close_earlier_removals;
pub use self::on_request::save_removal_intent;
use self::purge::ObservedHost;
use super::actions::Actions;
use super::jobs::Jobs;
use super::services::{
    Alerts, Cache, ControllerLink, CurrentConfig, CurrentScope, Liveness, RetryingWriter, Revisions, Services, Tasks,
};
use crate::clock::Clock;
use crate::domain::Result;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::store::Store;

const RECOVERY_PERIOD: Duration = Duration::from_secs(5);

pub struct Cleaner {
    store: Store,
    writer: RetryingWriter,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    revisions: Arc<Revisions>,
    controller: Arc<ControllerLink>,
    processes: Arc<dyn Liveness>,
    scope: Arc<CurrentScope>,
    tasks: Tasks,
    actions: Arc<Actions>,
    jobs: Arc<Jobs>,

    /// Each backend has a loop of its own, so that a stalled controller holds up no local clean-up.
    wakers: [Notify; Backend::COUNT],
    temporary_hosts: Cache<InventoryRef, Vec<ObservedHost>>,
}

impl Cleaner {
    pub fn new(services: &Services, actions: Arc<Actions>, jobs: Arc<Jobs>) -> Self {
        Self {
            store: services.store.clone(),
            writer: services.writer.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            revisions: services.revisions.clone(),
            controller: services.controller.clone(),
            processes: services.processes.clone(),
            scope: services.scope.clone(),
            tasks: services.tasks.clone(),
            actions,
            jobs,
            wakers: Default::default(),
            temporary_hosts: Cache::new(&services.clock),
        }
    }

    /// Tells the backend's loop that a host may be waiting for removal.
    pub fn wake(&self, backend: Backend) {
        self.wakers[backend as usize].notify_one();
    }

    /// Frees the host names that were reserved for removal by any of these processes that has gone.
    pub async fn release_names_of_dead(&self, owners: Vec<String>) -> Result<()> {
        for owner in owners {
            if !self.processes.is_alive(&owner) {
                self.store.write(move |db| db.release_all_of(&owner)).await?;
            }
        }
        Ok(())
    }

    async fn release_abandoned_names(&self) -> Result<()> {
        let owners = self.store.read(|db| db.removing_owners()).await?;
        self.release_names_of_dead(owners).await
    }

    /// Keeps finishing the actions that other processes left without a result.
    pub async fn run_recovery(self: Arc<Self>) {
        loop {
            let round = self.actions.finish_interrupted(&*self);
            let finished = self.alerts.watch("finishing interrupted actions", round).await;
            self.alerts.set_from(
                "pending actions",
                "the result of an action is not on record yet",
                &finished,
            );

            self.clock.sleep(RECOVERY_PERIOD).await;
        }
    }

    fn own_id(&self) -> String {
        self.processes.own_id()
    }
}
