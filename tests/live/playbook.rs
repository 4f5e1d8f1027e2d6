//! `playbook` types, run by the real ansible-playbook on this machine.

use serde_json::json;

use crate::programs::{playbook_key, site_with_ansible};
use crate::reasons;
use crate::support::site::{Server, Site, machine};
use crate::support::{column, eventually, wait_until};

/// A pending callback of a type that runs `playbook` with no SSH. `variables` are more of its extra_vars.
fn pending(playbook: &str, variables: &str) -> (Site, Server, String) {
    let local = format!("[types.lab.extra_vars]\nansible_connection = \"local\"\n{variables}");
    let site = site_with_ansible(&format!("[types.lab]\n{}{local}", playbook_key(playbook)));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "lab", 1);
    (site, server, id)
}

#[test]
fn a_play_that_runs_ends_done_and_its_host_is_removed() {
    let (site, _server, id) = pending("provision.yml", "rack = \"r7\"");

    site.run(&["approve", &id, "--wait"]).expect(0, "done");
    site.run(&["logs", "local:1"]).expect(0, "provisioned prov_525400000001 at 127.1.0.1 as lab in r7");
    assert_eq!(site.json(&["hosts", "local"]), json!([]));
}

#[test]
fn a_failed_task_gives_its_reason_on_one_line_and_is_not_retried() {
    let (site, _server, id) = pending("provision.yml", "mirror_is_down = true");

    site.run(&["approve", &id, "--wait"]).expect(1, "failed");
    let callback = site.callback(&id);
    assert_eq!(callback["reason"], "Install packages: No package matching 'ngnix' is available");
    assert_eq!(callback["jobs"], json!(["local:1"]));
    assert_eq!(column(&site.json(&["hosts", "local"]), "name"), [machine(1).host]);
}

#[test]
fn a_play_that_matches_nothing_is_failed() {
    let (site, _server, id) = pending("nobody.yml", "");

    site.run(&["approve", &id, "--wait"]).expect(1, "nothing ran");
    assert_eq!(column(&site.json(&["jobs"]), "status"), ["successful"]);
}

#[test]
fn cancel_ends_the_process_that_a_task_started() {
    let (site, _server, id) = pending("linger.yml", "pid_file = \"{{ lookup('env', 'HOME') }}/task.pid\"");
    site.json(&["approve", &id]);
    let pid: u32 = eventually(|| site.read("task.pid").trim().parse().map_err(|_| site.run(&["logs", "local:1"]).out));

    site.json(&["cancel", "local:1"]);
    site.wait_for(&id, "state", "canceled");
    // A zombie has no command line, and some containers never reap one.
    wait_until("the task's process ends", || {
        std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty()
    });
}

#[test]
fn each_kind_of_failure_names_its_cause() {
    reasons::check(&site_with_ansible(&reasons::config(playbook_key)));
}
