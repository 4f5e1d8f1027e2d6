//! A real Salt master, salt-api and minions. Each test has its own, on a loopback address of its own.

mod keygen;
mod keys;
mod states;

use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::programs::{Daemon, installed, program, run, source};
use crate::support::eventually;
use crate::support::site::{Ran, Site, client_at};

/// Nothing is looked up, reported or asked of a cloud.
const QUIET: &str = "enable_fqdns_grains: false\nmetadata_server_grains: false\nenable_gpu_grains: false\n\
                     tracing: {enabled: false}\nmetrics: {enabled: false}\n";

/// One of Salt's daemons, which end their children only when asked nicely.
struct Service(Daemon);

impl Service {
    fn start(site: &Site, name: &str, folder: &str) -> Self {
        Self(Daemon::start(
            site,
            &mut salt(site, name, folder),
            &format!("{folder}/{name}.log"),
        ))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if self.0.0.try_wait().is_ok_and(|ended| ended.is_none()) {
            let _ = kill_process(Pid::from_child(&self.0.0), Signal::TERM);
            let _ = self.0.0.wait();
        }
    }
}

/// One of Salt's programs, with the settings in the home's `folder`.
fn salt(site: &Site, name: &str, folder: &str) -> Command {
    let mut command = program(site, installed("salt/bin").join(name));
    command.arg("--config-dir").arg(site.path(folder));
    command
}

struct Master {
    services: Vec<Service>,
    address: String,
    site: Site,
}

impl Master {
    /// With the settings that docs/salt.md gives. `config` is added to hostgate's.
    fn start(config: &str) -> Self {
        Self::start_with(config, |settings| settings)
    }

    fn start_with(config: &str, edit: impl Fn(String) -> String) -> Self {
        static STARTED: AtomicU8 = AtomicU8::new(1);
        let address = format!(
            "127.45.{}.{}",
            std::process::id() % 250,
            STARTED.fetch_add(1, Ordering::Relaxed)
        );
        let site = Site::new(&format!(
            "[salt]\nurl = \"https://{address}:18000\"\nusername = \"hostgate\"\npassword = \"file:password\"\n\
             eauth = \"file\"\nca_file = \"api.crt\"\n{config}"
        ));
        let (home, issued) = (
            site.root().display(),
            rcgen::generate_simple_self_signed([address.clone()]).unwrap(),
        );
        site.write("api.crt", &issued.cert.pem());
        site.write("api.key", &issued.signing_key.serialize_pem());
        site.write("password", "correct horse");
        site.write("users", "hostgate:correct horse\n");
        let documented = std::fs::read_to_string(source("docs/salt/master.yml")).unwrap();
        let access = edit(documented.replace("  pam:\n", &format!("  file:\n    ^filename: {home}/users\n")));
        let user = run(Command::new("id").arg("-un")).out;
        site.write(
            "master/master",
            &format!(
                "{access}{QUIET}user: {user}id: master\nroot_dir: {home}/master\ninterface: {address}\n\
                 worker_threads: 3\nfile_roots: {{base: [{home}/states]}}\nfileserver_list_cache_time: 0\n\
                 rest_cherrypy: {{host: {address}, port: 18000, ssl_crt: {home}/api.crt, ssl_key: {home}/api.key}}\n"
            ),
        );
        let mut master = Self {
            services: Vec::new(),
            address,
            site,
        };
        master.restart();
        master
    }

    /// Every token that salt-api gave out dies with it.
    fn restart(&mut self) {
        self.services.clear();
        self.services
            .extend(["salt-master", "salt-api"].map(|name| Service::start(&self.site, name, "master")));
        let login = serde_json::json!({"username": "hostgate", "password": "correct horse", "eauth": "file"});
        eventually(|| {
            let answer = client_at("127.0.0.1")
                .post(format!("https://{}:18000/login", self.address))
                .json(&login)
                .send();
            answer
                .and_then(|answer| answer.error_for_status())
                .map_err(|_| self.site.read("master/salt-master.log"))
        });
    }

    /// Starts a minion whose files are in the home's `folder`.
    fn minion(&self, folder: &str, id: &str) -> Service {
        self.minion_with(folder, id, "")
    }

    fn minion_with(&self, folder: &str, id: &str, more: &str) -> Service {
        let (user, root) = (run(Command::new("id").arg("-un")).out, self.site.path(folder));
        let settings = format!("{QUIET}user: {user}id: {id:?}\nroot_dir: {root:?}\nacceptance_wait_time: 2\n");
        self.site.write(
            &format!("{folder}/minion"),
            &format!("{settings}{more}master: {}\n", self.address),
        );
        Service::start(&self.site, "salt-minion", folder)
    }

    /// As the minion prints it.
    fn fingerprint(&self, folder: &str) -> String {
        let printed = run(salt(&self.site, "salt-call", folder).args(["--local", "key.finger", "--out=json"]));
        printed.json()["local"].as_str().unwrap().to_owned()
    }

    fn salt_key(&self, args: &[&str]) -> Ran {
        run(salt(&self.site, "salt-key", "master").arg("--yes").args(args)).expect(0, "")
    }

    /// The ids in each of the master's lists.
    fn lists(&self) -> Value {
        self.salt_key(&["--list-all", "--out=json"]).json()
    }

    fn await_ping(&self, id: &str) {
        eventually(|| {
            let ran = run(salt(&self.site, "salt", "master").args(["--list", id, "test.ping", "--out=txt"]));
            if ran.out.trim() == format!("{id}: True") {
                Ok(())
            } else {
                Err(format!("{ran:?}"))
            }
        });
    }

    /// Waits until a key with this id is in hostgate's queue, and gives its row and its number.
    fn queued(&self, id: &str) -> (String, Value) {
        eventually(|| {
            let rows = self.site.json(&["callbacks"]);
            let row = rows
                .as_array()
                .unwrap()
                .iter()
                .find(|row| row["host_name"] == id && row["state"] == "pending");
            row.map(|row| (row["id"].as_str().unwrap().to_owned(), row.clone()))
                .ok_or(format!("no {id} in {rows:#}"))
        })
    }
}
