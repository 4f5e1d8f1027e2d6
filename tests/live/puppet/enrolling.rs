//! The real agent, against the real server.

use super::SERVER;
use super::machine::{Agent, Machine};
use crate::programs::installed;
use crate::support::puppet::{TOKEN_START, leaks, queued};
use crate::support::{assert_contains, column};

const AGENT: &str = "puppet agent --test --server localhost --color false";
const TYPE: &str = "sign_tokens = true\n[types.web.puppet]\nextension_requests = { pp_role = \"web\" }\n";

#[test]
fn an_agents_request_is_approved_from_the_queue() {
    let (site, machine) = (SERVER.site(""), Machine::start("queued.test", Agent::Installed));
    let attributes = "{custom_attributes: {challengePassword: planted_word}, extension_requests: {pp_role: db}}";
    machine
        .run(&format!("echo '{attributes}' >/etc/puppet/csr_attributes.yaml"))
        .expect(0, "");
    let first = machine.run(AGENT).expect(1, "has not been signed yet").out;
    let printed = first
        .lines()
        .find_map(|line| line.split_once("Request fingerprint (SHA256): "))
        .unwrap()
        .1;

    let id = queued(&site, printed);
    assert_eq!(column(&site.callback(&id)["details"], "value"), ["db"]);
    assert!(!site.run(&["show", &id, "--json"]).out.contains("planted_word"));
    site.run(&["approve", &id, "--wait"]).expect(0, "");
    machine.run(AGENT).expect(2, "Applied catalog");
    assert_eq!(machine.run("cat /etc/puppet-role").out, "db in production");
}

#[test]
fn a_bare_machine_gets_an_agent_and_a_certificate_with_its_role_by_token() {
    let (site, machine) = (SERVER.site(TYPE), Machine::start("bare.test", Agent::Missing));
    machine.run("command -v puppet").expect(127, "");
    let ran = machine
        .provision(&site, &["--var", "puppet_environment=staging"])
        .expect(0, "Applied catalog");

    assert_eq!(machine.run("cat /etc/puppet-role").out, "web in staging");
    machine
        .run("openssl x509 -noout -text -in /var/lib/puppet/ssl/certs/bare.test.pem")
        .expect(0, "34380.1.1.13");
    machine
        .run("cat /etc/puppet/puppet.conf")
        .expect(0, "server = localhost")
        .expect(0, "environment = staging");
    machine.run("cat /etc/puppet/csr_attributes.yaml").expect(0, "pp_role");
    site.run(&["audit"]).expect(0, "valid token");
    assert!(!ran.out.contains(TOKEN_START) && !ran.err.contains(TOKEN_START));
    assert_eq!(leaks(site.root()), "");
    let layers = machine.files.path("layers");
    machine
        .run(&format!("grep -rlF {TOKEN_START} {}", layers.display()))
        .expect(1, "");
}

#[test]
fn a_rebuilt_machine_is_a_conflict_until_its_name_is_cleaned() {
    let (site, machine) = (
        SERVER.site(TYPE),
        Machine::start("not-the-certname.test", Agent::Installed),
    );
    let (name, as_name) = ("rebuilt.test", ["--var", "puppet_certname=rebuilt.test", "--json"]);
    SERVER.admit(name);
    // Its own agent has run, so it has a key, and has been handed the old certificate.
    machine
        .run(&format!("{AGENT} --certname {name}"))
        .expect(1, "does not match its private key");
    let row = machine.provision(&site, &as_name).expect(1, "").json();
    assert_contains(row["reason"].as_str().unwrap(), "signed for another key");
    assert_contains(row["reason"].as_str().unwrap(), "`hostgate puppet clean rebuilt.test`");
    // Its key came with the command, so a relaunch would be refused.
    assert_contains(
        row["reason"].as_str().unwrap(),
        "and then run `hostgate provision` again",
    );

    site.run(&["puppet", "clean", name]).expect(1, "nothing was cleaned");
    assert_eq!(SERVER.state(name), "signed");
    site.run(&["puppet", "clean", name, "--yes"]).expect(0, "");
    let _server = site.serve();
    machine.provision(&site, &as_name).expect(0, "");
    assert_eq!(machine.run("cat /etc/puppet-role").out, "web in production");
}

#[test]
fn a_request_that_nobody_signs_fails_the_job_with_the_reason_and_leaves_no_token() {
    let site = SERVER.site("[types.web.puppet]\ntimeout = \"2s\"");
    let machine = Machine::start("unsigned.test", Agent::Installed);
    machine
        .provision(&site, &[])
        .expect(1, "unsigned.test was not signed within 2s")
        .expect(1, "sign_tokens is off");
    assert_eq!(SERVER.state("unsigned.test"), "requested");
    machine
        .run("grep -c challengePassword /etc/puppet/csr_attributes.yaml")
        .expect(1, "0");

    machine
        .provision(&site, &[])
        .expect(1, "already waits; approve it in the queue");
    // With a new key it is another machine, whose own request the CA turns down.
    machine
        .run(&format!("rm -r /var/lib/puppet/ssl; {AGENT}"))
        .expect(1, "");
    machine.provision(&site, &[]).expect(1, "held for another machine");
}

#[test]
fn a_mistyped_environment_or_a_new_role_fails_the_job_before_anything_is_applied() {
    let (mut site, machine) = (SERVER.site(TYPE), Machine::start("moved.test", Agent::Installed));
    // This Ansible masks the password wherever it prints it, and so also the machine's name.
    site.env.insert(
        "PATH".into(),
        format!("{}:{}", installed("ansible-newest/bin").display(), site.env["PATH"]),
    );
    site.env.insert("PASSWORD".into(), "moved".into());
    let with = |variable| machine.provision(&site, &["--password", "env:PASSWORD", "--var", variable]);

    with("puppet_environment=stagign").expect(1, "the environment stagign, so nothing was applied");
    machine.run("test -e /etc/puppet-role").expect(1, "");

    with("pp_role=db").expect(1, "the certificate of moved.test has pp_role `web`, not `db`");
    machine.run("test -e /etc/puppet-role").expect(1, "");

    site.run(&["puppet", "clean", "moved.test", "--yes"]).expect(0, "");
    machine.run("puppet ssl clean").expect(0, "");
    with("pp_role=db").expect(0, "");
    assert_eq!(machine.run("cat /etc/puppet-role").out, "db in production");
}
