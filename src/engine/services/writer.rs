//! Writes that record what has already happened, and so must wait for the store instead of failing.

use std::sync::Arc;
use std::time::Duration;

use super::{Alerts, Tasks};
use crate::clock::Clock;
use crate::domain::Result;
use crate::store::{Db, Store};

const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct RetryingWriter {
    store: Store,
    clock: Clock,
    alerts: Arc<Alerts>,
    tasks: Tasks,
}

impl RetryingWriter {
    pub(super) fn new(store: Store, clock: Clock, alerts: Arc<Alerts>, tasks: Tasks) -> Self {
        Self {
            store,
            clock,
            alerts,
            tasks,
        }
    }

    /// As `Store::write`, but on a full disk it waits for space, with an alert.
    ///
    /// `work` is repeated only after a failure that certainly saved nothing, so it need not be idempotent. A commit
    /// whose outcome is unknown is not retryable, and goes to the caller.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        loop {
            match self.store.write(work.clone()).await {
                Err(problem) if problem.is_retryable() && !self.tasks.is_closing() => {
                    self.alerts.set("store", Some(problem));
                    self.clock.sleep(RETRY_DELAY).await;
                }
                result => {
                    self.alerts.clear("store");
                    return result;
                }
            }
        }
    }
}
