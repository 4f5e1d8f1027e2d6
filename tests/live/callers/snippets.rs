//! What `hostgate snippet` prints, given to the program that it is for.

use serde_json::json;

use super::{Gate, Scheme, onboard};
use crate::programs::{make_ssh_key, phone_home, powershell, run};
use crate::support::site::{Site, finish};

/// A snippet that reads its token on the machine.
pub fn snippet(site: &Site, kind: &str) -> String {
    site.run(&["snippet", kind, "--type", "RHEL"]).expect(0, "").out
}

pub fn with_token_built_in(gate: &Gate, kind: &str) -> String {
    gate.site
        .run_with_input(&["snippet", kind, "--type", "RHEL", "--token-stdin"], &gate.token)
        .expect(0, "")
        .out
}

/// The two that every machine has, and that need no root.
fn assert_sent_facts(callback: &serde_json::Value) {
    let facts = &callback["facts"];
    let own_name = gethostname::gethostname().into_string().unwrap();

    // A name that tells nothing counts as absent.
    assert_eq!(
        facts["hostname"].as_str(),
        Some(&*own_name).filter(|name| *name != "localhost")
    );
    assert!(facts["os"].as_str().is_some_and(|os| os.contains("Linux")), "{facts}");
}

fn each_gate() -> impl Iterator<Item = Gate> {
    [Scheme::Http, Scheme::Https]
        .into_iter()
        .map(|scheme| Gate::open(scheme, &[]))
}

#[test]
fn the_curl_snippet_passes_shellcheck_and_onboards() {
    for gate in each_gate() {
        let script = gate.site.write("call.sh", &snippet(&gate.site, "curl"));
        run(gate.program("shellcheck").arg(&script)).expect(0, "");

        run(gate.program("sh").arg(&script).env("HOSTGATE_TOKEN", "wrong")).expect(1, "401");
        run(gate.program("sh").arg(&script).env("HOSTGATE_TOKEN", &gate.token)).expect(0, "pending");
        assert_sent_facts(&onboard(&gate.site, "127.0.0.1"));
    }
}

#[test]
fn the_powershell_snippet_onboards() {
    for gate in each_gate() {
        run(&mut powershell(&gate.site, &with_token_built_in(&gate, "powershell"))).expect(0, "pending");
        assert_sent_facts(&onboard(&gate.site, "127.0.0.1"));
    }
}

#[test]
fn snippets_refuse_a_listener_with_another_certificate() {
    let (ours, other) = (Gate::open(Scheme::Https, &[]), Gate::open(Scheme::Https, &[]));
    let misdirected = |kind| with_token_built_in(&ours, kind).replace(&ours.server.url, &other.server.url);

    finish(&mut ours.program("sh"), &misdirected("curl")).expect(1, "certificate");
    run(&mut powershell(&ours.site, &misdirected("powershell"))).expect(1, "not trusted");
    assert_eq!(
        other.site.json(&["callbacks", "--refused"]),
        json!([]),
        "the token was never sent"
    );
}

#[test]
fn the_cloud_init_snippet_for_plain_http_fits_the_schema_and_sends_the_host_key() {
    let gate = Gate::open(Scheme::Http, &[]);
    let key = make_ssh_key(&gate.site, "keys/ssh_host_ed25519_key");

    run(&mut phone_home(&gate.site, &with_token_built_in(&gate, "cloud-init"))).expect(0, "");
    let callback = onboard(&gate.site, "127.0.0.1");
    assert_eq!(callback["ssh_host_keys"], json!([key]));
    assert_eq!(
        (&callback["reported_name"], &callback["instance_id"]),
        (&json!("web1.example.com"), &json!("i-0123"))
    );
}

#[test]
fn the_systemd_snippet_is_a_valid_unit_whose_script_onboards() {
    for gate in each_gate() {
        let unit = snippet(&gate.site, "systemd");
        let file = gate.site.path("hostgate-call.service");
        std::fs::write(&file, &unit).unwrap();
        let verified = run(gate.program("systemd-analyze").args(["verify", "--man=no"]).arg(file)).expect(0, "");
        assert!(!verified.err.contains("hostgate-call"), "{}", verified.err);

        // No unit is started on this machine, so the script is unescaped as systemd would do it.
        let lines = unit.lines().filter_map(|line| line.strip_prefix("StandardInputText="));
        let script: String = lines
            .map(|line| line.replace("%%", "%").replace(r"\x5c", r"\") + "\n")
            .collect();
        finish(gate.program("sh").arg("-s").env("HOSTGATE_TOKEN", &gate.token), &script).expect(0, "pending");
        onboard(&gate.site, "127.0.0.1");
    }
}
