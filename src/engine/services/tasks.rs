//! The engine's background tasks, and the signals that stop them.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::store::Lease;

/// `None` if the lease ended first. Work on SQLite needs none.
pub async fn under_lease<T>(lease: Option<Lease>, work: impl Future<Output = T>) -> Option<T> {
    match lease {
        Some(lease) => lease.run(work).await,
        None => Some(work.await),
    }
}

/// Tasks that are stopped together.
#[derive(Clone, Default)]
pub struct TaskGroup {
    stop: CancellationToken,
    lease: Option<Lease>,
}

impl TaskGroup {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = under_lease(self.lease.clone(), Box::pin(task));
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// A group that can be stopped by itself, and that also stops with this one, and with the lease if there is one.
    pub fn subgroup(&self, lease: Option<Lease>) -> Self {
        Self {
            stop: self.stop.child_token(),
            lease,
        }
    }

    /// Drops each task at its next await.
    pub fn stop(&self) {
        self.stop.cancel();
    }
}

#[derive(Clone, Default)]
pub struct Tasks {
    /// Every background task. A shutdown stops these last.
    pub all: TaskGroup,
    /// Launches and operators' actions, which a shutdown lets finish.
    pub in_flight: TaskTracker,
    /// Canceled at the start of a shutdown. No new work starts after that.
    pub closing: CancellationToken,
}

impl Tasks {
    pub fn is_closing(&self) -> bool {
        self.closing.is_cancelled()
    }
}
