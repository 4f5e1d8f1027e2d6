//! Debian's puppetserver and puppet-agent. One server serves every test, and each test has certnames of its own.

mod ca;
mod enrolling;
mod machine;
mod stubbed;

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::programs::{installed, site_with_ansible, source};
use crate::support::puppet::{Request, set_up};
use crate::support::site::{Site, send};

const PORT: u16 = 8140;
const LONGEST_START: Duration = Duration::from_secs(600);

static SERVER: LazyLock<Server> = LazyLock::new(Server::start);

/// Puppet looks for cloud metadata and for a host called `puppet`, so it runs only where neither can be reached.
fn require_isolation() {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        routes.lines().count() <= 1,
        "start these tests with tests/live/run, which gives them only loopback"
    );
}

struct Server {
    folder: PathBuf,
    /// With the server's own certificate, as `puppetserver ca` has it.
    admin: Client,
    /// The certificate and key of hostgate.test.
    ours: (String, String),
    /// It ends when this process does, and closes its input.
    _process: Child,
}

impl Server {
    fn start() -> Self {
        require_isolation();
        let folder = installed(&format!("puppetserver-{}", std::process::id()));
        let mut command = Command::new(source("tests/live/puppet/server"));
        let process = command
            .arg(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let read = |name: &str| std::fs::read(folder.join(name)).unwrap_or_default();
        let connect = || {
            let pair = [
                read("conf/ssl/certs/localhost.pem"),
                read("conf/ssl/private_keys/localhost.pem"),
            ]
            .concat();
            let roots = reqwest::Certificate::from_pem_bundle(&read("ca/ca_crt.pem")).ok()?;
            let client = Client::builder()
                .no_proxy()
                .tls_certs_only(roots)
                .pool_max_idle_per_host(0);
            let client = client.identity(reqwest::Identity::from_pem(&pair).ok()?).build().ok()?;
            let state = client
                .get(format!("https://localhost:{PORT}/status/v1/simple"))
                .send()
                .ok()?
                .text()
                .ok()?;
            (state == "running").then_some(client)
        };
        let started = Instant::now();
        let admin = loop {
            if let Some(client) = connect() {
                break client;
            }
            assert!(
                started.elapsed() < LONGEST_START,
                "{}",
                String::from_utf8_lossy(&read("log/console"))
            );
            std::thread::sleep(Duration::from_secs(1));
        };
        let mut server = Self {
            folder,
            admin,
            ours: Default::default(),
            _process: process,
        };
        server.ours = server.admit("hostgate.test");
        server
    }

    fn call(&self, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
        self.admin
            .request(method, format!("https://localhost:{PORT}/puppet-ca/v1/{path}"))
    }

    fn try_submit(&self, request: &Request) -> (u16, Value) {
        let put = self.call(Method::PUT, &format!("certificate_request/{}", request.name));
        send(put.header("content-type", "text/plain").body(request.pem.clone()))
    }

    /// Returns its fingerprint as the CA gives it.
    fn submit(&self, request: &Request) -> String {
        assert_eq!(self.try_submit(request), (200, json!("")));
        self.status(&request.name)["fingerprint"].as_str().unwrap().into()
    }

    fn sign(&self, name: &str) {
        let put = self.call(Method::PUT, &format!("certificate_status/{name}"));
        assert_eq!(send(put.json(&json!({"desired_state": "signed"}))).0, 204);
    }

    /// Gives a name a certificate, and returns it with its key.
    fn admit(&self, name: &str) -> (String, String) {
        let request = Request::plain(name);
        self.submit(&request);
        self.sign(name);
        (self.pem(&format!("certificate/{name}")), request.key_pem)
    }

    fn pem(&self, path: &str) -> String {
        self.call(Method::GET, path).send().unwrap().text().unwrap()
    }

    fn status(&self, name: &str) -> Value {
        send(self.call(Method::GET, &format!("certificate_status/{name}"))).1
    }

    /// `requested`, `signed`, `revoked`, or null for a name that the CA does not know.
    fn state(&self, name: &str) -> Value {
        self.status(name)["state"].clone()
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.join(name)).unwrap()
    }

    /// A home for this CA. `more` goes on from `[puppet]`.
    fn site(&self, more: &str) -> Site {
        let site = home();
        set_up(
            &site,
            PORT,
            [&self.read("ca/ca_crt.pem"), &self.ours.0, &self.ours.1],
            more,
        );
        // Every home sees every request, and must not sign another test's.
        site.write(
            "puppet/secret",
            &format!("{}{}", crate::support::puppet::TOKEN_SECRET, fastrand::u64(..)),
        );
        site
    }
}

/// A home with Ansible, whose jobs use the machine's own Python and leave their scratch files in it.
fn home() -> Site {
    let mut site = site_with_ansible("");
    site.env
        .insert("ANSIBLE_PYTHON_INTERPRETER".into(), "/usr/bin/python3".into());
    site.env.insert("ANSIBLE_REMOTE_TEMP".into(), "/var/tmp/ansible".into());
    site
}
