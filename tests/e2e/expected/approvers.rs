//! Plans that need two people.

use super::*;
use crate::support::awx::{Host, Node, OutsideJob, PRODUCTION, PROVISION_LINUX, Template};
use crate::team::shared::{Api, Process};

const TWO: &str = "approvers = 2\n";

/// Two operators on other machines.
fn people(rig: &Rig) -> [Site; 2] {
    ["first", "second"].map(|name| Api::of(rig).jump_host(&rig.token(&[name, "--role", "operator"])))
}

fn approvers(site: &Site, id: &str) -> Vec<String> {
    column(&site.callback(id)["approvals"], "by")
}

#[test]
fn nothing_runs_until_a_second_person_has_approved() {
    let mut rig = with_web(TWO);
    let [first, _] = people(&rig);
    let id = rig.call("web", 1);

    first
        .run(&["approve", &id, "--reason", "ticket 7"])
        .expect(0, "pending: needs a second approver");
    first.run(&["approve", &id]).expect(1, "must be another person's");
    rig.site.env.insert("USER".into(), "FIRST".into());
    rig.run(&["approve", &id]).expect(1, "must be another person's");

    rig.restart();
    rig.site.env.insert("USER".into(), "tester".into());
    rig.run(&["show", &id]).expect(0, "by first").expect(0, "ticket 7");
    assert_eq!(rig.read("ran"), "");
    rig.run(&["approve", &id, "--wait"]).expect(0, "now node01");
    assert_eq!(approvers(&rig, &id), ["first", "tester"]);
    assert_eq!(
        column(&rig.callback(&id)["timeline"], "actor")[1..3],
        ["first", "tester"]
    );
}

#[test]
fn both_must_approve_the_same_plan_and_know_it() {
    let rig = with_web(TWO);
    let [first, second] = people(&rig);
    let id = rig.call("web", 1);

    first.run(&["approve", &id, "--var", "rack=7"]).expect(0, "pending");
    second
        .run(&["approve", &id])
        .expect(1, "first approved it with `--var rack=7`");
    second.run(&["approve", &id, "--var", "rack=8"]).expect(0, "pending");
    assert_eq!(approvers(&rig, &id), ["second"]);

    // Another machine takes the next number meanwhile, which is no change of the plan.
    let other = rig.call("web", 2);
    first.run(&["approve", &other]).expect(0, "");
    second.run(&["approve", &other, "--wait"]).expect(0, "now node01");
    first
        .run(&["approve", &id, "--var", "rack=8", "--wait"])
        .expect(0, "now node02");
    assert_eq!(rig.read("ran"), "node01\nnode02 8\n");
}

#[test]
fn a_changed_config_or_a_new_warning_clears_the_first_approval_and_one_denial_ends_it() {
    let rig = with_web(TWO);
    let [first, second] = people(&rig);
    let id = rig.call("web", 1);

    first.run(&["approve", &id]).expect(0, "");
    rig.edit_config("echo ", "echo  ");
    assert_eq!(approvers(&rig, &id), [""; 0]);
    second.run(&["approve", &id]).expect(0, "pending");

    rack::call_with(&rig, 1, json!({"serial": "CLONE"}));
    assert_eq!(approvers(&rig, &id), [""; 0]);
    first.run(&["approve", &id, "--force"]).expect(0, "pending");
    second.run(&["deny", &id]).expect(0, "denied");
    assert_eq!((approvers(&rig, &id), rig.read("ran")), (Vec::new(), String::new()));
}

#[test]
fn all_automatic_approvals_together_count_as_one() {
    let mut rig = with_web(&format!("{TWO}auto_approve = [\"127.0.0.0/8\"]\n{RULE}"));
    rig.token = rig.token(&["trusted", "--auto-approve"]);
    let id = rig.call("web", 1);
    rig.wait_for(&id, "reason", "needs a second approver");

    import(&rig, &rack::vendors_file(1));
    rig.wait_for(&id, "auto_approval", "rule `order 4711`");
    assert_eq!(
        (approvers(&rig, &id), &rig.callback(&id)["state"]),
        (vec!["hostgate".into()], &json!("pending"))
    );
    assert_eq!(listed(&rig, "node01")["spent"], false);
    rig.run(&["approve", &id, "--wait"]).expect(0, "now node01");
}

#[test]
fn one_person_goes_on_after_a_failure_and_two_change_the_plan_or_run_it_again() {
    let rig = with_web(TWO);
    let [first, second] = people(&rig);
    let id = rig.call("web", 1);
    rig.write("broken", "");
    first.run(&["approve", &id]).expect(0, "");
    second.run(&["approve", &id, "--wait"]).expect(1, "failed");

    first
        .run(&["relaunch", &id, "--var", "rack=9", "--wait"])
        .expect(1, "first of two approvals");
    second.run(&["deny", &id]).expect(0, "failed");
    std::fs::remove_file(rig.path("broken")).unwrap();
    first.run(&["relaunch", &id, "--wait"]).expect(0, "done");

    first.run(&["relaunch", &id]).expect(0, "first of two approvals");
    first.run(&["relaunch", &id]).expect(1, "another person's");
    assert_eq!(rig.read("ran").lines().count(), 2);
    second.run(&["relaunch", &id, "--wait"]).expect(0, "done");
    assert_eq!(rig.read("ran"), "node01\n".repeat(3));
}

#[test]
fn provision_waits_for_a_second_person_and_so_does_an_adoption_by_another_type() {
    let other =
        "[types.other]\ncommand = [\"true\"]\nhandover = { inventory = \"local:fleet\", name = \"other{n}\" }\n";
    let rig = with_web(&format!("{TWO}{other}"));
    let [_, second] = people(&rig);

    let mut provision = Process(
        rig.command(&["provision", "--type", "web", "--host", "127.0.0.2"])
            .spawn()
            .unwrap(),
    );
    eventually(|| {
        Some(second.run(&["approve", "1"]))
            .filter(|ran| ran.code == 0)
            .ok_or("no callback yet".into())
    });
    assert!(provision.0.wait().unwrap().success());
    assert_eq!(approvers(&rig, "1"), ["tester", "second"]);

    let [new, rebuilt] = [1, 2].map(|number| rig.call("other", number));
    rig.run(&["approve", &new, "--wait"]).expect(0, "now other1");
    rig.run(&["approve", &rebuilt, "--name", "node01", "--adopt"])
        .expect(0, "needs a second approver");
}

#[test]
fn the_template_of_such_a_type_cannot_be_launched_or_relaunched_by_one_person() {
    let (awx, rig) = Rig::on_awx(&format!(
        "{TWO}[types.twin]\ntemplate = \"Provision Linux\"\ncredentials = [\"Linux Default Root\"]\n"
    ));
    awx.add_host(PRODUCTION, Host::new("db07"));
    awx.add_template(Template::workflow("Wrapper", [Node::Template(PROVISION_LINUX)]));
    let outside = awx.add_job(OutsideJob::new(PRODUCTION, "db07"));
    awx.finish_job(outside);
    let name = rig.json(&["show", &format!("awx:{outside}")])["name"].clone();

    for template in ["Provision Linux", "Wrapper"] {
        rig.run(&["launch", template, "--inventory", "Production", "--limit", "db07"])
            .expect(1, "needs two approvers");
    }
    rig.run(&["doctor"])
        .expect(0, "the type twin runs the same job with one approver");

    rig.edit_config("Provision Linux", text(&name));
    rig.run(&["relaunch", &format!("awx:{outside}")])
        .expect(1, "needs two approvers");
    assert_eq!(awx.launches().len(), 0);
}
