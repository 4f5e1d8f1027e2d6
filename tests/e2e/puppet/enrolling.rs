//! A `puppet` type's job, with a script in the place of ansible-playbook.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::puppet::{Asks, FakeCa, ROLE, Request, leaks, mint, queued};
use crate::support::site::{Ran, Site};
use crate::support::{assert_contains, eventually, wait_until};

/// Reports the machine's file `report`, leaves there what the second run was given, and waits while `hold` exists.
const ANSIBLE: &str = r#"#!/bin/sh
echo "$@ [$PSK]" >>argv
if [ "$ANSIBLE_RUN_TAGS" = install ]; then
    report=$(cat "$MACHINE/report")
else
    cp "$7" "$MACHINE/playbook"
    printf %s "$HOSTGATE_PUPPET" >"$MACHINE/settings"
    printf %s "$HOSTGATE_PUPPET_ATTRIBUTES" >"$MACHINE/attributes"
    while [ -e "$MACHINE/hold" ]; do sleep 0.05; done
fi
counts='{"ok": 1, "changed": 0, "failures": 0, "unreachable": 0}'
printf '{"counts": %s, "report": %s}' "$counts" "${report:-null}" >"$HOSTGATE_EVENTS"
"#;
const PROVISION: [&str; 5] = ["provision", "--type", "web", "--host", "127.0.0.1"];

struct Scene {
    ca: FakeCa,
    site: Site,
    machine: Site,
}

impl Scene {
    fn new(agent_keys: &str) -> Self {
        let (ca, machine) = (FakeCa::start(), Site::without_config());
        let mut site = ca.site(&format!("sign_tokens = true\n[types.web.puppet]\n{agent_keys}"));
        site.write("bin/ansible-playbook", ANSIBLE);
        site.env.insert(
            "PATH".into(),
            format!("{}:{}", site.path("bin").display(), site.env["PATH"]),
        );
        site.env.insert("MACHINE".into(), machine.root().display().to_string());
        let scene = Self { ca, site, machine };
        scene.report(json!({}));
        scene
    }

    /// The machine reports as a new one called web1.test would, but for `changes`.
    fn report(&self, changes: Value) {
        let mut report =
            json!({"certname": "web1.test", "has_key": false, "has_certificate": false, "fingerprint": ""});
        report
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        self.machine
            .write("report", &Value::from(report.to_string()).to_string());
    }

    fn provision(&self, more: &[&str]) -> Ran {
        self.site.run(&[&PROVISION, more].concat())
    }

    fn given(&self, file: &str) -> Value {
        eventually(|| serde_json::from_str(self.machine.read(file).trim_start_matches('-')).map_err(|e| e.to_string()))
    }

    fn password(&self) -> Option<String> {
        self.given("attributes")["custom_attributes"]["challengePassword"]
            .as_str()
            .map(String::from)
    }
}

#[test]
fn with_no_engine_running_a_provision_signs_its_own_request_and_no_other() {
    let scene = Scene::new("");
    let Scene { ca, site, machine } = &scene;
    machine.write("hold", "");
    ca.submit(Request::with_password("other.test", &mint(site, "other.test")));
    let mut provision = site.command(&PROVISION).stdout(Stdio::null()).spawn().unwrap();
    ca.submit(Request::with_password("web1.test", &scene.password().unwrap()));
    wait_until("it is signed", || ca.has_signed("web1.test"));
    std::fs::remove_file(machine.path("hold")).unwrap();

    assert!(provision.wait().unwrap().success());
    assert!(!ca.has_signed("other.test"));
    assert_eq!(leaks(site.root()), "");
}

#[test]
fn a_machine_that_calls_in_is_enrolled_with_the_provisioners_defaults() {
    let scene = Scene::new("");
    let Scene { ca, site, machine } = &scene;
    let (token, server) = (site.token(&["rack"]), site.serve());
    site.run(&["approve", &server.call(&token, "web", 1), "--wait"])
        .expect(0, "");

    let (settings, port) = (scene.given("settings"), ca.port.to_string());
    let saved =
        json!({"certname": "web1.test", "server": "localhost", "serverport": port, "environment": "production"});
    assert_eq!(settings["saved"], saved);
    assert_eq!(
        ["use_sudo", "open_source", "timeout"].map(|key| settings[key].to_string()),
        ["true", "true", "300"]
    );
    assert_contains(&machine.read("playbook"), "job on Linux");
    ca.submit(Request::with_password("web1.test", &scene.password().unwrap()));
    wait_until("it is signed", || ca.has_signed("web1.test"));
}

#[test]
fn an_orders_variables_and_connection_set_what_differs_between_machines() {
    let scene = Scene::new("extension_requests = { pp_role = \"web\", pp_zone = 2 }");
    let given = [
        "--var",
        "pp_role={{ 6*7 }}: \"db\"",
        "--var",
        "puppet_environment=staging",
        "--connection",
        "winrm",
    ];
    scene.provision(&given).expect(0, "done");
    assert_eq!(
        scene.given("attributes")["extension_requests"],
        json!({"pp_role": "{{ 6*7 }}: \"db\"", "pp_zone": "2"})
    );
    assert_eq!(scene.given("settings")["saved"]["environment"], "staging");
    assert_contains(&scene.machine.read("playbook"), "job on Windows");
    scene
        .provision(&["--var", "puppet_certname=a b"])
        .expect(2, "is not a certname");
}

#[test]
fn a_rebuilt_machine_fails_with_the_command_that_frees_its_name_and_passes_after_it() {
    let scene = Scene::new("");
    let Scene { ca, site, machine } = &scene;
    ca.admit("web1.test");
    let row = scene.provision(&["--json"]).expect(1, "").json();
    assert_contains(row["reason"].as_str().unwrap(), "already has a signed certificate");
    assert_contains(row["reason"].as_str().unwrap(), "`hostgate puppet clean web1.test`");
    assert!(ca.has_signed("web1.test") && machine.read("attributes").is_empty());

    site.run(&["puppet", "clean", "web1.test", "--yes"]).expect(0, "");
    site.run(&["relaunch", row["jobs"][0].as_str().unwrap(), "--wait"])
        .expect(0, "");
    assert!(scene.password().is_some());
}

#[test]
fn a_machine_whose_keys_came_with_the_command_is_not_told_to_relaunch() {
    let mut scene = Scene::new("");
    scene.site.env.insert("PASSWORD".into(), "planted".into());
    scene.ca.admit("web1.test");
    let login = ["--connection", "winrm", "--password", "env:PASSWORD"];
    scene.provision(&login).expect(
        1,
        "`hostgate puppet clean web1.test`, and then run `hostgate provision` again",
    );

    scene.site.run(&["puppet", "clean", "web1.test", "--yes"]).expect(0, "");
    scene.provision(&login).expect(0, "done");
}

#[test]
fn a_request_or_certificate_that_lacks_the_role_asked_for_fails_the_job() {
    let scene = Scene::new("");
    let sent = scene.ca.submit(Request::new(
        "web1.test",
        Asks {
            extensions: &[(ROLE, "web")],
            ..Asks::default()
        },
    ));
    scene.report(json!({"has_key": true, "fingerprint": sent}));
    let refused = scene.provision(&["--var", "pp_role=db"]);
    refused
        .expect(1, "the waiting request of web1.test has pp_role `web`, not `db`")
        .expect(1, "deny it in the queue");
    assert_eq!(scene.machine.read("settings"), "", "the agent is not run");
    scene.provision(&["--var", "pp_role=web"]).expect(0, "already waits");

    // The stand-in's certificates have no extensions.
    scene.ca.state().sign("web1.test");
    scene.report(json!({"has_key": true, "has_certificate": true}));
    let refused = scene.provision(&["--var", "pp_role=db"]);
    refused
        .expect(1, "the certificate of web1.test has no pp_role")
        .expect(1, "`hostgate puppet clean web1.test`");
}

#[test]
fn a_machine_gets_no_token_if_the_certificate_or_request_under_its_name_is_its_own() {
    let scene = Scene::new("");
    let sent = scene.ca.submit(Request::plain("web1.test"));
    queued(&scene.site, &sent);
    let report = |sent: &str| json!({"has_key": true, "fingerprint": sent});
    for other in ["", &Request::plain("web1.test").fingerprint()] {
        scene.report(report(other));
        scene
            .provision(&[])
            .expect(1, "held for another machine")
            .expect(1, &sent);
    }
    scene.report(report(&sent));
    scene.provision(&[]).expect(0, "already waits; approve it in the queue");
    assert_eq!(scene.password(), None);

    scene.ca.state().sign("web1.test");
    scene.report(json!({"has_key": true, "has_certificate": true}));
    scene.provision(&[]).expect(0, "gets no token");
    assert_eq!(scene.password(), None);

    scene.ca.state().certificates.get_mut("web1.test").unwrap().revoked = true;
    scene
        .provision(&[])
        .expect(1, "is revoked; run `hostgate puppet clean web1.test`");
}

#[test]
fn a_machine_gets_no_token_for_a_name_that_is_a_pattern_or_that_its_type_does_not_allow() {
    let scene = Scene::new("allow_certnames = [\"web*.test\"]");
    for (name, why) in [
        ("/web.*test/", "is not a certname"),
        ("db1.test", "fits none of the type's `allow_certnames`"),
    ] {
        scene.report(json!({"certname": name}));
        scene.provision(&[]).expect(1, why);
    }
    assert_eq!(scene.machine.read("attributes"), "");
}

#[test]
fn with_autosign_off_the_request_carries_only_the_types_own_password() {
    let scene = Scene::new("autosign = false");
    scene.provision(&[]).expect(0, "approve it in the queue");
    assert_eq!(scene.password(), None);

    let mut scene = Scene::new("autosign = false\nchallenge_password = \"env:PSK\"");
    scene.provision(&[]).expect(1, "the variable PSK is not set");
    scene.site.env.insert("PSK".into(), "planted".into());
    scene.provision(&[]).expect(0, "done");
    assert_eq!(scene.password().as_deref(), Some("planted"));
    assert!(!scene.site.read("argv").contains("planted") && !scene.machine.read("settings").contains("planted"));
}
