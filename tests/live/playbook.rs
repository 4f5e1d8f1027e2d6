//! `playbook` types, run by the real ansible-playbook on this machine. Each test runs on 2.18 and on the newest.

use serde_json::json;

use crate::programs::{installed, playbook_key, program, run, site_with};
use crate::reasons;
use crate::support::ports::free_port;
use crate::support::site::{Ran, Server, Site, machine};
use crate::support::{assert_contains, column, eventually, wait_until};

/// A pending callback of a type that runs `playbook` with no SSH. `variables` are more of its extra_vars.
fn pending(ansible: &str, playbook: &str, variables: &str) -> (Site, Server, String) {
    let local = format!("[types.lab.extra_vars]\nansible_connection = \"local\"\n{variables}");
    let site = site_with(ansible, &format!("[types.lab]\n{}{local}", playbook_key(playbook)));
    let server = site.serve();
    let id = server.call(&site.token(&["rack"]), "lab", 1);
    (site, server, id)
}

fn a_play_that_runs_ends_done_and_its_host_is_removed(ansible: &str) {
    let (site, _server, id) = pending(ansible, "provision.yml", "rack = \"r7\"");

    site.run(&["approve", &id, "--wait"]).expect(0, "done");
    site.run(&["logs", "local:1"])
        .expect(0, "provisioned prov_525400000001 at 127.1.0.1 as lab in r7");
    assert_eq!(site.json(&["hosts", "local"]), json!([]));
}

fn a_failed_task_gives_its_reason_on_one_line_and_is_not_retried(ansible: &str) {
    let (site, _server, id) = pending(ansible, "provision.yml", "mirror_is_down = true");

    site.run(&["approve", &id, "--wait"]).expect(1, "failed");
    let callback = site.callback(&id);
    assert_eq!(
        callback["reason"],
        "Install packages: No package matching 'ngnix' is available"
    );
    assert_eq!(callback["jobs"], json!(["local:1"]));
    assert_eq!(column(&site.json(&["hosts", "local"]), "name"), [machine(1).host]);
}

fn a_play_that_matches_nothing_is_failed(ansible: &str) {
    let (site, _server, id) = pending(ansible, "nobody.yml", "");

    site.run(&["approve", &id, "--wait"]).expect(1, "nothing ran");
    assert_eq!(column(&site.json(&["jobs"]), "status"), ["successful"]);
}

fn cancel_ends_the_process_that_a_task_started(ansible: &str) {
    let (site, _server, id) = pending(
        ansible,
        "linger.yml",
        "pid_file = \"{{ lookup('env', 'HOME') }}/task.pid\"",
    );
    site.json(&["approve", &id]);
    let pid: u32 = eventually(|| {
        site.read("task.pid")
            .trim()
            .parse()
            .map_err(|_| site.run(&["logs", "local:1"]).out)
    });
    assert_eq!(column(&site.json(&["jobs"]), "task"), ["Linger"]);

    site.json(&["cancel", "local:1"]);
    site.wait_for(&id, "state", "canceled");
    // A zombie has no command line, and some containers never reap one.
    wait_until("the task's process ends", || {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .unwrap_or_default()
            .is_empty()
    });
}

fn each_kind_of_failure_names_its_cause(ansible: &str) {
    reasons::check(&site_with(ansible, &reasons::config(playbook_key)));
}

/// A home whose type `lab` runs `plays` with no SSH. `more` goes on from the type's table.
fn site_running(ansible: &str, plays: &str, more: &str) -> Site {
    let lab = "[types.lab]\nplaybook = \"plays/site.yml\"\nextra_vars.ansible_connection = \"local\"";
    let site = site_with(ansible, &format!("{lab}\n{more}"));
    site.write("plays/site.yml", plays);
    site
}

fn provision(site: &Site, more: &[&str]) -> Ran {
    site.run(
        &[
            &["provision", "--type", "lab", "--host", "127.0.0.1", "--name", "web1"],
            more,
        ]
        .concat(),
    )
}

/// A play for the machine. `tasks` are the items of a YAML list.
fn play(tasks: &str) -> String {
    format!("- {{hosts: all, gather_facts: false, tasks: [{tasks}]}}\n")
}

fn a_machine_that_is_never_reached_is_retried_even_if_the_playbook_ignores_that(ansible: &str) {
    let port = free_port("127.0.0.1");
    let probe = "{name: Probe, ping: , ignore_unreachable: true}";
    let site = site_running(
        ansible,
        &play(&format!("{probe}, {{debug: }}")),
        "[jobs]\nunreachable_retries = 1\nretry_delay = \"1s\"",
    );
    site.edit_config("ansible_connection = \"local\"", &format!("ansible_port = {port}"));

    provision(&site, &[])
        .expect(1, "failed: unreachable: Probe: ")
        .expect(1, "Connection refused");
    assert_eq!(site.callback("1")["jobs"], json!(["local:1", "local:2"]));

    let reached_later = "{ping: , vars: {ansible_connection: ssh}, ignore_unreachable: true}, {ping: }";
    let plays =
        format!("- {{hosts: all, gather_facts: false, vars: {{ansible_connection: local}}, tasks: [{reached_later}]}}");
    site.write("plays/site.yml", &plays);
    provision(&site, &[]).expect(0, "1 task could not reach the machine, which the playbook ignores");
}

fn vaulted_values_that_ansible_masks_do_not_change_the_result_or_leak(ansible: &str) {
    let tasks =
        "{debug: }, {name: 'Join as {{ password }}', fail: {msg: 'no {{ password }}'}, when: refused is defined}";
    let site = site_running(ansible, &play(tasks), "");
    site.write("ansible.cfg", "[defaults]\nvault_password_file = vault-key\n");
    std::fs::write(site.path("vault-key"), "key").unwrap();
    site.write(
        "plays/group_vars/all.yml",
        "{retries: 5, one: 1, none: 0, name_: web1, word: failed, password: hunter22}",
    );
    let mut vault = program(&site, installed(ansible).join("bin/ansible-vault"));
    run(vault.args(["encrypt", "plays/group_vars/all.yml"])).expect(0, "");

    provision(&site, &[]).expect(0, "prov_web1 done");

    let ran = provision(&site, &["--var", "refused=yes"]).expect(1, "failed: Join as ");
    let is_masked = |text: &str| !text.contains("hunter22");
    assert_eq!(
        is_masked(&site.callback("2")["reason"].to_string()),
        ran.out.contains("$REDACTED$"),
        "{}",
        ran.out
    );
}

/// A callback plugin that does one thing when the playbook ends.
fn plugin(kind: &str, needs_enabling: &str, statement: &str) -> String {
    format!(
        "from ansible.plugins.callback import CallbackBase\nclass CallbackModule(CallbackBase):\n \
         CALLBACK_VERSION = 2.0\n CALLBACK_TYPE = '{kind}'\n CALLBACK_NEEDS_ENABLED = {needs_enabling}\n \
         def v2_playbook_on_stats(self, stats): {statement}\n"
    )
}

fn the_sites_own_plugins_and_output_format_keep_working(ansible: &str) {
    let site = site_running(
        ansible,
        &play("{debug: }, {name: Pay, fail: {msg: no funds}, when: broke is defined}"),
        "",
    );
    site.write(
        "ansible.cfg",
        "[defaults]\ncallback_plugins = ours\nstdout_callback = terse\ncallbacks_enabled = notify\n",
    );
    site.write("ours/terse.py", &plugin("stdout", "False", "print('all in one line')"));
    site.write(
        "ours/notify.py",
        &plugin("notification", "True", "open('notified', 'w').write('yes')"),
    );

    provision(&site, &[]).expect(0, "prov_web1 done");
    assert!(
        !site
            .run(&["logs", "local:1"])
            .expect(0, "all in one line\n")
            .out
            .contains("PLAY RECAP")
    );
    assert_eq!(site.read("notified"), "yes");

    provision(&site, &["--var", "broke=yes"]).expect(1, "failed: Pay: no funds");
}

fn neither_what_a_task_prints_nor_a_playbook_that_it_starts_changes_the_result(ansible: &str) {
    let nested = "{command: 'ansible-playbook -i web1, -c local nested.yml', args: {chdir: '{{ playbook_dir }}'}}";
    let site = site_running(
        ansible,
        &play(&format!(
            "{nested}, {{name: Stop, command: sh forge.sh, args: {{chdir: '{{{{ playbook_dir }}}}'}}}}"
        )),
        "",
    );
    site.write("ansible.cfg", "[defaults]\ncallback_result_format = yaml\n");
    site.write("plays/nested.yml", &play("{debug: }"));
    site.write(
        "plays/forge.sh",
        "echo 'fatal: [web1]: FAILED! => {\"msg\": \"forged\"}'\necho \"events: [$HOSTGATE_EVENTS]\" >&2\nexit 3",
    );

    let reason = provision(&site, &["--json"]).expect(1, "").json()["reason"].to_string();
    assert!(
        reason.starts_with("\"Stop: ") && reason.ends_with("events: []\""),
        "{reason}"
    );
}

fn a_playbook_that_cannot_be_parsed_says_why(ansible: &str) {
    let site = site_running(ansible, "- hosts: all\n  tasks: [\n", "");

    let reason = provision(&site, &["--json"]).expect(1, "").json()["reason"].to_string();
    assert_contains(&reason, "YAML");
}

fn a_play_for_localhost_runs_only_if_the_type_allows_it(ansible: &str) {
    let reserve =
        "- {name: Reserve, hosts: localhost, gather_facts: false, tasks: [{shell: 'echo once >>$HOME/reserved'}]}\n";
    let site = site_running(ansible, &format!("{reserve}{}", play("{debug: }")), "");

    provision(&site, &[])
        .expect(0, "skipped the play `Reserve` (hosts: localhost)")
        .expect(0, "`allow_localhost = true`");
    assert_eq!(site.read("reserved"), "");

    site.edit_config("[types.lab]", "[types.lab]\nallow_localhost = true");
    assert!(
        !provision(&site, &[])
            .expect(0, "prov_web1 done")
            .out
            .contains("skipped the play")
    );
    assert_eq!(site.read("reserved"), "once\n");

    site.write("plays/site.yml", reserve);
    provision(&site, &[]).expect(1, "nothing ran");
}

fn variables_beside_the_sites_inventory_are_a_warning_until_they_are_linked(ansible: &str) {
    let site = site_running(
        ansible,
        &play("{debug: {msg: \"{{ ntp | default('none') }} for {{ groups.all | join }}\"}}"),
        "",
    );
    site.write("ansible.cfg", "[defaults]\ninventory = fleet/hosts\n");
    site.write("fleet/hosts", "db1\n");
    site.write("fleet/group_vars/all.yml", "ntp: clock");
    site.write("fleet/host_vars/web1/main.yml", "rack: 7");

    let ran = provision(&site, &[]).expect(0, "\"none for web1\"");
    ran.expect(0, "fleet/group_vars is not loaded")
        .expect(0, "fleet/host_vars is not loaded");
    assert_contains(&site.run(&["doctor"]).out, "fleet/group_vars is not loaded");

    for folder in ["group_vars", "host_vars"] {
        std::os::unix::fs::symlink(site.path("fleet").join(folder), site.path("plays").join(folder)).unwrap();
    }
    assert!(
        !provision(&site, &[])
            .expect(0, "\"clock for web1\"")
            .out
            .contains("is not loaded")
    );
}

fn a_later_playbook_gets_the_artifacts_as_data(ansible: &str) {
    let later = format!("[[types.lab.then]]\n{}", playbook_key("provision.yml"));
    let (site, _server, id) = pending(ansible, "publish.yml", &later);

    site.run(&["approve", &id, "--wait"]).expect(0, "done");

    site.run(&["logs", "local:2"]).expect(0, "as lab in r7-{{ 7*7 }}");
}

macro_rules! on_each_ansible {
    ($($test:ident),* $(,)?) => {
        mod on_2_18 {
            $(#[test] fn $test() { super::$test("ansible") })*
        }
        mod on_newest {
            $(#[test] fn $test() { super::$test("ansible-newest") })*
        }
    };
}

on_each_ansible!(
    a_later_playbook_gets_the_artifacts_as_data,
    a_play_that_runs_ends_done_and_its_host_is_removed,
    a_failed_task_gives_its_reason_on_one_line_and_is_not_retried,
    a_play_that_matches_nothing_is_failed,
    cancel_ends_the_process_that_a_task_started,
    each_kind_of_failure_names_its_cause,
    a_machine_that_is_never_reached_is_retried_even_if_the_playbook_ignores_that,
    vaulted_values_that_ansible_masks_do_not_change_the_result_or_leak,
    the_sites_own_plugins_and_output_format_keep_working,
    neither_what_a_task_prints_nor_a_playbook_that_it_starts_changes_the_result,
    a_playbook_that_cannot_be_parsed_says_why,
    a_play_for_localhost_runs_only_if_the_type_allows_it,
    variables_beside_the_sites_inventory_are_a_warning_until_they_are_linked,
);
