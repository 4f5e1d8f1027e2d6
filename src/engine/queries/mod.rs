//! Answers the requests that only read: callbacks, jobs, the audit trail, inventories, server types, `doctor` and the status.

mod attention;
mod audit;
mod callback_rows;
mod callbacks;
mod diagnosis;
mod inventories;
mod jobs;
mod replicas;
mod report;
mod rules;
mod search;
mod status;

use std::sync::Arc;

use parking_lot::Mutex;

use self::diagnosis::TypeCheck;
use self::status::Endpoints;
pub use self::status::Surface;
use super::attempts::Attempts;
use super::expected::Expected;
use super::gates::Gates;
use super::jobs::Jobs;
use super::services::{
    Alerts, Cache, ControllerLink, CurrentConfig, CurrentScope, Replicas, Revisions, Services, Tasks,
};
use crate::clock::Clock;
use crate::domain::health::Finding;
use crate::domain::host::{Host, InventoryRef, InventorySummary};
use crate::domain::job::Backend;
use crate::protocol::Cursor;
use crate::store::Store;

/// Bounds the memory that one request can make the engine use.
const LARGEST_PAGE: usize = 5000;

pub struct Queries {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    revisions: Arc<Revisions>,
    controller: Arc<ControllerLink>,
    scope: Arc<CurrentScope>,
    replicas: Replicas,
    tasks: Tasks,
    jobs: Arc<Jobs>,
    attempts: Arc<Attempts>,
    gates: Arc<Gates>,
    expected: Arc<Expected>,

    endpoints: Mutex<Endpoints>,
    inventories: Cache<Backend, Vec<InventorySummary>>,
    hosts: Cache<InventoryRef, Vec<Host>>,
    type_health: Cache<TypeCheck, Vec<Finding>>,
}

impl Queries {
    pub fn new(
        services: &Services,
        jobs: Arc<Jobs>,
        attempts: Arc<Attempts>,
        gates: Arc<Gates>,
        expected: Arc<Expected>,
    ) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            revisions: services.revisions.clone(),
            controller: services.controller.clone(),
            scope: services.scope.clone(),
            replicas: services.replicas.clone(),
            tasks: services.tasks.clone(),
            jobs,
            attempts,
            gates,
            expected,
            endpoints: Mutex::default(),
            inventories: Cache::new(&services.clock),
            hosts: Cache::new(&services.clock),
            type_health: Cache::new(&services.clock),
        }
    }
}

/// The cursor of a list in the store is the id of the last row that was sent.
fn row_id(cursor: Cursor) -> Option<u64> {
    cursor.try_into().ok()
}
