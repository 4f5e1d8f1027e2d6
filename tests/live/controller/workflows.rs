//! Workflows as types, and their approvals in our queue.

use serde_json::{Value, json};

use super::fixture::{RealAwx, route};
use super::job_id;
use crate::support::rig::{Rig, text};
use crate::support::site::{Machine, Site, machine};
use crate::support::{assert_contains, column, eventually};

pub fn add_node(awx: &RealAwx, workflow: &Value, template: &Value) -> Value {
    awx.post(
        &route(workflow, "workflow_nodes/"),
        json!({"unified_job_template": template["id"]}),
    )
}

/// An organization, its workflow with one step, that step's template, and a home whose type `built` maps to it.
fn building() -> (RealAwx, Value, Value, Site) {
    let awx = RealAwx::set_up();
    let (workflow, step) = (
        awx.add_workflow("Build"),
        awx.add_hidden_template("Harden", "provision.yml", json!({})),
    );
    awx.grant(&step, "read");
    add_node(&awx, &workflow, &step);
    let site = awx.site("[types.built]\nworkflow = \"Build\"");
    (awx, workflow, step, site)
}

#[test]
fn a_workflows_failed_step_gives_the_reason_and_its_relaunch_can_be_canceled() {
    let (awx, workflow, step, site) = building();
    awx.change(&step, json!({"extra_vars": "mirror_is_down: true"}));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "built", 1);
    site.run(&["approve", &id, "--wait"])
        .expect(1, "Install packages: No package matching");
    site.run(&["logs", &job_id(&awx.jobs_of(&workflow)[0])])
        .expect(0, "Harden");

    awx.change(&step, json!({"extra_vars": "hold_seconds: 900"}));
    site.json(&["relaunch", &id]);
    let running = eventually(|| awx.jobs_of(&step).get(1).cloned().ok_or("no second job yet".into()));
    site.json(&["cancel", &id]);
    site.wait_for(&id, "state", "canceled");
    awx.wait_for_status(&running, "canceled");
}

#[test]
fn a_workflow_provisions_one_host_unless_a_node_has_no_limit_prompt() {
    let (awx, workflow, step, site) = building();
    let (server, token) = (site.serve(), site.token(&["rack"]));

    let id = server.call(&token, "built", 1);
    site.run(&["approve", &id, "--wait"]).expect(0, "done");
    site.wait_for(&id, "cleanup", "removed");
    assert_eq!(column(&json!(awx.jobs_of(&step)), "limit"), [machine(1).host]);

    awx.change(&step, json!({"ask_limit_on_launch": false}));
    site.run(&["approve", &server.call(&token, "built", 2), "--wait"])
        .expect(1, "Harden")
        .expect(1, "ask_limit_on_launch");
    assert_eq!((awx.jobs_of(&workflow).len(), awx.host_names()), (1, vec![]));
}

#[test]
fn a_workflow_that_recovers_from_a_failed_node_is_failed_unless_its_type_allows_that() {
    let (awx, workflow, step, site) = building();
    awx.change(&step, json!({"playbook": "tests/live/playbooks/broken.yml"}));
    let node = &awx.get(&route(&workflow, "workflow_nodes/"))["results"][0];
    let rescue = awx.add_template("Rescue", "provision.yml", json!({}));
    awx.post(
        &route(node, "failure_nodes/"),
        json!({"unified_job_template": rescue["id"]}),
    );
    let rig = Rig::new(site);

    let id = rig.start("built", 1);
    let failed = rig.ends(&id, "failed", "Harden");
    assert_contains(text(&failed["reason"]), "no_such_module");
    assert_eq!(column(&json!(awx.jobs_of(&workflow)), "status"), ["successful"]);
    assert_eq!(awx.host_names(), [machine(1).host]);

    rig.edit_config("[types.built]", "[types.built]\nallow_failed_nodes = true");
    rig.run(&["relaunch", &id, "--wait"]).expect(0, "done");
    rig.wait_for(&id, "cleanup", "removed");
}

/// Launches the workflow as sample machine `number` would. Returns its job, and the callback that stands for it.
fn wait_at_gate(awx: &RealAwx, site: &Site, workflow: &Value, number: u16) -> (Value, String) {
    let Machine { mac, ip, .. } = machine(number);
    let job = awx.launch(
        workflow,
        "",
        json!({"server_type": "RHEL", "ipaddress": ip, "macaddress": mac}),
    );
    let row = eventually(|| match &site.json(&["callbacks"])[0] {
        row if row["mac"] == mac => Ok(row.clone()),
        row => Err(format!("the first open callback is {row}")),
    });
    assert_eq!((&row["ip"], &row["server_type"]), (&json!(ip), &json!("RHEL")));
    (job, row["id"].as_str().unwrap().to_owned())
}

#[test]
fn approvals_are_decided_here_or_in_awx() {
    let awx = RealAwx::set_up();
    let workflow = awx.add_workflow("Gated");
    awx.grant(&workflow, "approval");
    let node = add_node(&awx, &workflow, &Value::Null);
    awx.post(&route(&node, "create_approval_template/"), json!({"name": "Let it in"}));
    let site = awx.site("");
    let _server = site.serve();

    for (number, verb, state, status) in [(1, "approve", "done", "successful"), (2, "deny", "denied", "failed")] {
        let (job, id) = wait_at_gate(&awx, &site, &workflow, number);
        assert_eq!(site.json(&[verb, &id])[0]["state"], state);
        awx.wait_for_status(&job, status);
    }

    let (job, id) = wait_at_gate(&awx, &site, &workflow, 3);
    let approval = &awx.get(&route(&job, "workflow_nodes/"))["results"][0]["job"];
    awx.post(&format!("workflow_approvals/{approval}/deny/"), json!({}));
    let superuser = awx.get("me/")["results"][0]["username"].as_str().unwrap().to_owned();
    assert_contains(
        site.wait_for(&id, "state", "denied")["decided_by"].as_str().unwrap(),
        &superuser,
    );
}
