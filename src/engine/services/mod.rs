//! The small things that the parts of the engine share. Each part takes only those that it uses.

mod alerts;
mod cache;
mod config;
mod controller;
mod liveness;
mod replicas;
mod revisions;
mod scope;
mod signals;
mod tasks;
mod writer;

use std::sync::Arc;

pub use self::alerts::{Alerts, FAILURES_BEFORE_ALERT, raise_incident, recent_incidents};
pub use self::cache::{Cache, Freshness};
pub use self::config::{CurrentConfig, LoadedConfig};
pub use self::controller::ControllerLink;
pub use self::liveness::Liveness;
pub use self::replicas::{Announcement, Replicas, with_alerts_of_others};
pub use self::revisions::{Counters, Revisions};
pub use self::scope::{CurrentScope, WorkScope};
pub use self::signals::Signals;
pub use self::tasks::{TaskGroup, Tasks, under_lease};
pub use self::writer::RetryingWriter;
use crate::clock::Clock;
use crate::store::Store;

/// The runtime hands this to the constructor of each part. No part keeps it.
pub struct Services {
    pub store: Store,
    pub clock: Clock,
    pub config: Arc<CurrentConfig>,
    pub alerts: Arc<Alerts>,
    pub revisions: Arc<Revisions>,
    pub controller: Arc<ControllerLink>,
    pub processes: Arc<dyn Liveness>,
    pub replicas: Replicas,
    pub scope: Arc<CurrentScope>,
    pub signals: Arc<Signals>,
    pub tasks: Tasks,
    pub writer: RetryingWriter,
}

impl Services {
    pub fn new(store: Store, clock: Clock, config: LoadedConfig, processes: Arc<dyn Liveness>) -> Self {
        let revisions = Arc::new(Revisions::new());
        let alerts = Arc::new(Alerts::new(clock.clone(), revisions.clone()));
        let controller = Arc::new(ControllerLink::new(clock.clone(), revisions.clone()));
        let tasks = Tasks::default();
        let writer = RetryingWriter::new(store.clone(), clock.clone(), alerts.clone(), tasks.clone());

        Self {
            replicas: Replicas::of(&store),
            store,
            clock,
            config: Arc::new(CurrentConfig::new(config)),
            alerts,
            revisions,
            controller,
            processes,
            scope: Arc::default(),
            signals: Arc::default(),
            tasks,
            writer,
        }
    }
}
