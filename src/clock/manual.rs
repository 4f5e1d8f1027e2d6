//! A clock for tests, which stands still until the test advances it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;

use super::Clock;
use crate::domain::time::later;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

#[derive(Debug, Clone)]
pub struct ManualClock {
    started: Instant,
    advanced_by: watch::Sender<Duration>,
    skips_sleeps: Arc<AtomicBool>,
}

impl ManualClock {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            advanced_by: watch::Sender::default(),
            skips_sleeps: Arc::default(),
        }
    }

    /// A `Clock` that follows this one.
    pub fn clock(&self) -> Clock {
        Clock::Manual(self.clone())
    }

    /// Moves time on, and wakes every sleeper whose time has come.
    pub fn advance(&self, duration: Duration) {
        self.advanced_by.send_modify(|total| *total += duration);
    }

    /// From now on a sleep moves time on by its length, and returns at once. This suits a test with only one task.
    pub fn skip_sleeps(&self) {
        self.skips_sleeps.store(true, Ordering::Relaxed);
    }

    pub fn now(&self) -> Timestamp {
        later(START, *self.advanced_by.borrow())
    }

    pub(super) fn instant(&self) -> Instant {
        self.started + *self.advanced_by.borrow()
    }

    pub(super) async fn sleep(&self, duration: Duration) {
        if self.skips_sleeps.load(Ordering::Relaxed) {
            return self.advance(duration);
        }

        let wake_at = self.advanced_by.borrow().saturating_add(duration);
        self.advanced_by
            .subscribe()
            .wait_for(|total| *total >= wake_at)
            .await
            .unwrap();
    }
}
