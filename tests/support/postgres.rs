//! A real PostgreSQL of one test's own, on loopback and in a scratch folder. `tests/live/install` provides it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::database::{Database, query};
use super::eventually;
use super::ports::free_address;
use super::site::finish;

/// An installed program that refuses to run as root. Root takes another user id in a namespace of its own.
pub fn unprivileged(program: &str) -> Command {
    let cache = std::env::var("HOSTGATE_LIVE_CACHE").expect("start this with tests/live/run or benches/run");
    let program = Path::new(&cache).join(program);
    if !geteuid().is_root() {
        return Command::new(program);
    }

    let mut command = Command::new("unshare");
    command
        .args(["--user", "--map-user=65534", "--map-group=65534"])
        .arg(program);
    command
}

fn program(name: &str) -> Command {
    unprivileged(&format!("databases/usr/lib/postgresql/15/bin/{name}"))
}

pub struct Postgres {
    folder: TempDir,
    pub ip: String,
    pub port: u16,
    server: Option<Child>,
}

impl Postgres {
    /// Not started yet. Its superuser is `tester`, who needs no password.
    pub fn new() -> Self {
        let postgres = Self::in_empty_folder();
        let settings = [
            "--no-sync",
            "--auth=trust",
            "--username=tester",
            "--encoding=UTF8",
            "--locale=C.UTF-8",
        ];
        finish(program("initdb").args(settings).arg(postgres.data()), "").expect(0, "");

        let rules = "host all,replication tester 127.0.0.0/8 trust\nhost all all 127.0.0.0/8 scram-sha-256\n";
        postgres.write("pg_hba.conf", rules);
        postgres
    }

    fn in_empty_folder() -> Self {
        let (ip, port) = free_address();
        Self {
            folder: tempfile::tempdir().unwrap(),
            ip,
            port,
            server: None,
        }
    }

    pub fn started() -> Self {
        let mut postgres = Self::new();
        postgres.start();
        postgres
    }

    /// A running standby of this server.
    pub fn standby(&self) -> Self {
        let mut standby = Self::in_empty_folder();
        let mut copy = program("pg_basebackup");
        copy.args(["--write-recovery-conf", "--no-sync", "--checkpoint=fast", "--dbname"])
            .arg(format!("{}/postgres", self.url()));
        finish(copy.arg("--pgdata").arg(standby.data()), "").expect(0, "");

        standby.start();
        standby
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Writes a private file in the data folder.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.data().join(name), text).unwrap();
        fs::set_permissions(self.data().join(name), fs::Permissions::from_mode(0o600)).unwrap();
    }

    /// Takes effect at the next start.
    pub fn configure(&self, lines: &str) {
        let config = File::options().append(true).open(self.data().join("postgresql.conf"));
        writeln!(config.unwrap(), "{lines}").unwrap();
    }

    pub fn start(&mut self) {
        let log_file = self.folder.path().join("log");
        let log = File::options().create(true).append(true).open(&log_file).unwrap();
        let mut server = program("postgres");
        server.arg("-D").arg(self.data());
        server.args(["-h", &self.ip, "-p", &self.port.to_string(), "-k", ""]);
        self.server = Some(server.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());

        eventually(|| {
            query(&format!("{}/postgres", self.url()), "SELECT 1")
                .map_err(|error| format!("{error}\n{}", fs::read_to_string(&log_file).unwrap()))
        });
    }

    /// As a crash: no checkpoint is written, and no client is told.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().expect("it runs").id()
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.ip, self.port)
    }

    pub fn url(&self) -> String {
        format!("postgres://tester@{}", self.address())
    }

    pub fn database(&self) -> Database {
        Database::create_on(self.url())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
