//! Estimates the controller's clock, which dates its jobs and hosts and may differ a lot from ours.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::Deserialize;

use super::Awx;
use crate::domain::Result;
use crate::domain::time::elapsed;

/// A controller's nodes send a heartbeat every minute.
const OLDEST_HEARTBEAT: Duration = Duration::from_secs(300);
/// A `Date` header has whole seconds, and a server may reuse one for a moment.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(3);

/// How far the controller's clock is ahead of ours.
#[derive(Default)]
pub struct ControllerClock(Mutex<SignedDuration>);

impl ControllerClock {
    /// Updates the estimate from a reply's `date`, which the server set between our times `sent` and `received`.
    ///
    /// The estimate changes only when it has become impossible, so that the times made from it do not flicker.
    pub fn observe(&self, date: Timestamp, sent: Timestamp, received: Timestamp) {
        let least = date.duration_since(received);
        let most = date.duration_since(sent);
        let is_possible = |skew: SignedDuration| (least - TOLERANCE..=most + TOLERANCE).contains(&skew);

        let mut skew = self.0.lock();
        if is_possible(*skew) {
            return;
        }
        *skew = if is_possible(SignedDuration::ZERO) {
            SignedDuration::ZERO
        } else {
            (least + most) / 2
        };
    }

    pub fn skew(&self) -> SignedDuration {
        *self.0.lock()
    }

    /// What our clock showed when the controller's showed `theirs`.
    pub fn to_ours(&self, theirs: Timestamp) -> Timestamp {
        theirs.checked_sub(self.skew()).unwrap_or(theirs)
    }

    pub fn to_theirs(&self, ours: Timestamp) -> Timestamp {
        ours.checked_add(self.skew()).unwrap_or(ours)
    }

    /// The time that the controller's clock shows.
    pub fn now(&self) -> Timestamp {
        self.to_theirs(Timestamp::now())
    }
}

#[derive(Deserialize)]
struct Ping {
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    heartbeat: Option<Timestamp>,
}

impl Awx {
    /// How much further behind the controller's clock may be than its `Date` says, because a proxy may set that header.
    ///
    /// The controller dates its nodes' heartbeats itself. If the heartbeats have merely stopped, hosts look younger
    /// than they are, so none is removed by mistake.
    pub(super) async fn hidden_clock_lag(&self) -> Result<Duration> {
        let ping: Ping = self.http.get("ping/", &[]).await?;
        let Some(newest) = ping.instances.iter().filter_map(|instance| instance.heartbeat).max() else {
            return Ok(Duration::ZERO);
        };

        let age = elapsed(newest, self.http.clock.now());
        Ok(if age > OLDEST_HEARTBEAT { age } else { Duration::ZERO })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reply_is_not_taken_for_skew() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let clock = ControllerClock::default();
        clock.observe(at(1000), at(1000), at(1600));
        assert_eq!(clock.skew().as_secs(), 0);

        clock.observe(at(1000), at(94_600), at(94_600));
        clock.observe(at(1002), at(94_601), at(94_901));
        assert_eq!(clock.to_ours(at(1000)), at(94_600));
    }
}
