//! Holds callbacks from their arrival to their decision, and pauses the launches that follow.
//!
//! A callback arrives by a call (`admission`) or by `hostgate provision` (`provision`). It leaves by an
//! operator's decision (`decisions`), by an automatic one (`automatic`), or by waiting too long (`expiry`).

mod admission;
mod automatic;
mod decisions;
mod deferred;
mod expiry;
mod notes;
mod notices;
mod pauses;
mod preview;
mod provision;
mod refusals;
mod release;
mod row_index;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use self::admission::Call;
use self::refusals::UnsavedRefusals;
use self::row_index::RowIndex;
use super::gates::Gates;
use super::names::Names;
use super::services::{Alerts, ControllerLink, CurrentConfig, CurrentScope, Liveness, Revisions, Services, Signals};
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
    row_index: Arc<RowIndex>,
    controller: Arc<ControllerLink>,
    signals: Arc<Signals>,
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
            row_index: Arc::default(),
            controller: services.controller.clone(),
            signals: services.signals.clone(),
        }
    }
}
