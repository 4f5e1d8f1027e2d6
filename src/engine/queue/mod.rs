//! Holds callbacks from their arrival to their decision, and pauses the launches that follow.
//!
//! A callback arrives by a call (`admission`) or by `hostgate provision` (`provision`). It leaves by a decision
//! (`decisions`) or by waiting too long (`expiry`).

mod admission;
mod decisions;
mod expiry;
mod name_checks;
mod pauses;
mod preview;
mod provision;
mod refusals;
mod release;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tokio::sync::Notify;

pub use self::admission::Call;
use self::refusals::UnsavedRefusals;
use super::gates::Gates;
use super::names::Names;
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
    names: Arc<Names>,

    refusals: UnsavedRefusals,
    has_new_name_check: Notify,
}

impl Queue {
    pub fn new(services: &Services, gates: Arc<Gates>, names: Arc<Names>) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            revisions: services.revisions.clone(),
            processes: services.processes.clone(),
            scope: services.scope.clone(),
            gates,
            names,
            refusals: UnsavedRefusals::default(),
            has_new_name_check: Notify::new(),
        }
    }
}
