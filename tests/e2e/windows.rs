//! What works in its own way on Windows, and what is refused there.

use std::net::TcpStream;

use crate::support::awx::{FakeAwx, PASSWORD, USERNAME};
use crate::support::rig::{Rig, text};
use crate::support::site::Site;
use crate::support::{assert_contains, eventually, wait_until};

/// A site whose type `web` runs these lines as a batch file.
fn running(lines: &str) -> Rig {
    let site = Site::new("[types.web]\ncommand = ['.\\job.cmd']");
    site.write("job.cmd", &format!("@echo off\n{lines}\n").replace('\n', "\r\n"));
    Rig::new(site)
}

#[test]
fn a_batch_file_is_told_of_its_machine_and_its_exit_code_decides() {
    let rig = running("echo %HOSTGATE_HOST% %HOSTGATE_IP%\nif %HOSTGATE_IP% == 127.1.0.2 exit 3");

    rig.provision("web", 1).1.expect(0, "done");
    rig.run(&["logs", "local:1"]).expect(0, "prov_525400000001 127.1.0.1");
    rig.provision("web", 2).1.expect(1, "exit 3");
}

#[test]
fn what_a_job_started_ends_with_a_cancel_and_with_a_killed_engine() {
    for is_killed in [false, true] {
        // The job's child is another hostgate, since its port shows whether it lives.
        let child = Site::new("");
        let mut rig = running(&format!(
            "set HOSTGATE_HOME={}\n\"{}\" serve",
            child.root().display(),
            child.program
        ));
        let (id, _) = rig.start_job("web", 1);
        let url = eventually(|| child.listener().ok_or("the child does not listen".into())).url;
        let address = url.trim_start_matches("http://");
        TcpStream::connect(address).unwrap();

        if is_killed {
            rig.restart();
            rig.ends(&id, "failed", "interrupted");
        } else {
            rig.run(&["cancel", &id]).expect(0, "");
            rig.ends(&id, "canceled", "");
        }
        wait_until("the child has ended", || TcpStream::connect(address).is_err());
    }
}

#[test]
fn a_login_keeps_its_token_in_the_credential_manager() {
    let awx = FakeAwx::start();
    let site = Site::new("[types.RHEL]\ntemplate = \"Provision Linux\"\ncredentials = [\"Linux Default Root\"]");
    site.run_with_input(
        &["login", &awx.url(), "--username", USERNAME, "--password-stdin"],
        PASSWORD,
    )
    .expect(0, "");
    assert_contains(&site.read("config.toml"), "keyring:");

    let rig = Rig::new(site);
    let (_, provisioned) = rig.provision("RHEL", 1);
    rig.run(&["logout"]).expect(0, "");
    provisioned.expect(0, "done");
}

#[test]
fn a_secrets_command_can_be_a_path_with_backslashes_and_spaces() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, "");
    let program = site.write(r"my tools\token.cmd", &format!("@echo {}", awx.token()));
    site.edit_config("\"file:awx-token\"", &format!("'command:\"{}\"'", program.display()));

    Rig::new(site).provision("RHEL", 1).1.expect(0, "done");
}

#[test]
fn a_call_finds_its_file_under_program_data_and_sends_its_facts() {
    let (rig, mut machine) = (running(""), Site::without_config());
    let ini = format!(
        "[provision]\nhostname={}\ntoken={}\nserver_type=web\n",
        rig.server().url,
        rig.token
    );
    machine.write(r"ansible\provision.ini", &ini);
    machine
        .env
        .insert("ProgramData".into(), machine.root().display().to_string());

    let id = machine.json(&["call"])["id"].clone();
    assert_contains(text(&rig.callback(text(&id))["facts"]["os"]), "Windows ");
    machine
        .run(&["call", "--prove", "tpm"])
        .expect(1, "do not run on Windows");
}

#[test]
fn the_starter_configs_type_runs() {
    let site = Site::without_config();
    site.run(&["types", "add", "other", "--command", "cmd /c exit"])
        .expect(0, "");
    site.edit_config("127.0.0.1:8470\"\n", "127.0.0.1:0\"\n");

    let rig = Rig::new(site);
    rig.provision("hello", 1).1.expect(0, "done");
    rig.run(&["logs", "local:1"]).expect(0, "hello from hostgate");
}

#[test]
fn a_backup_is_restored_over_another_site_with_its_jobs_output() {
    let [mut ours, mut other] = ["echo ours", "echo other"].map(running);
    for rig in [&mut ours, &mut other] {
        rig.provision("web", 1).1.expect(0, "done");
    }
    let backup = ours.path("saved.db").display().to_string();
    ours.run(&["backup", &backup]).expect(0, "");

    other.crash();
    other.run(&["restore", &backup]).expect(0, "restored");
    other.run(&["logs", "local:1"]).expect(0, "ours");
}

#[test]
fn a_playbook_is_refused_with_the_reason() {
    let site = Site::new("[types.web]\nplaybook = \"site.yml\"");
    site.write("site.yml", "");

    site.run(&["doctor"])
        .expect(1, "Ansible, which does not run on Windows");
    site.run(&["provision", "--playbook", "site.yml", "--host", "127.0.0.1"])
        .expect(1, "Ansible, which does not run on Windows");
}
