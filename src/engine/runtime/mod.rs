//! Builds the parts of the engine, and starts and stops their background loops.

mod alert_record;
mod housekeeping;
mod leftovers;
mod parts;
mod reload;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use strum::IntoEnumIterator;
use tokio_util::sync::CancellationToken;

pub use self::leftovers::Leftovers;
pub use self::parts::Parts;
pub use self::reload::Reloader;
use super::attempts::warn_calls_of_revoked_tokens;
use super::notify::Notifier;
use super::services::{Services, TaskGroup, WorkScope};
use crate::domain::callback::{CallbackId, Source};
use crate::domain::job::Backend;

/// After this, a launch in flight is left for the next engine to find.
const LONGEST_WAIT_FOR_ACTIONS: Duration = Duration::from_secs(60);
const LONGEST_WAIT_FOR_LOCAL_JOBS: Duration = Duration::from_secs(6);
const LOCAL_JOB_CHECK_PERIOD: Duration = Duration::from_millis(20);

pub struct Runtime {
    pub services: Services,
    pub parts: Parts,
    pub reloader: Arc<Reloader>,
    /// Interrupts the jobs that this process has started on its own machine.
    interrupt_jobs: CancellationToken,
    /// The loops that were started for the current work scope.
    loops: Mutex<Option<TaskGroup>>,
}

impl Runtime {
    pub fn new(services: Services, parts: Parts, reloader: Reloader, interrupt_jobs: CancellationToken) -> Self {
        Self {
            services,
            parts,
            reloader: Arc::new(reloader),
            interrupt_jobs,
            loops: Mutex::default(),
        }
    }

    /// Takes on all work, until `stop_work`. The caller makes sure that no other engine leads this store.
    pub async fn become_leader(&self) {
        let Parts {
            jobs,
            gates,
            cleaner,
            queue,
            expected,
            queries,
            ..
        } = &self.parts;
        jobs.show_saved().await;

        // A restore, or an older release, may have revoked tokens without this. A launch checks its token anyway.
        if let Err(problem) = self.services.store.write(warn_calls_of_revoked_tokens).await {
            tracing::warn!(%problem, "the calls of revoked tokens were not marked");
        }

        let loops = self.start_attempts(WorkScope::Everything);
        for source in Source::iter().filter(|source| source.is_gate()) {
            loops.spawn(gates.clone().run_mirror(source));
        }
        loops.spawn(queue.clone().run_deferred_decisions());
        loops.spawn(queue.clone().run_row_index());
        loops.spawn(queue.clone().run_notices());
        loops.spawn(expected.clone().run_sources());
        loops.spawn(expected.clone().run_write_backs());
        loops.spawn(self.reloader.clone().run());
        loops.spawn(housekeeping::Housekeeping::new(&self.services, queue.clone(), cleaner.clone()).run());
        loops.spawn(queries.clone().run_search_index());
        loops.spawn(cleaner.clone().run_sweeps());
        loops.spawn(cleaner.clone().run_recovery());
        loops.spawn(Notifier::new(&self.services).run());
    }

    /// Runs the attempts of these callbacks, and nobody else's.
    pub fn drive_only(&self, callbacks: Vec<CallbackId>, has_leader: impl Fn() -> bool + Send + 'static) {
        let loops = self.start_attempts(WorkScope::Only(Arc::new(callbacks.into_iter().collect())));
        loops.spawn(self.parts.gates.clone().run_own_requests(has_leader));
    }

    /// Keeps the jobs up to date for a console, and runs nothing.
    pub async fn watch_only(&self) {
        self.parts.jobs.show_saved().await;
        self.start_pollers(WorkScope::Nothing);
    }

    /// Starts the loops that take attempts from the queue to the removal of their hosts.
    fn start_attempts(&self, scope: WorkScope) -> TaskGroup {
        let Parts { attempts, cleaner, .. } = &self.parts;
        let loops = self.start_pollers(scope);

        loops.spawn(attempts.clone().run_scheduler(loops.clone()));
        loops.spawn(attempts.clone().run_lost_launch_search());
        for backend in Backend::iter() {
            loops.spawn(cleaner.clone().run_removals(backend));
        }
        loops
    }

    /// Replaces the work scope, and the loops of the old one.
    fn start_pollers(&self, scope: WorkScope) -> TaskGroup {
        self.stop_work();
        self.services.scope.set(scope);

        let loops = self.services.tasks.all.subgroup();
        for backend in Backend::iter() {
            loops.spawn(self.parts.jobs.clone().run_poller(backend));
        }
        loops.spawn(self.parts.jobs.clone().run_websocket());
        *self.loops.lock() = Some(loops.clone());
        loops
    }

    /// Ends leadership, or any other work scope. The engine goes on answering requests.
    ///
    /// Loops and drivers stop where they are. That is as safe as a crash, since each step is saved before it is taken.
    fn stop_work(&self) {
        if let Some(loops) = self.loops.lock().take() {
            loops.stop();
        }
        self.services.scope.set(WorkScope::Nothing);
    }

    /// Finishes launches in flight and interrupts local jobs. Jobs on the controller run on, for the next engine.
    pub async fn shut_down(&self) {
        let Services { tasks, clock, .. } = &self.services;

        tasks.closing.cancel();
        tasks.in_flight.close();
        clock.timeout(LONGEST_WAIT_FOR_ACTIONS, tasks.in_flight.wait()).await;

        self.interrupt_jobs.cancel();
        clock
            .timeout(LONGEST_WAIT_FOR_LOCAL_JOBS, self.wait_for_local_jobs())
            .await;

        let _ = self.parts.queue.save_refusals().await;
        self.stop_work();
        tasks.all.stop();
    }

    async fn wait_for_local_jobs(&self) {
        while self.parts.attempts.own_local_jobs().await.is_ok_and(|count| count > 0) {
            self.services.clock.sleep(LOCAL_JOB_CHECK_PERIOD).await;
        }
    }
}
