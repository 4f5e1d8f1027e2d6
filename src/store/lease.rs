//! A process's right to work on a shared store, and the check that stops its work once that right has ended.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Db;
use super::error::StoreError;
use crate::domain::Result;

tokio::task_local! {
    static OF_THIS_TASK: Lease;
}

/// A lease never comes back. A process that has lost one takes another, with another id.
#[derive(Clone)]
pub struct Lease(Arc<Shared>);

struct Shared {
    id: String,
    trusted_until: Mutex<Instant>,
    ended: CancellationToken,
}

impl Lease {
    pub(super) fn new(id: String, trusted_until: Instant) -> Self {
        Self(Arc::new(Shared {
            id,
            trusted_until: trusted_until.into(),
            ended: CancellationToken::new(),
        }))
    }

    /// The lease under which the calling task runs.
    pub(super) fn of_this_task() -> Option<Self> {
        OF_THIS_TASK.try_with(Self::clone).ok()
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub(super) fn extend(&self, trusted_until: Instant) {
        *self.0.trusted_until.lock() = trusted_until;
    }

    pub(super) fn time_left(&self) -> Duration {
        self.0.trusted_until.lock().saturating_duration_since(Instant::now())
    }

    pub(super) fn end(&self) {
        self.0.ended.cancel();
    }

    pub fn has_ended(&self) -> bool {
        if self.time_left().is_zero() {
            self.end();
        }
        self.0.ended.is_cancelled()
    }

    pub async fn ended(&self) {
        self.0.ended.cancelled().await;
    }

    /// Runs `work` until the lease ends. Each of its writes first checks, in its own transaction, that the database
    /// still has the lease.
    ///
    /// The time is checked before every poll, so a process that wakes from a freeze takes no further step.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(OF_THIS_TASK.scope(self.clone(), work));
        let mut ended = pin!(self.ended());

        poll_fn(|context| {
            if self.has_ended() || ended.as_mut().poll(context).is_ready() {
                return Poll::Ready(None);
            }
            work.as_mut().poll(context).map(Some)
        })
        .await
    }
}

impl Db<'_> {
    pub(super) fn require_lease(&self, lease: &Lease) -> Result<()> {
        if !lease.has_ended() && self.count("SELECT count(*) FROM leases WHERE id = ?1", &[&lease.id()])? > 0 {
            return Ok(());
        }

        lease.end();
        Err(StoreError::LeaseEnded.into())
    }
}
