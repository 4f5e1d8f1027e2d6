//! One replica leads, another takes its place, and the old one changes nothing afterwards.

use serde_json::json;

use super::{APPROVE_ALL, NOTE, entries, on_awx, rows, wait_for_alert};
use crate::programs::Daemon;
use crate::support::awx::{Behavior, PRODUCTION, PROVISION_LINUX, PROVISIONING};
use crate::support::database::query;
use crate::support::replicas::Replicas;
use crate::support::rig::{LAUNCH, NO_HOSTS, awx_job, only_launch, text};
use crate::support::site::{Site, client_at, machine, send};
use crate::support::{assert_contains, column, eventually, wait_until};

#[test]
fn a_follower_takes_the_call_and_the_approval_and_the_leader_runs_the_job() {
    let (awx, replicas) = on_awx(3, "");
    replicas.wait_until_whole();

    let id = replicas[1].listener().call(&replicas.token, "RHEL", 1);
    replicas[2].run(&["approve", &id, "--wait"]).expect(0, "done");

    replicas[1].wait_for(&id, "cleanup", "removed");
    assert_eq!(only_launch(&awx).limit, machine(1).host);
    assert_contains(&replicas[0].read("serve.log"), "action=launch");
    assert!(!replicas[2].read("serve.log").contains("action=launch"));

    let status = replicas[1].json(&["status"]);
    assert_eq!(column(&status["replicas"], "name"), ["r0", "r1", "r2"]);
    assert_eq!(column(&status["replicas"], "leader"), ["true", "false", "false"]);
    assert_eq!(column(&status["replicas"], "answering"), ["false", "true", "false"]);
    assert_eq!(
        (&status["engine_running"], &status["alerts"]),
        (&json!(true), &json!([]))
    );
    replicas[1]
        .run(&["doctor"])
        .expect(0, "r0 (leader), r1 (follower), r2 (follower)");
}

#[test]
fn a_call_to_a_follower_gets_the_lasting_name_that_only_the_leader_looks_up() {
    let (awx, replicas) = on_awx(
        2,
        &format!("{APPROVE_ALL}handover = {{ inventory = \"Production\", name = \"web{{n}}\" }}"),
    );

    let id = replicas[1].listener().call(&replicas.token, "RHEL", 1);

    replicas[1].wait_for(&id, "state", "done");
    assert!(awx.host(PRODUCTION, "web1").is_some());
}

#[test]
fn a_controllers_job_is_followed_on_when_its_leader_is_stopped_and_the_next_is_killed() {
    let (awx, mut replicas) = on_awx(3, "");
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
    let id = replicas[0].listener().call(&replicas.token, "RHEL", 1);
    replicas[0].json(&["approve", &id]);
    replicas[0].wait_for(&id, "state", "running");

    replicas.all[0].stop();
    let second = replicas.wait_for_leader(1, Some(0));
    let last = 3 - second;
    wait_until("its term is on record", || entries(&replicas[last], "lead").len() == 2);
    replicas.all[second].kill();
    assert_eq!(replicas.wait_for_leader(last, Some(second)), last);

    awx.finish_all_jobs();
    assert_eq!(replicas[last].wait_for(&id, "cleanup", "removed")["state"], "done");
    only_launch(&awx);
    assert_eq!(
        entries(&replicas[last], "lead"),
        [
            "r0 term 1: no other replica was leading".to_owned(),
            format!("r{second} term 2: no other replica was leading"),
            format!("r{last} term 3: the last leader lost its lease"),
        ]
    );
}

#[test]
fn a_leader_that_froze_before_its_launch_sends_none_when_it_wakes() {
    let (awx, replicas) = on_awx(2, "");
    let id = replicas[1].listener().call(&replicas.token, "RHEL", 1);
    let adding = awx.hold_after("POST", "/hosts/");
    replicas[1].json(&["approve", &id]);
    adding.wait();

    replicas[0].server().freeze();
    adding.release();
    let done = replicas[1].wait_for(&id, "cleanup", "removed");
    replicas[0].server().thaw();

    assert_eq!(replicas.wait_until_whole(), 1);
    only_launch(&awx);
    assert_eq!(replicas[0].callback(&id)["timeline"], done["timeline"]);
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
}

#[test]
fn a_launch_that_lands_after_another_has_taken_its_place_is_recorded_and_canceled() {
    let (awx, replicas) = on_awx(2, "");
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
    let id = replicas[1].listener().call(&replicas.token, "RHEL", 1);
    let launch = awx.hold_before("POST", LAUNCH);
    replicas[1].json(&["approve", &id]);
    launch.wait();

    replicas[0].server().freeze();
    replicas[1].wait_for(&id, "reason", "unknown outcome");
    replicas[1].json(&["relaunch", &id]);
    let wanted = awx.wait_for_launches(1)[0].id;
    launch.release();
    let late = awx.wait_for_launches(2)[1].id;
    replicas[0].server().thaw();

    wait_until("the late job is canceled", || awx.job(late).status == "canceled");
    awx.finish_job(wanted);
    let done = replicas[1].wait_for(&id, "state", "done");
    assert_contains(&done["timeline"].to_string(), &awx_job(late));
}

#[test]
fn a_leader_that_is_cut_off_refuses_calls_and_comes_back_as_a_follower() {
    let replicas = Replicas::start(&Site::new(NOTE), 2);

    replicas[0].network.cut();
    let own = machine(1);
    let body = json!({"server_type": "note", "macaddress": own.mac});
    let (status, answer) = replicas[0].listener().post_callback(&own.ip, &replicas.token, &body);
    assert_eq!((status, text(&answer["code"])), (503, "store_unreachable"));
    assert_eq!(replicas.wait_for_leader(1, Some(0)), 1);

    replicas[0].network.mend();
    assert_eq!(replicas.wait_until_whole(), 1);
    let id = replicas[0].listener().call(&replicas.token, "note", 1);
    replicas[0].run(&["approve", &id, "--wait"]).expect(0, "done");
    wait_for_alert(&replicas[1], None);
}

#[test]
fn a_leader_whose_session_is_ended_steps_down_and_each_queued_approval_gets_one_job() {
    let (awx, replicas) = on_awx(2, APPROVE_ALL);
    replicas[1].json(&["pause"]);
    let ids = Vec::from_iter((1..=10).map(|number| replicas[1].listener().call(&replicas.token, "RHEL", number)));

    let end_session = "SELECT pg_terminate_backend(session) FROM hostgate.leases JOIN hostgate.election ON id = leader";
    assert_eq!(replicas.database.query(end_session), ["t"]);
    replicas[1].json(&["resume"]);

    for id in &ids {
        assert_eq!(replicas[1].wait_for(id, "cleanup", "removed")["state"], "done");
    }
    assert_eq!(awx.launches().len(), 10);
    assert_contains(
        &entries(&replicas[1], "lead")[1],
        "term 2: the last leader lost its lease",
    );
}

fn while_write_lock_is_held<T>(replicas: &Replicas, work: impl FnOnce() -> T) -> T {
    let (url, hold) = (
        replicas.database.url(),
        "SELECT pg_advisory_lock(1212629332); SELECT pg_sleep(600)",
    );
    std::thread::spawn(move || query(&url, hold));
    let holder = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    let holder = eventually(|| replicas.database.query(holder).pop().ok_or("nobody holds it".into()));

    let result = work();
    replicas
        .database
        .query(&format!("SELECT pg_terminate_backend({holder})"));
    result
}

#[test]
fn a_frozen_replica_that_holds_the_write_lock_stops_nobody() {
    let replicas = Replicas::start(&Site::new(NOTE), 2);
    let waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";

    // It freezes while it asks for the lock, and so is given that next.
    let mut pause = while_write_lock_is_held(&replicas, || {
        let pause = Daemon::start(&replicas[1], &mut replicas[1].command(&["pause"]), "pause.log");
        wait_until("it asks for the lock", || replicas.database.query(waiting) != ["0"]);
        replicas[1].server().freeze();
        pause
    });

    replicas[0].listener().call(&replicas.token, "note", 1);
    replicas[1].server().thaw();
    assert_eq!(pause.exit_code(), 1);
    assert_eq!(replicas[0].json(&["status"])["pauses"], json!([]));
}

#[test]
fn configs_and_certificates_that_differ_are_alerts_on_every_replica_until_they_are_mended() {
    let mut replicas = Replicas::start(&Site::new(&format!("tls = true\n{NOTE}")), 2);
    let fingerprints = replicas
        .all
        .iter()
        .map(|replica| replica.json(&["status"])["listener"]["fingerprint"].take());
    let fingerprints = Vec::from_iter(fingerprints);
    assert!(fingerprints[0].is_string() && fingerprints[0] == fingerprints[1]);
    wait_for_alert(&replicas[0], None);

    replicas[1].edit_config("noted", "changed");
    for replica in &replicas.all {
        wait_for_alert(replica, Some("the configs of the replicas r0 and r1 differ in [types]"));
    }
    assert_eq!(rows(&replicas[0].json(&["status"])["alerts"]).len(), 1);
    replicas[0].edit_config("noted", "changed");
    wait_for_alert(&replicas[1], None);

    replicas.all[1].stop();
    std::fs::remove_file(replicas[1].path("state/listener-tls.pem")).unwrap();
    replicas.all[1].start();
    wait_for_alert(&replicas[0], Some("listener-tls.pem"));
}

#[test]
fn one_replicas_alert_and_refusals_show_on_the_others() {
    let replicas = Replicas::start(&Site::new(NOTE), 2);

    assert_eq!(
        replicas[1].listener().post_callback("127.0.0.1", "wrong", &json!({})).0,
        401
    );
    wait_until("the refusal is shared", || {
        replicas[0].json(&["status"])["counts"]["refused"] == 1
    });

    replicas[1].edit_config("[types.note]", "[types.note");
    wait_for_alert(&replicas[0], Some("replica r1: the old config stays in force"));
}

#[test]
fn a_leader_that_is_stopping_hands_over_before_its_last_launch_is_answered() {
    let (awx, mut replicas) = on_awx(2, APPROVE_ALL);
    let launch = awx.hold_after("POST", LAUNCH);
    let slow = replicas[1].listener().call(&replicas.token, "RHEL", 1);
    launch.wait();

    replicas[0].server().send_sigterm();
    let next = replicas[1].listener().call(&replicas.token, "RHEL", 2);
    replicas[1].wait_for(&next, "state", "done");

    launch.release();
    assert!(replicas.all[0].server.take().unwrap().wait().success());
    replicas[1].wait_for(&slow, "state", "done");
    assert_eq!(awx.launches().len(), 2);
}

#[test]
fn a_replica_is_ready_while_another_holds_the_write_lock() {
    let replicas = Replicas::start(&Site::new(NOTE), 1);

    while_write_lock_is_held(&replicas, || {
        let ready = client_at("127.0.0.1").get(format!("{}/readyz", replicas[0].listener().url));
        assert_eq!(send(ready), (200, json!("ready\n")));
    });
}
