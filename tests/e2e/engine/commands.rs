//! The commands' contract: JSON rows, exit codes, read-only mode, and working with no engine.

use serde_json::{Value, json};

use super::{Rig, awx_job, row, text};
use crate::support::awx::{Behavior, FakeAwx, Host, Inventory, OutsideJob, PRODUCTION, PROVISIONING};
use crate::support::column;
use crate::support::site::{Site, machine};

const NOTE: &str = "[types.note]\ncommand = [\"true\"]";

#[track_caller]
fn assert_has(row: &Value, fields: Value) {
    for (field, value) in fields.as_object().unwrap() {
        assert_eq!(row.get(field), Some(value), "{field} in {row:#}");
    }
}

#[test]
fn every_command_prints_the_json_that_the_contract_promises() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (id, other, machine) = (rig.call("RHEL", 1), rig.call("RHEL", 2), machine(1));
    let pending = &rig.json(&["callbacks"])[0];
    assert_has(
        pending,
        json!({"id": id, "source": "callback", "state": "pending", "reason": null, "jobs": []}),
    );
    assert_has(
        pending,
        json!({"server_type": "RHEL", "mac": machine.mac, "host_name": machine.host}),
    );
    assert_has(
        pending,
        json!({"ip": machine.ip, "observed_ip": machine.ip, "warnings": []}),
    );
    text(&pending["first_seen"]).parse::<jiff::Timestamp>().unwrap();

    assert_eq!(rig.json(&["pause"])["pauses"][0]["by"], "tester");
    assert_has(&rig.json(&["approve", &id])[0], json!({"id": id, "state": "queued"}));
    assert_has(&rig.json(&["deny", &other])[0], json!({"id": other, "state": "denied"}));
    assert_eq!(rig.json(&["resume"])["pauses"], json!([]));
    rig.wait_for(&id, "state", "running");
    let job = awx_job(awx.launches()[0].id);
    assert_has(
        &rig.job(&job),
        json!({"name": "Provision Linux", "status": "running", "limit": machine.host}),
    );
    assert_has(&rig.json(&["logs", &job]), json!({"id": job, "complete": false}));
    let host = &rig.json(&["hosts", "Provisioning Servers"])[0];
    assert_has(
        host,
        json!({"name": machine.host, "enabled": true, "address": machine.ip}),
    );
    assert_has(
        &rig.json(&["inventories"])[0],
        json!({"id": "awx:2", "hosts": 1, "provisioning": true}),
    );
    assert_has(&rig.json(&["types"])[0], json!({"name": "RHEL", "health": "ok"}));
    assert_has(
        &rig.json(&["purge"])[0],
        json!({"name": machine.host, "action": "kept"}),
    );
    assert_has(&rig.json(&["cancel", &job])[0], json!({"id": job, "callback": id}));
    rig.ends(&id, "canceled", "");
    assert_eq!(
        column(&rig.json(&["callbacks", "--all"]), "state"),
        ["canceled", "denied"]
    );
    assert_eq!(rig.json(&["callbacks"]), json!([]));
    assert_has(&rig.json(&["relaunch", &job])[0], json!({"id": job, "callback": id}));
    assert_has(
        row(&rig.json(&["audit"]), "action", "relaunch"),
        json!({"actor": "tester", "callback": id}),
    );
    assert_eq!(column(&rig.json(&["token", "list"]), "name"), ["rack"]);
    assert_eq!(rig.json(&["token", "revoke", "rack"])["state"], "revoked");
}

#[test]
fn a_failed_item_has_a_code_beside_its_error() {
    let site = Site::new(NOTE);
    for action in ["approve", "deny", "cancel", "relaunch"] {
        let missing = site.run(&[action, "99", "--json"]).expect(1, "99").json();
        assert!(missing[0]["error"].is_string(), "{action}");
        assert_eq!(missing[0]["code"], "not_found", "{action}");

        let refused = site.run(&[action, "99", "--json", "--read-only"]).expect(1, "").json();
        assert_eq!(refused[0]["code"], "read_only", "{action}");
    }
}

#[test]
fn a_failed_action_exits_1_and_bad_usage_or_config_exits_2() {
    let rig = Rig::new(Site::new(NOTE));
    let id = rig.call("note", 1);
    let mixed = rig
        .run(&["approve", "99", &id, "--wait", "--json"])
        .expect(1, "no callback 99")
        .json();
    assert_eq!(row(&mixed, "id", &id)["state"], "done");
    assert!(row(&mixed, "id", "99")["error"].is_string());
    assert!(row(&mixed, "id", &id).get("code").is_none());
    for command in [
        "show 99",
        "deny 99",
        "logs local:9",
        "cancel local:9",
        "relaunch 99",
        "hosts Production",
        "logs awx:1",
    ] {
        rig.run(&command.split(' ').collect::<Vec<_>>()).expect(1, "hostgate: ");
    }
    for command in [
        "approve",
        "approve x",
        "logs job:1",
        "purge --older-than soon",
        "jobs --nope",
        "nope",
    ] {
        rig.run(&command.split(' ').collect::<Vec<_>>()).expect(2, "");
    }
    let broken = Site::new("[jobs]\nmax_runing = 3");
    for command in ["callbacks", "serve", "purge"] {
        broken
            .run(&[command])
            .expect(2, "line 4: unknown key `max_runing`; did you mean `max_running`?");
    }
}

#[test]
fn read_only_refuses_every_action_with_or_without_an_engine() {
    let mut rig = Rig::new(Site::new(NOTE));
    let id = rig.call("note", 1);
    let audit = rig.json(&["audit"]);
    for _ in 0..2 {
        for action in [
            "approve 1",
            "deny 1",
            "cancel 1",
            "relaunch 1",
            "pause",
            "resume",
            "purge --yes",
            "token revoke rack",
        ] {
            rig.run(&action.split(' ').chain(["--read-only"]).collect::<Vec<_>>())
                .expect(1, "read-only");
        }
        assert_eq!(column(&rig.json(&["callbacks", "--read-only"]), "id"), [&*id]);
        assert_eq!(rig.json(&["purge", "--read-only"]), json!([]));
        rig.crash();
    }
    assert_eq!(rig.json(&["audit"]), audit);
}

#[test]
fn with_no_engine_a_waiting_command_does_its_own_work_and_nobody_elses() {
    let (awx, mut rig) = Rig::on_awx(NOTE);
    let [theirs, ours, local] = [("RHEL", 1), ("RHEL", 2), ("note", 3)].map(|(name, number)| rig.call(name, number));
    rig.crash();
    rig.run(&["approve", &theirs]).expect(0, "waiting for an engine");
    let rows = rig.json(&["approve", &ours, &local, "--wait"]);
    assert_eq!(
        [column(&rows, "state"), column(&rows, "cleanup")],
        [["done"; 2], ["removed"; 2]]
    );
    assert_eq!(super::only_launch(&awx).limit, machine(2).host);
    assert_eq!(rig.callback(&theirs)["state"], "queued");
    rig.restart();
    rig.ends(&theirs, "done", "");
}

#[test]
fn a_command_that_waits_for_a_slot_left_by_a_stopped_engine_says_how_to_free_it() {
    let (awx, mut rig) = Rig::behaving(
        Behavior::succeed().stay_running(),
        &format!("{NOTE}\n[jobs]\nmax_running = 1"),
    );
    rig.start_job("RHEL", 1);
    let id = rig.call("note", 2);
    rig.crash();
    awx.finish_all_jobs();
    let errors = std::fs::File::create(rig.path("errors")).unwrap();
    let mut command = rig.command(&["approve", &id, "--wait"]);
    let mut waiting = command
        .stdout(std::process::Stdio::null())
        .stderr(errors)
        .spawn()
        .unwrap();
    crate::support::wait_until("it says why it waits", || {
        rig.read("errors").contains("`hostgate serve` frees")
    });
    rig.restart();
    assert!(waiting.wait().unwrap().success());
    assert_eq!(rig.callback(&id)["jobs"], json!(["local:1"]));
}

#[test]
fn long_lists_are_read_to_their_end() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    let oldest = awx.add_job(OutsideJob::new(PRODUCTION, "db01.example.com"));
    awx.add_finished_jobs(230);
    for number in 0..210 {
        awx.add_inventory(Inventory::new(&format!("Site {number}")));
        awx.add_host(PROVISIONING, Host::new(&format!("host{number}")));
    }
    let count = |command: &[&str]| site.json(command).as_array().unwrap().len();
    assert_eq!(count(&["inventories"]), 213);
    assert_eq!(count(&["hosts", "awx:2"]), 210);
    assert_eq!(count(&["jobs", "--last", "500"]), 231);

    let before = awx.requests().len();
    assert_eq!(row(&site.json(&["jobs"]), "status", "running")["id"], awx_job(oldest));
    assert_eq!(awx.requests().len() - before, 1, "`jobs` costs one request");
}

#[test]
fn a_dead_end_says_where_to_go_next() {
    let rig = Rig::new(Site::new(
        "[types.note]\ncommand = [\"true\"]\n[types.broken]\ncommand = [\"false\"]",
    ));
    let ((done, _), denied) = (rig.provision("note", 1), rig.call("note", 2));
    rig.provision("broken", 3).1.expect(1, "failed");
    rig.run(&["deny", &denied]).expect(0, "");
    rig.run(&["approve", &denied]).expect(1, "`hostgate provision");
    rig.run(&["relaunch", &denied]).expect(1, "`hostgate provision");
    rig.run(&["callbacks"]).expect(0, "1 failed in the last 24h");
    rig.run(&["purge", "--older-than", "0s", "--yes", "--reason", "ticket 7"])
        .expect(0, "removed");
    rig.run(&["audit", "--filter", "who:tester why:ticket"])
        .expect(0, "; ticket 7");
    rig.run(&["relaunch", &done])
        .expect(0, "local:1 has already provisioned it");
    for command in ["logs", "cancel", "relaunch"] {
        rig.run(&[command, "294"]).expect(1, "as awx:294");
    }
    for list in [
        &["callbacks"][..],
        &["jobs"],
        &["inventories"],
        &["hosts", "local"],
        &["types"],
        &["audit"],
    ] {
        rig.run(&[list, &["--filter", "stat:done"]].concat())
            .expect(0, "nothing matches the filter; its fields are");
    }
}
