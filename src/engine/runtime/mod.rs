//! Builds the parts of the engine, and starts and stops their background loops.

mod alert_record;
mod housekeeping;
mod leftovers;
mod parts;
mod reload;
mod replica;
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
use crate::store::Lease;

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
    /// Those among them that only a leader runs.
    leader_loops: Mutex<Option<TaskGroup>>,
}

impl Runtime {
    pub fn new(services: Services, parts: Parts, reloader: Reloader, interrupt_jobs: CancellationToken) -> Self {
        Self {
            services,
            parts,
            reloader: Arc::new(reloader),
            interrupt_jobs,
            loops: Mutex::default(),
            leader_loops: Mutex::default(),
        }
    }

    /// Leads a SQLite store, which the caller makes sure that no other engine does, or joins the replicas of another.
    pub async fn serve(self: &Arc<Self>) {
        let Services { store, tasks, .. } = &self.services;
        tasks.all.spawn(self.parts.queue.clone().run_row_index());
        tasks.all.spawn(self.reloader.clone().run());

        match store.membership() {
            Some(membership) => self.start_replica(membership).await,
            None => drop(self.become_leader(None).await),
        }
    }

    /// Takes on all work, until `stop_work` or the end of the lease. Returns the group of the loops that only it runs.
    async fn become_leader(&self, lease: Option<Lease>) -> TaskGroup {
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

        let loops = self
            .start_attempts(WorkScope::Everything, lease.clone())
            .subgroup(lease);
        *self.leader_loops.lock() = Some(loops.clone());
        for source in Source::iter().filter(|source| source.is_gate()) {
            loops.spawn(gates.clone().run_mirror(source));
        }
        loops.spawn(queue.clone().run_deferred_decisions());
        loops.spawn(queue.clone().run_notices());
        loops.spawn(expected.clone().run_sources());
        loops.spawn(expected.clone().run_write_backs());
        loops.spawn(housekeeping::Housekeeping::new(&self.services, queue.clone(), cleaner.clone()).run());
        loops.spawn(queries.clone().run_search_index());
        loops.spawn(cleaner.clone().run_sweeps());
        loops.spawn(cleaner.clone().run_recovery());
        loops.spawn(Notifier::new(&self.services).run());
        loops
    }

    /// Runs the attempts of these callbacks, and nobody else's.
    pub fn drive_only(
        self: &Arc<Self>,
        callbacks: Vec<CallbackId>,
        has_leader: impl Fn() -> bool + Clone + Send + Sync + 'static,
    ) {
        let (runtime, scope) = (self.clone(), WorkScope::Only(Arc::new(callbacks.into_iter().collect())));
        let start = move |lease| {
            let loops = runtime.start_attempts(scope.clone(), lease);
            loops.spawn(runtime.parts.gates.clone().run_own_requests(has_leader.clone()));
        };

        let Some(membership) = self.services.store.membership().cloned() else {
            return start(None);
        };
        let runtime = self.clone();
        self.services.tasks.all.spawn(async move {
            let start = |lease, _| {
                start(Some(lease));
                std::future::ready(())
            };
            runtime.run_under_each_lease(&membership, start).await;
        });
    }

    /// Keeps the jobs up to date for a console, and runs nothing.
    pub async fn watch_only(&self) {
        self.parts.jobs.show_saved().await;
        self.start_pollers(WorkScope::Nothing, None);
    }

    /// Starts the loops that take attempts from the queue to the removal of their hosts.
    fn start_attempts(&self, scope: WorkScope, lease: Option<Lease>) -> TaskGroup {
        let Parts { attempts, cleaner, .. } = &self.parts;
        let loops = self.start_pollers(scope, lease);

        loops.spawn(attempts.clone().run_scheduler(loops.clone()));
        loops.spawn(attempts.clone().run_lost_launch_search());
        for backend in Backend::iter() {
            loops.spawn(cleaner.clone().run_removals(backend));
        }
        loops
    }

    /// Replaces the work scope, and the loops of the old one.
    fn start_pollers(&self, scope: WorkScope, lease: Option<Lease>) -> TaskGroup {
        self.stop_work();
        self.services.scope.set(scope);

        let loops = self.services.tasks.all.subgroup(lease);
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
        self.services.scope.end_work();
    }

    /// Finishes launches in flight and interrupts local jobs. Jobs on the controller run on, for the next engine.
    pub async fn shut_down(&self) {
        let Services { tasks, clock, .. } = &self.services;

        tasks.closing.cancel();
        self.resign();
        tasks.in_flight.close();
        clock.timeout(LONGEST_WAIT_FOR_ACTIONS, tasks.in_flight.wait()).await;

        self.interrupt_jobs.cancel();
        clock
            .timeout(LONGEST_WAIT_FOR_LOCAL_JOBS, self.wait_for_local_jobs())
            .await;

        let _ = self.parts.queue.save_refusals().await;
        self.stop_work();
        tasks.all.stop();

        if let Some(membership) = self.services.store.membership() {
            membership.leave().await;
        }
    }

    async fn wait_for_local_jobs(&self) {
        while self.parts.attempts.own_local_jobs().await.is_ok_and(|count| count > 0) {
            self.services.clock.sleep(LOCAL_JOB_CHECK_PERIOD).await;
        }
    }
}
