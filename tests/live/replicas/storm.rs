//! Three replicas behind HAProxy take 1,000 machines with hand-overs, while their leader and their database fail.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::haproxy::{BEHIND_HAPROXY, Haproxy};
use super::{APPROVE_ALL, NOTE, entries, rows};
use crate::support::awx::{Act, FakeAwx, Host, PRODUCTION, PROVISIONING};
use crate::support::replicas::Replicas;
use crate::support::rig::text;
use crate::support::site::{Site, machine};
use crate::support::terminal::{ESC, Terminal};
use crate::support::{eventually, wait_until};

const MACHINES: u16 = 1000;
const CALLERS: usize = 8;
/// Callers stay this far ahead of the launches, so that every upset meets calls and jobs.
const LEAD: usize = 120;
const TO_WEB: &str = "handover = { inventory = \"Production\", groups = [\"web\"], name = \"web{n:04}\" }\n";

#[derive(Clone, Copy, Debug)]
enum Upset {
    Kill,
    Freeze,
    CutOff,
    RestartDatabase,
}

const UPSETS: [Upset; 4] = [Upset::Kill, Upset::Freeze, Upset::CutOff, Upset::RestartDatabase];

fn upset(replicas: &mut Replicas, upset: Upset, while_it_lasts: impl FnOnce(&Replicas, usize)) {
    let old = replicas.wait_until_whole();
    match upset {
        Upset::Kill => replicas.all[old].kill(),
        Upset::Freeze => replicas[old].server().freeze(),
        Upset::CutOff => replicas[old].network.cut(),
        Upset::RestartDatabase => {
            replicas.postgres.crash();
            replicas.postgres.start();
            return while_it_lasts(replicas, replicas.wait_until_whole());
        }
    }

    while_it_lasts(replicas, replicas.wait_for_leader((old + 1) % 3, Some(old)));
    match upset {
        Upset::Kill => replicas.all[old].start(),
        Upset::Freeze => replicas[old].server().thaw(),
        _ => replicas[old].network.mend(),
    }
}

/// Calls until it is acknowledged, as a machine does, and returns the id that it was given.
fn call(haproxy: &Haproxy, token: &str, number: u16) -> String {
    let own = machine(number);
    let body = json!({"server_type": "RHEL", "ipaddress": own.ip, "macaddress": own.mac});
    eventually(|| {
        let request = haproxy
            .listener
            .post_from(&own.ip, "/v1/callbacks")
            .bearer_auth(token)
            .json(&body);
        let answer = request
            .timeout(Duration::from_secs(8))
            .send()
            .and_then(|reply| reply.error_for_status()?.json());
        answer
            .map(|answer: Value| text(&answer["id"]).to_owned())
            .map_err(|error| error.to_string())
    })
}

/// The operator finds a new callback in the console that has been open all along, and denies it.
fn use_console(console: &mut Terminal, replicas: &Replicas, healthy: usize, number: u16) {
    let id = replicas[healthy].listener().call(&replicas.token, "note", number);
    console
        .filter(&machine(number).host)
        .see_line(&["pending", &machine(number).host]);
    console.press("d").see("Deny 1 callback").press("y");
    replicas[healthy].wait_for(&id, "state", "denied");
    console.see_line(&["denied", &machine(number).host]).press(ESC);
}

/// A launch that was cut off before the controller saw it is left to an operator, who relaunches it.
fn finish(site: &Site) {
    let mut left = usize::MAX;
    while left > 0 {
        left = eventually(|| {
            for row in rows(&site.json(&["callbacks", "--all", "--filter", "state:failed"])) {
                assert!(text(&row["reason"]).contains("unknown outcome"), "{row:#}");
                site.run(&["relaunch", text(&row["id"])]);
            }
            let counts = site.json(&["status"])["counts"].take();
            let open =
                ["pending", "queued", "running", "failed", "cleanup_pending"].map(|state| counts[state].as_u64());
            let now = open.into_iter().flatten().sum::<u64>() as usize;
            (now < left).then_some(now).ok_or(format!("no progress: {counts:#}"))
        });
        std::thread::sleep(Duration::from_millis(500));
    }
}

#[test]
fn nothing_acknowledged_is_lost_no_job_runs_twice_and_no_wrong_host_is_removed() {
    let awx = FakeAwx::start();
    for (inventory, name) in [
        (PRODUCTION, "web0007"),
        (PRODUCTION, "db01"),
        (PROVISIONING, "not-ours"),
    ] {
        awx.add_host(inventory, Host::new(name).in_group("web"));
    }
    let others = awx.hosts(PRODUCTION);
    let model = Site::on_awx(
        &awx,
        &format!("{APPROVE_ALL}{TO_WEB}{NOTE}[jobs]\nmax_running = 30\npause_after_failures = 0\n"),
    );
    model.edit_config("[awx]", &format!("{BEHIND_HAPROXY}[awx]"));

    let mut replicas = Replicas::start(&model, 3);
    let (haproxy, token, laptop) = (
        Haproxy::in_front_of(&replicas),
        replicas.token.clone(),
        replicas.laptop(),
    );
    let mut console = Terminal::open(&laptop, &[]);
    console.see("Callbacks").press("1");

    let next = AtomicU16::new(1);
    let launched = || awx.launches().len();
    let keep_calling = || {
        let mut acknowledged = Vec::new();
        while let number @ ..=MACHINES = next.fetch_add(1, Ordering::SeqCst) {
            wait_until("the launches catch up", || usize::from(number) < launched() + LEAD);
            acknowledged.push((call(&haproxy, &token, number), number));
        }
        acknowledged
    };
    let acknowledged = std::thread::scope(|scope| {
        let callers = [(); CALLERS].map(|()| scope.spawn(keep_calling));
        for (round, kind) in (0..).zip(UPSETS) {
            let mark = launched() + 30;
            wait_until("jobs are being launched", || launched() >= mark);
            println!("{kind:?} after {} launches", launched());
            assert!(launched() < MACHINES.into(), "the storm was over before {kind:?}");
            upset(&mut replicas, kind, |replicas, healthy| {
                use_console(&mut console, replicas, healthy, 2000 + round)
            });
        }
        callers.map(|caller| caller.join().unwrap()).concat()
    });

    replicas.wait_until_whole();
    finish(&replicas[0]);

    let all = replicas[0].json(&["callbacks", "--all", "--filter", "type:RHEL"]);
    let (launches, hosts) = (awx.launches(), awx.hosts(PRODUCTION));
    assert_eq!(
        [acknowledged.len(), rows(&all).len(), launches.len()],
        [usize::from(MACHINES); 3]
    );
    assert_eq!(
        (&hosts[..others.len()], hosts.len()),
        (&others[..], others.len() + usize::from(MACHINES))
    );

    for (id, number) in acknowledged {
        let (own, row) = (machine(number), crate::support::rig::row(&all, "id", &id));
        assert_eq!(
            (text(&row["state"]), text(&row["ip"])),
            ("done", own.ip.as_str()),
            "{row:#}"
        );
        assert_eq!(
            launches
                .iter()
                .filter(|job| job.limit == own.host && job.did_work)
                .count(),
            1,
            "{row:#}"
        );

        let host = hosts.iter().find(|host| host.name == row["handover"]["name"]).unwrap();
        assert_eq!(host.variable("ansible_host"), own.ip);
    }

    let temporary = BTreeSet::from_iter((1..=MACHINES).map(|number| machine(number).host));
    assert!(
        awx.acts()
            .iter()
            .all(|act| matches!(act, Act::DeletedHost(name) if temporary.contains(name)))
    );
    assert_eq!(awx.host_names(PROVISIONING), ["not-ours"]);
    assert!(entries(&replicas[0], "lead").len() > UPSETS.len());
}
