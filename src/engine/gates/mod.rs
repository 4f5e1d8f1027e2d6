//! Gates are outside systems with a queue of their own: AWX approvals, Salt keys and Puppet certificate requests.
//!
//! `mirror` keeps a callback for each request that waits there. `decide` passes a decision on to the gate, `automatic`
//! approves with no operator, and `keys` expects and revokes keys.

mod automatic;
mod decide;
mod keys;
mod mirror;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use strum::EnumCount;
use tokio::sync::{Mutex, MutexGuard};

use super::actions::Actions;
use super::jobs::Jobs;
use super::services::{Alerts, ControllerLink, CurrentConfig, CurrentScope, RetryingWriter, Services, Signals};
use crate::clock::Clock;
use crate::domain::callback::Source;
use crate::store::Store;

pub struct Gates {
    store: Store,
    signals: Arc<Signals>,
    writer: RetryingWriter,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    controller: Arc<ControllerLink>,
    scope: Arc<CurrentScope>,
    actions: Arc<Actions>,
    jobs: Arc<Jobs>,

    /// One for each gate, so that a gate that hangs delays no other. They hold within this process only.
    locks: [Mutex<()>; Source::COUNT],
}

impl Gates {
    pub fn new(services: &Services, actions: Arc<Actions>, jobs: Arc<Jobs>) -> Self {
        Self {
            store: services.store.clone(),
            signals: services.signals.clone(),
            writer: services.writer.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            controller: services.controller.clone(),
            scope: services.scope.clone(),
            actions,
            jobs,
            locks: Default::default(),
        }
    }

    /// Held from telling a gate something until it has been read back.
    async fn lock(&self, source: Source) -> MutexGuard<'_, ()> {
        self.locks[source as usize].lock().await
    }
}
