//! Acknowledging failures, and notes.

use super::{fail, local_rig};
use crate::support::column;
use crate::support::site::machine;
use crate::support::terminal::{ENTER, Terminal};
use crate::team::shared::Api;

#[test]
fn an_acknowledged_failure_stops_counting_until_it_fails_again() {
    let mut rig = local_rig();
    let id = fail(&rig, 1);
    fail(&rig, 2);

    rig.run(&["ack", &id, "--note", "bad disk"]).expect(0, "acknowledged");
    rig.restart();

    let seen = &rig.callback(&id)["acknowledged"];
    assert_eq!([&seen["by"], &seen["note"]], ["tester", "bad disk"]);
    assert_eq!(rig.json(&["status"])["counts"]["failed"], 1);
    assert_eq!(
        column(&rig.json(&["audit", "--filter", "action:acknowledge"]), "reason"),
        ["bad disk"]
    );

    rig.run(&["relaunch", &id, "--wait"]).expect(1, "failed");
    assert!(rig.callback(&id)["acknowledged"].is_null());
    assert_eq!(rig.json(&["status"])["counts"]["failed"], 2);
}

#[test]
fn only_a_failure_is_acknowledged_and_a_note_is_never_cut_short() {
    let rig = local_rig();
    let id = rig.call("note", 1);

    rig.run(&["ack", &id]).expect(1, "only a failure can be acknowledged");
    rig.run(&["note", &id, " "]).expect(2, "the note is empty");
    rig.run(&["note", &id, &"x".repeat(1001)])
        .expect(2, "at most 1000 characters");
    rig.run(&["note", "99", "text"]).expect(1, "99");

    assert_eq!(column(&rig.callback(&id)["timeline"], "action"), ["call"]);
}

#[test]
fn a_remote_operator_leaves_a_note_on_a_job_and_a_viewer_cannot() {
    let rig = local_rig();
    let id = fail(&rig, 1);
    let remote = |name, role| Api::of(&rig).jump_host(&rig.token(&[name, "--role", role]));

    remote("wall", "viewer")
        .run(&["note", &id, "no"])
        .expect(1, "viewer role");
    remote("night", "operator")
        .run(&["note", "local:1", "vendor called"])
        .expect(0, "noted");

    assert_eq!(rig.callback(&id)["last_note"]["by"], "night");
    rig.run(&["show", &id]).expect(0, "vendor called");
}

#[test]
fn the_first_screen_says_what_needs_someone_until_it_is_dealt_with() {
    let rig = local_rig();
    let id = fail(&rig, 1);
    let mut console = Terminal::open(&rig, &[]);

    console
        .see("1 failed unseen")
        .see("prov_")
        .press("n")
        .see("note on 1")
        .press("ticket 4711")
        .press(ENTER)
        .see("noted");
    console
        .see_line(&["Note", "ticket 4711"])
        .press("A")
        .see("Acknowledge 1")
        .press("y")
        .see("nothing needs you");
    assert_eq!(rig.callback(&id)["acknowledged"]["by"], "tester");

    rig.call("note", 2);
    console.see("1 to decide").see_line(&["pending", &machine(2).host]);
}
