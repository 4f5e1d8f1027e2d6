//! One job for each attempt, whatever crashes, stalls or loses its reply.

use super::{LAUNCH, NO_HOSTS, Rig, awx_job, only_launch};
use crate::support::awx::{Behavior, FakeAwx, Fault, PROVISION_LINUX, PROVISIONING};
use crate::support::site::{Site, machine};
use crate::support::{column, wait_until};

const AUTOMATIC: &str = "auto_approve = [\"127.0.0.0/8\"]";

#[test]
fn a_call_is_saved_while_the_controller_stalls_and_launches_once_after_a_restart() {
    let (awx, mut rig) = Rig::on_awx(AUTOMATIC);
    awx.fault("*", "", Fault::Stall);
    let id = rig.call("RHEL", 1);
    rig.crash();
    awx.clear_faults();
    rig.restart();
    rig.ends(&id, "done", "");
    only_launch(&awx);
}

#[test]
fn work_waits_through_an_outage_and_says_why() {
    let (awx, rig) = Rig::on_awx("[types.note]\ncommand = [\"true\"]\n[jobs]\nmax_running = 1");
    awx.go_down();
    let id = rig.start("RHEL", 1);
    assert_eq!(rig.wait_for(&id, "reason", "cannot reach")["state"], "queued");
    rig.provision("note", 2).1.expect(0, "done");
    awx.come_back();
    rig.ends(&id, "done", "");
    only_launch(&awx);
}

#[test]
fn a_crash_at_any_request_leaves_one_job_and_no_host() {
    let (awx, mut rig) = Rig::on_awx(AUTOMATIC);
    let steps = [
        ("GET", LAUNCH),
        ("POST", "/hosts/"),
        ("POST", LAUNCH),
        ("GET", "job_host_summaries"),
        ("DELETE", ""),
    ];
    for ((method, part), number) in steps.into_iter().zip(1..) {
        let hold = awx.hold_after(method, part);
        let id = rig.call("RHEL", number);
        hold.wait();
        rig.restart();
        assert_eq!(
            rig.wait_for(&id, "cleanup", "removed")["state"],
            "done",
            "{method} {part}"
        );
        assert_eq!(awx.launches().len(), usize::from(number), "{method} {part}");
        assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
    }
}

#[test]
fn a_launch_whose_reply_is_lost_is_found_and_never_sent_again() {
    let (awx, rig) = Rig::on_awx("");
    for (fault, number) in [Fault::ActThenDrop, Fault::ActThenStatus(504)].into_iter().zip(1..) {
        awx.fault_next(1, "POST", LAUNCH, fault);
        rig.provision("RHEL", number).1.expect(0, "done");
    }
    assert_eq!(awx.requests_to("POST", LAUNCH).len(), 2);
}

#[test]
fn a_poll_that_times_out_starts_no_second_job() {
    let awx = FakeAwx::start();
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
    let site = Site::on_awx(&awx, "");
    site.edit_config("[awx]", "[awx]\ntimeout = \"2s\"");
    let rig = Rig::new(site);
    let (id, _) = rig.start_job("RHEL", 1);
    awx.fault("GET", "unified_jobs", Fault::Stall);
    wait_until("the feed is shown as dead", || {
        rig.run(&["status"]).out.contains("did not answer in time")
    });
    awx.finish_all_jobs();
    awx.clear_faults();
    rig.ends(&id, "done", "");
    only_launch(&awx);
}

#[test]
fn a_job_is_found_after_a_crash_even_if_its_template_was_renamed_and_someone_relaunched_it() {
    let (awx, mut rig) = Rig::on_awx(AUTOMATIC);
    let hold = awx.hold_after("POST", LAUNCH);
    let id = rig.call("RHEL", 1);
    hold.wait();
    rig.crash();
    let original = awx_job(only_launch(&awx).id);
    rig.run(&["relaunch", &original]).expect(0, "relaunched as");
    awx.edit_template(PROVISION_LINUX, |template| template.name = "Provision RHEL".into());
    rig.restart();
    assert_eq!(rig.ends(&id, "done", "")["jobs"], serde_json::json!([original]));
}

#[test]
fn a_job_that_ignored_our_limit_is_stopped_even_when_the_reply_that_said_so_was_lost() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    awx.edit_template(PROVISION_LINUX, |template| {
        (template.ask_limit, template.claims_all_prompts) = (false, true)
    });
    awx.fault_next(1, "POST", LAUNCH, Fault::ActThenDrop);
    rig.provision("RHEL", 1).1.expect(1, "the controller ignored our limit");
    assert_eq!(only_launch(&awx).status, "canceled");
}

#[test]
fn an_unknown_outcome_keeps_its_host_and_is_looked_into_before_a_relaunch() {
    let (awx, mut rig) = Rig::on_awx(AUTOMATIC);
    let late = awx.hold_before("POST", LAUNCH);
    let slow = rig.call("RHEL", 1);
    late.wait();
    awx.fault_next(1, "POST", LAUNCH, Fault::Drop);
    let lost = rig.call("RHEL", 2);
    wait_until("both were sent", || awx.requests_to("POST", LAUNCH).len() == 2);
    rig.restart();
    rig.ends(&slow, "failed", "unknown outcome");
    rig.ends(&lost, "failed", "unknown outcome");
    // With no engine, only the relaunch itself can find the late job.
    rig.crash();
    assert_eq!(
        column(&rig.json(&["purge", "--older-than", "0s", "--yes"]), "action"),
        ["kept", "kept"]
    );

    late.release();
    rig.run(&["relaunch", &slow]).expect(1, "nothing new was started");
    rig.run(&["relaunch", &lost, "--wait"]).expect(0, "done");
    rig.restart();
    rig.ends(&slow, "done", "");
    let limits: Vec<String> = awx.launches().into_iter().map(|job| job.limit).collect();
    assert_eq!(limits, [machine(1).host, machine(2).host]);
}

#[test]
#[cfg(unix)]
fn stopping_lets_a_launch_finish_and_the_next_engine_follows_its_job() {
    let (awx, mut rig) = Rig::behaving(Behavior::succeed().stay_running(), AUTOMATIC);
    let hold = awx.hold_before("POST", LAUNCH);
    let id = rig.call("RHEL", 1);
    hold.wait();
    let server = rig.server.take().unwrap();
    server.send_sigterm();
    wait_until("it is stopping", || rig.read("serve.log").contains("stopping"));
    hold.release();
    assert!(server.wait().success());
    assert_eq!(rig.callback(&id)["state"], "running");

    awx.finish_all_jobs();
    rig.restart();
    rig.ends(&id, "done", "");
    only_launch(&awx);
}
