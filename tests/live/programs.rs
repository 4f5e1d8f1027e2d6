//! The real programs that `tests/live/run` installed, and how each is started.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::SystemTime;

use crate::support::eventually;
use crate::support::site::{Ran, Site, finish};

pub fn installed(path: &str) -> PathBuf {
    let cache = std::env::var("HOSTGATE_LIVE_CACHE").expect("start these tests with tests/live/run");
    Path::new(&cache).join(path)
}

/// A file of this repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A home whose commands find the installed ansible-playbook.
pub fn site_with_ansible(config: &str) -> Site {
    site_with("ansible", config)
}

/// As `site_with_ansible`, with the Ansible that is installed under this name.
pub fn site_with(ansible: &str, config: &str) -> Site {
    let mut site = Site::new(config);
    let programs = installed(ansible).join("bin");
    let path = format!("{}:{}", programs.display(), site.env["PATH"]);
    site.env.insert("PATH".into(), path);
    // Left to itself, Ansible would pick any Python, and look for the made-up user's home.
    site.env.insert(
        "ANSIBLE_PYTHON_INTERPRETER".into(),
        programs.join("python").display().to_string(),
    );
    site.env
        .insert("ANSIBLE_REMOTE_TEMP".into(), site.path("remote").display().to_string());
    site
}

/// The line with which a type runs one of our playbooks.
pub fn playbook_key(playbook: &str) -> String {
    format!("playbook = {:?}\n", source("tests/live/playbooks").join(playbook))
}

/// Any program, with the home's folder and environment.
pub fn program(site: &Site, name: impl AsRef<Path>) -> Command {
    let mut command = Command::new(name.as_ref());
    command.env_clear().envs(&site.env).current_dir(site.root());
    command
}

pub fn run(command: &mut Command) -> Ran {
    finish(command, "")
}

pub fn powershell(site: &Site, script: &str) -> Command {
    let mut command = program(site, installed("powershell/bin/pwsh"));
    command.envs([
        ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
        ("POWERSHELL_UPDATECHECK", "Off"),
        ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
    ]);
    command
        .args(["-NoProfile", "-NonInteractive", "-File"])
        .arg(site.write("script.ps1", script));
    command
}

/// Makes a key pair in the home, and returns its public half.
pub fn make_ssh_key(site: &Site, name: &str) -> String {
    std::fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
    run(program(site, "ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", name])).expect(0, "");
    site.read(&format!("{name}.pub")).trim().to_owned()
}

/// An sshd that lets in the keys in the home's `keys/login.pub`. Its log is `sshd.log`.
pub fn start_sshd(site: &Site, address: &str, host_key: &str, settings: &str) -> Daemon {
    start_sshd_as(
        program(site, installed("sshd/usr/sbin/sshd")),
        site,
        address,
        host_key,
        settings,
    )
}

/// As `start_sshd`, with a `command` that ends in the sshd program.
pub fn start_sshd_as(mut command: Command, site: &Site, address: &str, host_key: &str, settings: &str) -> Daemon {
    let home = site.root().display();
    let config = format!(
        "ListenAddress {address}\nHostKey {home}/{host_key}\nAuthorizedKeysFile {home}/keys/login.pub\n\
         SetEnv HOME={home}\nPidFile none\nUsePAM no\nStrictModes no\nPasswordAuthentication no\n{settings}\n"
    );
    command.args(["-D", "-e", "-f"]).arg(site.write("sshd_config", &config));
    site.write("sshd.log", "");
    let daemon = Daemon::start(site, &mut command, "sshd.log");
    eventually(|| {
        Some(site.read("sshd.log"))
            .filter(|log| log.contains("listening"))
            .ok_or(site.read("sshd.log"))
    });
    daemon
}

/// When the real user's ~/.ssh and its known_hosts last changed. ssh finds them whatever HOME is.
pub fn users_ssh_folder() -> [Option<SystemTime>; 2] {
    let folder = std::env::home_dir().unwrap().join(".ssh");
    [folder.join("known_hosts"), folder].map(|path| path.metadata().and_then(|found| found.modified()).ok())
}

/// Runs cloud-init's phone_home module on a cloud-config, as a machine whose host keys are in the folder `keys`.
pub fn phone_home(site: &Site, cloud_config: &str) -> Command {
    let mut command = program(site, installed("cloud-init/bin/python"));
    command.env("PYTHONPATH", installed("cloud-init/usr/lib/python3/dist-packages"));
    command
        .arg(source("tests/live/phone_home.py"))
        .arg(site.write("user-data", cloud_config))
        .arg("keys");
    command
}

/// A program in the background, which is ended when this is dropped.
pub struct Daemon(pub Child);

impl Daemon {
    /// Its output is added to the home's file `log`.
    pub fn start(site: &Site, command: &mut Command, log: &str) -> Self {
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(site.path(log))
            .unwrap();
        Self(
            command
                .stdin(Stdio::piped())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    /// Waits for it to end by itself.
    pub fn exit_code(&mut self) -> i32 {
        eventually(|| self.0.try_wait().unwrap().ok_or("it is still running".into()))
            .code()
            .unwrap_or(-1)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
