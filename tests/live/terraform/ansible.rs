//! `hostgate stack tasks`, in a user's own play.

use serde_json::json;

use super::{PASSWORD, site_with, state_of};
use crate::programs::{program, run, source};
use crate::support::site::{Ran, Site};
use crate::support::terminal::Terminal;

fn site() -> Site {
    let mut site = site_with("tofu", "");
    site.env.insert("PWD".into(), site.root().display().to_string());
    site.write("hostgate-stack.yml", &site.run(&["stack", "tasks"]).expect(0, "").out);
    site
}

fn play(site: &Site, plays: serde_json::Value, args: &[&str]) -> Ran {
    let ran = run(program(site, "ansible-playbook")
        .arg(site.write("play.yml", &plays.to_string()))
        .args(args));
    assert!(!format!("{ran:?}").contains("s3cret"), "{ran:#?}");
    ran
}

fn network(zone: &str) -> serde_json::Value {
    let module = json!({"title": "net", "source": "./modules/network", "arguments": {"zones": [zone], "tags": {}}});
    json!({"project_path": "work", "input_variables": {"password": "s3cret"}, "modules": [module]})
}

#[test]
fn the_example_takes_its_password_from_a_prompt() {
    let mut site = site();
    site.program = crate::programs::installed("ansible/bin/ansible-playbook")
        .display()
        .to_string();
    let mut terminal = Terminal::open(&site, &["own-play.yml"]);
    terminal.see("The database's password").press(&format!("{PASSWORD}\r"));
    assert_eq!(terminal.see("https://blue.subnet-north.example.com").exit_code(), 0);
    assert_eq!(
        state_of(&site, "work/apps")["outputs"]["database"]["value"]["password"],
        PASSWORD
    );
}

#[test]
fn as_a_role_in_a_play_for_other_machines_it_runs_once_and_here() {
    let site = site();
    site.write("roles/stack/tasks/main.yml", &site.read("hostgate-stack.yml"));
    let role = json!({"include_role": {"name": "stack"}, "vars": {"stack": network("{{ item }}")}, "loop": ["north"]});
    let show = json!({"debug": {"msg": "{{ inventory_hostname }} has {{ stack_results[0].job }}"}});
    let plays = json!([{"hosts": "all", "gather_facts": false, "become": true, "tasks": [role, show]}]);

    play(&site, plays, &["-v", "-i", "127.6.0.1,127.6.0.2"]).expect(0, "127.6.0.2 has local:1");
    assert_eq!(site.json(&["jobs"]).as_array().unwrap().len(), 1);
}

#[test]
fn an_unknown_variable_is_named_and_so_are_the_module_and_key_of_a_slip() {
    let site = site();
    for vars in [
        json!({"stack": network("{{ zone }}")}),
        json!({"stacks": [network("{{ zone }}")]}),
    ] {
        let plays = json!([{"import_playbook": source("assets/stack.yml"), "vars": vars}]);
        play(&site, plays, &[]).expect(2, "cannot be filled in: 'zone' is undefined");
    }

    let task = json!({"import_tasks": "hostgate-stack.yml", "vars": {"stack": network("north-${var.env}")}});
    play(
        &site,
        json!([{"hosts": "localhost", "gather_facts": false, "tasks": [task]}]),
        &[],
    )
    .expect(2, "(at modules.net.arguments.zones[0])");
    assert!(!site.path("work").exists());
}
