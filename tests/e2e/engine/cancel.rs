//! Canceling at each stage of an attempt, and jobs that hostgate did not start.

use std::time::Duration;

use serde_json::json;

use super::{LAUNCH, NO_HOSTS, Rig, awx_job, only_launch};
use crate::support::awx::{Behavior, FakeAwx, Fault, OutsideJob, PRODUCTION, PROVISIONING};
use crate::support::site::{Site, machine};

#[test]
fn a_pending_callback_must_be_denied_and_a_queued_one_is_canceled_without_a_request() {
    let (awx, rig) = Rig::on_awx("");
    rig.run(&["pause"]).expect(0, "");
    let id = rig.call("RHEL", 1);
    rig.run(&["cancel", &id]).expect(1, "deny it instead");
    rig.run(&["approve", &id]).expect(0, "");
    rig.run(&["cancel", &id]).expect(0, "canceled before it started");
    rig.run(&["cancel", &id]).expect(1, "already canceled");
    rig.run(&["resume"]).expect(0, "");
    rig.provision("RHEL", 2).1.expect(0, "done");
    assert_eq!(only_launch(&awx).limit, machine(2).host);
}

#[test]
fn a_cancel_while_the_host_is_added_launches_nothing_and_removes_the_host() {
    let (awx, rig) = Rig::on_awx("");
    let hold = awx.hold_after("POST", "/hosts/");
    let id = rig.start("RHEL", 1);
    hold.wait();
    rig.run(&["cancel", &id]).expect(0, "canceled before it started");
    hold.release();
    assert_eq!(rig.wait_for(&id, "cleanup", "removed")["state"], "canceled");
    assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
    assert!(awx.launches().is_empty());
}

#[test]
fn a_cancel_does_not_wait_for_an_outage_or_a_pause_to_end() {
    let (awx, rig) = Rig::on_awx("");
    let hold = awx.hold_before("POST", "/hosts/");
    let id = rig.start("RHEL", 1);
    hold.wait();
    rig.run(&["cancel", &id]).expect(0, "");
    rig.run(&["pause"]).expect(0, "");
    drop(hold);
    rig.ends(&id, "canceled", "by tester");
}

#[test]
fn a_cancel_while_the_launch_is_on_its_way_stops_the_job_that_it_makes() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let hold = awx.hold_before("POST", LAUNCH);
    let id = rig.start("RHEL", 1);
    hold.wait();
    rig.run(&["cancel", &id]).expect(0, "its launch is on its way");
    hold.release();
    rig.ends(&id, "canceled", "by tester");
    assert_eq!(only_launch(&awx).status, "canceled");
}

#[test]
fn a_running_job_shows_as_cancelling_until_the_controller_stops_it() {
    let (awx, rig) = Rig::behaving(
        Behavior::succeed()
            .stay_running()
            .slow_to_cancel(Duration::from_hours(1)),
        "",
    );
    let (id, job) = rig.start_job("RHEL", 1);
    rig.run(&["cancel", &job, "--reason", "wrong rack"])
        .expect(0, "cancelling");
    assert_eq!(
        (&rig.job(&job)["status"], &rig.job(&job)["cancelling"]),
        (&json!("running"), &json!(true))
    );
    rig.wait_for(&id, "reason", "cancelling");
    // A job that is being canceled can end as failed.
    awx.finish_job_with(
        only_launch(&awx).id,
        crate::support::awx::Outcome::Unreachable("killed".into()),
    );
    assert_eq!(rig.ends(&id, "canceled", "by tester")["cleanup"], "kept");
    rig.run(&["audit"]).expect(0, "wrong rack");
}

#[test]
fn a_cancel_that_fails_changes_nothing_and_one_made_in_the_controller_shows_here() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (id, job) = rig.start_job("RHEL", 1);
    awx.fault_next(1, "POST", "/cancel/", Fault::Status(503));
    rig.run(&["cancel", &job]).expect(1, "503");
    assert_eq!(rig.job(&job)["cancelling"], false);
    awx.cancel_job(only_launch(&awx).id);
    rig.ends(&id, "canceled", "outside hostgate");
}

#[test]
fn someone_elses_job_is_canceled_or_its_real_state_is_given() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    let running = || awx.add_job(OutsideJob::new(PRODUCTION, "web01.example.com"));
    let (first, finished) = (running(), awx_job(awx.add_finished_jobs(1)[0]));
    site.run(&["cancel", &finished, &awx_job(first)])
        .expect(1, "had already ended as successful");
    assert_eq!(awx.job(first).status, "canceled", "one failure does not stop the rest");
    site.run(&["cancel", &awx_job(first)]).expect(1, "already canceled");

    awx.configure(|settings| settings.superuser = false);
    site.run(&["cancel", &finished])
        .expect(1, "had already ended as successful");
    site.run(&["cancel", &awx_job(running())])
        .expect(1, "Admin role on its template");
    site.run(&["cancel", "awx:9999"]).expect(1, "no job 9999");
}
