//! A limit on failed logins from one source, which keeps guessing slow and its cost to us small.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MOST_FAILURES: u32 = 30;
const WINDOW: Duration = Duration::from_secs(60);
const MOST_SOURCES: usize = 10_000;

pub const THROTTLED: &str = "too many failed logins from this address; check the token, and try again in a minute";

#[derive(Default)]
pub struct Throttle(Mutex<HashMap<IpAddr, (Instant, u32)>>);

/// One IPv6 machine can use a whole /64.
fn source(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(_) => ip,
        IpAddr::V6(v6) => std::net::Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
    }
}

impl Throttle {
    pub fn is_blocked(&self, ip: IpAddr) -> bool {
        self.0
            .lock()
            .get(&source(ip))
            .is_some_and(|(since, failures)| since.elapsed() < WINDOW && *failures >= MOST_FAILURES)
    }

    pub fn count_failure(&self, ip: IpAddr) {
        let mut sources = self.0.lock();
        if sources.len() >= MOST_SOURCES {
            sources.retain(|_, (since, failures)| since.elapsed() < WINDOW && *failures >= MOST_FAILURES);
            if sources.len() >= MOST_SOURCES / 2 {
                sources.clear();
            }
        }
        let (since, failures) = sources.entry(source(ip)).or_insert((Instant::now(), 0));
        if since.elapsed() >= WINDOW {
            (*since, *failures) = (Instant::now(), 0);
        }
        *failures = failures.saturating_add(1);
    }
}
