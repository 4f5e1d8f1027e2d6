//! From a call to a launch: repeats, warnings, decisions, slots, pauses and the brake.

use serde_json::json;

use super::{Rig, let_polls_pass, only_launch, text};
use crate::support::awx::{Behavior, PROVISION_LINUX, PROVISIONING};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, wait_until};

const NOTE: &str = "[types.note]\ncommand = [\"true\"]";
const AUTOMATIC: &str = "auto_approve = [\"127.0.0.0/8\"]";

/// Machine `number` calls with the MAC of machine `twin`.
fn call_as_clone(rig: &Rig, server_type: &str, number: u16, twin: u16) -> String {
    let ip = machine(number).ip;
    let body = json!({"server_type": server_type, "ipaddress": ip, "macaddress": machine(twin).mac});
    text(&rig.server().post_callback(&ip, &rig.token, &body).1["id"]).to_owned()
}

#[test]
fn repeats_join_one_record_and_one_job_even_just_after_it_is_done() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_pending(), AUTOMATIC);
    let id = rig.call("RHEL", 1);
    awx.wait_for_launches(1);
    (0..9).for_each(|_| assert_eq!(rig.call("rhel", 1), id));
    awx.finish_all_jobs();
    rig.ends(&id, "done", "");
    assert_eq!(rig.call("RHEL", 1), id);
    assert_eq!(column(&rig.json(&["callbacks", "--all"]), "calls"), ["11"]);
    only_launch(&awx);
}

#[test]
fn a_denial_is_recorded_holds_for_repeats_and_cannot_be_overturned() {
    let rig = Rig::new(Site::new(NOTE));
    let id = rig.call("note", 1);
    rig.run(&["deny", &id, "--reason", "not ours"]).expect(0, "denied");
    assert_eq!(rig.call("note", 1), id);
    rig.run(&["approve", &id]).expect(1, "already denied by tester");
    let entry = &rig.json(&["audit", "--filter", "action:deny"])[0];
    assert_eq!(
        (text(&entry["actor"]), text(&entry["reason"]), text(&entry["callback"])),
        ("tester", "not ours", &*id)
    );
    assert_eq!(rig.json(&["jobs"]), json!([]));
}

#[test]
fn only_a_clean_call_from_a_listed_network_is_approved_automatically() {
    let rig = Rig::new(Site::new(
        "[types.note]\ncommand = [\"false\"]\nauto_approve = [\"127.1.0.0/24\"]",
    ));
    let inside = rig.call("note", 1);
    assert_eq!(rig.ends(&inside, "failed", "exit 1")["decided_by"], "hostgate");
    let body = json!({"server_type": "note", "ipaddress": machine(3).ip, "macaddress": machine(3).mac});
    let mismatched = text(&rig.server().post_callback(&machine(4).ip, &rig.token, &body).1["id"]).to_owned();
    let (again, outside, unknown) = (rig.call("note", 1), rig.call("note", 256), rig.call("nope", 5));
    assert_eq!(rig.callback(&again)["previous"], inside);
    for (id, why) in [
        (mismatched, "address mismatch"),
        (again, "seen before"),
        (outside, "is outside"),
        (unknown, "unknown type"),
    ] {
        let held = rig.callback(&id);
        assert_eq!(held["state"], "pending");
        assert_contains(text(&held["auto_approval"]), why);
    }
}

#[test]
fn a_clone_needs_force_and_never_shares_its_host_name_with_the_first() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (first, _) = rig.start_job("RHEL", 1);
    let clone = call_as_clone(&rig, "RHEL", 2, 1);
    rig.run(&["approve", &clone])
        .expect(1, "duplicate_mac")
        .expect(1, "--force");
    rig.run(&["approve", &clone, "--force"])
        .expect(0, &format!("until callback {first} is done"));
    let_polls_pass(&awx, 2);
    assert_eq!(awx.hosts(PROVISIONING)[0].variable("ansible_host"), machine(1).ip);

    awx.set_behavior(PROVISION_LINUX, Behavior::succeed());
    awx.finish_job(only_launch(&awx).id);
    assert_eq!(rig.wait_for(&clone, "cleanup", "removed")["state"], "done");
    assert_eq!(awx.launches()[1].hosts[0].variable("ansible_host"), machine(2).ip);
    rig.run(&["audit"]).expect(0, "accepting duplicate_mac");
}

#[test]
fn types_match_by_alias_and_in_any_case_and_an_unknown_one_needs_a_choice() {
    let rig = Rig::new(Site::new(&format!("{NOTE}\naliases = [\"Memo\"]")));
    let (by_alias, unknown) = (rig.call("MEMO", 1), rig.call("Solaris", 2));
    assert_eq!(column(&rig.callback(&unknown)["warnings"], "code"), ["unknown_type"]);
    rig.run(&["approve", &unknown, "--force"]).expect(1, "choose its type");
    assert_eq!(rig.json(&["approve", &by_alias, "--wait"])[0]["server_type"], "note");
    assert_eq!(
        rig.json(&["approve", &unknown, "--type", "NOTE", "--wait"])[0]["server_type"],
        "note"
    );
}

#[test]
fn several_operators_approving_at_once_start_one_job() {
    let rig = Rig::new(Site::new(NOTE));
    let id = rig.call("note", 1);
    let mut codes = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| rig.run(&["approve", &id, "--wait"]).code))
            .map(|run| run.join().unwrap())
    });
    codes.sort_unstable();
    assert_eq!(codes, [0, 1, 1, 1]);
    assert_eq!(column(&rig.json(&["jobs"]), "id"), ["local:1"]);
}

#[test]
fn three_hundred_calls_are_all_saved_and_only_ten_run_at_once() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), AUTOMATIC);
    (1..=300).for_each(|number| drop(rig.call("RHEL", number)));
    for launched in [10, 20] {
        awx.wait_for_launches(launched);
        let count = |state| {
            column(&rig.json(&["callbacks"]), "state")
                .iter()
                .filter(|is| *is == state)
                .count()
        };
        wait_until("the rest are queued", || {
            (count("running"), count("queued")) == (10, 300 - launched)
        });
        awx.finish_all_jobs();
    }
    assert_eq!(awx.peak_active_jobs(), 10);
}

#[test]
fn a_pause_holds_launches_across_a_restart_while_calls_are_still_taken() {
    let mut rig = Rig::new(Site::new(&format!("{NOTE}\n[types.other]\ncommand = [\"true\"]")));
    rig.run(&["pause", "NOTE", "--reason", "mirror is down"])
        .expect(0, "paused note");
    rig.run(&["pause", "nope"]).expect(1, "no type `nope`");
    let held = rig.start("note", 1);
    rig.restart();
    rig.provision("other", 2).1.expect(0, "done");
    assert_eq!(
        rig.callback(&held)["reason"],
        "note is paused by tester: mirror is down"
    );

    rig.run(&["pause"]).expect(0, "paused all types");
    rig.run(&["resume", "note"]).expect(0, "still paused");
    assert_eq!(rig.callback(&held)["reason"], "all launches are paused by tester");
    rig.run(&["resume"]).expect(0, "resumed");
    rig.ends(&held, "done", "");
}

#[test]
fn a_pause_also_holds_a_launch_that_was_being_prepared() {
    let (awx, rig) = Rig::on_awx("");
    let hold = awx.hold_after("POST", "/hosts/");
    let id = rig.start("RHEL", 1);
    hold.wait();
    rig.run(&["pause"]).expect(0, "");
    hold.release();
    wait_until("the host is added", || {
        column(&rig.callback(&id)["timeline"], "action").contains(&"add_host".into())
    });
    assert_eq!(rig.callback(&id)["state"], "queued");
    assert!(awx.launches().is_empty());
    rig.run(&["resume"]).expect(0, "");
    assert_eq!(rig.wait_for(&id, "cleanup", "removed")["state"], "done");
    only_launch(&awx);
}

#[test]
#[cfg(unix)]
fn failures_in_a_row_pause_the_type_and_only_a_relaunch_gets_through() {
    let rig = Rig::new(Site::new(
        "[jobs]\npause_after_failures = 2\n[types.note]\ncommand = [\"test\", \"-e\", \"fixed\"]",
    ));
    let provision = |number, code| rig.provision("note", number).1.expect(code, "");
    provision(1, 1);
    rig.write("fixed", "");
    provision(2, 0);
    std::fs::remove_file(rig.path("fixed")).unwrap();
    provision(3, 1);
    assert_eq!(rig.json(&["status"])["pauses"], json!([]), "a success ends the streak");
    let (failed, _) = rig.provision("note", 4);
    rig.run(&["status"]).expect(0, "note is paused: 2 jobs failed in a row");

    let held = rig.start("note", 5);
    rig.write("fixed", "");
    rig.run(&["relaunch", &failed, "--wait"]).expect(0, "done");
    assert_contains(text(&rig.callback(&held)["reason"]), "hostgate resume note");
    rig.run(&["resume", "note"]).expect(0, "");
    rig.ends(&held, "done", "");
}

#[test]
fn a_callback_that_nobody_decides_expires() {
    let rig = Rig::new(Site::new(&format!("expire_after = \"100ms\"\n{NOTE}")));
    let id = rig.call("note", 1);
    rig.ends(&id, "expired", "nobody decided");
    rig.run(&["approve", &id]).expect(1, "have the machine call again");
    assert_ne!(rig.call("note", 1), id);
}
