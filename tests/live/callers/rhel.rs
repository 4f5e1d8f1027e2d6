//! The snippets with `tls = true`, on a machine whose trust bundle takes only CAs.

use std::process::Command;

use serde_json::json;

use super::snippets::with_token_built_in;
use super::{Gate, Scheme, onboard};
use crate::programs::{installed, make_ssh_key, powershell, run, source};

/// Returns the command that runs its arguments on the machine, and the machine's host key.
fn machine(gate: &Gate) -> (Command, String) {
    let key = make_ssh_key(&gate.site, "keys/ssh_host_ed25519_key");
    let make_ca = "req -x509 -newkey ed25519 -noenc -subj /CN=Site -keyout site-ca.key -out site-ca.pem";
    run(gate.program("openssl").args(make_ca.split(' '))).expect(0, "");

    let mut command = gate.program("sh");
    command.arg(source("tests/live/callers/rhel-machine"));
    (command, key)
}

fn first_boot(gate: &Gate, user_data: &str) -> (Command, String) {
    let (mut command, key) = machine(gate);
    command.env("PYTHONPATH", installed("cloud-init/usr/lib/python3/dist-packages"));
    command
        .arg(installed("cloud-init/bin/python"))
        .arg(source("tests/live/callers/first_boot.py"));
    command.arg(gate.site.write("user-data", user_data));
    (command, key)
}

#[test]
fn in_a_mount_namespace_cloud_init_gets_through_and_leaves_the_trust_bundle_alone() {
    let gate = Gate::open(Scheme::Https, &[]);
    let (mut boot, key) = first_boot(&gate, &with_token_built_in(&gate, "cloud-init"));

    let booted = run(&mut boot).expect(0, "hostgate took the call");
    assert!(!format!("{booted:?}").contains(&gate.token));
    assert_eq!(gate.site.read("bundle-before.pem"), gate.site.read("site-ca.pem"));
    assert_eq!(gate.site.read("bundle.pem"), gate.site.read("site-ca.pem"));

    let callback = onboard(&gate.site, "127.0.0.1");
    assert_eq!(callback["source"], "phone-home");
    assert_eq!(callback["ssh_host_keys"], json!([key]));
    assert_eq!(callback["reported_name"], "web1.example.com");
    assert_eq!(callback["instance_id"], "i-0123");
}

#[test]
fn in_a_mount_namespace_cloud_init_sends_nothing_to_a_listener_with_another_certificate() {
    let ours = Gate::open(Scheme::Https, &[]);
    let other = Gate::open(Scheme::Https, &[]);
    let misdirected = with_token_built_in(&ours, "cloud-init").replace(&ours.server.url[8..], &other.server.url[8..]);

    run(&mut first_boot(&ours, &misdirected).0).expect(1, "CERTIFICATE_VERIFY_FAILED");
    assert_eq!(
        other.site.json(&["callbacks", "--refused"]),
        json!([]),
        "the token was never sent"
    );
}

#[test]
fn in_a_mount_namespace_the_scripts_need_nothing_from_the_trust_bundle() {
    let gate = Gate::open(Scheme::Https, &[]);
    let mut curl = gate.program("sh");
    curl.arg(gate.site.write("call.sh", &with_token_built_in(&gate, "curl")));

    for script in [curl, powershell(&gate.site, &with_token_built_in(&gate, "powershell"))] {
        let _ = std::fs::remove_dir_all(gate.site.path("keys"));
        let (mut command, _) = machine(&gate);
        command.envs(script.get_envs().filter_map(|(name, value)| Some((name, value?))));
        run(command.arg(script.get_program()).args(script.get_args())).expect(0, "pending");
    }
    assert_eq!(onboard(&gate.site, "127.0.0.1")["calls"], 2);
}
