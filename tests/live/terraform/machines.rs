//! Keys from `tls_private_key` take the real ansible-playbook through a bastion to a target, both real sshd.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{files_holding, site_with, state_of, with_both_tools};
use crate::programs::{Daemon, make_ssh_key, playbook_key, program, run, source, start_sshd};
use crate::support::ports::free_port;
use crate::support::site::Site;
use crate::support::{assert_contains, column};

with_both_tools!(
    one_apply_onboards_through_a_bastion_and_the_keys_are_in_no_argv_and_no_file_but_the_state,
    a_wrong_host_key_on_either_hop_is_refused_and_the_next_apply_tries_again,
    local_exec_can_call_provision_with_a_key_that_is_in_no_file,
);

const APPLY: [&str; 4] = ["stack", "apply", "machines.yml", "--yes"];
const FORMS: [&str; 3] = ["private_key_pem", "private_key_openssh", "private_key_pem_pkcs8"];

/// An sshd, with a home apart from hostgate's.
struct Machine {
    sshd: Option<Daemon>,
    home: Site,
}

impl Machine {
    fn log(&self) -> String {
        self.home.read("sshd.log")
    }
}

struct Lab {
    bastion: Machine,
    web: Machine,
    site: Site,
    /// The examples' variable `lab`.
    facts: Value,
}

impl Lab {
    fn new(tool: &str, number: u8) -> Self {
        let site = site_with(tool, &format!("[types.web]\n{}", playbook_key("wait.yml")));
        let [bastion, web] = [1, 2].map(|last| format!("127.6.{}.{last}", number * 2 + u8::from(tool == "tofu")));
        let port = free_port(&web);
        let user = run(program(&site, "id").arg("-un")).out;
        let mut facts = json!({"port": port.to_string(), "user": user.trim()});
        let only_to_web = format!("PermitOpen {web}:{port}\n");
        let [bastion, web] =
            [("bastion", &bastion, only_to_web.as_str()), ("web", &web, "")].map(|(name, ip, more)| {
                let home = Site::without_config();
                facts[name] = json!(ip);
                facts[format!("{name}_host_key")] = json!(make_ssh_key(&home, "keys/host"));
                facts[format!("{name}_file")] = json!(home.write("keys/login.pub", ""));
                Machine {
                    sshd: Some(start_sshd(&home, &format!("{ip}:{port}"), "keys/host", more)),
                    home,
                }
            });
        let mut lab = Self {
            bastion,
            web,
            site,
            facts,
        };
        lab.tell(lab.facts.clone());
        lab
    }

    fn tell(&mut self, facts: Value) {
        self.site.env.insert("TF_VAR_lab".into(), facts.to_string());
    }

    /// Starts the bastion again, with a new host key in this file.
    fn rebuild_bastion(&mut self, host_key: &str) {
        let [address, port] = ["bastion", "port"].map(|name| self.facts[name].as_str().unwrap());
        make_ssh_key(&self.bastion.home, host_key);
        self.bastion.sshd = None;
        self.bastion.sshd = Some(start_sshd(
            &self.bastion.home,
            &format!("{address}:{port}"),
            host_key,
            "",
        ));
    }

    /// A line for each time that the playbook ran on the target.
    fn arrivals(&self) -> Vec<String> {
        self.web.home.read("arrived").lines().map(str::to_owned).collect()
    }

    /// A line from near the end of each form of each key, where the private part is.
    fn key_lines(&self, folder: &str) -> Vec<String> {
        let state = state_of(&self.site, folder);
        let keys = state["resources"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|each| each["type"] == "tls_private_key");
        let texts = keys.flat_map(|key| FORMS.map(|form| key["instances"][0]["attributes"][form].as_str().unwrap()));
        texts
            .map(|text| text.lines().rfind(|line| line.len() >= 64).unwrap().to_owned())
            .collect()
    }

    fn assert_keys_are_only_in_the_state(&self, folder: &str) {
        let lines = self.key_lines(folder);
        // The heading would also give away a key in a form of hostgate's own.
        let words = Vec::from_iter(lines.iter().map(String::as_str).chain(["PRIVATE KEY"]));
        let mut holders = files_holding(&self.site, &words);
        holders.retain(|name| *name != format!("{folder}/terraform.tfstate.backup"));
        assert_eq!(holders, [format!("{folder}/terraform.tfstate")]);
    }
}

fn command_lines() -> impl Iterator<Item = String> {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.filter_map(|process| std::fs::read_to_string(process.path().join("cmdline")).ok())
}

fn one_apply_onboards_through_a_bastion_and_the_keys_are_in_no_argv_and_no_file_but_the_state(tool: &str) {
    let lab = Lab::new(tool, 1);
    let (site, mut seen) = (&lab.site, BTreeSet::new());
    let hold = lab.web.home.write("hold", "");
    let mut apply = Daemon::start(site, &mut site.command(&APPLY), "apply.log");
    while lab.arrivals().is_empty() {
        assert!(apply.0.try_wait().unwrap().is_none(), "{}", site.read("apply.log"));
        seen.extend(command_lines());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    seen.extend(command_lines());
    lab.assert_keys_are_only_in_the_state("machines.stack");
    std::fs::remove_file(hold).unwrap();
    assert_eq!(apply.exit_code(), 0, "{}", site.read("apply.log"));

    lab.assert_keys_are_only_in_the_state("machines.stack");
    let (lines, home) = (lab.key_lines("machines.stack"), site.root().to_str().unwrap());
    assert!(
        seen.iter()
            .any(|argv| argv.contains("ansible-playbook") && argv.contains(home)),
        "the search saw nothing"
    );
    assert!(!seen.iter().any(|argv| lines.iter().any(|line| argv.contains(line))));
    assert_contains(&lab.arrivals()[0], "web1 frontend");
    assert_contains(&lab.bastion.log(), "ssh2: RSA");
    assert_contains(&lab.web.log(), "ssh2: ED25519");

    let again = site.json(&APPLY);
    assert_eq!((&again["changed"], &again["hosts"]), (&json!(false), &json!([])));
    site.run(&["stack", "destroy", "machines.yml", "--yes"])
        .expect(0, "4 to delete");
    assert_eq!(lab.arrivals().len(), 1);
}

fn a_wrong_host_key_on_either_hop_is_refused_and_the_next_apply_tries_again(tool: &str) {
    let mut lab = Lab::new(tool, 2);
    let stranger = make_ssh_key(&lab.site, "stranger");
    for hop in ["bastion", "web"] {
        let mut facts = lab.facts.clone();
        facts[format!("{hop}_host_key")] = json!(stranger);
        lab.tell(facts);
        let report = lab
            .site
            .run(&[&APPLY[..], &["--json"]].concat())
            .expect(1, "tries those again")
            .json();
        let reason = column(&report["hosts"], "reason").remove(0);
        assert_contains(&reason, "host key");
        assert_contains(&reason, lab.facts[hop].as_str().unwrap());
        assert!(
            !if hop == "web" { &lab.web } else { &lab.bastion }
                .log()
                .contains("Accepted")
        );
    }
    lab.tell(lab.facts.clone());
    lab.site.run(&APPLY).expect(0, "onboarding web1: done");
}

fn local_exec_can_call_provision_with_a_key_that_is_in_no_file(tool: &str) {
    let lab = Lab::new(tool, 3);
    let site = &lab.site;
    for args in [&["init"][..], &["apply", "-auto-approve"]] {
        run(program(site, &site.env["HOSTGATE_TERRAFORM"])
            .arg("-chdir=local-exec")
            .args(args))
        .expect(0, "");
    }
    assert_eq!(column(&site.json(&["callbacks", "--all"]), "state"), ["done"]);
    assert_contains(&lab.web.log(), "ssh2: ED25519");
    assert_eq!(files_holding(site, &["PRIVATE KEY"]), [""; 0]);
}

#[test]
fn a_bastion_that_is_replaced_or_built_again_is_trusted_anew_and_one_that_stays_is_not() {
    let mut lab = Lab::new("tofu", 5);
    let unpinned = lab
        .site
        .read("machines.yml")
        .replace("    bastion_host_key: var.lab.bastion_host_key\n", "");
    lab.site.write("machines.yml", &unpinned);
    lab.site.run(&APPLY).expect(0, "trusted on first use");

    lab.rebuild_bastion("keys/second");
    lab.site
        .run(&["stack", "destroy", "machines.yml", "--yes"])
        .expect(0, "4 to delete");
    lab.site.run(&APPLY).expect(0, "onboarding web1: done");

    lab.rebuild_bastion("keys/third");
    let renamed = unpinned.replace("name: web1", "name: web2");
    lab.site.write("machines.yml", &renamed);
    lab.site.run(&APPLY).expect(1, "its host key is not the one first seen");

    let module = lab.site.read("modules/machine/main.tf");
    let keyed = module.replace(
        "  input = var.address\n",
        "  input = var.address\n  triggers_replace = var.algorithm\n",
    );
    lab.site.write("modules/machine/main.tf", &keyed);
    lab.site.run(&APPLY).expect(0, "onboarding web2: done");
}

#[test]
fn one_entry_onboards_a_map_of_machines_each_with_its_own_key() {
    let lab = Lab::new("tofu", 4);
    let machines = json!({"a": "RSA", "b": "ECDSA", "c": "ED25519"});
    let each = |value: &str| json!({"ref": format!("{{for name, made in module.web : name => {value}}}")});
    let arguments =
        json!({"address": "var.lab.web", "authorized_keys": "var.lab.web_file", "algorithm": {"ref": "each.value"}});
    let stack = json!({
        "input_variables": {"lab": lab.facts, "machines": machines},
        "modules": [{"title": "web", "source": "./modules/machine", "for_each": "var.machines", "arguments": arguments}],
        "hosts": [{
            "type": "web", "port": "var.lab.port", "user": "var.lab.user", "name": each("name"),
            "address": each("made.address"), "private_key": each("made.key.private_key_pem_pkcs8"),
        }],
    });
    lab.site.write("machines.yml", &stack.to_string());
    assert_eq!(column(&lab.site.json(&APPLY)["hosts"], "state"), ["done"; 3]);
    assert_eq!(lab.arrivals().len(), 3);
    for kind in ["RSA", "ECDSA", "ED25519"] {
        assert_contains(&lab.web.log(), &format!("ssh2: {kind}"));
    }
}

#[test]
fn a_playbook_runs_on_a_runner_with_no_config() {
    let lab = Lab::new("tofu", 6);
    let site = &lab.site;
    std::fs::remove_file(site.path("config.toml")).unwrap();
    lab.web.home.write("keys/login.pub", &make_ssh_key(site, "login"));
    let playbook = source("tests/live/playbooks/wait.yml");
    let [host, port, user] = ["web", "port", "user"].map(|name| lab.facts[name].as_str().unwrap());

    let reach = [
        "--host",
        host,
        "--port",
        port,
        "--user",
        user,
        "--private-key",
        "file:login",
    ];
    site.run(&[&["provision", "--playbook", playbook.to_str().unwrap()], &reach[..]].concat())
        .expect(0, "done");
    assert_eq!(lab.arrivals().len(), 1);
}

#[test]
fn a_machines_variables_reach_the_playbook_with_their_types_and_their_text_as_it_is() {
    let site = site_with("tofu", "[types.web]\nplaybook = \"typed.yml\"");
    let tasks = json!([
        {"fail": {"msg": "false was taken for true"}, "when": "on"},
        {"debug": {"msg": "{{ pkgs | length }} packages, then {{ port + 1 }}, {{ pkgs[1] }}"}},
    ]);
    site.write(
        "typed.yml",
        &json!([{"hosts": "all", "gather_facts": false, "tasks": tasks}]).to_string(),
    );
    let hosts = "hosts: [{type: web, address: 127.0.0.2, vars: {on: false, port: 80, pkgs: [a, '{{ 6 * 7 }}']}}]";
    site.write("site.yml", &(site.read("site.yml") + hosts));
    site.run(&["stack", "apply", "site.yml", "--yes"])
        .expect(0, "2 packages, then 81, {{ 6 * 7 }}");
}
