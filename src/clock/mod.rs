//! The one source of time for the engine and the store, so that a test can move time by hand.

#[cfg(test)]
mod manual;

use std::time::{Duration, Instant};

use jiff::Timestamp;
#[cfg(test)]
pub use manual::ManualClock;

use crate::domain::time::until_next_second;

#[derive(Debug, Clone)]
pub enum Clock {
    System,
    #[cfg(test)]
    Manual(ManualClock),
}

impl Clock {
    /// The time of day, for what is stored or shown.
    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            #[cfg(test)]
            Self::Manual(clock) => clock.now(),
        }
    }

    /// A time that never goes back, for measuring waits within this process.
    pub fn instant(&self) -> Instant {
        match self {
            Self::System => Instant::now(),
            #[cfg(test)]
            Self::Manual(clock) => clock.instant(),
        }
    }

    pub fn elapsed(&self, since: Instant) -> Duration {
        self.instant().saturating_duration_since(since)
    }

    pub async fn sleep(&self, duration: Duration) {
        match self {
            Self::System => tokio::time::sleep(duration).await,
            #[cfg(test)]
            Self::Manual(clock) => clock.sleep(duration).await,
        }
    }

    /// Sleeps until the next whole second. Loops that use this wake together, so an idle engine wakes once a second.
    pub async fn next_second(&self) {
        self.sleep(until_next_second(self.now())).await;
    }

    /// Gives `None` if `work` has not finished within `limit`.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            result = work => Some(result),
            () = self.sleep(limit) => None,
        }
    }
}
