//! The audit trail tells a try from a result, and every record is true.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::{BUILT, approval_arrives, exit_code, minion_arrives, spawn, timeline, trail};
use crate::support::awx::{
    Behavior, Credential, FakeAwx, Fault, Host, Inventory, LINUX_ROOT, Node, OutsideJob, PRODUCTION, PROVISION_LINUX,
    PROVISIONING, Template,
};
use crate::support::puppet::FakeCa;
use crate::support::rig::{LAUNCH, NO_HOSTS, Rig, awx_job, only_launch, row, text};
use crate::support::salt::{FakeSalt, Twist};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, wait_until};
use crate::team::shared::{NOTE, at_once, rows};

const WEEK: Duration = Duration::from_hours(7 * 24);
const SKEWS: [SignedDuration; 2] = [SignedDuration::from_hours(-26), SignedDuration::from_hours(26)];

/// The trail's tries and results, with `action` as the only success.
fn tries_and_results(site: &Site, action: &str) -> Vec<String> {
    let mut actions = column(&site.json(&["audit"]), "action");
    actions.retain(|found| ["intent", "error", action].contains(&found.as_str()));
    actions
}

#[test]
fn a_cancel_that_never_reached_the_controller_is_a_try_and_an_error_and_the_job_goes_on() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (id, _) = rig.start_job("RHEL", 1);
    awx.go_down();
    rig.run(&["cancel", &id, "--reason", "wrong rack"])
        .expect(1, "cannot reach");
    awx.finish_all_jobs();
    awx.come_back();

    rig.ends(&id, "done", "");
    assert_eq!(tries_and_results(&rig, "cancel"), ["intent", "error"]);
    let intent = &trail(&rig, "intent")[0];
    assert_eq!(
        (text(&intent["actor"]), text(&intent["callback"])),
        ("tester", id.as_str())
    );
    assert_contains(text(&intent["reason"]), "wrong rack");
}

#[test]
fn an_action_on_a_job_is_an_intent_before_it_is_sent_and_a_result_only_after() {
    at_once(
        [("cancel", true), ("cancel", false), ("relaunch", false)],
        |(action, is_ours)| {
            let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
            let job = match is_ours {
                true => rig.start_job("RHEL", 1).1,
                false => awx_job(awx.add_job(OutsideJob::new(PRODUCTION, "web01.example.com"))),
            };
            let request = awx.hold_before("POST", &format!("/{action}/"));
            let mut command = spawn(&rig, &[action, &job], "command.log");
            request.wait();
            assert_eq!(tries_and_results(&rig, action), ["intent"]);

            request.release();
            assert_eq!(exit_code(&mut command), Some(0));
            assert_eq!(tries_and_results(&rig, action), ["intent", action]);
        },
    );
}

#[test]
fn an_action_on_someone_elses_job_that_was_refused_or_got_no_answer_is_an_error() {
    let cases = [
        ("cancel", Fault::Status(403), "Admin role"),
        ("relaunch", Fault::Status(403), "permission"),
        ("relaunch", Fault::ActThenDrop, "not confirmed"),
    ];
    for (action, fault, words) in cases {
        let awx = FakeAwx::start();
        let site = Site::on_awx(&awx, "");
        let job = awx_job(awx.add_job(OutsideJob::new(PRODUCTION, "web01.example.com")));
        awx.fault("POST", "", fault);
        site.run(&[action, &job]).expect(1, "");
        assert_eq!(tries_and_results(&site, action), ["intent", "error"]);
        assert_contains(text(&trail(&site, "error")[0]["reason"]), words);
    }
}

#[test]
fn a_certificate_is_on_the_trail_as_revoked_only_once_it_is() {
    let ca = FakeCa::start();
    let (site, clean) = (ca.site(""), ["puppet", "clean", "web1.test", "--yes"]);
    ca.admit("web1.test");
    ca.state().refusals.push(("PUT", 403));
    site.run(&clean).expect(1, "");
    assert_eq!(tries_and_results(&site, "revoke"), ["intent", "error"]);

    ca.state().refusals.clear();
    site.run(&clean).expect(0, "");
    assert_eq!(
        tries_and_results(&site, "revoke"),
        ["intent", "error", "intent", "revoke"]
    );
}

#[track_caller]
fn assert_failed_approval_is_an_error(site: &Site, id: &str) {
    site.run(&["approve", id]).expect(1, "");
    let actions = timeline(site, id);
    assert!(
        actions.ends_with(&["error".into()]) && !actions.contains(&"approve".into()),
        "{actions:?}"
    );
    assert_eq!(trail(site, "error")[0]["actor"], "tester");
}

#[test]
fn a_decision_that_its_gate_did_not_take_is_an_error_on_the_timeline() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    awx.fault("POST", "/approve/", Fault::Status(403));
    assert_failed_approval_is_an_error(&site, &approval_arrives(&awx, &site).1);

    let (salt, site) = (FakeSalt::start(), Site::without_config());
    salt.serve(&site, "");
    salt.master().twists.insert("key.accept_dict", Twist::LoseRequest);
    assert_failed_approval_is_an_error(&site, &minion_arrives(&salt, &site, "db1"));
}

/// A controller with this many stale temporary hosts, and their names in order.
fn with_stale_hosts(count: usize) -> (FakeAwx, Site, Vec<String>) {
    let awx = FakeAwx::start();
    let names: Vec<String> = (0..count).map(|number| format!("prov_{number:03}")).collect();
    for name in &names {
        awx.add_host(PROVISIONING, Host::new(name).aged(WEEK));
    }
    let site = Site::on_awx(&awx, "");
    (awx, site, names)
}

#[test]
fn a_purge_that_the_controller_refuses_is_a_try_and_an_error() {
    let (awx, site, _) = with_stale_hosts(1);
    awx.fault("DELETE", "", Fault::Status(403));
    site.run(&["purge", "--yes"]).expect(1, "");
    assert_eq!(tries_and_results(&site, "purge"), ["intent", "error"]);
}

#[test]
fn a_purge_that_was_killed_is_completed_by_the_next_engine_and_each_host_is_audited_once() {
    at_once(
        [(true, true), (true, false), (false, true)],
        |(by_serve, was_acted_on)| {
            let (awx, site, names) = with_stale_hosts(260);
            let route = "bulk/host_delete";
            let request = if was_acted_on {
                awx.hold_after("POST", route)
            } else {
                awx.hold_before("POST", route)
            };
            let purge = spawn(&site, &["purge", "--yes", "--reason", "spring cleaning"], "purge.log");
            request.wait();
            drop((purge, request));

            let _server = by_serve.then(|| site.serve());
            if !by_serve {
                site.run(&["purge", "--yes"]).expect(0, "");
            }
            wait_until("every host is audited", || {
                rows(&trail(&site, "purge")).len() >= names.len()
            });
            let entries = trail(&site, "purge");
            let mut audited = column(&entries, "target");
            audited.sort();
            assert_eq!(audited, names);
            assert_eq!(awx.host_names(PROVISIONING), NO_HOSTS);
            let first = row(&entries, "target", &names[0]);
            assert_eq!(first["actor"], "tester");
            assert_contains(text(&first["reason"]), "spring cleaning");
        },
    );
}

#[test]
fn a_host_that_was_renamed_after_purge_listed_it_is_kept() {
    let (awx, site, _) = with_stale_hosts(4);
    let list = awx.hold_after("GET", "name__startswith");
    let mut purge = spawn(&site, &["purge", "--yes"], "purge.log");
    list.wait();
    // The first host goes by a single delete, and the others in bulk.
    for (old, new) in [("prov_000", "web07"), ("prov_002", "web08")] {
        awx.edit_host(awx.host(PROVISIONING, old).unwrap().id, |host| host.name = new.into());
    }
    list.release();

    exit_code(&mut purge);
    assert_eq!(awx.host_names(PROVISIONING), ["web07", "web08"]);
    assert_eq!(column(&trail(&site, "purge"), "target"), ["prov_001", "prov_003"]);
}

#[test]
fn a_purge_does_not_claim_to_have_deleted_hosts_that_went_after_it_listed_them() {
    let (awx, site, names) = with_stale_hosts(3);
    let list = awx.hold_after("GET", "name__startswith");
    let mut slow_purge = spawn(&site, &["purge", "--yes"], "purge.log");
    list.wait();
    site.run(&["purge", "--yes"]).expect(0, "removed");
    list.release();
    assert_eq!(exit_code(&mut slow_purge), Some(0));

    let entries = trail(&site, "purge");
    let reasons = column(&entries, "reason");
    let found_gone = reasons
        .iter()
        .filter(|reason| reason.contains("where it is no longer found"))
        .count();
    assert_eq!(found_gone, names.len(), "{entries:#}");
    assert_eq!(reasons.len() - found_gone, names.len(), "{entries:#}");
}

/// An engine whose one callback has failed and kept its host.
fn with_failed_callback() -> (FakeAwx, Rig, String) {
    let (awx, rig) = Rig::on_awx("");
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::fail_task("Join domain", "bad password"));
    let id = rig.start("RHEL", 1);
    assert_eq!(rig.ends(&id, "failed", "")["cleanup"], "kept");
    (awx, rig, id)
}

#[test]
fn purging_a_failed_callbacks_host_shows_on_its_record_and_its_timeline() {
    let (_awx, rig, id) = with_failed_callback();
    rig.run(&["purge", "--older-than", "0s", "--yes"]).expect(0, "removed");
    assert_eq!(rig.ends(&id, "failed", "bad password")["cleanup"], "removed");
    assert_eq!(timeline(&rig, &id).last().unwrap(), "purge");
}

#[test]
fn a_purge_that_was_not_confirmed_gets_no_credit_for_a_later_clean_up() {
    let (awx, mut rig, id) = with_failed_callback();
    rig.crash();
    let delete = awx.hold_before("DELETE", "/hosts/");
    let mut purge = spawn(&rig, &["purge", "--older-than", "0s", "--yes"], "purge.log");
    delete.wait();
    awx.fault("GET", "/hosts/", Fault::Status(503));
    drop(delete);
    assert_eq!(exit_code(&mut purge), Some(1));

    awx.clear_faults();
    rig.run(&["relaunch", &id, "--wait"]).expect(0, "host removed");
    rig.run(&["purge", "--yes"]).expect(0, "");
    assert_eq!(trail(&rig, "purge"), json!([]));
}

#[test]
fn a_delete_whose_reply_was_lost_is_recorded_although_a_relaunch_came_before_the_second_look() {
    let (awx, rig) = Rig::on_awx("");
    let reply = awx.hold_after("DELETE", "/hosts/");
    let id = rig.start("RHEL", 1);
    reply.wait();
    awx.fault("GET", "/hosts/", Fault::Status(503));
    drop(reply);

    rig.run(&["relaunch", &id]).expect(0, "queued");
    awx.wait_for_launches(2);
    awx.clear_faults();
    wait_until("the second run is over", || rows(&trail(&rig, "done")).len() == 2);
    rig.wait_for(&id, "cleanup", "removed");
    assert_eq!(rows(&trail(&rig, "remove_host")).len(), 2);
}

#[test]
fn replacing_a_failed_callbacks_host_shows_on_its_record_and_its_timeline() {
    let (awx, rig, id) = with_failed_callback();
    awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
    let again = rig.call("RHEL", 1);
    rig.run(&["approve", &again, "--force"]).expect(0, "");
    rig.wait_for(&again, "state", "running");

    let replaced = rig.callback(&id);
    assert_eq!(replaced["cleanup"], "removed");
    assert_ne!(timeline(&rig, &id).last().unwrap(), "fail", "{replaced:#}");
}

#[test]
fn purge_goes_by_the_controllers_clock_and_doctor_reports_the_skew() {
    for skew in SKEWS {
        let awx = FakeAwx::start();
        let site = Site::on_awx(&awx, "");
        assert!(
            rows(&site.json(&["doctor"]))
                .iter()
                .all(|found| found["check"] != "clock" || found["status"] == "ok")
        );
        awx.set_clock(skew);
        awx.add_host(PROVISIONING, Host::new("prov_new"));
        awx.add_host(PROVISIONING, Host::new("prov_old").aged(Duration::from_hours(30)));

        site.run(&["purge", "--older-than", "24h", "--yes"]).expect(0, "");
        assert_eq!(awx.host_names(PROVISIONING), ["prov_new"], "{skew}");
        assert_eq!(row(&site.json(&["doctor"]), "check", "clock")["status"], "warning");
    }
}

#[test]
fn a_jobs_age_and_whether_it_is_overdue_go_by_the_controllers_clock() {
    at_once(SKEWS, |skew| {
        let awx = FakeAwx::start();
        awx.set_clock(skew);
        awx.set_behavior(PROVISION_LINUX, Behavior::succeed().stay_running());
        let rig = Rig::new(Site::on_awx(&awx, "timeout = \"2h\""));
        let (id, job) = rig.start_job("RHEL", 1);
        rig.wait_for(&id, "reason", "is running");
        assert_eq!(rig.job(&job)["overdue"], false);

        awx.age_job(only_launch(&awx).id, Duration::from_mins(190));
        rig.wait_for(&id, "reason", "overdue");
        assert_eq!(rig.job(&job)["overdue"], true);
        assert_contains(&rig.run(&["jobs"]).out, " 3h");
    });
}

#[test]
fn a_lost_launch_is_found_whatever_the_controllers_clock_says() {
    at_once(SKEWS, |skew| {
        let (awx, rig) = Rig::on_awx(BUILT);
        awx.set_clock(skew);
        awx.add_template(Template::workflow("Build", [Node::Template(PROVISION_LINUX)]));
        for (server_type, number) in [("RHEL", 1), ("built", 2)] {
            awx.fault_next(1, "POST", LAUNCH, Fault::ActThenDrop);
            rig.provision(server_type, number).1.expect(0, "done");
        }
        assert_eq!(awx.launches().len(), 2);
    });
}

#[test]
fn a_reload_names_the_settings_that_changed() {
    let rig = Rig::new(Site::new(&format!(
        "[jobs]\nmax_running = 3\nunreachable_retries = 1{NOTE}"
    )));
    let changed = rig
        .read("config.toml")
        .replace("= 3", "= 4")
        .replace("\"true\"", "\"false\"");
    rig.write("config.toml", &changed);
    wait_until("the reload is audited", || trail(&rig, "reload_config") != json!([]));

    let reason = text(&trail(&rig, "reload_config")[0]["reason"]).to_owned();
    assert_contains(&reason, "jobs.max_running");
    assert_contains(&reason, "types.note");
    assert!(!reason.contains("unreachable_retries"), "{reason}");
}

/// Provisions a machine, lets `swap` give a name in the config to another object, and provisions a second.
fn second_job_after<T>(swap: impl FnOnce(&FakeAwx) -> T) -> (crate::support::awx::JobView, T) {
    let (awx, rig) = Rig::on_awx("");
    rig.wait_for(&rig.start("RHEL", 1), "cleanup", "removed");
    let successor = swap(&awx);
    rig.provision("RHEL", 2).1.expect(0, "done");
    let job = awx.launches().remove(1);
    assert_eq!(job.hosts[0].name, machine(2).host);
    (job, successor)
}

#[test]
fn a_credential_is_the_one_that_has_its_name_now() {
    let (job, successor) = second_job_after(|awx| {
        awx.edit_credential(LINUX_ROOT, |credential| credential.name = "Retired".into());
        awx.add_credential(Credential::machine("Linux Default Root"))
    });
    assert_eq!(job.credentials, [successor]);
}

#[test]
fn an_inventory_is_the_one_that_has_its_name_now() {
    let (job, successor) = second_job_after(|awx| {
        awx.edit_inventory(PROVISIONING, |inventory| inventory.name = "Retired".into());
        awx.add_inventory(Inventory::new("Provisioning Servers"))
    });
    assert_eq!(job.inventory, Some(successor));
}

#[test]
fn a_template_is_the_one_that_has_its_name_now() {
    let (job, successor) = second_job_after(|awx| {
        awx.edit_template(PROVISION_LINUX, |template| template.name = "Retired".into());
        awx.add_template(Template::new("Provision Linux"))
    });
    assert_eq!(job.template, Some(successor));
}
