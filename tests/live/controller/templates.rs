//! Launching a template or a workflow, and what `show` says of its job.

use serde_json::{Value, json};

use super::fixture::{RealAwx, route};
use super::job_id;
use super::workflows::add_node;
use crate::support::rig::text;
use crate::support::site::Site;
use crate::support::{column, eventually};

/// An organization whose template Patch runs on three hosts, that template, and a home.
fn patching(changes: Value) -> (RealAwx, Value, Site) {
    let awx = RealAwx::set_up();
    let (production, web) = awx.add_production();
    for name in ["web01", "web02"] {
        awx.post(&route(&web, "hosts/"), json!({"name": name}));
    }
    awx.add_host(&production, "db01", json!({}));

    let patch = awx.add_template("Patch", "patch.yml", changes);
    awx.change(&patch, json!({"inventory": production["id"]}));
    let site = awx.site("");
    (awx, patch, site)
}

#[test]
fn answers_get_the_surveys_types_and_a_password_is_shown_nowhere() {
    let (awx, patch, site) = patching(json!({"survey_enabled": true, "ask_variables_on_launch": false}));
    let question = |variable: &str, kind: &str, more: Value| {
        let mut question = json!({"variable": variable, "question_name": variable, "type": kind, "required": false});
        question
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        question
    };
    let questions = [
        question("services", "multiselect", json!({"choices": "dns\nntp"})),
        question(
            "window",
            "multiplechoice",
            json!({"choices": ["now", "tonight"], "required": true, "default": "now"}),
        ),
        question("disk_gb", "integer", json!({"min": 0, "max": 500, "default": ""})),
        question("passphrase", "password", json!({"min": 4, "max": 32})),
    ];
    awx.post(
        &route(&patch, "survey_spec/"),
        json!({"name": "", "description": "", "spec": questions}),
    );
    site.write("password", "pw-example-1");
    let launch = |flags: &str| site.run_line(&format!("launch Patch --limit web01 --wait --json {flags}"));

    launch("--var disk_gb=big").expect(2, "a whole number from 0 to 500");
    launch("--var other=1").expect(1, "would ignore the variable");
    for (flags, printed) in [
        ("--var disk_gb=", "with , no GB and a password of 0"),
        (
            "--var disk_gb=0 --var services=ntp --secret-var passphrase=file:password",
            "with ntp, 0 GB and a password of 12",
        ),
    ] {
        let row = launch(flags).expect(0, "").json();
        site.run(&["logs", "--follow", text(&row["id"])]).expect(0, printed);
        assert!(
            !site
                .json(&["show", text(&row["id"])])
                .to_string()
                .contains("pw-example")
        );
    }
    assert_eq!(awx.jobs_of(&patch).len(), 2);
}

#[test]
fn results_are_listed_by_host_with_the_failed_first_and_prompts_are_obeyed() {
    let (awx, patch, site) = patching(json!({"ask_tags_on_launch": true, "ask_job_type_on_launch": true}));

    site.run_line("launch Patch --all-hosts --wait")
        .expect(1, "The disk is full");
    site.run_line("launch Patch --limit 'web:!web01' --tags report --check --wait")
        .expect(0, "successful");

    let jobs = awx.jobs_of(&patch);
    let hosts = eventually(|| match site.json(&["show", &job_id(&jobs[0])])["hosts"].take() {
        hosts if hosts == json!([]) => Err("no results yet".into()),
        hosts => Ok(hosts),
    });
    assert_eq!(column(&hosts, "name"), ["web02", "db01", "web01"]);
    assert_eq!(column(&hosts, "status"), ["failed", "changed", "ok"]);
    assert_eq!(hosts[0]["reason"], "Upgrade: The disk is full");
    assert_eq!(
        (text(&jobs[1]["job_type"]), text(&jobs[1]["job_tags"])),
        ("check", "report")
    );
}

#[test]
fn a_workflow_shows_its_nodes_and_the_approval_that_a_nested_one_waits_for() {
    let (awx, patch, site) = patching(json!({}));
    let (outer, inner) = (awx.add_workflow("Rollout"), awx.add_workflow("Gated"));
    let cleanup = awx.add_template("Roll back", "provision.yml", json!({}));
    awx.grant(&inner, "approval");
    let gate = add_node(&awx, &inner, &Value::Null);
    awx.post(&route(&gate, "create_approval_template/"), json!({"name": "Go"}));
    let first = add_node(&awx, &outer, &inner);
    awx.post(
        &route(&first, "success_nodes/"),
        json!({"unified_job_template": patch["id"]}),
    );
    awx.post(
        &route(&first, "failure_nodes/"),
        json!({"unified_job_template": cleanup["id"]}),
    );
    let _server = site.serve();

    site.run_line("launch Rollout --limit web")
        .expect(1, "only an approval");
    let row = site
        .run_line("launch Rollout --inventory Production --limit web --json")
        .expect(0, "")
        .json();
    let id = text(&row["id"]);
    let waiting = eventually(|| {
        Some(site.json(&["show", id]))
            .filter(|job| !job["approval"].is_null())
            .ok_or("no approval".into())
    });
    assert_eq!(
        column(&waiting["nodes"], "status"),
        ["running", "not_started", "not_started"]
    );
    assert_eq!(column(&waiting["nodes"], "kind"), ["workflow", "job", "job"]);

    site.json(&["approve", text(&waiting["approval"]["callback"])]);
    let ended = eventually(|| {
        Some(site.json(&["show", id]))
            .filter(|job| job["status"] == "failed" && job["hosts"] != json!([]))
            .ok_or("not ended".into())
    });
    assert_eq!(column(&ended["nodes"], "name"), ["Gated", "Patch", "Roll back"]);
    assert_eq!(column(&ended["nodes"], "status"), ["successful", "failed", "skipped"]);
    assert_eq!(ended["nodes"][1]["reason"], "web02: Upgrade: The disk is full");
    site.run(&["show", text(&ended["nodes"][0]["job"])])
        .expect(0, "approved by tester");
}
