//! Keys of every form get through both hops, and are nowhere but in memory for as long as the job lasts.

use std::path::{Path, PathBuf};

use super::{Network, key};
use crate::programs::{Daemon, playbook_key, run, users_ssh_folder};
use crate::support::{assert_contains, wait_until};

fn holds(file: &Path, text: &str) -> bool {
    std::fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

pub fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let search = |path: PathBuf| {
        if path.is_file() && holds(&path, text) {
            vec![path]
        } else {
            files_holding(&path, text)
        }
    };
    paths.flat_map(search).collect()
}

/// The folders in /proc of the processes whose `part` holds the text.
pub fn processes_with(part: &str, text: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    all.filter(|process| holds(&process.join(part), text)).collect()
}

impl Network {
    /// Leaves only hostgate's own login, which comes before each playbook and takes a fraction of its time.
    fn without_ansible(mut self) -> Self {
        self.site.write(
            "bin/ansible-playbook",
            "#!/bin/sh\nprintf 'PLAY RECAP\\n%s : ok=1 unreachable=0 failed=0\\n' \"$4\"",
        );
        let path = format!("{}:{}", self.site.path("bin").display(), self.site.env["PATH"]);
        self.site.env.insert("PATH".into(), path);
        self
    }

    fn agents(&self) -> Vec<PathBuf> {
        processes_with("cmdline", &format!("ssh-agent\0-D\0-a\0{}", self.site.root().display()))
    }

    /// Starts a provision, and returns once its playbook has reached the target, where it stays.
    fn held(&self, more: &[&str]) -> Daemon {
        self.target.files.write("hold", "");
        let command = Daemon::start(&self.site, &mut self.provision("web", more), "out.log");
        wait_until("the playbook holds", || {
            self.site.read("out.log").contains("TASK [Stay")
        });
        command
    }

    fn release(&self) {
        std::fs::remove_file(self.target.files.path("hold")).unwrap();
    }

    #[track_caller]
    fn assert_keys_in_no_file_or_argument(&self) {
        let mut texts = vec!["PRIVATE KEY-----"];
        for name in ["KEY", "BASTION_KEY"] {
            let line = self.site.env[name].lines().nth(1).unwrap();
            assert_eq!(processes_with("cmdline", line), Vec::<PathBuf>::new());
            texts.push(line);
        }
        for folder in [&self.site, &self.bastion.files, &self.target.files] {
            let mut found: Vec<_> = texts
                .iter()
                .flat_map(|text| files_holding(folder.root(), text))
                .collect();
            found.retain(|file| !file.ends_with("keys/host") && !file.ends_with("keys/rebuilt"));
            assert_eq!(found, Vec::<PathBuf>::new());
        }
    }
}

#[test]
fn a_playbook_goes_through_the_bastion_with_keys_that_are_in_no_file_or_argument() {
    let (before, network) = (users_ssh_folder(), Network::new(1));
    let Network {
        site, bastion, target, ..
    } = &network;
    let pins = ["--host-key", &target.host_key, "--bastion-host-key", &bastion.host_key];
    let mut command = network.held(&[&pins[..], &["--name", "web1", "--var", "motd={{ 6*7 }} 0123"]].concat());

    network.assert_keys_in_no_file_or_argument();
    assert_eq!(
        files_holding(&site.path("t mp"), key("rsa", "public_key_openssh").trim()).len(),
        1
    );
    assert_eq!(network.agents().len(), 1);
    let mut with_key = processes_with("environ", site.env["KEY"].lines().nth(1).unwrap());
    with_key.retain(|process| holds(&process.join("cmdline"), &format!("{}/", site.root().display())));
    assert_eq!(with_key, Vec::<PathBuf>::new(), "the job does not inherit the key");

    network.release();
    assert_eq!(command.exit_code(), 0, "{}", site.read("out.log"));
    assert_eq!(target.files.read("web1.txt"), "web1 {{ 6*7 }} 0123");
    assert!(bastion.logins() >= 2 && target.logins() >= 2);
    network.assert_keys_in_no_file_or_argument();
    assert_eq!((network.agents().len(), users_ssh_folder()), (0, before));
}

#[test]
fn the_agent_and_the_playbook_end_when_hostgate_is_killed() {
    let network = Network::new(2);
    let command = network.held(&[]);
    assert_eq!(network.agents().len(), 1);

    drop(command);
    let private = network.site.path("t mp").display().to_string();
    network.release();
    wait_until("all that the job started has ended", || {
        processes_with("cmdline", &private).is_empty()
    });
    network.assert_keys_in_no_file_or_argument();
}

#[test]
fn every_form_of_key_that_tls_private_key_gives_logs_in() {
    let network = Network::new(3).without_ansible();
    for name in ["rsa", "ed25519", "p256", "p384", "p521"] {
        network
            .target
            .files
            .write("keys/login.pub", key(name, "public_key_openssh"));
        for form in ["private_key_pem", "private_key_pem_pkcs8", "private_key_openssh"] {
            let ran = run(network
                .provision("quick", &["--timeout", "0s"])
                .env("KEY", key(name, form)));
            assert_eq!(ran.code, 0, "{name} {form}: {ran:#?}");
        }
    }
    assert_eq!(network.target.logins(), 15);
    // The default curve of tls_private_key, for which it gives no OpenSSH form.
    for form in ["private_key_pem", "private_key_pem_pkcs8"] {
        run(network.provision("quick", &[]).env("KEY", key("p224", form))).expect(2, "set ecdsa_curve to P256");
    }
}

#[test]
fn keys_that_were_indented_escaped_or_given_windows_line_ends_log_in() {
    let network = Network::new(4);
    let mut command = network.provision("quick", &["--timeout", "0s"]);
    command.env("KEY", key("ed25519", "private_key_openssh").replace('\n', "\r\n    "));
    run(command.env("BASTION_KEY", key("rsa", "private_key_pem").replace('\n', "\\n"))).expect(0, "done");
}

#[test]
fn many_run_at_once_with_and_without_an_engine() {
    let network = Network::new(5).without_ansible();
    for with_engine in [false, true] {
        let _server = with_engine.then(|| network.site.serve());
        let start = |number| {
            let name = format!("web-{with_engine}-{number}");
            (
                Daemon::start(
                    &network.site,
                    &mut network.provision("quick", &["--name", &name]),
                    &name,
                ),
                name,
            )
        };
        for (mut command, name) in (0..5).map(start).collect::<Vec<_>>() {
            assert_eq!(command.exit_code(), 0, "{}", network.site.read(&name));
            assert_contains(&network.site.read(&name), &format!("{name} done"));
        }
    }
    assert_eq!((network.agents().len(), network.target.logins()), (0, 10));
}

#[test]
fn a_machine_that_calls_in_is_reached_with_its_types_connection() {
    let network = Network::new(6);
    let Network {
        site,
        bastion,
        target,
        user,
    } = &network;
    // One key for both hops, which is the default.
    bastion
        .files
        .write("keys/login.pub", key("ed25519", "public_key_openssh"));
    site.configure(&format!(
        "[types.lab]\n{}\n[types.lab.connection]\nuser = {user:?}\nport = {}\nprivate_key = \"env:KEY\"\n\
         bastion_host = {:?}\nbastion_port = {}\nbastion_host_key = {:?}",
        playbook_key("connect.yml"),
        target.port,
        bastion.ip,
        bastion.port,
        bastion.host_key
    ));
    let (server, body) = (site.serve(), serde_json::json!({"server_type": "lab"}));
    assert_eq!(server.post_callback(&target.ip, &site.token(&["rack"]), &body).0, 202);

    site.run(&["approve", "1", "--wait"]).expect(0, "done");
    site.run(&["logs", "1"])
        .expect(0, &format!("{} {}", target.ip, target.port));
    assert!(bastion.logins() >= 2 && network.agents().is_empty());
}
