//! Relaunching callbacks, and jobs that hostgate did not start.

use serde_json::json;

use super::{NO_HOSTS, Rig, awx_job, text};
use crate::support::awx::{Behavior, FakeAwx, OutsideJob, PRODUCTION, PROVISION_LINUX, PROVISIONING};
use crate::support::site::{Site, machine};

#[test]
fn a_relaunch_is_a_new_attempt_that_puts_the_host_back() {
    let (awx, rig) = Rig::on_awx("");
    awx.next_jobs(
        PROVISION_LINUX,
        1,
        Behavior::fail_task("Install packages", "mirror is down"),
    );
    let (id, ran) = rig.provision("RHEL", 1);
    ran.expect(1, "mirror is down");
    awx.remove_host(awx.hosts(PROVISIONING)[0].id);

    let done = &rig.json(&["relaunch", text(&rig.callback(&id)["jobs"][0]), "--wait"])[0];
    let [first, second] = &awx.launches()[..] else {
        panic!("two launches were expected")
    };
    assert_eq!(
        (&done["state"], &done["jobs"]),
        (&json!("done"), &json!([awx_job(first.id), awx_job(second.id)]))
    );
    assert_eq!(
        (second.launch_type, &second.hosts[0].name),
        ("manual", &machine(1).host)
    );
    assert_ne!(
        first.extra_vars, second.extra_vars,
        "each attempt has a marker of its own"
    );
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
}

#[test]
fn a_relaunch_as_another_type_leaves_no_host_in_either_inventory() {
    let (awx, rig) = Rig::behaving(Behavior::touch_nothing(), "[types.note]\ncommand = [\"true\"]");
    let (id, _) = rig.provision("RHEL", 1);
    rig.run(&["relaunch", &id, "--type", "nope"])
        .expect(1, "did you mean note?");
    rig.run(&["relaunch", &id, "--type", "note", "--wait"])
        .expect(0, "done");
    assert_eq!(rig.wait_for(&id, "cleanup", "removed")["server_type"], "note");
    assert_eq!(rig.json(&["hosts", "local"]), json!([]));
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
}

#[test]
fn a_relaunch_takes_its_host_back_from_a_cleanup_that_was_waiting() {
    let (awx, rig) = Rig::on_awx("");
    let blocker = awx.add_job(OutsideJob::new(PROVISIONING, ""));
    let id = rig.start("RHEL", 1);
    rig.wait_for(&id, "reason", "cleanup pending: job");
    awx.set_behavior(PROVISION_LINUX, Behavior::fail_task("Verify", "drifted").stay_pending());
    rig.run(&["relaunch", &id]).expect(0, "queued again");
    let second = awx.wait_for_launches(2)[1].id;
    awx.finish_job(blocker);
    awx.finish_job(second);
    assert_eq!(rig.ends(&id, "failed", "Verify: drifted")["cleanup"], "kept");
    assert_eq!(
        (
            awx.host_names(PROVISIONING),
            &rig.json(&["status"])["counts"]["cleanup_pending"]
        ),
        (vec![machine(1).host], &json!(0))
    );
}

#[test]
fn only_a_run_that_has_ended_can_be_relaunched() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (pending, (_, running)) = (rig.call("RHEL", 1), rig.start_job("RHEL", 2));
    rig.run(&["relaunch", &pending]).expect(1, "approve it instead");
    rig.run(&["relaunch", &running]).expect(1, "is running");
    rig.run(&["deny", &pending]).expect(0, "");
    rig.run(&["relaunch", &pending]).expect(1, "is denied");
    assert_eq!(awx.launches().len(), 1);
}

#[test]
fn an_outside_job_gets_the_controllers_own_relaunch_on_all_or_failed_hosts() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    awx.next_jobs(PROVISION_LINUX, 2, Behavior::fail_task("Patch", "disk full"));
    let job = awx_job(awx.launch_as(
        "alice",
        PROVISION_LINUX,
        json!({"inventory": PRODUCTION, "limit": "web*"}),
    ));
    site.run(&["relaunch", &job, "--wait"]).expect(1, "Patch: disk full");
    site.run(&["relaunch", &job, "--failed-hosts", "--wait"])
        .expect(0, "successful");
    let launches: Vec<_> = awx
        .launches()
        .into_iter()
        .map(|job| (job.launch_type, job.body))
        .collect();
    assert_eq!(
        launches,
        [("relaunch", json!({})), ("relaunch", json!({"hosts": "failed"}))]
    );
    site.run(&["relaunch", &job, "--type", "RHEL"])
        .expect(1, "no type to change");
}
