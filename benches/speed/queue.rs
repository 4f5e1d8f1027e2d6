//! Whether the cost of approving and running machines is linear in their number.

use std::time::Duration;

use serde_json::json;

use crate::measure::{median, report_within, timed};
use crate::support::site::{Site, client_at, machine, send};

const FEW: u16 = 500;
const MANY: u16 = 5000;
const ROUNDS: usize = 3;
const CALLERS: u16 = 16;
const CONFIG: &str = "trusted_proxies = [\"127.0.0.1\"]\n[types.note]\ncommand = [\"true\"]\n[jobs]\nmax_running = 200";

fn call_in(url: &str, token: &str, numbers: impl Iterator<Item = u16>) {
    let http = client_at("127.0.0.1");
    for machine in numbers.map(machine) {
        let post = http
            .post(format!("{url}/v1/callbacks"))
            .header("X-Forwarded-For", &machine.ip)
            .bearer_auth(token);
        let (status, answer) = send(post.json(&json!({"server_type": "note", "macaddress": machine.mac})));
        assert_eq!(status, 202, "{answer}");
    }
}

/// The time that one `approve` takes for `count` machines: until they are queued if `paused`, or else until all are done.
fn approve(count: u16, paused: bool) -> Duration {
    let site = Site::new(CONFIG);
    let server = site.serve();
    let token = site.token(&["rack"]);
    std::thread::scope(|scope| {
        for first in 1..=CALLERS {
            let (url, token) = (&server.url, &token);
            scope.spawn(move || call_in(url, token, (first..=count).step_by(CALLERS.into())));
        }
    });

    let ids: Vec<String> = (1..=count).map(|id| id.to_string()).collect();
    let mut arguments: Vec<&str> = ["approve"].into_iter().chain(ids.iter().map(String::as_str)).collect();
    if paused {
        site.run(&["pause"]).expect(0, "paused");
    } else {
        arguments.push("--wait");
    }
    timed(|| drop(site.run(&arguments).expect(0, if paused { "queued" } else { "done" })))
}

pub fn run() {
    for (work, paused) in [
        ("5,000 approvals, paused", true),
        ("5,000 approvals, run 200 at a time", false),
    ] {
        let [few, many] = [FEW, MANY].map(|count| median((0..ROUNDS).map(|_| approve(count, paused))));
        report_within(work, many, "500", few, 12.0);
    }
}
