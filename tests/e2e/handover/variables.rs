//! `--var` on an approval and on a relaunch.

use super::*;
use crate::support::awx::{Behavior, PROVISION_LINUX};

const DEFAULTS: &str = "extra_vars = { mirror = \"main\", disks = 2 }\n";

#[test]
fn a_variable_changes_one_machine_and_is_kept_by_its_relaunches() {
    let (awx, rig) = Rig::on_awx(DEFAULTS);
    awx.next_jobs(PROVISION_LINUX, 1, Behavior::fail_task("Install", "no mirror"));
    let id = rig.call("RHEL", 1);

    rig.run(&["approve", &id, "--var", "disks=4", "--wait"])
        .expect(1, "no mirror");
    rig.run(&["relaunch", &id, "--var", "mirror=a=b", "--wait"])
        .expect(0, "done");
    rig.provision("RHEL", 2).1.expect(0, "done");

    let given = awx
        .launches()
        .into_iter()
        .map(|job| json!([job.extra_vars["mirror"], job.extra_vars["disks"]]));
    assert_eq!(
        Vec::from_iter(given),
        [json!(["main", 4]), json!(["a=b", 4]), json!(["main", 2])]
    );
    rig.run(&["show", &id])
        .expect(0, "mirror = a=b (by tester)")
        .expect(0, "with disks=4 mirror=a=b");

    let first = rig.json(&["show", text(&rig.callback(&id)["jobs"][0])]);
    assert_eq!(
        (&first["asked_by"], &first["approved_by"]),
        (&json!("token rack"), &json!("tester"))
    );
    assert_eq!(
        first["job_variables"][0],
        json!({"name": "disks", "value": 4, "source": "operator", "by": "tester"})
    );
    assert_eq!(first["variables"]["mirror"], "main");
}

#[test]
fn a_variable_that_cannot_be_given_approves_nothing() {
    let (awx, rig) = Rig::on_awx(DEFAULTS);
    let id = rig.call("RHEL", 1);

    for (variable, code, words) in [
        ("hunter2", 2, "NAME=VALUE"),
        ("db_password=hunter2", 1, "looks like a secret"),
        ("disks=many", 1, "takes a number"),
        ("ansible_host=10.0.0.1", 2, "ansible_host"),
        ("server_type=other", 2, "set by hostgate"),
        ("hostgate_name=x", 1, "--name"),
        ("rack={{ 7*7 }}", 1, "Jinja"),
        (&format!("rack={}", "x".repeat(17_000)), 1, "at most 100 variables"),
    ] {
        let ran = rig.run(&["approve", &id, "--var", variable]).expect(code, words);
        assert!(!ran.err.contains("hunter2"), "{ran:?}");
    }
    assert_eq!(
        (text(&rig.callback(&id)["state"]), awx.launches().len()),
        ("pending", 0)
    );
}

#[test]
fn a_template_that_would_ignore_the_variable_is_not_launched() {
    let (awx, rig) = Rig::on_awx("");
    awx.edit_template(PROVISION_LINUX, |template| {
        template.ask_variables = false;
        template.survey = vec![json!({"variable": "server_type", "type": "text", "required": true})];
    });

    let id = rig.call("RHEL", 1);
    rig.run(&["approve", &id, "--var", "rack=r7", "--wait"])
        .expect(1, "would ignore the operator's rack");

    assert!(awx.launches().is_empty());
}
