//! The emergency stop.

use crate::support::awx::{Behavior, Fault, PROVISION_LINUX};
use crate::support::rig::{Rig, let_polls_pass};
#[cfg(unix)]
use crate::support::terminal::Terminal;
use crate::support::{assert_contains, column};
use crate::team::shared::NOTE;

#[test]
fn a_stop_cancels_what_runs_waits_and_is_queued_and_leaves_the_rest() {
    let (awx, rig) = Rig::behaving(
        Behavior::succeed().stay_running(),
        &format!("{NOTE}[jobs]\nmax_running = 2"),
    );
    let (running, _) = rig.start_job("RHEL", 1);
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::succeed().stay_pending());
    let (waiting, _) = rig.start_job("RHEL", 2);
    let (queued, pending, other) = (rig.start("RHEL", 3), rig.call("RHEL", 4), rig.start("note", 5));

    rig.run_line("stop rhel --reason 'wrong disk'")
        .expect(0, "paused RHEL, and canceled 3 callbacks");

    for id in [&running, &waiting, &queued] {
        rig.ends(id, "canceled", "");
    }
    rig.ends(&other, "done", "");
    rig.run(&["approve", &pending]).expect(0, "");
    let_polls_pass(&awx, 1);
    assert_contains(rig.callback(&pending)["reason"].as_str().unwrap(), "paused");
    assert_eq!(
        Vec::from_iter(awx.launches().iter().map(|job| job.status)),
        ["canceled"; 2]
    );
    assert_eq!(
        column(&rig.json(&["audit", "--filter", "action:pause"]), "reason"),
        ["wrong disk"]
    );
}

#[test]
fn a_job_that_could_not_be_canceled_is_named_and_the_type_is_paused_all_the_same() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    rig.start_job("RHEL", 1);
    awx.fault(
        "POST",
        "/cancel/",
        Fault::Json(403, serde_json::json!({"detail": "You do not have permission."})),
    );

    rig.run(&["stop", "RHEL"]).expect(1, "1 may still run");
    rig.run(&["stop", "nonesuch"]).expect(1, "there is no type");

    assert_eq!(column(&rig.json(&["status"])["pauses"], "server_type"), ["RHEL"]);
}

#[test]
#[cfg(unix)]
fn the_console_stops_the_type_of_the_row_under_the_cursor() {
    let (_awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (id, _) = rig.start_job("RHEL", 1);

    let mut console = Terminal::open(&rig, &[]);
    console
        .see("1 running")
        .see("prov_")
        .press("X")
        .see("This pauses the type")
        .press("y")
        .see("! RHEL is paused");

    rig.ends(&id, "canceled", "");
}
