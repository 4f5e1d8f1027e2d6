//! What is checked before a launch, and what the job is given.

use serde_json::{Value, json};

use super::fixture::route;
use super::{job_id, provisioning};
use crate::support::site::machine;
use crate::support::{assert_contains, column, wait_until};

#[test]
fn a_template_with_no_limit_prompt_is_never_launched_and_the_setting_is_named() {
    let (awx, template, site) = provisioning("provision.yml", "");
    awx.change(&template, json!({"ask_limit_on_launch": false}));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "RHEL", 1);

    site.run(&["approve", &id, "--wait"]).expect(1, "ask_limit_on_launch");
    assert_eq!((awx.jobs_of(&template), awx.host_names()), (vec![], vec![]));
}

#[test]
fn the_types_credential_replaces_the_templates_of_its_kind_and_keeps_the_rest() {
    let (awx, template, site) = provisioning("provision.yml", "credentials = [\"Linux Default Root\"]");
    let credential = |name: &str, kind: &str, inputs: Value| {
        let kind = &awx.get(&format!("credential_types/?namespace={kind}"))["results"][0]["id"];
        awx.make_in_organization("credentials/", name, json!({"credential_type": kind, "inputs": inputs}))
    };
    let defaults = [
        credential("Old Root", "ssh", json!({"username": "old"})),
        credential("Vault", "vault", json!({"vault_password": "sample"})),
    ];
    for default in defaults {
        awx.post(&route(&template, "credentials/"), json!({"id": default["id"]}));
    }
    awx.change(&template, json!({"ask_credential_on_launch": true}));
    awx.grant_as_member(
        &credential("Linux Default Root", "ssh", json!({"username": "root"})),
        "use",
    );
    let server = site.serve();

    site.run(&["approve", &server.call(&site.token(&["rack"]), "RHEL", 1), "--wait"])
        .expect(0, "done");
    let used = awx.get(&route(&awx.jobs_of(&template)[0], "credentials/?order_by=name"));
    assert_eq!(column(&used["results"], "name"), ["Linux Default Root", "Vault"]);
}

#[test]
fn a_survey_stands_in_for_the_variables_prompt() {
    let (awx, template, site) = provisioning("provision.yml", "extra_vars = { rack = \"r7\" }");
    let question = |name| json!({"question_name": name, "variable": name, "type": "text", "required": true});
    let survey = json!({"name": "", "description": "", "spec": [question("server_type"), question("rack")]});
    awx.post(&route(&template, "survey_spec/"), survey);
    awx.change(
        &template,
        json!({"ask_variables_on_launch": false, "survey_enabled": true}),
    );
    let server = site.serve();

    site.run(&["approve", &server.call(&site.token(&["rack"]), "RHEL", 1), "--wait"])
        .expect(0, "done");
    let [job] = &awx.jobs_of(&template)[..] else {
        panic!("one job was expected")
    };
    let given: Value = serde_json::from_str(job["extra_vars"].as_str().unwrap()).unwrap();
    assert_eq!(given, json!({"server_type": "RHEL", "rack": "r7"}));
    assert_contains(job["limit"].as_str().unwrap(), &format!("{},!", machine(1).host));
    site.run(&["logs", &job_id(job)])
        .expect(0, "provisioned prov_525400000001 at 127.1.0.1 as RHEL in r7");
}

#[test]
fn a_job_is_adopted_after_hostgate_is_killed_in_the_middle_of_it() {
    let (awx, template, site) = provisioning("provision.yml", "extra_vars = { hold_seconds = 15 }");
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "RHEL", 1);
    site.json(&["approve", &id]);
    wait_until("a job is launched", || !awx.jobs_of(&template).is_empty());
    drop(server);
    assert_eq!(awx.host_names(), [machine(1).host]);

    let _restarted = site.serve();
    let callback = site.wait_for(&id, "cleanup", "removed");
    let jobs: Vec<String> = awx.jobs_of(&template).iter().map(job_id).collect();
    assert_eq!(
        (&callback["state"], &callback["jobs"], jobs.len()),
        (&json!("done"), &json!(jobs), 1)
    );
    assert_eq!(awx.host_names(), [""; 0]);
}
