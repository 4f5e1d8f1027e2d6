//! Keeps the expected lists: imports files, follows sources, and tells NetBox of machines that are done.

mod changes;
mod diagnosis;
mod lists;
mod sources;
mod update;
mod write_backs;

use std::collections::HashMap;
use std::sync::Arc;

use self::sources::ReadSlot;
use super::services::{Alerts, CurrentConfig, Revisions, Services, Signals};
use crate::clock::Clock;
use crate::domain::expected::ListName;
use crate::store::Store;

pub struct Expected {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    revisions: Arc<Revisions>,
    signals: Arc<Signals>,
    reads: parking_lot::Mutex<HashMap<ListName, ReadSlot>>,
}

impl Expected {
    pub fn new(services: &Services) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            revisions: services.revisions.clone(),
            signals: services.signals.clone(),
            reads: Default::default(),
        }
    }
}
