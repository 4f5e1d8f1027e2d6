//! Printed callers. Those for curl are run here; PowerShell and cloud-init themselves run in the live suite.

use std::process::Command;

use serde_json::{Value, json};

use super::*;
use crate::support::site::finish;

const ODD_TYPE: &str = "it's \"é\" $HOME `id` 100% \\ & @URL@";
const ODD_PASSWORD: &str = "p'\"\\$(id) %n:@/é";

fn odd_gate(listener: &str) -> Gate {
    let gate = Gate::with_listener(&format!(
        "{listener}\n[types.{}]\ncommand = [\"true\"]",
        json!(ODD_TYPE)
    ));
    gate.adopt("image", ODD_PASSWORD);
    gate
}

fn odd_snippet(gate: &Gate, kind: &str) -> String {
    gate.site
        .run_with_input(&["snippet", kind, "--type", ODD_TYPE, "--token-stdin"], ODD_PASSWORD)
        .expect(0, "")
        .out
}

/// Runs a script with a `curl` that notes its arguments in the site's `argv`.
fn run_script(site: &Site, script: &str, token: &str) -> Ran {
    let path = &site.env["PATH"];
    site.write(
        "bin/curl",
        &format!("#!/bin/sh\necho \"$@\" >>argv\nPATH='{path}' exec curl \"$@\"\n"),
    );
    let mut shell = Command::new("sh");
    shell
        .arg("-s")
        .env_clear()
        .env("PATH", format!("bin:{path}:/usr/sbin:/sbin"))
        .env("HOSTGATE_TOKEN", token);
    finish(shell.current_dir(site.root()), script)
}

#[test]
#[cfg(unix)]
fn the_curl_script_and_the_unit_deliver_awkward_values_with_no_secret_in_an_argument() {
    let gate = odd_gate("tls = true");
    let unit = odd_snippet(&gate, "systemd");
    let lines = unit.lines().filter_map(|line| line.strip_prefix("StandardInputText="));
    let fed: String = lines
        .map(|line| line.replace("%%", "%").replace(r"\x5c", r"\") + "\n")
        .collect();
    for script in [odd_snippet(&gate, "curl"), fed] {
        run_script(&gate.site, &script, "").expect(0, r#"{"id":"1","state":"pending"}"#);
    }
    assert_fields(
        &gate.site.callback("1"),
        json!({"server_type": ODD_TYPE, "token": "image", "calls": 2}),
    );
    let arguments = gate.site.read("argv");
    assert!(
        arguments.contains("--cacert") && !arguments.contains("(id)"),
        "{arguments}"
    );
}

#[test]
#[cfg(unix)]
fn with_no_token_built_in_the_script_reads_it_from_the_environment() {
    let gate = Gate::open();
    let script = gate
        .site
        .run(&["snippet", "curl"])
        .expect(0, "only this machine can reach")
        .out;
    assert_contains(&run_script(&gate.site, &script, "").err, "HOSTGATE_TOKEN");
    run_script(&gate.site, &script, "wrong").expect(1, "the token is not known");
    run_script(&gate.site, &script, &gate.token).expect(0, "pending");
    assert_eq!(
        column(&gate.site.json(&["callbacks", "--refused"]), "count"),
        ["1"],
        "a refusal is not retried"
    );
    gate.site
        .run(&["snippet", "cloud-init"])
        .expect(0, "replace ${HOSTGATE_TOKEN}");
}

#[test]
#[cfg(unix)]
fn the_script_sends_nothing_to_a_listener_with_another_certificate() {
    let (ours, other) = (Gate::with_listener("tls = true"), Gate::with_listener("tls = true"));
    let script = ours.site.run(&["snippet", "curl", "--url", &other.server.url]).out;
    run_script(&ours.site, &script, &other.token).expect(1, "curl: (");
    assert!(other.records().is_empty());
}

#[test]
fn over_plain_http_the_user_data_holds_a_working_url_for_phone_home() {
    let gate = odd_gate("");
    let text = odd_snippet(&gate, "cloud-init");
    assert!(text.starts_with("#cloud-config\n"));
    let data: Value = serde_saphyr::from_str(&text).unwrap();
    let id = taken(send(client_at(IP).post(data["phone_home"]["url"].as_str().unwrap())));
    assert_fields(
        &gate.site.callback(&id),
        json!({"server_type": ODD_TYPE, "token": "image"}),
    );
}

#[test]
fn with_a_generated_certificate_the_user_data_holds_a_working_url_and_leaves_the_machines_cas_alone() {
    let gate = odd_gate("tls = true");
    let text = odd_snippet(&gate, "cloud-init");
    assert!(text.starts_with("#cloud-config\n"));
    let data: Value = serde_saphyr::from_str(&text).unwrap();
    assert_eq!(
        Vec::from_iter(data.as_object().unwrap().keys()),
        ["runcmd", "write_files"]
    );
    assert_eq!(data["write_files"][0]["permissions"], "0600");

    let script = data["write_files"][0]["content"].as_str().unwrap();
    assert_contains(
        script,
        gate.site.json(&["status"])["listener"]["generated_certificate"]
            .as_str()
            .unwrap(),
    );
    let url = script.split('"').find(|text| text.starts_with("https://")).unwrap();
    let id = taken(send(client_at(IP).post(url)));
    assert_fields(
        &gate.site.callback(&id),
        json!({"server_type": ODD_TYPE, "token": "image"}),
    );
}

#[test]
fn the_token_is_all_that_envsubst_or_terraform_would_fill_in_in_the_user_data() {
    let variable = regex::Regex::new(r"[$%]\{[^}]*\}|\$\w+").unwrap();
    for listener in ["", "tls = true"] {
        let text = odd_gate(listener)
            .site
            .run(&["snippet", "cloud-init", "--type", ODD_TYPE])
            .expect(0, "")
            .out;
        assert_eq!(
            Vec::from_iter(variable.find_iter(&text).map(|found| found.as_str())),
            ["${HOSTGATE_TOKEN}"]
        );
    }
}

#[test]
#[cfg(unix)]
fn the_script_takes_a_token_with_its_files_line_ends_and_names_a_second_line() {
    let gate = Gate::open();
    let script = gate.site.run(&["snippet", "curl"]).expect(0, "").out;
    run_script(&gate.site, &script, &format!("\r\n{}\r\n\r\n", gate.token)).expect(0, "pending");
    run_script(&gate.site, &script, &format!("{}\n# rack 7", gate.token)).expect(1, "more than one line");
}

#[test]
fn the_powershell_script_is_ascii_and_pins_the_certificate() {
    let gate = odd_gate("tls = true");
    let (script, status) = (odd_snippet(&gate, "powershell"), gate.site.json(&["status"]));
    assert!(script.is_ascii());
    assert_contains(
        &script,
        &format!(
            "$fingerprint = '{}'",
            status["listener"]["fingerprint"].as_str().unwrap()
        ),
    );
    assert_contains(&script, r#"$token = 'p''"\$(id) %n:@/' + [char] 233 + ''"#);
}

#[test]
fn with_no_engine_running_the_url_comes_from_the_config_and_the_certificate_from_its_last_run() {
    let site = Site::new(TYPES);
    site.run(&["snippet", "curl"]).expect(1, "give --url");
    site.edit_config("127.0.0.1:0", "127.0.0.1:8470");
    assert_eq!(site.json(&["snippet", "curl"])["url"], "http://127.0.0.1:8470");

    site.configure("tls = true\npublic_url = \"gate.example.com:8470\"");
    site.run(&["snippet", "curl"]).expect(1, "run `hostgate serve` once");
    let server = site.serve();
    let live = site
        .run(&["snippet", "curl"])
        .expect(0, "url='https://gate.example.com:8470'")
        .expect(0, "BEGIN CERT");
    drop(server);
    assert_eq!(site.run(&["snippet", "curl"]).out, live.out);
    assert!(!live.out.contains("PRIVATE"));
}

#[test]
fn a_listener_that_has_yet_to_be_restarted_gets_no_token_in_clear() {
    let site = Site::new(TYPES);
    let server = site.serve();
    assert!(
        !site
            .run(&["snippet", "curl"])
            .expect(0, "http://")
            .err
            .contains("restart")
    );

    site.edit_config("127.0.0.1:0", "127.0.0.2:0");
    site.run(&["snippet", "curl"])
        .expect(0, "http://127.0.0.1")
        .expect(0, "restart hostgate first");

    site.configure("tls = true");
    let refused = site.run_with_input(&["snippet", "cloud-init", "--token-stdin"], "a-long-enough-secret");
    assert_eq!(refused.expect(1, "still speaks plain HTTP").out, "");

    drop(server);
    let _server = site.serve();
    site.run(&["snippet", "curl"]).expect(0, "https://");
}

#[test]
fn a_snippet_that_could_not_work_is_not_printed() {
    let gate = Gate::with_listener("tls = true");
    gate.site
        .run(&["snippet", "curl", "--type", "RHLE"])
        .expect(1, "did you mean RHEL?");
    gate.site
        .run(&["snippet", "cloud-init", "--url", "other.example.com"])
        .expect(2, "not made for other.example.com");
    gate.site
        .run_with_input(&["snippet", "curl", "--token-stdin"], "a\u{1b}b")
        .expect(2, "control character");
}
