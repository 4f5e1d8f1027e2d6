//! A thousand callbacks, a flaky controller, and an engine that is killed or frozen at random.

mod faults;
mod handovers;
mod operators;
mod trail;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::shared::{APPROVE_ALL, claims, rows, text};
use crate::support::awx::{FakeAwx, Fault, PROVISIONING};
use crate::support::site::{Site, client_at, machine};
use crate::support::{column, eventually, wait_until};

const MACHINES: u16 = 1000;
const CALLERS: usize = 8;
const KILLS_IN_EACH_HALF: usize = 4;
/// Set `STORM_SEED` to try another storm.
const SEED: u64 = 2718;

fn seed() -> u64 {
    std::env::var("STORM_SEED").map_or(SEED, |seed| seed.parse().unwrap())
}

/// Calls as each machine in turn, again and again until it is acknowledged.
fn call_in(numbers: impl Iterator<Item = u16>, url: &Mutex<String>, token: &str, ids: &Mutex<BTreeMap<u16, String>>) {
    let http = client_at("127.0.0.1");
    for number in numbers {
        let answer: Value = eventually(|| {
            let post = http
                .post(format!("{}/v1/callbacks", url.lock()))
                .header("X-Forwarded-For", machine(number).ip);
            let sent = post.bearer_auth(token).json(&claims("RHEL", number)).send();
            sent.and_then(|response| response.error_for_status()?.json())
                .map_err(|error| error.to_string())
        });
        ids.lock().insert(number, text(&answer["id"]).into());
    }
}

/// Waits for `left` to reach zero, for as long as it keeps falling.
fn count_down(what: &str, left: impl Fn() -> usize) {
    let mut last = left();
    while last > 0 {
        last = eventually(|| Some(left()).filter(|now| *now < last).ok_or(format!("{last} {what}")));
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn wait_for_calm(site: &Site) {
    count_down("steps are left", || {
        let counts = &site.json(&["status"])["counts"];
        let steps = [("queued", 3), ("running", 2), ("cleanup_pending", 1)];
        steps
            .map(|(state, steps)| counts[state].as_u64().unwrap() as usize * steps)
            .iter()
            .sum()
    });
}

fn upset_controller(awx: &FakeAwx, site: &Site, round: usize) {
    match round {
        0 => awx.fault_next(2, "POST", "/launch/", Fault::Stall),
        1 => {
            let refused = awx.requests().len();
            let token = awx.replace_token();
            wait_until("the old token is tried", || awx.requests().len() > refused + 1);
            site.write("awx-token", &token);
        }
        2 => {
            awx.go_down();
            wait_until("the outage is seen", || {
                !site.json(&["status"])["controller"]["problem"].is_null()
            });
            awx.come_back();
        }
        _ => {
            awx.fault_next(3, "POST", "/launch/", Fault::ActThenDrop);
            awx.fault_next(2, "POST", "/hosts/", Fault::ActThenStatus(504));
        }
    }
}

#[test]
fn a_storm_with_random_kills_loses_no_call_launches_none_twice_and_forgets_no_host() {
    let seed = seed();
    let (awx, mut random) = (FakeAwx::start(), fastrand::Rng::with_seed(seed));
    let site = Site::on_awx(&awx, &format!("{APPROVE_ALL}[jobs]\nmax_running = 100"));
    // An address of its own, so that no other test's server can take over a port that callers still try.
    site.edit_config("127.0.0.1:0\"", "127.0.9.2:0\"\ntrusted_proxies = [\"127.0.0.1\"]");
    site.edit_config("[awx]", "[awx]\ntimeout = \"4s\"");
    awx.set_clock(faults::skew(&mut random));
    awx.flaky(seed, 0.01, faults::any);
    let (mut server, token) = (Some(site.serve()), site.token(&["rack"]));
    let (url, ids) = (
        Mutex::new(server.as_ref().unwrap().url.clone()),
        Mutex::new(BTreeMap::new()),
    );
    let mut kill = |after_a_freeze: bool| {
        if after_a_freeze {
            faults::freeze(server.as_ref().unwrap(), Duration::from_millis(4500));
            let sent = awx.requests().len();
            wait_until("the engine has woken", || awx.requests().len() > sent);
        }
        drop(server.take());
        url.lock().clone_from(&server.insert(site.serve()).url);
    };
    let mut moments = || {
        let mut counts = [(); KILLS_IN_EACH_HALF].map(|()| random.usize(1..800));
        counts.sort_unstable();
        counts
    };

    std::thread::scope(|scope| {
        for first in 1..=CALLERS as u16 {
            let (url, token, ids) = (&url, &token, &ids);
            scope.spawn(move || call_in((first..=MACHINES).step_by(CALLERS), url, token, ids));
        }
        for acknowledged in moments() {
            wait_until("calls are acknowledged", || ids.lock().len() >= acknowledged);
            kill(false);
        }
    });
    for (round, sent) in moments().into_iter().enumerate() {
        upset_controller(&awx, &site, round);
        count_down("launches before the next kill", || {
            sent.saturating_sub(awx.requests_to("POST", "/launch/").len())
        });
        kill(round == 2);
    }
    count_down("callbacks are queued", || {
        site.json(&["status"])["counts"]["queued"].as_u64().unwrap() as usize
    });
    awx.clear_faults();
    wait_for_calm(&site);

    let records = site.json(&["callbacks", "--all"]);
    let on_record: BTreeMap<_, _> = column(&records, "mac")
        .into_iter()
        .zip(column(&records, "id"))
        .collect();
    let acknowledged: BTreeMap<_, _> = ids.lock().iter().map(|(n, id)| (machine(*n).mac, id.clone())).collect();
    assert!(
        on_record == acknowledged && rows(&records).len() == usize::from(MACHINES),
        "seed {seed}: records differ"
    );

    // A launch that was cut off on its way is left to an operator, and only its host may remain.
    let unsure: Vec<&Value> = rows(&records)
        .iter()
        .filter(|record| record["state"] != "done")
        .collect();
    for record in &unsure {
        assert!(
            text(&record["reason"]).starts_with("unknown outcome"),
            "seed {seed}: {record:#}"
        );
    }
    let waiting: BTreeSet<String> = unsure.iter().map(|record| text(&record["host_name"]).into()).collect();
    assert_eq!(
        BTreeSet::from_iter(awx.host_names(PROVISIONING)),
        waiting,
        "seed {seed}"
    );
    if !unsure.is_empty() {
        let ids = unsure.iter().map(|record| text(&record["id"]));
        site.run(&["relaunch"].into_iter().chain(ids).collect::<Vec<_>>());
        wait_for_calm(&site);
    }

    let mut limits: Vec<String> = awx.launches().into_iter().map(|job| job.limit).collect();
    limits.sort();
    assert!(
        limits.iter().cloned().eq((1..=MACHINES).map(|n| machine(n).host)),
        "seed {seed}: {} jobs",
        limits.len()
    );
    assert_eq!(
        column(&site.json(&["callbacks", "--all"]), "state"),
        ["done"; MACHINES as usize],
        "seed {seed}"
    );
    assert_eq!(awx.host_names(PROVISIONING), [""; 0], "seed {seed}");
    assert!(awx.peak_active_jobs() <= 100, "seed {seed}");
    trail::assert_true(&awx, &site, seed);
    println!("seed {seed}: {} launches were left to an operator", unsure.len());
}
