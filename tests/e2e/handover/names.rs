//! Where a lasting name comes from, and who holds it.

use super::*;
use crate::support::awx::{Behavior, PROVISION_LINUX};
use crate::support::{eventually, wait_until};
use crate::team::shared::{APPROVE_ALL, at_once};

const BY_OWN_NAME: &str = "handover = { inventory = \"Production\" }\n";

#[test]
fn forty_machines_approved_at_once_get_forty_names() {
    let (awx, rig) = with_group_web(TO_WEB);
    let ids = Vec::from_iter((1..=40).map(|number| rig.call("RHEL", number)));

    at_once(ids.chunks(4), |ids| {
        rig.run_line(&format!("approve {} --wait", ids.join(" ")))
            .expect(0, "done")
    });

    let mut names = awx.members(PRODUCTION, "web");
    names.sort();
    assert_eq!(names, Vec::from_iter((1..=40).map(|number| format!("web{number:02}"))));
}

#[test]
fn a_name_that_cannot_be_a_hosts_is_refused_and_the_callback_stays_pending() {
    let (awx, rig) = with_group_web(TO_WEB);
    let (first, id) = (rig.call("RHEL", 1), rig.call("RHEL", 2));
    rig.json(&["pause"]);
    rig.json(&["approve", &first, "--name", "taken"]);

    for name in ["a b", "web,db"] {
        rig.run(&["approve", &id, "--name", name]).expect(2, "host name");
    }
    for (name, words) in [
        ("LOCALHOST", "meaning of its own"),
        ("Prov_7", "only temporary hosts"),
        ("WEB", "name of a group"),
        ("TAKEN", "reserved for callback 1"),
    ] {
        rig.run(&["approve", &id, "--name", name]).expect(1, words);
    }
    rig.run(&["approve", &id, "--adopt"])
        .expect(1, "does not say which host to adopt");
    rig.run(&["approve", &id, &first, "--name", "x"])
        .expect(2, "for one machine");
    assert_eq!(
        (text(&rig.callback(&id)["state"]), awx.launches().len()),
        ("pending", 0)
    );
}

#[test]
fn a_failed_callback_keeps_its_name_until_it_is_released() {
    let (awx, rig) = with_group_web(TO_WEB);
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::fail_task("Install", "no mirror"));
    let (failed, _) = rig.provision("RHEL", 1);
    let (second, third) = (rig.call("RHEL", 2), rig.call("RHEL", 3));

    rig.run(&["approve", &second, "--wait"]).expect(0, "now web02");
    rig.run(&["approve", &third, "--name", "web01"])
        .expect(1, "hostgate release 1");
    rig.run(&["release", &second]).expect(1, "only one that failed");
    rig.run(&["release", &failed, "--reason", "sent back"])
        .expect(0, "web01 in Production is no longer reserved");
    rig.run(&["release", &failed]).expect(1, "nothing to release");
    rig.run(&["approve", &third, "--name", "web01", "--wait"])
        .expect(0, "now web01");

    let released = rig.callback(&failed);
    assert_eq!(
        (&released["handover"]["name"], actions(&released).pop()),
        (&Value::Null, Some("release".into()))
    );
    rig.run(&["relaunch", &failed, "--wait"]).expect(0, "now web03");
}

#[test]
fn a_name_from_a_claim_needs_a_person_or_trust_and_a_taken_one_is_a_warning() {
    let (awx, rig) = with_group_web(&format!("{APPROVE_ALL}{BY_OWN_NAME}"));
    awx.add_host(PRODUCTION, Host::new("db01"));
    let held = call_as(&rig, 1, "app01");
    assert_contains(text(&rig.callback(&held)["auto_approval"]), "trust_claims");

    rig.edit_config(
        "inventory = \"Production\"",
        "inventory = \"Production\", trust_claims = true",
    );
    wait_until("the config is reloaded", || {
        rig.run(&["audit"]).out.contains("reload_config")
    });
    rig.wait_for(&call_as(&rig, 2, "app02"), "state", "done");
    let impostor = call_as(&rig, 3, "DB01");

    let warned = eventually(|| {
        Some(rig.callback(&impostor))
            .filter(|row| row["warnings"] != json!([]))
            .ok_or("no warning".into())
    });
    assert_eq!(
        (text(&warned["state"]), column(&warned["warnings"], "code")),
        ("pending", vec!["host_exists".into()])
    );
    rig.run(&["approve", &impostor, "--force"]).expect(1, "--adopt");
    rig.run(&["approve", &impostor, "--name", "db02", "--wait"])
        .expect(0, "now db02");
    rig.run(&["approve", &rig.call("RHEL", 4)])
        .expect(1, "did not say what its name is");
    assert_eq!(awx.host_names(PRODUCTION), ["db01", "app02", "db02"]);
}

#[test]
fn automatic_approvals_number_their_machines_too() {
    let (awx, rig) = with_group_web(&format!("{APPROVE_ALL}{TO_WEB}"));

    for id in [1, 2, 3].map(|number| rig.call("RHEL", number)) {
        rig.wait_for(&id, "state", "done");
    }

    assert_eq!(
        awx.host(PRODUCTION, "web03").unwrap().variable("ansible_host"),
        "127.1.0.3"
    );
}

#[test]
fn a_name_from_an_artifact_never_adopts_and_a_bad_one_is_mended_with_no_new_job() {
    let (awx, rig) = with_group_web(&TO_WEB.replace("web{n:02}", "{artifact.name}"));
    awx.add_host(PRODUCTION, Host::new("db01"));
    let cases = [
        (json!({"name": "app01"}), None),
        (json!({"name": "DB01"}), Some("already has a host named `db01`")),
        (json!({"name": "{{ 7*7 }}"}), Some("cannot be part of a host name")),
        (json!({}), Some("needs the artifact name")),
    ];

    for (number, (stats, refusal)) in (1..).zip(cases) {
        awx.next_jobs(PROVISION_LINUX, 1, Behavior::succeed().setting_stats(stats));
        let (id, ran) = rig.provision("RHEL", number);
        if let Some(words) = refusal {
            ran.expect(1, words);
            rig.run_line(&format!("relaunch {id} --name mended{number} --wait"))
                .expect(0, "now mended");
        }
    }

    assert_eq!(
        awx.host_names(PRODUCTION),
        ["db01", "app01", "mended2", "mended3", "mended4"]
    );
    assert_eq!(
        (awx.launches().len(), awx.host(PRODUCTION, "db01").unwrap().variables),
        (4, String::new())
    );
}
