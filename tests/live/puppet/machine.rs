//! A machine to enrol: a private copy of this system, with a name and an sshd of its own.

use std::process::Command;

use crate::programs::{Daemon, installed, make_ssh_key, program, run, source, start_sshd_as};
use crate::support::eventually;
use crate::support::ports::free_port;
use crate::support::site::{Ran, Site};

pub enum Agent {
    Installed,
    /// Missing, but in the machine's apt repository.
    Missing,
}

pub struct Machine {
    sshd: Option<Daemon>,
    namespaces: Daemon,
    pub files: Site,
    port: u16,
    host_key: String,
}

impl Machine {
    pub fn start(name: &str, agent: Agent) -> Self {
        super::require_isolation();
        let files = Site::without_config();
        let mut unshare = program(&files, "unshare");
        unshare
            .args(["--mount", "--uts"])
            .arg(source("tests/live/puppet/machine"))
            .arg(files.path("layers"))
            .arg(name);
        unshare.args(matches!(agent, Agent::Missing).then(|| installed("puppet")));
        let namespaces = Daemon::start(&files, &mut unshare, "machine.log");
        eventually(|| {
            Some(files.read("machine.log"))
                .filter(|log| log.contains("is up"))
                .ok_or(files.read("machine.log"))
        });

        let port = free_port("127.0.0.1");
        make_ssh_key(&files, "keys/login");
        let mut machine = Self {
            sshd: None,
            namespaces,
            host_key: make_ssh_key(&files, "keys/host"),
            files,
            port,
        };
        let mut sshd = machine.inside();
        sshd.arg(installed("sshd/usr/sbin/sshd"));
        machine.sshd = Some(start_sshd_as(
            sshd,
            &machine.files,
            &format!("127.0.0.1:{port}"),
            "keys/host",
            "",
        ));
        machine
    }

    fn inside(&self) -> Command {
        let mut nsenter = program(&self.files, "nsenter");
        nsenter.args(["--mount", "--uts", "--target", &self.namespaces.0.id().to_string()]);
        nsenter
    }

    /// Runs a shell command there, as root.
    pub fn run(&self, line: &str) -> Ran {
        run(self.inside().args(["sh", "-c", line]))
    }

    /// Provisions it as the type `web`, logging in as a user who has sudo.
    pub fn provision(&self, site: &Site, more: &[&str]) -> Ran {
        let (port, key) = (
            self.port.to_string(),
            format!("file:{}", self.files.path("keys/login").display()),
        );
        let place = ["provision", "--type", "web", "--host", "127.0.0.1", "--port", &port];
        let login = ["--user", "deploy", "--private-key", &key, "--host-key", &self.host_key];
        site.run(&[&place[..], &login, more].concat())
    }
}
