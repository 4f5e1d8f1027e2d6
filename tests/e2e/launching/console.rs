//! Launching and following in the console.

use super::workflows::waiting_for_sign_off;
use super::*;
use crate::support::terminal::{ENTER, ESC, TAB, Terminal};

/// Ctrl-S, which submits a form from any field.
const SUBMIT: &str = "\x13";
/// Ctrl-U, which empties a field.
const CLEAR: &str = "\x15";

#[test]
fn the_form_counts_the_hosts_checks_the_answers_and_never_shows_the_password() {
    let (awx, site, _) = patching(|patch| patch.survey = survey());
    let mut console = Terminal::open(&site, &[]);

    console
        .press("7")
        .see_line(&["Patch", "4 questions"])
        .press("L")
        .see("every host (3) in Production");
    console.press(&format!("{TAB}wbe")).see("matches no host");
    console
        .press(&format!("{CLEAR}web"))
        .see("2 hosts in Production: web01, web02");
    console.press(SUBMIT).see("a choice is required");
    console
        .press(&format!("ton{ENTER}ntp{ENTER}big{ENTER}"))
        .see("a whole number from 0 to 500, not `big`");
    console
        .press(&format!("{CLEAR}40{ENTER}pw-example-1{SUBMIT}"))
        .see("disk_gb=40");
    assert!(awx.launches().is_empty());
    console
        .press("y")
        .see("PLAY RECAP")
        .press("b")
        .see("results of awx:")
        .see("web02");

    let sent = &only_launch(&awx).body["extra_vars"];
    let answers = ["window", "services", "disk_gb", "passphrase"].map(|name| sent[name].clone());
    assert_eq!(json!(answers), json!(["tonight", ["ntp"], 40, "pw-example-1"]));
    assert!(!console.written().contains("pw-example"));
}

#[test]
fn marked_hosts_and_groups_become_the_limit() {
    let (awx, site, _) = patching(|_| {});
    let mut console = Terminal::open(&site, &[]);
    let launch_patch = |console: &mut Terminal, hosts: &str| {
        console
            .press("L")
            .see("Launch a template")
            .press(&format!("patch{ENTER}"))
            .see(hosts);
        console
            .press(SUBMIT)
            .see("Launch Patch on")
            .press("y")
            .see("PLAY RECAP")
            .press(ESC);
    };

    console
        .press("3")
        .see("Production")
        .filter("name:Production")
        .press(ENTER)
        .see("web02");
    launch_patch(console.filter("name:01").press("*"), "2 hosts in Production");
    launch_patch(
        console.press("o").see_line(&["web", "web01, web02"]),
        "1 host in Production",
    );

    let limits = Vec::from_iter(awx.launches().into_iter().map(|job| job.limit));
    assert_eq!(limits, ["db01,web01", "db"]);
}

#[test]
fn a_workflow_opens_as_its_nodes_where_its_approval_can_be_given() {
    let (_awx, rig, id) = waiting_for_sign_off(Behavior::succeed());
    let mut console = Terminal::open(&rig, &[]);

    console
        .see_line(&["pending", "step Sign off"])
        .see_line(&["running", "needs approval"]);
    console.press("jl").see_line(&["successful", "Install"]).see_line(&[
        "not_started",
        "Harden",
        "when Sign off succeeds",
    ]);
    console.press(ENTER).see("unpacking").press(ESC).see("nodes of");
    console
        .press("i")
        .see_line(&["Approved by", "tester"])
        .press(ESC)
        .see("nodes of");
    console
        .press("ja")
        .see("Sign off")
        .see("y confirm")
        .press("y")
        .see_line(&["successful", "Harden"]);

    rig.ends(&id, "done", "");
}
