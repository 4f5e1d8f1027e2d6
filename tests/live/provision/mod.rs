//! `hostgate provision` with the real ansible-playbook, through one real sshd to another, with keys from OpenTofu.

mod failures;
mod keys;
mod passwords;

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::programs::{Daemon, installed, make_ssh_key, playbook_key, program, run, site_with_ansible, start_sshd};
use crate::support::ports::free_port;
use crate::support::site::Site;

/// The attributes of a `tls_private_key` of each algorithm and curve. Their state file is gone once they are read.
static KEYS: LazyLock<Value> = LazyLock::new(|| {
    let site = Site::without_config();
    let curve = |name| json!({"algorithm": "ECDSA", "ecdsa_curve": name});
    let keys = json!({
        "rsa": {"algorithm": "RSA"}, "ed25519": {"algorithm": "ED25519"},
        "p224": curve("P224"), "p256": curve("P256"), "p384": curve("P384"), "p521": curve("P521"),
    });
    site.write(
        "main.tf.json",
        &json!({"resource": {"tls_private_key": keys}}).to_string(),
    );
    for words in [&["init"][..], &["apply", "-auto-approve"]] {
        let mut tofu = program(&site, installed("terraform/bin/tofu"));
        tofu.env("TF_CLI_CONFIG_FILE", installed("terraform/cli.tfrc"))
            .env("CHECKPOINT_DISABLE", "1");
        run(tofu.args(words)).expect(0, "");
    }
    let state: Value = serde_json::from_str(&site.read("terraform.tfstate")).unwrap();
    let resources = state["resources"].as_array().unwrap().iter();
    resources
        .map(|key| (key["name"].as_str().unwrap(), key["instances"][0]["attributes"].clone()))
        .collect()
});

fn key(name: &str, form: &str) -> &'static str {
    KEYS[name][form].as_str().unwrap()
}

/// A machine with its own folder, so that its host key is not among hostgate's files.
struct Machine {
    files: Site,
    ip: String,
    port: u16,
    host_key: String,
    sshd: Option<Daemon>,
}

impl Machine {
    fn new(ip: String, login: &str) -> Self {
        let files = Site::without_config();
        let port = free_port(&ip);
        files.write("keys/login.pub", key(login, "public_key_openssh"));
        let mut machine = Self {
            host_key: make_ssh_key(&files, "keys/host"),
            files,
            ip,
            port,
            sshd: None,
        };
        make_ssh_key(&machine.files, "keys/rebuilt");
        machine.start("keys/host", "");
        machine
    }

    fn start(&mut self, host_key: &str, settings: &str) {
        self.sshd = None;
        let settings = format!("MaxAuthTries 2\nMaxStartups 100\nSubsystem sftp internal-sftp\n{settings}");
        self.sshd = Some(start_sshd(
            &self.files,
            &format!("{}:{}", self.ip, self.port),
            host_key,
            &settings,
        ));
    }

    fn logins(&self) -> usize {
        self.files.read("sshd.log").matches("Accepted publickey").count()
    }

    fn place(&self) -> String {
        format!("{} port {}", self.ip, self.port)
    }
}

/// A home whose type `web` onboards a target, which takes the Ed25519 key, behind a bastion, which takes the RSA key.
struct Network {
    site: Site,
    bastion: Machine,
    target: Machine,
    user: String,
}

impl Network {
    fn new(number: u8) -> Self {
        let bastion = Machine::new(format!("127.4.{number}.1"), "rsa");
        let target = Machine::new(format!("127.4.{number}.2"), "ed25519");
        let mut site = site_with_ansible(&format!(
            "[types.web]\n{}\nextra_vars = {{ machine = {:?} }}\n[types.quick]\nplaybook = \"quick.yml\"\n",
            playbook_key("onboard.yml"),
            target.files.root()
        ));
        site.write(
            "quick.yml",
            "- hosts: all\n  gather_facts: false\n  tasks:\n    - raw: \"true\"\n",
        );
        // The settings that many sites have, none of which may undo a pin.
        site.write(
            ".ansible.cfg",
            "[defaults]\nhost_key_checking = False\n[ssh_connection]\n\
             ssh_args = -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null\n",
        );
        std::fs::create_dir(site.path("t mp")).unwrap();
        let environment = [
            ("TMPDIR", site.path("t mp").display().to_string()),
            ("SHELL", "/usr/sbin/nologin".into()),
            ("KEY", key("ed25519", "private_key_pem").into()),
            ("BASTION_KEY", key("rsa", "private_key_pem").into()),
        ];
        site.env
            .extend(environment.map(|(name, value)| (name.to_owned(), value)));
        let user = run(program(&site, "id").arg("-un")).out.trim().to_owned();
        Self {
            site,
            bastion,
            target,
            user,
        }
    }

    fn provision(&self, server_type: &str, more: &[&str]) -> Command {
        let Self {
            site,
            bastion,
            target,
            user,
        } = self;
        let words = format!(
            "provision --type {server_type} --group web --user {user} --host {} --port {} --private-key env:KEY \
             --bastion-host {} --bastion-port {} --bastion-private-key env:BASTION_KEY",
            target.ip, target.port, bastion.ip, bastion.port
        );
        site.command(&[&words.split(' ').collect::<Vec<_>>(), more].concat())
    }
}
