//! Text that was meant as a reference: a warning before anything is applied, which `--strict` makes a refusal.

use serde_json::json;

use super::{APPLY, MODULE, calls, site_with};
use crate::support::assert_contains;

const VARIABLES: &str = "input_variables: {env: prod}";

fn with_argument(value: &serde_json::Value) -> String {
    format!("{MODULE}    arguments: {}\n{VARIABLES}\n", json!({"name": value}))
}

#[test]
fn each_slip_is_a_warning_that_names_its_module_and_key_and_strict_runs_nothing() {
    let site = site_with("", "");
    for slip in [
        json!("module.mm.id"),
        json!("web-${var.env}"),
        json!("${var.env}-${var.evn}"),
        json!("${ upper(var.env) }"),
        json!("#!/bin/sh\necho ${module.m.id}\n"),
        json!("web${count.index}"),
        json!("${local.name}"),
        json!("%{ if var.env }a%{ endif }"),
        json!("upper(var.env)"),
        json!("module.m.ids[count.index]"),
        json!("module.mm.ids['a']"),
        json!("module.m.*.id"),
        json!("vars.env"),
        json!("Modules.m.id"),
        json!("var.env "),
        json!(["fine", {"deep": "web-${var.env}"}]),
        json!({"${var.env}": 1}),
    ] {
        site.write("site.yml", &with_argument(&slip));
        site.run(&["stack", "render", "site.yml"])
            .expect(0, "this stays text")
            .expect(0, "(at modules.m.arguments.name");
        site.run(&[&APPLY[..], &["--strict"]].concat())
            .expect(2, "--strict refuses a stack with 1 warning");
    }
    assert!(calls(&site).is_empty());
}

#[test]
fn a_slip_where_nothing_is_ever_filled_in_is_a_warning_too() {
    for (more, place) in [
        (
            "input_variables: [{name: env}, {name: host, value: 'web-${var.env}'}]",
            "input_variables.host.value",
        ),
        ("input_variables: {env: prod, stage: var.env}", "input_variables.stage"),
        (
            "input_variables: {env: prod}\nbackend: {s3: {bucket: var.env}}",
            "backend.s3.bucket",
        ),
    ] {
        site_with("", more)
            .run(&["stack", "render", "site.yml", "--strict"])
            .expect(2, &format!("(at {place})"));
    }
}

#[test]
fn ordinary_text_and_what_is_marked_as_literal_pass_strict() {
    let site = site_with("", "");
    let texts = json!([
        "echo ${HOME} ${name:-a.b} ${my_var.x}", "/var.env/log", "https://module.m.example.com", "data.example.com",
        "var.env", {"literal": "web-${var.env}"}, {"ref": "\"web-${var.env}\""}, "# uses\n# var.env\n",
    ]);
    site.write("site.yml", &with_argument(&texts));
    assert_eq!(site.json(&[&APPLY[..], &["--strict"]].concat())["warnings"], json!([]));
}

#[test]
fn a_warning_stands_in_the_jobs_output_before_the_apply() {
    let site = site_with("", "");
    site.write("site.yml", &with_argument(&json!("s3cret-${var.env}")));
    site.json(&APPLY);

    let log = site.run(&["logs", "local:1"]).out;
    assert_contains(log.split("$ tofu apply").next().unwrap(), "warning: site.yml, line 4");
    assert!(!log.contains("s3cret"));
}

#[test]
fn a_mistake_in_one_line_of_json_and_the_tools_own_error_name_the_module() {
    let site = site_with("", "");
    let module = json!({"title": "app", "source": "a/b/c", "arguments": [{"zone": {"ref": "var.zone"}}]});
    site.run_with_input(
        &["stack", "plan", "-", "--dir", "out"],
        &json!({"modules": [module]}).to_string(),
    )
    .expect(2, "(at modules.app.arguments[0].zone.ref)");

    site.write(
        "error",
        "\nError: Extraneous property\n\n  on main.tf.json line 5, in module.m:\n\nNothing is named x.\n",
    );
    site.run(&APPLY)
        .expect(1, "plan failed: Extraneous property in module.m: Nothing is named x.");
}

#[test]
fn the_tasks_for_a_users_own_play_are_those_of_the_shipped_playbook() {
    let printed = site_with("", "").run(&["stack", "tasks"]).expect(0, "--strict").out;
    let tasks: serde_json::Value = serde_saphyr::from_str(&printed).unwrap();
    let plays: serde_json::Value = serde_saphyr::from_str(include_str!("../../../assets/stack.yml")).unwrap();
    assert_eq!(tasks, plays[0]["tasks"]);
}
