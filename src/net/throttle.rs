//! A limit on failed logins from one source, which keeps guessing slow and its cost to us small.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(60);
const MOST_SOURCES: usize = 10_000;

pub const THROTTLED: &str = "too many failed logins from this address; check the token, and try again in a minute";

/// Each source's last failure, and how many it has had without a quiet minute.
#[derive(Default)]
pub struct Throttle<const MOST_FAILURES: u32>(Mutex<HashMap<IpAddr, (Instant, u32)>>);

/// One IPv6 machine can use a whole /64.
pub(super) fn source(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(_) => ip,
        IpAddr::V6(v6) => std::net::Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
    }
}

impl<const MOST_FAILURES: u32> Throttle<MOST_FAILURES> {
    pub fn is_blocked(&self, ip: IpAddr) -> bool {
        self.0
            .lock()
            .get(&source(ip))
            .is_some_and(|(last, failures)| last.elapsed() < WINDOW && *failures >= MOST_FAILURES)
    }

    pub fn count_failure(&self, ip: IpAddr) {
        let mut sources = self.0.lock();
        if sources.len() >= MOST_SOURCES {
            sources.retain(|_, (last, failures)| last.elapsed() < WINDOW && *failures >= MOST_FAILURES);
            if sources.len() >= MOST_SOURCES / 2 {
                sources.clear();
            }
        }
        let (last, failures) = sources.entry(source(ip)).or_insert((Instant::now(), 0));
        let before = if last.elapsed() < WINDOW { *failures } else { 0 };
        (*last, *failures) = (Instant::now(), before.saturating_add(1));
    }
}
