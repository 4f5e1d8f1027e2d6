//! The faults that a storm draws from.

use std::time::Duration;

use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::json;

use crate::support::awx::{Fault, Reply, Request};
use crate::support::site::Server;

/// `awx.timeout` in a storm that draws `any_or_late`.
pub const TIMEOUT: Duration = Duration::from_secs(2);

fn proxy_answer(random: &mut Rng) -> Reply {
    let status = random
        .choice([200, 202, 302, 400, 403, 404, 408, 429, 499, 502, 503, 504])
        .unwrap();
    let answer = match random.u8(..4) {
        0 => Reply::json(status, json!({})),
        1 => Reply::json(status, json!({"message": "from the proxy"})),
        _ => Reply::proxy_page(status),
    };
    if status == 429 {
        answer.with_header("retry-after", "1")
    } else {
        answer
    }
}

/// A fault that costs the client little time.
pub fn any(random: &mut Rng, _: &Request) -> Fault {
    let moment = Duration::from_millis(random.u64(20..300));
    match random.u8(..8) {
        0 | 1 => Fault::Proxy(proxy_answer(random)),
        2 | 3 => Fault::ActThenProxy(proxy_answer(random)),
        4 => Fault::Delay(moment),
        5 => Fault::ActThenDelay(moment),
        6 => Fault::Drop,
        _ => Fault::ActThenDrop,
    }
}

/// Also replies that come after the client has given up, and launches that land after it has stopped waiting for them.
pub fn any_or_late(random: &mut Rng, request: &Request) -> Fault {
    match random.u8(..20) {
        0..5 if request.matches("POST", "/launch/") => Fault::Delay(TIMEOUT * random.u32(2..8)),
        0 => Fault::ActThenDelay(TIMEOUT * 2),
        _ => any(random, request),
    }
}

pub fn skew(random: &mut Rng) -> SignedDuration {
    SignedDuration::from_mins(random.choice([-26 * 60, -7, 7, 26 * 60]).unwrap())
}

/// For longer than `awx.timeout`, every request in flight has timed out when the engine wakes.
pub fn freeze(server: &Server, time: Duration) {
    server.freeze();
    std::thread::sleep(time);
    server.thaw();
}
