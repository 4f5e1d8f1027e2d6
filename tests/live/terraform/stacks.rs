//! Chained modules from first apply to destroy, by the command and by the shipped playbook.

use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{PASSWORD, files_holding, site_with, state_of, with_both_tools};
use crate::programs::{Daemon, program, run, source};
use crate::support::site::Site;
use crate::support::{assert_contains, column, wait_until};

with_both_tools!(
    chained_modules_apply_then_show_no_change_then_are_destroyed,
    the_shipped_playbook_plans_applies_repeats_and_destroys,
    any_value_reaches_a_module_unchanged,
    what_is_sensitive_at_any_depth_stays_hidden_even_in_errors,
    an_interrupted_apply_keeps_what_it_had_made,
    a_stack_written_as_an_ansible_tasks_arguments_applies,
    a_secret_among_a_machines_settings_is_refused_and_never_put_on_record,
    a_resource_that_only_moves_is_in_the_summary,
    the_tools_own_error_names_the_module_and_the_key,
);

/// Writes a stack around one module, `m`, with this source text.
fn one_module(site: &Site, module: &str, mut stack: Value, call: Value) {
    site.write("m/main.tf", module);
    stack["modules"] = json!([{"title": "m", "source": "./m", "arguments": call}]);
    site.write("one.json", &stack.to_string());
}

fn chained_modules_apply_then_show_no_change_then_are_destroyed(tool: &str) {
    let site = site_with(tool, "");
    site.run(&["stack", "plan", "site.yml"]).expect(0, "plan: 4 to create");
    assert!(!site.path("work/site/terraform.tfstate").exists());

    let outputs = json!({
        "subnets": {"north": "subnet-north", "south": "subnet-south"},
        "tags": {"team": "web", "motd": "say \"hi\" to ${USER}"},
        "urls": ["https://blue.subnet-north.example.com", "https://green.subnet-north.example.com"],
        "database": "<hidden>",
    });
    for changed in [true, false] {
        let report = site.json(&["stack", "apply", "site.yml", "--yes"]);
        assert_eq!((&report["changed"], &report["outputs"]), (&json!(changed), &outputs));
    }
    assert_eq!(
        site.json(&["--read-only", "stack", "output", "site.yml"])["outputs"],
        outputs
    );
    assert_eq!(
        state_of(&site, "work/site")["outputs"]["database"]["value"]["password"],
        PASSWORD
    );
    assert_eq!(files_holding(&site, &["{word}"]), ["work/site/terraform.tfstate"]);
    assert_eq!(
        site.path("work/site").metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );

    // One state, so a change to the first module reaches the second.
    site.write("site.yml", &site.read("site.yml").replace("[north, south]", "[south]"));
    let changes = site.json(&["stack", "apply", "site.yml", "--yes"])["changes"].take();
    let mut actions = column(&changes, "action");
    actions.sort();
    assert_eq!(actions, ["delete", "update", "update"]);

    for changed in [true, false] {
        let report = site.json(&["stack", "destroy", "site.yml", "--yes"]);
        assert_eq!((&report["changed"], &report["outputs"]), (&json!(changed), &json!({})));
    }
    assert_eq!(state_of(&site, "work/site")["resources"], json!([]));
}

fn the_shipped_playbook_plans_applies_repeats_and_destroys(tool: &str) {
    let mut site = site_with(tool, "");
    site.env.insert("PWD".into(), site.root().display().to_string());
    let play = |file: &str, args: &[&str]| {
        let ran = run(program(&site, "ansible-playbook")
            .arg("-v")
            .arg(source(file))
            .args(args));
        assert!(!format!("{ran:?}").contains("{word}"), "{ran:#?}");
        ran
    };
    let example = |args: &[&str]| play("docs/terraform/from-ansible.yml", args);
    example(&["--check"]).expect(0, "changed=1");
    assert!(!site.path("work/apps/terraform.tfstate").exists());
    example(&[])
        .expect(0, "changed=1")
        .expect(0, "https://blue.subnet-north.example.com")
        .expect(0, "<hidden>");
    assert_eq!(
        state_of(&site, "work/apps")["outputs"]["database"]["value"]["password"],
        PASSWORD
    );
    assert!(!site.path("remote").exists(), "the task was written to a file");
    example(&[]).expect(0, "changed=0");
    example(&["-e", "state=absent"]).expect(0, "changed=1");
    assert_eq!(state_of(&site, "work/apps")["resources"], json!([]));

    let stack = |name: &str, source: &str| {
        let module = json!({"title": "net", "source": source, "arguments": {"zones": [name], "tags": {}}});
        json!({"project_path": name, "modules": [module]})
    };
    let mut templated = stack("text", "./modules/network");
    templated["outputs"] =
        json!({"slip": "module.nett.tags", "text": {"ref": "join(\"\", [\"{\", \"{ 6 * 7 }\", \"}\"])"}});
    let show = json!([
        {"import_playbook": source("assets/stack.yml"), "vars": {"stack": templated}},
        {"hosts": "localhost", "gather_facts": false, "tasks": [{"debug": {"msg": "got {{ stack_outputs.text }}"}}]},
    ]);
    let show = site.write("show.yml", &show.to_string());
    run(program(&site, "ansible-playbook").arg(&show)).expect(2, "did you mean `net`? (at outputs.slip)");
    assert!(!site.path("text").exists());
    run(program(&site, "ansible-playbook")
        .arg(&show)
        .args(["-e", "stack_strict=false"]))
    .expect(0, "got {{ 6 * 7 }}")
    .expect(0, "did you mean `net`?");

    let stacks = [
        stack("first", "./modules/network"),
        stack("second", "./nowhere"),
        stack("third", "./modules/network"),
    ];
    play("assets/stack.yml", &["-e", &json!({"stacks": stacks}).to_string()]).expect(2, "there is no folder");
    assert_eq!(
        (
            site.path("first/terraform.tfstate").exists(),
            site.path("third").exists()
        ),
        (true, false)
    );
}

fn any_value_reaches_a_module_unchanged(tool: &str) {
    let mut site = site_with(tool, "");
    site.env.insert("TF_VAR_piped".into(), "outranked".into());
    let texts = [
        "${a}",
        "$${a}",
        "$$${a}",
        "%{ if }",
        "%%{",
        "$",
        "a\\nb\n\t\"'",
        "é😀",
        "007",
        "true",
        "",
        "var.none",
    ];
    let data = json!({"texts": texts, "${key}": {"//": null, "%{": [1, 2.5, false, [], {}]}});
    let variables = json!([{"name": "piped", "value": data}, {"name": "preset", "default": data}]);
    let stack = json!({
        "input_variables": variables,
        "backend": {"local": {"path": "elsewhere.tfstate"}},
        "outputs": {"all": "module.m.all", "sum": {"ref": "1 + 2 # a comment"}},
    });
    let given = json!({"all": [data, "var.piped", "var.preset", {"literal": "var.piped"}]});
    one_module(
        &site,
        "variable \"all\" {}\noutput \"all\" { value = var.all }",
        stack,
        given,
    );

    let report = site.json(&["stack", "apply", "one.json", "--yes"]);
    assert_eq!(
        report["outputs"],
        json!({"all": [data, data, data, "var.piped"], "sum": 3})
    );
    assert!(site.path("one.stack/elsewhere.tfstate").exists());
}

fn what_is_sensitive_at_any_depth_stays_hidden_even_in_errors(tool: &str) {
    let site = site_with(tool, "");
    let module = r#"
        variable "once" { ephemeral = true }
        resource "tls_private_key" "k" { algorithm = "ED25519" }
        resource "terraform_data" "use" {
          provisioner "local-exec" {
            command     = "test -n \"$ONCE\""
            environment = { ONCE = var.once }
          }
        }
        output "unmarked" { value = { deep = [tls_private_key.k.private_key_pem] } }
        output "public" { value = tls_private_key.k.algorithm }"#;
    let stack = json!({
        "input_variables": [
            {"name": "password", "secret": "env:DB_PASSWORD", "type": "string"},
            {"name": "once", "value": "only-for-this-run", "ephemeral": true},
        ],
        "outputs": {"a": "module.m.unmarked", "b": {"ref": "module.m"}, "c": ["var.password"], "d": "module.m.public"},
    });
    one_module(&site, module, stack, json!({"once": "var.once"}));
    for _ in 0..2 {
        let outputs = site.json(&["stack", "apply", "one.json", "--yes"])["outputs"].take();
        assert_eq!(
            outputs,
            json!({"a": "<hidden>", "b": "<hidden>", "c": "<hidden>", "d": "ED25519"})
        );
    }
    site.write("one.json", &site.read("one.json").replace("\"string\"", "\"number\""));
    site.run(&["stack", "plan", "one.json"])
        .expect(1, "plan failed: Invalid value for input variable");
    let mut holders = files_holding(&site, &["{word}", "PRIVATE KEY"]);
    holders.retain(|name| !name.starts_with("one.stack/terraform.tfstate"));
    assert_eq!(
        (holders, files_holding(&site, &["only-for-this-run"])),
        (vec![], vec!["one.json".into()])
    );
}

fn an_interrupted_apply_keeps_what_it_had_made(tool: &str) {
    let site = site_with(tool, "");
    let module = r#"
        resource "terraform_data" "quick" {}
        resource "terraform_data" "slow" {
          input = terraform_data.quick.id
          provisioner "local-exec" { command = "touch ../started; exec sleep 120" }
        }"#;
    one_module(&site, module, json!({}), json!({}));
    let mut apply = Daemon::start(
        &site,
        &mut site.command(&["stack", "apply", "one.json", "--yes"]),
        "apply.log",
    );
    wait_until("the slow resource has started", || site.path("started").exists());
    kill_process(Pid::from_child(&apply.0), Signal::INT).unwrap();

    assert_eq!(
        (apply.exit_code(), column(&site.json(&["jobs"]), "status")),
        (1, vec!["canceled".into()])
    );
    assert_contains(&site.read("apply.log"), "Gracefully shutting down");
    let left = json!([{"address": "module.m.terraform_data.slow", "action": "replace"}]);
    assert_eq!(site.json(&["stack", "plan", "one.json"])["changes"], left);
}

/// Lists of one-key maps, bare references, `desc`, and values that come from the environment.
fn a_stack_written_as_an_ansible_tasks_arguments_applies(tool: &str) {
    let mut site = site_with(tool, "");
    let stack = r#"
project_path: "generated"
terraform_version: ">= 1.0"
provider_upgrade: true
providers:
  - name: hashicorp/tls
    version: "~> 4.0"
    arguments:
      - proxy: {from_env: "var.use_proxy"}
modules:
  - title: "make_network"
    source: "./modules/network"
    arguments:
      - zones: ["north"]
      - tags: {}
  - title: "make_apps"
    source: "./modules/app"
    count: 2
    arguments:
      - name: {ref: '"app${count.index}"'}
      - subnets: "module.make_network.subnets"
      - password: "var.account_secret"
input_variables:
  - name: use_proxy
    desc: "Whether to use one"
  - name: account_secret
    desc: "Who pays"
outputs:
  urls: "module.make_apps[*].url"
state: present
"#;
    site.run_with_input(&["stack", "render", "-"], stack)
        .expect(0, "generated/main.tf.json");
    site.env.extend([
        ("TF_VAR_use_proxy".into(), "false".into()),
        ("TF_VAR_account_secret".into(), PASSWORD.into()),
    ]);
    let report = site
        .run_with_input(&["stack", "apply", "-", "--yes", "--json"], stack)
        .expect(0, "")
        .json();
    let urls = [
        "https://app0.subnet-north.example.com",
        "https://app1.subnet-north.example.com",
    ];
    assert_eq!(report["outputs"], json!({"urls": urls}));
}

fn a_secret_among_a_machines_settings_is_refused_and_never_put_on_record(tool: &str) {
    let site = site_with(tool, "[types.note]\ncommand = [\"printenv\", \"HOSTGATE_VAR_URL\"]");
    let stack = site.read("site.yml");
    let apply = |output: &str| {
        let vars = format!("{{url: 'module.app[\"blue\"].{output}'}}");
        site.write(
            "site.yml",
            &format!("{stack}hosts: [{{type: note, address: 127.0.0.2, vars: {vars}}}]"),
        );
        site.run(&["stack", "apply", "site.yml", "--yes"])
    };
    apply("database").expect(1, "Entry 1 of hosts has a sensitive value in `vars`");
    // OpenTofu finds out only once the value is known, and so has a state by then.
    let holders = files_holding(&site, &["{word}"]);
    assert!(
        holders
            .iter()
            .all(|name| name.starts_with("work/site/terraform.tfstate")),
        "{holders:?}"
    );
    apply("url").expect(0, "127.0.0.2 | https://blue.subnet-north.example.com");

    site.write(
        "site.yml",
        &format!("{stack}hosts: [{{type: note, address: 127.0.0.2, name: var.db_password}}]"),
    );
    let ran = site
        .run(&["stack", "apply", "site.yml", "--yes", "--json"])
        .expect(1, "a sensitive value in `name`");
    assert!(!format!("{ran:?}").contains("{word}"), "{ran:#?}");
}

fn a_resource_that_only_moves_is_in_the_summary(tool: &str) {
    let site = site_with(tool, "");
    one_module(&site, "resource \"terraform_data\" \"old\" {}", json!({}), json!({}));
    site.json(&["stack", "apply", "one.json", "--yes"]);
    let moved = "moved {\nfrom = terraform_data.old\nto = terraform_data.new\n}";
    site.write(
        "m/main.tf",
        &format!("resource \"terraform_data\" \"new\" {{}}\n{moved}"),
    );
    site.run(&["stack", "plan", "one.json"]).expect(0, "plan: 1 to move");
}

fn the_tools_own_error_names_the_module_and_the_key(tool: &str) {
    let site = site_with(tool, "");
    one_module(
        &site,
        "variable \"zone\" { default = 1 }",
        json!({}),
        json!({"zoen": 2}),
    );
    site.run(&["stack", "plan", "one.json"]).expect(1, "failed");
    let reason = column(&site.json(&["jobs"]), "reason").remove(0);
    assert_contains(&reason, "in module.m: ");
    assert_contains(&reason, "\"zoen\"");
}
