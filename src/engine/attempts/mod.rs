//! Runs attempts: takes each from the queue, launches its one job, follows that job, and records its end.
//!
//! `scheduler` claims an attempt and starts a `driver` for it. The driver takes it through `launch` and `follow`,
//! or through `handover`.
//! Every change of step is decided by `domain::attempt::next` and saved by `transitions`.

mod backoff;
mod cancel;
mod driver;
mod follow;
mod handover;
mod launch;
mod lost_launches;
mod relaunch;
mod revoked_tokens;
mod scheduler;
mod stop;
#[cfg(test)]
mod tests;
mod transitions;

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use self::backoff::BackendBackoff;
pub use self::revoked_tokens::{hold_calls_of_revoked_tokens, warn_calls_of_revoked_tokens};
pub use self::transitions::enqueue;
use super::actions::Actions;
use super::cleanup::Cleaner;
use super::jobs::Jobs;
use super::names::Names;
use super::services::{
    Alerts, ControllerLink, CurrentConfig, CurrentScope, Liveness, RetryingWriter, Revisions, Services, Tasks,
};
use crate::clock::Clock;
use crate::domain::Result;
use crate::domain::job::{Backend, JobId};
use crate::store::Store;

pub struct Attempts {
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
    cleaner: Arc<Cleaner>,
    names: Arc<Names>,

    backend_backoff: BackendBackoff,
    /// The jobs whose cancel the store has had no room for. A job's end is saved only after its cancel.
    unsaved_cancels: Mutex<BTreeSet<JobId>>,
}

impl Attempts {
    pub fn new(
        services: &Services,
        actions: Arc<Actions>,
        jobs: Arc<Jobs>,
        cleaner: Arc<Cleaner>,
        names: Arc<Names>,
    ) -> Self {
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
            cleaner,
            names,
            backend_backoff: BackendBackoff::new(services),
            unsaved_cancels: Mutex::default(),
        }
    }

    /// The backends that launches are waiting for, each with why.
    pub fn waiting_backends(&self) -> Vec<(Backend, String)> {
        self.backend_backoff.reasons()
    }

    /// For when the cancels that were waiting to be saved have been dropped, with the lease that they ran under.
    pub fn forget_unsaved_cancels(&self) {
        self.unsaved_cancels.lock().clear();
    }

    /// How many jobs would be interrupted if this process stopped now.
    pub async fn own_local_jobs(&self) -> Result<u64> {
        let owner = self.own_id();
        self.store.read(move |db| db.local_jobs_of(&owner)).await
    }

    fn own_id(&self) -> String {
        self.processes.own_id()
    }
}
