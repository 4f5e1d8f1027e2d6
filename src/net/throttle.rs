//! Limits failed logins from one address, so that guessing a token is slow and costs the server little.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(60);
const MOST_SOURCES: usize = 10_000;

pub const THROTTLED: &str = "too many failed logins from this address; check the token, and try again in a minute";

/// Blocks an address after `MOST_FAILURES` failed logins, until it has had none for a minute.
#[derive(Default)]
pub struct Throttle<const MOST_FAILURES: u32>(Mutex<HashMap<IpAddr, Failures>>);

/// The failed logins of one source since it last had none for a minute.
struct Failures {
    latest: Instant,
    count: u32,
}

impl Failures {
    fn recent_count(&self) -> u32 {
        if self.latest.elapsed() < WINDOW { self.count } else { 0 }
    }
}

/// The address under which `ip` is counted. An IPv6 address counts as its /64, because one machine can use all of it.
pub(super) fn source(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(_) => ip,
        IpAddr::V6(v6) => std::net::Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
    }
}

impl<const MOST_FAILURES: u32> Throttle<MOST_FAILURES> {
    pub fn is_blocked(&self, ip: IpAddr) -> bool {
        let sources = self.0.lock();
        sources
            .get(&source(ip))
            .is_some_and(|failures| failures.recent_count() >= MOST_FAILURES)
    }

    pub fn count_failure(&self, ip: IpAddr) {
        let mut sources = self.0.lock();

        // A full table keeps only the blocked sources, and not even those if they would soon fill it again.
        if sources.len() >= MOST_SOURCES {
            sources.retain(|_, failures| failures.recent_count() >= MOST_FAILURES);
            if sources.len() >= MOST_SOURCES / 2 {
                sources.clear();
            }
        }

        let earlier = sources.get(&source(ip)).map_or(0, Failures::recent_count);
        let failures = Failures {
            latest: Instant::now(),
            count: earlier.saturating_add(1),
        };
        sources.insert(source(ip), failures);
    }
}
