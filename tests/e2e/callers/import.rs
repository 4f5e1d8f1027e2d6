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
    let site = Site::new(&format!(
        "# Ours.\n[awx]\nurl = \"http://{}\" # the lab\n\n{types}",
        unused_address("127.7.0.4")
    ));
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
    let rows = gate
        .site
        .run(&[&IMPORT[..], &["--json"]].concat())
        .expect(0, "Owner of type no")
        .json();
    assert_eq!(column(&rows, "name"), ["8.10", "RHEL", "no"]);
    assert_eq!(column(&rows, "action"), ["added", "unchanged", "added"]);
    let after = gate.site.read("config.toml");
    assert!(
        before.lines().all(|line| after.contains(line)) && !after.contains("inventory"),
        "{after}"
    );

    gate.site
        .json(&["approve", &gate.server.call(&gate.token, "8.10", 1), "--wait"]);
    assert_eq!(awx.launches()[0].credentials, [LINUX_ROOT]);
    assert_eq!(column(&gate.site.json(&IMPORT), "action"), ["unchanged"; 3]);
    assert_eq!(gate.site.read("config.toml"), after);
}

#[test]
fn a_type_that_exists_is_overwritten_only_when_asked_and_keeps_its_other_settings() {
    let site = site("[types.rhel]\ntemplate = \"Old\" # since May\ntimeout = \"2h\"\n[types.no]\ncommand = [\"true\"]");
    site.run(&IMPORT)
        .expect(1, "rhel exists and differs; --replace overwrites it");
    assert_contains(&site.read("config.toml"), "template = \"Old\"");

    let rows = site
        .run(&[&IMPORT[..], &["--replace", "--json"]].concat())
        .expect(1, "runs no job template")
        .json();
    assert_eq!(column(&rows, "action"), ["unchanged", "replaced", "kept"]);
    assert_contains(
        &site.read("config.toml"),
        "template = \"Provision Linux\" # since May\ntimeout = \"2h\"",
    );
}

#[test]
fn the_playbooks_own_inventory_is_kept() {
    let site = site("");
    site.write(
        "provision.yml",
        &PLAYBOOK.replace("Provisioning Servers", "New Machines"),
    );
    site.json(&IMPORT);
    assert_eq!(
        site.read("config.toml").matches("inventory = \"New Machines\"").count(),
        3
    );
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
        (
            PLAYBOOK.replace("Template: Provision Linux", "Template: \"{{ linux }}\""),
            "is Jinja",
        ),
        (
            PLAYBOOK.replace("Template:", "Tempalte:"),
            "is `Tempalte` a misspelling",
        ),
        (PLAYBOOK.replace("8.10", "rhel"), "name the same type"),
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
    site.run(&[&IMPORT[..], &["--read-only"]].concat())
        .expect(1, "read-only");
    site.env.insert(
        "HOSTGATE_SERVER".into(),
        format!("http://{}", unused_address("127.7.0.4")),
    );
    site.env.insert("HOSTGATE_TOKEN".into(), "unused".into());
    site.run(&IMPORT).expect(1, "run this on the server");
    assert_eq!(site.read("config.toml"), before);

    site.env.remove("HOSTGATE_SERVER");
    site.configure("");
    site.run(&IMPORT).expect(2, "hostgate login");
    assert_eq!(site.json(&["types"]), json!([]));
}

/// A wrapper whose one type is RHEL. `rest` goes on from its variables.
fn wrapper(entry: &str, rest: &str) -> String {
    format!("- hosts: localhost\n  vars:\n    lab: New Machines\n    stypes:\n      RHEL: {entry}\n{rest}")
}

/// The warnings, and the config from the imported type on.
fn import(playbook: &str) -> (String, String) {
    let site = site("");
    site.write("provision.yml", playbook);
    let warnings = site.run(&IMPORT).expect(0, "added").err;

    assert_eq!(column(&site.json(&IMPORT), "action"), ["unchanged"]);
    (
        warnings,
        site.read("config.toml")
            .split_once("[types.RHEL]\n")
            .unwrap()
            .1
            .trim_end()
            .to_owned(),
    )
}

const OWN_TEMPLATE: &str = r#"job_template: "{{ stypes[server_type]['Template'] }}""#;

#[test]
fn the_fixed_settings_of_the_launch_task_are_carried_over_wherever_it_stands() {
    let arguments = format!(
        r#"{{{OWN_TEMPLATE}, credentials: [Root, Vault], organization: Ops, inventory: "{{{{ lab }}}}", wait: true,
        timeout: 600, limit: "prov_{{{{ mac }}}}", extra_vars: {{server_type: "{{{{ server_type }}}}", reboot: yes,
        disks: [1, 2], zone: "{{{{ stypes[server_type].Zone }}}}"}}}}"#
    );
    let wanted = "template = \"T\"\ncredentials = [\"Root\", \"Vault\"]\ninventory = \"New Machines\"\n\
                  organization = \"Ops\"\n\n[types.RHEL.extra_vars]\ndisks = [1, 2]\nreboot = true\nzone = \"dmz\"";
    for tasks in [
        "  post_tasks: [{awx.awx.job_launch: ARGUMENTS}]",
        "  pre_tasks: [{block: [], always: [{name: Go, ansible.controller.job_launch: ARGUMENTS}]}]",
        "  tasks: [{tower_job_launch: null, args: ARGUMENTS}]",
        "  module_defaults: {awx.awx.job_launch: ARGUMENTS}\n  tasks: [{local_action: awx.awx.job_launch}]",
    ] {
        let playbook = wrapper("{Template: T, Zone: dmz}", &tasks.replace("ARGUMENTS", &arguments));
        assert_eq!(import(&playbook), (String::new(), wanted.to_owned()), "{tasks}");
    }
}

#[test]
fn a_wrapper_that_launches_workflows_gives_workflow_types() {
    let task = "  tasks:\n    - workflow_launch: name={{ stypes[server_type].Template }} inventory='New Machines'";
    let playbook = wrapper("{Template: Build, Credentials: [Root]}", task);
    let (warnings, config) = import(&playbook);
    assert_eq!(config, "workflow = \"Build\"\ninventory = \"New Machines\"");
    assert_contains(&warnings, "credentials of type RHEL are left out");

    let site = site("[types]\nRHEL = { template = \"Build\", credentials = [\"Root\"] }");
    site.write(
        "provision.yml",
        &format!("{playbook}\n      args: {{extra_vars: {{zone: dmz}}}}"),
    );
    site.run(&IMPORT).expect(1, "exists and differs");
    site.run(&[&IMPORT[..], &["--replace"]].concat()).expect(0, "replaced");
    assert_eq!(column(&site.json(&IMPORT), "action"), ["unchanged"]);
}

#[test]
fn whatever_is_not_carried_over_is_named_in_a_warning_and_no_secret_is_copied() {
    let tasks = format!(
        r#"  roles: [audit]
  tasks:
    - name: Add
      awx.awx.host: {{variables: {{ansible_host: x, ansible_port: 2222}}}}
    - name: Go
      when: approved
      awx.awx.job_launch:
        {OWN_TEMPLATE}
        credentials: [Vault]
        organization: "{{{{ lookup('env', 'ORG') }}}}"
        inventory: 7
        tags: [base]
        limit: all
        job_timeout: 7200
        controller_password: letmein
        extra_vars:
          root_password: letmein
          stamp: "{{{{ now() }}}}"
          licence: !vault |
            $ANSIBLE_VAULT;1.1;AES256
            3132
    - name: Harden
      awx.awx.job_launch: {{job_template: Harden}}
    - community.general.slack: {{token: letmein}}
"#
    );
    let (warnings, config) = import(&wrapper("{Template: T, Credentials: [Root]}", &tasks));
    assert_eq!(config, "template = \"T\"\ncredentials = [\"Vault\"]");

    let arguments = ["when", "organization", "inventory", "tags", "limit", "job_timeout"];
    let variables = ["root_password", "stamp", "licence"];
    let others = [
        "roles is",
        "ansible_port of the host",
        "Credentials of type RHEL",
        "task `Harden`",
        "(slack)",
    ];
    arguments
        .iter()
        .for_each(|name| assert_contains(&warnings, &format!("{name} of task `Go`")));
    variables
        .iter()
        .for_each(|name| assert_contains(&warnings, &format!("{name} in extra_vars")));
    others.iter().for_each(|words| assert_contains(&warnings, words));
    assert!(!warnings.contains("letmein"), "{warnings}");
}
