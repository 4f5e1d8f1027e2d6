//! Holds callbacks from their arrival to their decision, and pauses the launches that follow.
//!
//! A callback arrives by a call (`admission`) or by `hostgate provision` (`provision`). It leaves by a decision
//! (`decisions`) or by waiting too long (`expiry`).

mod admission;
mod decisions;
mod expiry;
mod pauses;
mod preview;
mod provision;
mod refusals;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use self::admission::Call;
use self::refusals::UnsavedRefusals;
use super::gates::Gates;
use super::services::{Alerts, CurrentConfig, CurrentScope, Liveness, Revisions, Services};
use crate::clock::Clock;
use crate::store::Store;

pub struct Queue {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    revisions: Arc<Revisions>,
    processes: Arc<dyn Liveness>,
    scope: Arc<CurrentScope>,
    gates: Arc<Gates>,

    refusals: UnsavedRefusals,
}

impl Queue {
    pub fn new(services: &Services, gates: Arc<Gates>) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            revisions: services.revisions.clone(),
            processes: services.processes.clone(),
            scope: services.scope.clone(),
            gates,
            refusals: UnsavedRefusals::default(),
        }
    }
}
