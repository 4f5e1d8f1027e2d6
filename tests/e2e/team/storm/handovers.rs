//! A type with two stages and a hand-over, upset at each of its requests in turn, and then at random.

use std::collections::BTreeSet;

use serde_json::json;

use super::{faults, seed, wait_for_calm};
use crate::handover::TO_WEB;
use crate::support::awx::{FakeAwx, Host, PRODUCTION, PROVISIONING, Request, Template};
use crate::support::rig::{NO_HOSTS, Rig};
use crate::support::site::{Site, machine};
use crate::support::{eventually, wait_until};
use crate::team::shared::{APPROVE_ALL, at_once, rows, text};

struct Fleet {
    awx: FakeAwx,
    rig: Rig,
    others: Vec<Host>,
}

impl Fleet {
    fn start() -> Self {
        let awx = FakeAwx::start();
        awx.add_template(Template::new("Harden"));
        let others = ["web07", "db01"].map(|name| Host::new(name).in_group("web").with_variables(json!({"a": 1})));
        for host in others {
            awx.add_host(PRODUCTION, host);
        }

        let site = Site::on_awx(
            &awx,
            &format!("{APPROVE_ALL}then = [{{ template = \"Harden\" }}]\n{TO_WEB}"),
        );
        site.edit_config(
            "[awx]",
            &format!(
                "[jobs]\npause_after_failures = 0\n[awx]\ntimeout = \"{}s\"",
                faults::TIMEOUT.as_secs()
            ),
        );
        Self {
            others: awx.hosts(PRODUCTION),
            rig: Rig::new(site),
            awx,
        }
    }

    /// A launch that was cut off before the controller saw it is left to an operator, who relaunches it.
    fn finish(&self) {
        eventually(|| {
            wait_for_calm(&self.rig);
            let all = self.rig.json(&["callbacks", "--all"]);
            let Some(row) = rows(&all).iter().find(|row| row["state"] != "done") else {
                return Ok(());
            };
            if row["state"] == "failed" {
                assert!(text(&row["reason"]).contains("unknown outcome"), "{row:#}");
                self.rig.run(&["relaunch", text(&row["id"])]);
            }
            Err(format!("{row:#}"))
        });
        wait_for_calm(&self.rig);
    }

    #[track_caller]
    fn assert_whole(&self, machines: u16, what: &str) {
        let hosts = self.awx.hosts(PRODUCTION);
        let (others, ours) = hosts.split_at(self.others.len());
        assert_eq!(others, self.others, "{what}");
        assert_eq!(ours.len(), usize::from(machines), "{what}: {ours:#?}");
        assert!(ours.iter().all(|host| host.groups == ["web"]), "{what}: {ours:#?}");

        let launches = self.awx.launches();
        let all = self.rig.json(&["callbacks", "--all"]);
        let mut names = BTreeSet::new();
        for own in (1..=machines).map(machine) {
            let jobs = launches.iter().filter(|job| job.limit == own.host);
            assert_eq!(
                Vec::from_iter(jobs.map(|job| &*job.name)),
                ["Provision Linux", "Harden"],
                "{what}"
            );

            let host = ours
                .iter()
                .find(|host| host.variable("ansible_host") == own.ip)
                .expect(what);
            let row = rows(&all).iter().find(|row| row["ip"] == own.ip).expect(what);
            assert_eq!(row["handover"]["name"], host.name, "{what}");
            assert!(names.insert(&host.name), "{what}");

            let timeline = &self.rig.callback(text(&row["id"]))["timeline"];
            let count = |action: &str| rows(timeline).iter().filter(|entry| entry["action"] == action).count();
            assert_eq!(
                ["launch", "stage", "hand_over", "done"].map(count),
                [2, 2, 1, 1],
                "{what}: {timeline:#}"
            );
        }
        assert_eq!(self.awx.host_names(PROVISIONING), NO_HOSTS, "{what}");
    }
}

/// Each request that one machine's run makes, apart from the polls.
fn requests_of_one_run() -> Vec<Request> {
    let fleet = Fleet::start();
    fleet.rig.wait_for(&fleet.rig.call("RHEL", 1), "cleanup", "removed");

    let is_poll = |request: &Request| {
        ["unified_jobs", "workflow_approvals"]
            .iter()
            .any(|part| request.matches("GET", part))
    };
    let mut requests = fleet.awx.requests();
    requests.retain(|request| request.authorization.is_some() && !is_poll(request));
    requests
}

#[derive(Debug, Clone, Copy)]
enum Upset {
    KillBefore,
    KillAfter,
    LoseReply,
}

/// Upsets the request at `index` of `requests`, in a fleet of its own whose ids are the same as in the first run.
fn upset_one_request(requests: &[Request], index: usize, upset: Upset) {
    let Request {
        method, target: path, ..
    } = &requests[index];
    let what = format!("{upset:?} at request {index}, {method} {path}");
    let earlier = requests[..index]
        .iter()
        .filter(|other| other.matches(method, path))
        .count();
    let mut fleet = Fleet::start();

    // Holds are sprung oldest first, so the earlier requests of the same kind each get one that lets them pass.
    let passing = Vec::from_iter((0..earlier).map(|_| fleet.awx.hold_before(method, path)));
    let hold = match upset {
        Upset::KillAfter | Upset::LoseReply => fleet.awx.hold_after(method, path),
        Upset::KillBefore => fleet.awx.hold_before(method, path),
    };
    fleet.rig.call("RHEL", 1);
    for hold in passing {
        hold.wait();
        hold.release();
    }
    hold.wait();

    if !matches!(upset, Upset::LoseReply) {
        fleet.rig.restart();
    }
    drop(hold);

    fleet.finish();
    fleet.assert_whole(1, &what);
}

#[test]
fn a_kill_or_a_lost_reply_at_every_request_leaves_one_lasting_host_and_runs_no_stage_twice() {
    const AT_ONCE: usize = 8;
    let requests = requests_of_one_run();
    assert!(
        requests.iter().filter(|request| request.method != "GET").count() >= 7,
        "{requests:#?}"
    );

    let mut cases = Vec::new();
    for (index, Request { method, .. }) in requests.iter().enumerate() {
        cases.extend([(index, Upset::KillAfter), (index, Upset::LoseReply)]);
        // A read changes nothing, so a kill before it is the same as one after it.
        cases.extend((method != "GET").then_some((index, Upset::KillBefore)));
    }
    at_once(0..AT_ONCE, |worker| {
        for (index, upset) in cases.iter().skip(worker).step_by(AT_ONCE) {
            upset_one_request(&requests, *index, *upset);
        }
    });
    println!("{} upsets at {} requests", cases.len(), requests.len());
}

#[test]
fn a_storm_over_many_machines_leaves_one_lasting_host_for_each() {
    const MACHINES: u16 = 40;
    let (seed, mut fleet) = (seed(), Fleet::start());
    let mut random = fastrand::Rng::with_seed(seed);
    fleet.awx.flaky(seed, 0.05, faults::any);

    for number in 1..=MACHINES {
        fleet.rig.call("RHEL", number);
        if number % 5 == 0 {
            let wanted = fleet.awx.requests().len() + random.usize(5..40);
            wait_until("the engine works", || fleet.awx.requests().len() >= wanted);
            fleet.rig.restart();
        }
    }
    wait_until("half are handed over", || {
        fleet.awx.hosts(PRODUCTION).len() > usize::from(MACHINES) / 2
    });
    fleet.rig.restart();
    fleet.awx.clear_faults();

    fleet.finish();
    fleet.assert_whole(MACHINES, &format!("seed {seed}"));
}
