//! How jobs end, their output, and steering them.

use serde_json::json;

use super::fixture::{RealAwx, route};
use super::{job_id, occupy, provisioning};
use crate::reasons;
use crate::support::rig::Rig;
use crate::support::site::machine;
use crate::support::{assert_contains, column, eventually};

const REASON: &str = "Install packages: No package matching 'ngnix' is available";

#[test]
fn a_green_job_that_did_nothing_is_failed() {
    let (awx, template, site) = provisioning("nobody.yml", "");
    let server = site.serve();

    site.run(&["approve", &server.call(&site.token(&["rack"]), "RHEL", 1), "--wait"])
        .expect(1, "nothing ran");
    assert_eq!(column(&json!(awx.jobs_of(&template)), "status"), ["successful"]);
}

#[test]
fn a_green_job_that_ignored_an_unreachable_host_is_retried_and_then_failed() {
    let retry = "[jobs]\nunreachable_retries = 1\nretry_delay = \"0s\"";
    let (awx, template, site) = provisioning("ignore_unreachable.yml", retry);
    let rig = Rig::new(site);
    rig.provision("RHEL", 1)
        .1
        .expect(1, "unreachable")
        .expect(1, "Connection refused");

    awx.change(
        &template,
        json!({"extra_vars": "{with_report: true, with_delegation: true}"}),
    );
    rig.provision("RHEL", 2).1.expect(1, "unreachable");
    assert_eq!(column(&json!(awx.jobs_of(&template)), "status"), ["successful"; 4]);
    assert_eq!(awx.host_names(), [machine(1).host, machine(2).host]);
}

#[test]
fn a_failed_task_gives_its_reason_and_a_relaunch_puts_the_purged_host_back() {
    let (awx, template, site) = provisioning("provision.yml", "");
    awx.change(&template, json!({"extra_vars": "mirror_is_down: true"}));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "RHEL", 1);

    site.run(&["approve", &id, "--wait"]).expect(1, "failed");
    assert_eq!(site.callback(&id)["reason"], REASON);
    assert_eq!(
        awx.host_names(),
        [machine(1).host],
        "a failed host stays for inspection"
    );
    assert_eq!(
        column(&site.json(&["purge", "--older-than", "0s", "--yes"]), "action"),
        ["removed"]
    );

    awx.change(&template, json!({"extra_vars": ""}));
    site.run(&["relaunch", &job_id(&awx.jobs_of(&template)[0]), "--wait"])
        .expect(0, "done");
    site.wait_for(&id, "cleanup", "removed");
    assert_eq!(
        column(&json!(awx.jobs_of(&template)), "status"),
        ["failed", "successful"]
    );
}

#[test]
fn cancel_stops_the_job_in_awx() {
    let (awx, template, site) = provisioning("provision.yml", "extra_vars = { hold_seconds = 900 }");
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "RHEL", 1);
    site.json(&["approve", &id]);
    let job = eventually(|| awx.jobs_of(&template).pop().ok_or("no job yet".into()));
    eventually(|| match site.run(&["logs", &job_id(&job)]) {
        logs if logs.out.contains("Take some time") => Ok(()),
        logs => Err(format!("{logs:?}")),
    });

    site.json(&["cancel", &job_id(&job)]);
    site.wait_for(&id, "state", "canceled");
    awx.wait_for_status(&job, "canceled");
    assert_contains(&format!("{:?}", site.run(&["cancel", &job_id(&job)])), "already");
}

#[test]
fn someone_elses_job_is_relaunched_on_its_failed_hosts() {
    let (awx, template, site) = provisioning("provision.yml", "");
    awx.add_host(&awx.inventory, "web01", json!({}));
    let broken = awx.add_host(&awx.inventory, "web02", json!({"mirror_is_down": true}));
    let first = awx.launch(&template, "", json!({}));
    eventually(|| match awx.get(&route(&first, "")) {
        job if job["event_processing_finished"] == true => Ok(()),
        job => Err(format!("the job is {}", job["status"])),
    });
    awx.change(&broken, json!({"variables": "{}"}));

    site.run(&["relaunch", &job_id(&first), "--failed-hosts", "--wait"])
        .expect(0, "successful");
    let jobs = json!(awx.jobs_of(&template));
    assert_eq!(column(&jobs, "status"), ["failed", "successful"]);
    assert_eq!(column(&jobs, "limit"), ["", "web02"]);
}

#[test]
fn output_past_a_mebibyte_is_complete_and_in_order_when_followed_and_afterwards() {
    let (awx, template, site) = provisioning("chatter.yml", "");
    awx.add_host(&awx.inventory, "web01", json!({}));
    let job = job_id(&awx.launch(&template, "web01", json!({})));

    // A second home has nothing saved, so it reads the finished job from AWX.
    for logs in [site.run(&["logs", &job, "-f"]), awx.site("").run(&["logs", &job])] {
        assert_eq!(logs.code, 0, "{}", logs.err);
        let numbers: Vec<u32> = logs
            .out
            .split("line-")
            .skip(1)
            .map(|rest| rest[..5].parse().unwrap())
            .collect();
        assert!(
            numbers.iter().copied().eq(0..12_000),
            "{} numbered lines, or out of order",
            numbers.len()
        );
        assert!(logs.out.len() > 1 << 20 && logs.out.contains("PLAY RECAP"));
    }
}

#[test]
fn each_kind_of_failure_names_its_cause() {
    let awx = RealAwx::set_up();
    for playbook in ["trouble.yml", "broken.yml"] {
        awx.add_template(playbook, playbook, json!({}));
    }
    reasons::check(&awx.site(&reasons::config(|playbook| format!("template = \"{playbook}\""))));
}

#[test]
fn a_job_that_waits_in_awx_is_canceled_but_someone_elses_needs_a_role() {
    let (awx, template, site) = provisioning("provision.yml", "");
    awx.change(&template, json!({"allow_simultaneous": false}));
    awx.add_host(&awx.inventory, "db01", json!({}));
    let ahead = occupy(&awx, &template, "db01");
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "RHEL", 1);
    site.json(&["approve", &id]);
    site.wait_for(&id, "reason", "is waiting in the controller");

    site.json(&["cancel", &id]);
    site.wait_for(&id, "state", "canceled");
    site.run(&["cancel", &job_id(&ahead)]).expect(1, "Admin");
    assert_eq!(
        column(&json!(awx.jobs_of(&template)), "status"),
        ["running", "canceled"]
    );
}

#[test]
fn a_job_on_this_machine_accepts_only_the_proved_host_key() {
    let (_awx, _, site) = super::provisioning("connect.yml", "aliases = [\"web\"]\n");

    crate::proof::ssh::check_takeover(site);
}
