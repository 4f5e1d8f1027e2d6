//! A workflow's nodes, and the approvals that it waits for.

use super::*;
use crate::support::rig::{Rig, row};
use crate::support::{eventually, wait_until};

/// A type whose workflow builds, waits for a person, and then runs `last`. Returns the engine and a waiting machine.
pub fn waiting_for_sign_off(last: Behavior) -> (FakeAwx, Rig, String) {
    let (awx, rig) = Rig::on_awx("[types.built]\nworkflow = \"Build\"");
    let install = awx.add_template(Template {
        behavior: Behavior::succeed().printing("unpacking"),
        ..Template::new("Install")
    });
    let harden = awx.add_template(Template {
        behavior: last,
        ..Template::new("Harden")
    });
    awx.add_template(Template::workflow(
        "Build",
        [
            Node::Template(install),
            Node::Approval("Sign off"),
            Node::Template(harden),
        ],
    ));

    let id = rig.start("built", 1);
    wait_until("the row says that it waits", || {
        rig.callback(&id)["reason"] == "needs approval: Sign off (callback 2)"
    });
    (awx, rig, id)
}

#[test]
fn an_approval_is_tied_to_its_machine_and_to_its_node() {
    let (_awx, rig, id) = waiting_for_sign_off(Behavior::fail_task("Close ports", "no firewall"));
    let workflow = text(&rig.callback(&id)["jobs"][0]).to_owned();

    assert_eq!(
        rig.job(&workflow)["approval"],
        json!({"name": "Sign off", "callback": "2"})
    );
    let step = rig.callback("2");
    assert_eq!(
        step["workflow_step"],
        json!({"name": "Sign off", "jobs": [workflow], "callback": id})
    );
    assert_eq!(step["warnings"], json!([]));
    let nodes = rig.json(&["show", &workflow])["nodes"].clone();
    assert_eq!(column(&nodes, "name"), ["Install", "Sign off", "Harden"]);
    assert_eq!(column(&nodes, "status"), ["successful", "waiting", "not_started"]);
    rig.run(&["logs", text(&nodes[0]["job"])]).expect(0, "unpacking");

    rig.json(&["approve", "2"]);
    rig.ends(&id, "failed", "Close ports");
    assert_eq!(rig.job(&workflow)["approval"], Value::Null);
    rig.run(&["show", &workflow])
        .expect(0, "approved by tester")
        .expect(0, "Close ports: no firewall");

    let of_node = rig.json(&["show", text(&nodes[0]["job"])]);
    let origin = ["workflow", "callback", "approved_by"].map(|field| text(&of_node[field]));
    assert_eq!(origin, [&workflow, &id, "tester"]);
}

#[test]
fn with_no_engine_a_launched_workflow_still_says_that_it_waits() {
    let (awx, site, patch) = patching(|_| {});
    awx.add_template(Template::workflow(
        "Rollout",
        [Node::Approval("Go"), Node::Template(patch)],
    ));

    let workflow = site.run_line("launch Rollout --limit web --json").expect(0, "").json();
    let workflow = text(&workflow["id"]);
    let approval = eventually(|| match &row(&site.json(&["jobs"]), "id", workflow)["approval"] {
        Value::Null => Err("no approval yet".into()),
        approval => Ok(approval.clone()),
    });

    site.json(&["deny", text(&approval["callback"])]);
    wait_until("the rest is skipped", || {
        column(&site.json(&["show", workflow])["nodes"], "status") == ["failed", "skipped"]
    });
}
