//! Launching any template, and following a job or a workflow.

#[cfg(unix)]
mod console;
mod once;
mod refusals;
mod surveys;
mod workflows;

use serde_json::{Value, json};

use crate::support::awx::{Behavior, FakeAwx, Host, Node, PRODUCTION, Template};
use crate::support::rig::{awx_job, only_launch, text};
use crate::support::site::Site;
use crate::support::{assert_contains, column};

/// A controller with three hosts in Production and the template Patch, and a home that is logged in to it.
fn patching(change: impl FnOnce(&mut Template)) -> (FakeAwx, Site, u64) {
    let awx = FakeAwx::start();
    awx.remove_all_hosts(PRODUCTION);
    for (name, group) in [("web01", "web"), ("web02", "web"), ("db01", "db")] {
        awx.add_host(PRODUCTION, Host::new(name).in_group(group));
    }
    let patch = awx.add_template(Template::new("Patch"));
    awx.edit_template(patch, change);

    let site = Site::on_awx(&awx, "");
    (awx, site, patch)
}

fn survey() -> Vec<Value> {
    vec![
        json!({"variable": "window", "question_name": "Window", "type": "multiplechoice", "required": true, "choices": "now\ntonight"}),
        json!({"variable": "services", "question_name": "Services", "type": "multiselect", "choices": ["dns", "ntp"]}),
        json!({"variable": "disk_gb", "question_name": "Disk", "type": "integer", "min": 0, "max": 500, "default": ""}),
        json!({"variable": "passphrase", "question_name": "Passphrase", "type": "password", "min": 4, "max": 32}),
    ]
}

#[test]
fn a_launch_starts_one_job_on_its_limit_and_says_who_asked() {
    let (awx, site, _) = patching(|patch| (patch.ask_tags, patch.ask_job_type) = (true, true));

    let row = site.run_line("launch Patch --limit web --var reboot=no --tags dns --check --reason CHG7 --wait --json");
    let row = row.expect(0, "").json();

    let job = only_launch(&awx);
    assert_eq!(
        (text(&row["id"]), text(&row["status"])),
        (&*awx_job(job.id), "successful")
    );
    let sent = ["limit", "job_tags", "job_type"].map(|field| job.body[field].clone());
    assert_eq!(
        (json!(sent), &job.extra_vars["reboot"]),
        (json!(["web", "dns", "check"]), &json!("no"))
    );

    let shown = site.json(&["show", &awx_job(job.id)]);
    assert_eq!(
        (text(&shown["asked_by"]), text(&shown["variables"]["reboot"])),
        ("tester", "no")
    );
    assert_eq!(column(&shown["hosts"], "name"), ["web01", "web02"]);
    site.run(&["audit"]).expect(
        0,
        "CHG7 (2 hosts in Production; limit web; tags dns; check mode; reboot=no)",
    );
}

#[test]
fn waiting_fails_with_the_job_and_show_says_why_for_each_host() {
    let (awx, site, _) = patching(|patch| patch.behavior = Behavior::fail_task("Upgrade", "disk full"));

    site.run_line("launch Patch --limit db01 --wait")
        .expect(1, "Upgrade: disk full");

    let shown = site.json(&["show", &awx_job(only_launch(&awx).id)]);
    let host = ["name", "status", "failed", "reason"].map(|field| shown["hosts"][0][field].clone());
    assert_eq!(json!(host), json!(["db01", "failed", 1, "Upgrade: disk full"]));
}

#[test]
fn templates_lists_the_prompts_and_the_survey() {
    let (awx, site, patch) = patching(|patch| patch.survey = survey());
    awx.add_template(Template::workflow("Rollout", [Node::Template(patch)]));

    let rows = site.json(&["templates"]);

    assert_eq!(column(&rows, "name"), ["Patch", "Provision Linux", "Rollout"]);
    assert_eq!(column(&rows, "kind"), ["job", "job", "workflow"]);
    assert_eq!(rows[0]["prompts"], json!(["inventory", "limit", "variables"]));
    assert_eq!(rows[0]["survey"][0]["choices"], json!(["now", "tonight"]));
    site.run(&["templates", "Patch"])
        .expect(0, "a whole number from 0 to 500");
    assert_contains(&Site::new("").run(&["templates"]).err, "hostgate login");
}
