//! The engine's background tasks, and the signals that stop them.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Tasks that are stopped together.
#[derive(Clone, Default)]
pub struct TaskGroup(CancellationToken);

impl TaskGroup {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }

    /// A group that can be stopped by itself, and that also stops with this one.
    pub fn subgroup(&self) -> Self {
        Self(self.0.child_token())
    }

    /// Drops each task at its next await.
    pub fn stop(&self) {
        self.0.cancel();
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
