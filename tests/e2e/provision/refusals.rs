//! Orders that are refused before anything is on record.

use serde_json::json;

use super::{provision, site};
use crate::support::awx::FakeAwx;
use crate::support::site::Site;

#[test]
fn bad_input_is_refused_with_its_cause() {
    let mut site = site("");
    let pem = |tag: &str| format!("-----BEGIN {tag}-----\ncGxhbnRlZA==\n-----END {tag}-----");
    let public = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA==".to_owned();
    let secrets = [
        ("TEXT", "planted".into()),
        ("LOCKED", pem("ENCRYPTED PRIVATE KEY")),
        ("PUBLIC", public),
    ];
    site.env.extend(secrets.map(|(name, value)| (name.to_owned(), value)));
    for (words, code, cause) in [
        ("--name web[1:3]", 2, "not a host name"),
        ("--name web,all", 2, "not a host name"),
        ("--name ../web", 2, "not a host name"),
        ("--name all", 2, "meaning of its own"),
        ("--name web --group web", 2, "both the host and a group"),
        ("--group a:b", 2, "not a group name"),
        ("--var rack", 2, "NAME=VALUE"),
        ("--var a-b=1", 2, "not a variable's name"),
        ("--var ipaddress=1", 2, "set by hostgate"),
        ("--var ansible_password=planted", 2, "use --password"),
        (
            "--user me --var ansible_ssh_args=-C",
            2,
            "would replace the connection's private keys",
        ),
        (
            "--user me --var ansible_port=ssh",
            2,
            "ansible_port `ssh` is not a value that hostgate's connection supports",
        ),
        (
            "--user me --var ansible_ssh_user=you",
            2,
            "ansible_ssh_user conflicts with a setting of the connection; use --user",
        ),
        ("--var ansible_host=127.0.0.2", 2, "give the address as --host"),
        ("--timeout 1s --var ansible_connection=winrm", 2, "WinRM takes only"),
        ("--user {{x}}", 2, "not a user name"),
        ("--port 0", 2, "--port"),
        ("--connection telnet", 2, "ssh or winrm"),
        ("--bastion-host me@127.0.0.1", 2, "no port or user"),
        ("--bastion-host 127.0.1", 2, "not an IP address"),
        ("--bastion-user jump", 2, "no bastion host"),
        ("--connection winrm --bastion-host 127.0.0.1", 2, "WinRM takes only"),
        (
            "--host-key planted",
            2,
            "--host-key: that is not a host key; give the public key",
        ),
        ("--password planted", 2, "give a reference"),
        ("--private-key -----BEGINplanted", 2, "give a reference"),
        ("--private-key env:UNSET", 1, "UNSET is not set"),
        ("--private-key env:TEXT", 2, "the private key is not a whole key"),
        ("--private-key env:PUBLIC", 2, "is a public key"),
        (
            "--bastion-private-key env:LOCKED",
            2,
            "the bastion's private key has a passphrase",
        ),
        ("--read-only", 1, "read-only"),
    ] {
        let ran = site
            .run(&provision(&format!("--type play --host 127.0.0.1 {words}")))
            .expect(code, cause);
        assert!(!ran.err.contains("planted"), "{ran:?}");
    }
    site.run(&provision("--type pley --host 127.0.0.1"))
        .expect(1, "did you mean play?");
    site.run(&provision("--type note --host 127.0.0.1 --user me"))
        .expect(2, "for `playbook` types");
    assert_eq!(site.json(&["callbacks", "--all"]), json!([]));
}

#[test]
fn an_awx_type_takes_no_secrets_or_templates() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    site.write("password", "planted");
    site.run(&provision("--type RHEL --host 127.0.0.1 --password file:password"))
        .expect(2, "an AWX credential");
    site.run(&provision("--type RHEL --host 127.0.0.1 --var a={{b}}"))
        .expect(2, "Jinja");
    assert!(awx.launches().is_empty());
}

#[test]
fn a_connection_that_would_be_ignored_is_a_mistake_in_the_config() {
    for (more, cause) in [
        (
            "[types.note.connection]\nuser = \"me\"",
            "only a `playbook` or `puppet` type",
        ),
        ("connection = { bastion_port = 22 }", "no bastion host"),
        (
            "connection = { port = 22 }\nextra_vars = { ansible_connection = \"local\" }",
            "is not a value that hostgate's connection supports",
        ),
        (
            "connection = { privat_key = \"env:KEY\" }",
            "did you mean `private_key`?",
        ),
        ("connection = { password = \"planted\" }", "give a reference"),
    ] {
        assert!(!site(more).run(&["types"]).expect(2, cause).err.contains("planted"));
    }
}
