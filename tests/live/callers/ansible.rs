//! The awx.awx collection that existing images hold, and the relay playbook.

use std::process::Command;

use serde_json::json;

use super::{Gate, MAC, Scheme, onboard, pending};
use crate::programs::{Daemon, run, source};
use crate::support::{assert_contains, column};

fn collection(gate: &Gate, login: &[(&str, &str)]) -> Command {
    playbook(gate, login, "launch.yml")
}

fn playbook(gate: &Gate, login: &[(&str, &str)], name: &str) -> Command {
    let mut command = gate.program("ansible-playbook");
    // Images name a bare host, and the collection adds https://.
    command
        .env("CONTROLLER_HOST", gate.server.url.trim_start_matches("https://"))
        .envs(login.iter().copied());
    command.arg(source("tests/live/callers").join(name));
    command
}

#[test]
fn the_collection_calls_with_the_password_that_images_already_hold() {
    let (gate, password) = (Gate::open(Scheme::Https, &[]), "a%b#c;d: e");
    gate.site
        .run_with_input(&["token", "create", "provisioner", "--from-stdin"], password)
        .expect(0, "");
    let login = |password| {
        [
            ("CONTROLLER_USERNAME", "provisioner"),
            ("CONTROLLER_PASSWORD", password),
        ]
    };

    run(&mut collection(&gate, &login("wrong"))).expect(2, "401");
    assert_eq!(gate.site.json(&["callbacks"]), json!([]));

    let ran = run(&mut collection(&gate, &login(password))).expect(0, "changed=1");
    assert!(!ran.err.contains("collection version"), "{}", ran.err);
    let callback = onboard(&gate.site, "127.0.0.1");
    assert_eq!(
        (&callback["mac"], &callback["token"]),
        (&json!(MAC), &json!("provisioner"))
    );
}

#[test]
fn the_collection_calls_with_a_token_under_the_gateways_prefix() {
    let gate = Gate::open(Scheme::Https, &[]);
    let prefix = ("CONTROLLER_OPTIONAL_API_URLPATTERN_PREFIX", "/api/controller/");
    let login = [("CONTROLLER_OAUTH_TOKEN", gate.token.as_str()), prefix];

    run(&mut collection(&gate, &login)).expect(0, "changed=1");
    onboard(&gate.site, "127.0.0.1");

    gate.site.json(&["token", "revoke", "image"]);
    run(&mut collection(&gate, &login)).expect(2, "/api/controller/v2/job_templates/");
}

#[test]
fn the_collection_waits_for_the_operators_decision() {
    for (decision, code, recap) in [("approve", 0, "failed=0"), ("deny", 2, "failed=1")] {
        let gate = Gate::open(Scheme::Https, &[]);
        let mut command = collection(&gate, &[("CONTROLLER_OAUTH_TOKEN", &gate.token)]);
        let mut waiting = Daemon::start(&gate.site, command.args(["--extra-vars", "wait=true"]), "caller.log");

        gate.site.json(&[decision, pending(&gate.site)["id"].as_str().unwrap()]);
        assert_eq!(waiting.exit_code(), code, "{}", gate.site.read("caller.log"));
        assert_contains(&gate.site.read("caller.log"), recap);
    }
}

#[test]
fn each_module_that_launches_makes_a_record_with_all_of_its_options() {
    let gate = Gate::open(Scheme::Https, &["--auto-approve"]);
    let login = [
        ("CONTROLLER_USERNAME", "image"),
        ("CONTROLLER_PASSWORD", gate.token.as_str()),
    ];

    run(&mut playbook(&gate, &login, "options.yml")).expect(0, "ok=5");
    let macs = [1, 2, 3, 4].map(|machine| format!("52:54:00:00:00:0{machine}"));
    assert_eq!(column(&gate.site.json(&["callbacks", "--all"]), "mac"), macs);
}

#[test]
fn the_relay_playbook_hands_over_the_machines_own_address() {
    for scheme in [Scheme::Http, Scheme::Https] {
        let gate = Gate::open(scheme, &["--relay"]);
        let variables = json!({"server_type": "RHEL", "ipaddress": "127.1.0.9", "macaddress": MAC});
        let mut relay = gate.program("ansible-playbook");
        relay
            .arg(source("assets/relay.yml"))
            .args(["-vv", "--extra-vars", &variables.to_string()]);
        relay
            .env("HOSTGATE_URL", &gate.server.url)
            .env("HOSTGATE_TOKEN", &gate.token);
        if scheme == Scheme::Https {
            relay.env("HOSTGATE_CA_FILE", gate.certificate_file());
        }

        assert!(!format!("{:?}", run(&mut relay).expect(0, "ok=1")).contains(&gate.token));
        assert_eq!(onboard(&gate.site, "127.1.0.9")["mac"], MAC);
    }
}
