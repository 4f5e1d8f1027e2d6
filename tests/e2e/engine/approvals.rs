//! Workflow approvals in AWX, as part of the same queue.

use serde_json::json;

use super::{Rig, row, text};
use crate::support::awx::{Access, FakeAwx, Fault, Node, PROVISION_LINUX, Template};
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, eventually};

fn add_workflow(awx: &FakeAwx) -> u64 {
    awx.add_template(Template::workflow(
        "Onboard",
        [Node::Approval("Let it in?"), Node::Template(PROVISION_LINUX)],
    ))
}

/// A site, a workflow, and the approvals at which machines 1 to `count` wait in it.
fn waiting(count: u16) -> (FakeAwx, Site, u64, Vec<u64>) {
    let awx = FakeAwx::start();
    let workflow = add_workflow(&awx);
    let claims = |number| {
        let machine = machine(number);
        json!({"server_type": "RHEL", "ipaddress": machine.ip, "macaddress": machine.mac, "root_password": "hunter2"})
    };
    let approvals = (1..=count)
        .map(|number| awx.add_approval(workflow, claims(number)))
        .collect();
    let site = Site::on_awx(&awx, "auto_approve = [\"127.0.0.0/8\"]");
    (awx, site, workflow, approvals)
}

/// The ids of the open callbacks, once there are `count`.
fn queue(site: &Site, count: usize) -> Vec<String> {
    eventually(|| {
        let ids = column(&site.json(&["callbacks"]), "id");
        if ids.len() == count {
            Ok(ids)
        } else {
            Err(format!("the queue is {ids:?}"))
        }
    })
}

#[test]
fn an_approval_shows_the_callers_variables_and_is_decided_from_here() {
    let (awx, site, _, approvals) = waiting(2);
    let ids = queue(&site, 2);
    let first = site.callback(&ids[0]);
    assert_eq!(
        (text(&first["source"]), text(&first["state"])),
        ("awx-approval", "pending")
    );
    assert_eq!(
        (text(&first["ip"]), text(&first["variables"]["server_type"])),
        ("127.1.0.1", "RHEL")
    );
    assert_contains(text(&first["plan"]), "workflow Onboard");
    assert!(!first.to_string().contains("hunter2"));

    site.run(&["approve", &ids[0], "--type", "RHEL"])
        .expect(1, "no type can be chosen");
    awx.fault_next(1, "POST", "/approve/", Fault::ActThenDrop);
    assert_eq!(site.json(&["approve", &ids[0], "--wait"])[0]["decided_by"], "tester");
    site.run(&["deny", &ids[1]]).expect(0, "denied");
    assert_eq!(
        (awx.job(approvals[0]).status, awx.job(approvals[1]).status),
        ("successful", "failed")
    );
    assert!(awx.launches().is_empty(), "the workflow goes on by itself");
}

#[test]
fn a_decision_made_in_the_controller_shows_here_and_wins_over_a_later_one() {
    let (awx, site, _, approvals) = waiting(3);
    let ids = queue(&site, 3);
    awx.deny_as("alice", approvals[0]);
    site.run(&["approve", &ids[0]])
        .expect(1, "already denied by alice (in AWX)");

    awx.approve_as("bob", approvals[1]);
    awx.cancel_job(approvals[2]);
    let rig = Rig::new(site);
    rig.ends(&ids[1], "done", "approved by bob (in AWX)");
    rig.ends(&ids[2], "expired", "canceled in AWX");
}

#[test]
fn without_the_approve_role_the_request_stays_pending_and_the_role_is_named() {
    let (awx, site, workflow, _) = waiting(1);
    awx.edit_template(workflow, |template| template.access = Access::Read);
    let id = &queue(&site, 1)[0];
    site.run(&["approve", id]).expect(1, "Approve role");
    assert_eq!(site.callback(id)["state"], "pending");
}

#[test]
fn one_approval_that_cannot_be_read_does_not_hide_the_rest() {
    let (awx, site, _, approvals) = waiting(2);
    awx.fault(
        "GET",
        &format!("workflow_approvals/{}/", approvals[0]),
        Fault::Status(403),
    );
    assert_eq!(site.callback(&queue(&site, 1)[0])["ip"], machine(2).ip);
}

#[test]
fn an_approval_inside_our_own_workflow_is_not_taken_for_a_clone() {
    let (awx, mut rig) = Rig::on_awx("[types.full]\nworkflow = \"Onboard\"");
    add_workflow(&awx);
    let (id, _) = rig.start_job("full", 1);
    rig.crash();
    let step = &queue(&rig, 2)[1];
    let rows = rig.json(&["callbacks"]);
    assert_eq!(column(&rows, "warnings"), ["[]", "[]"]);
    assert_eq!(row(&rows, "id", step)["previous"], id);
    rig.run(&["approve", step]).expect(0, "done");
    rig.restart();
    rig.ends(&id, "done", "");
}
