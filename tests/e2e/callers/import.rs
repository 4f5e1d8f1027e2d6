//! `types import`: from the wrapper playbook's `stypes` to config.

use serde_json::json;

use super::*;
use crate::support::awx::{FakeAwx, LINUX_ROOT};

const PLAYBOOK: &str = r#"---
- hosts: localhost
  vars:
    secret: !vault |
      $ANSIBLE_VAULT;1.1;AES256
      3132
    stypes:
      RHEL: &linux
        Template: Provision Linux
        Credentials:
          - Linux Default Root
      8.10:
        <<: *linux
      no: {template: Provision Linux, credentials: Linux Default Root, Owner: storage}
  tasks:
    - awx.awx.job_launch:
        job_template: "{{ stypes[server_type].Template }}"
        inventory: Provisioning Servers
"#;

/// No controller is asked for an import, so none listens.
fn site(types: &str) -> Site {
    let site =
        Site::new(&format!("# Ours.\n[awx]\nurl = \"http://{}\" # the lab\n\n{types}", unused_address("127.7.0.4")));
    site.write("provision.yml", PLAYBOOK);
    site
}

const IMPORT: [&str; 3] = ["types", "import", "provision.yml"];

#[test]
fn imported_types_provision_machines_without_a_restart() {
    let awx = FakeAwx::start();
    let gate = Gate::on(Site::on_awx(&awx, "# Ask Kim first.\n"));
    gate.site.write("provision.yml", PLAYBOOK);
    let before = gate.site.read("config.toml");
    let rows = gate.site.run(&[&IMPORT[..], &["--json"]].concat()).expect(0, "Owner of type no").json();
    assert_eq!(column(&rows, "name"), ["8.10", "RHEL", "no"]);
    assert_eq!(column(&rows, "action"), ["added", "unchanged", "added"]);
    let after = gate.site.read("config.toml");
    assert!(before.lines().all(|line| after.contains(line)) && !after.contains("inventory"), "{after}");

    gate.site.json(&["approve", &gate.server.call(&gate.token, "8.10", 1), "--wait"]);
    assert_eq!(awx.launches()[0].credentials, [LINUX_ROOT]);
    assert_eq!(column(&gate.site.json(&IMPORT), "action"), ["unchanged"; 3]);
    assert_eq!(gate.site.read("config.toml"), after);
}

#[test]
fn a_type_that_exists_is_overwritten_only_when_asked_and_keeps_its_other_settings() {
    let site = site("[types.rhel]\ntemplate = \"Old\" # since May\ntimeout = \"2h\"\n[types.no]\ncommand = [\"true\"]");
    site.run(&IMPORT).expect(1, "rhel exists and differs; --replace overwrites it");
    assert_contains(&site.read("config.toml"), "template = \"Old\"");

    let rows = site.run(&[&IMPORT[..], &["--replace", "--json"]].concat()).expect(1, "runs no job template").json();
    assert_eq!(column(&rows, "action"), ["unchanged", "replaced", "kept"]);
    assert_contains(&site.read("config.toml"), "template = \"Provision Linux\" # since May\ntimeout = \"2h\"");
}

#[test]
fn the_playbooks_own_inventory_is_kept() {
    let site = site("");
    site.write("provision.yml", &PLAYBOOK.replace("Provisioning Servers", "New Machines"));
    site.json(&IMPORT);
    assert_eq!(site.read("config.toml").matches("inventory = \"New Machines\"").count(), 3);
}

#[test]
fn a_variables_file_or_a_playbook_saved_on_windows_gives_the_same_types() {
    let variables = "stypes:\n  RHEL: {Template: Provision Linux, Credentials: [Linux Default Root]}";
    for file in as_windows_saves(PLAYBOOK).into_iter().chain([variables.into()]) {
        let site = site("");
        std::fs::write(site.path("provision.yml"), file).unwrap();
        site.json(&IMPORT);
        let wanted = "[types.RHEL]\ntemplate = \"Provision Linux\"\ncredentials = [\"Linux Default Root\"]\n";
        assert_contains(&site.read("config.toml"), wanted);
    }
}

#[test]
fn a_playbook_that_cannot_be_understood_changes_nothing_and_says_why() {
    let site = site("");
    let before = site.read("config.toml");
    for (playbook, cause) in [
        ("- hosts: localhost".into(), "no stypes"),
        (String::new(), "no stypes"),
        (format!("```yaml\n{PLAYBOOK}```"), "line 1 is a Markdown fence"),
        (PLAYBOOK.replace("hosts: ", "hosts:\u{a0}"), "line 2 holds a no-break"),
        (PLAYBOOK.replace("Template: Provision Linux", "Template: \"{{ linux }}\""), "is Jinja"),
        (PLAYBOOK.replace("Template:", "Tempalte:"), "is `Tempalte` meant"),
        (PLAYBOOK.replace("8.10", "rhel"), "are one type"),
        (PLAYBOOK.replace("8.10", "RHEL"), "line 12"),
        (PLAYBOOK.replace("      no:", "\tno:"), "line 14"),
        (PLAYBOOK.replace("8.10", "'a{b}'"), "nothing was imported"),
        ("stypes:\n  a: {Template: T}\n  a: {Template: U}".into(), "duplicate"),
    ] {
        site.write("provision.yml", &playbook);
        site.run(&IMPORT).expect(2, cause);
    }
    assert_eq!(site.read("config.toml"), before);
}

#[test]
fn an_import_is_refused_when_read_only_for_a_remote_server_and_before_a_login() {
    let mut site = site("");
    let before = site.read("config.toml");
    site.run(&[&IMPORT[..], &["--read-only"]].concat()).expect(1, "read-only");
    site.env.insert("HOSTGATE_SERVER".into(), format!("http://{}", unused_address("127.7.0.4")));
    site.env.insert("HOSTGATE_TOKEN".into(), "unused".into());
    site.run(&IMPORT).expect(1, "run this on the server");
    assert_eq!(site.read("config.toml"), before);

    site.env.remove("HOSTGATE_SERVER");
    site.configure("");
    site.run(&IMPORT).expect(2, "hostgate login");
    assert_eq!(site.json(&["types"]), json!([]));
}
