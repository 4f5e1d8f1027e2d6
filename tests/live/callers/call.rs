//! `hostgate call`, on loopback and from a machine with no default route.

use std::process::Command;

use serde_json::json;

use super::snippets::snippet;
use super::{Gate, MAC, Scheme, TYPES, onboard};
use crate::programs::{Daemon, powershell, program, run};
use crate::support::site::Site;
use crate::support::{column, eventually};

fn write_ini(site: &Site, url: &str, more: &str) {
    site.write(
        "provision.ini",
        &format!("[provision]\nhostname={url}\nserver_type=RHEL\n{more}\n"),
    );
}

#[test]
fn call_waits_for_the_outcome_and_then_removes_its_credentials() {
    for scheme in [Scheme::Http, Scheme::Https] {
        let gate = Gate::open(scheme, &[]);
        write_ini(
            &gate.site,
            &gate.server.url,
            &format!("username=image\npassword={}", gate.token),
        );
        let mut call = gate
            .site
            .command(&["call", "--ini", "provision.ini", "--wait", "--remove-ini"]);
        if scheme == Scheme::Https {
            call.args(["--fingerprint", &gate.listener_status("fingerprint")]);
        }
        let mut waiting = Daemon::start(&gate.site, &mut call, "caller.log");

        onboard(&gate.site, "127.0.0.1");
        assert_eq!(waiting.exit_code(), 0, "{}", gate.site.read("caller.log"));
        assert!(!gate.site.path("provision.ini").exists());
    }
}

/// A network of its own, with no route to any other.
struct Namespace(String);

fn ip(words: &str) {
    run(Command::new("ip").args(words.split(' '))).expect(0, "");
}

impl Namespace {
    fn new(role: &str) -> Self {
        let name = format!("hostgate-{role}-{}", std::process::id());
        ip(&format!("netns add {name}"));
        Self(name)
    }

    fn ip(&self, words: &str) {
        ip(&format!("-netns {} {words}", self.0));
    }

    /// The same command, run in here.
    fn inside(&self, command: &Command) -> Command {
        let mut moved = Command::new("ip");
        moved
            .args(["netns", "exec", &self.0])
            .arg(command.get_program())
            .args(command.get_args())
            .env_clear();
        moved.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        moved.current_dir(command.get_current_dir().unwrap());
        moved
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        run(Command::new("ip").args(["netns", "delete", &self.0]));
    }
}

#[test]
fn in_a_network_namespace_with_no_default_route_callers_report_the_interface_that_reaches_the_listener() {
    let (gate, machine) = (Namespace::new("gate"), Namespace::new("machine"));
    // The machine's first interfaces lead nowhere.
    machine.ip("link add eth0 type veth peer name eth1");
    machine.ip(&format!(
        "link add eth2 address {MAC} type veth peer name eth0 netns {}",
        gate.0
    ));
    for (host, device, address) in [
        (&machine, "eth0", "10.77.9.2/24"),
        (&machine, "eth2", "10.77.0.2/24"),
        (&gate, "eth0", "10.77.0.1/24"),
    ] {
        host.ip(&format!("address add {address} dev {device}"));
        host.ip(&format!("link set {device} up"));
    }
    let site = Site::new(&format!("tls = true\n{TYPES}"));
    site.edit_config("127.0.0.1:0", "10.77.0.1:8470");
    let token = site.token(&["image"]);
    let _server = Daemon::start(&site, &mut gate.inside(&site.command(&["serve"])), "serve.log");
    eventually(|| site.listener().ok_or_else(|| site.read("serve.log")));

    let fingerprint = site.json(&["status"])["listener"]["fingerprint"]
        .as_str()
        .unwrap()
        .to_owned();
    write_ini(
        &site,
        "10.77.0.1:8470",
        &format!("token={token}\nfingerprint={fingerprint}"),
    );
    let (call, mut curl) = (site.command(&["call", "--ini", "provision.ini"]), program(&site, "sh"));
    curl.arg(site.write("call.sh", &snippet(&site, "curl")));
    for caller in [call, curl, powershell(&site, &snippet(&site, "powershell"))] {
        run(machine.inside(&caller).env("HOSTGATE_TOKEN", &token)).expect(0, "pending");
    }

    assert_eq!(
        column(&site.json(&["callbacks"]), "calls"),
        ["3"],
        "all three make the same claims"
    );
    let callback = onboard(&site, "10.77.0.2");
    assert_eq!((&callback["mac"], &callback["ip_claimed"]), (&json!(MAC), &json!(true)));
}
