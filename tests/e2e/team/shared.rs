//! What these tests share: the operator API as a client sees it, and a webhook that records what it is sent.

use std::path::{Path, PathBuf};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::support::awx::{FakeAwx, Fault};
use crate::support::eventually;
use crate::support::site::{Site, client_at, machine, send};

pub const API: &str = "\n[api]\nbind = \"127.0.0.1:0\"\n";
pub const NOTE: &str = "\n[types.note]\ncommand = [\"true\"]\n";
pub const BROKEN: &str = "\n[types.broken]\ncommand = [\"sh\", \"-c\", \"echo no mirror; exit 3\"]\n";
/// Goes inside a type's table.
pub const APPROVE_ALL: &str = "auto_approve = [\"127.0.0.0/8\"]\n";

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn rows(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

pub fn claims(server_type: &str, number: u16) -> Value {
    let machine = machine(number);
    json!({"server_type": server_type, "ipaddress": machine.ip, "macaddress": machine.mac})
}

/// Every regular file below `folder`.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths
        .flat_map(|path| if path.is_file() { vec![path] } else { files_under(&path) })
        .collect()
}

/// Runs `work` for each item at the same time, and returns the results in order.
pub fn at_once<I: Send, T: Send>(items: impl IntoIterator<Item = I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The operator API of a site whose engine is running. Its requests share one connection.
pub struct Api {
    pub url: String,
    pub fingerprint: String,
    http: Client,
}

impl Api {
    pub fn of(site: &Site) -> Self {
        let endpoint = &site.json(&["status"])["api"];
        let fingerprint = endpoint["fingerprint"].as_str().unwrap_or_default().to_owned();
        Self {
            url: text(&endpoint["url"]).into(),
            fingerprint,
            http: client_at("127.0.0.1"),
        }
    }

    /// Another machine, with no config, that is attached through its environment alone.
    pub fn jump_host(&self, token: &str) -> Site {
        let mut site = Site::without_config();
        let settings = [
            ("SERVER", self.url.as_str()),
            ("TOKEN", token),
            ("FINGERPRINT", &self.fingerprint),
        ];
        site.env
            .extend(settings.map(|(name, value)| (format!("HOSTGATE_{name}"), value.to_owned())));
        site
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.url))
    }

    /// Sends a request as any program could, claiming to be root.
    pub fn ask(&self, token: &str, request: &Value) -> (u16, Value) {
        let envelope = json!({"user": "root", "read_only": false, "request": request});
        send(
            self.http
                .post(format!("{}/v1/requests", self.url))
                .bearer_auth(token)
                .json(&envelope),
        )
    }
}

/// A second stand-in plays the chat service, since it logs requests and can be told to fail.
pub struct Webhook(pub FakeAwx);

impl Webhook {
    /// As with Slack, the path is the credential.
    pub const PATH: &str = "/services/T0001/planted-webhook-secret";

    pub fn start() -> Self {
        let hook = Self(FakeAwx::start());
        hook.answer(200);
        hook
    }

    pub fn answer(&self, status: u16) {
        self.0.clear_faults();
        self.0.fault("POST", Self::PATH, Fault::Json(status, json!({})));
    }

    /// Adds a `[notify]` table with these settings to the end of the site's config.
    pub fn connect(&self, site: &Site, settings: &str) {
        site.write("webhook-url", &format!("{}{}", self.0.url(), Self::PATH));
        let config = format!(
            "{}\n[notify]\nwebhook = \"file:webhook-url\"\n{settings}\n",
            site.read("config.toml")
        );
        site.write("config.toml", &config);
    }

    pub fn posts(&self) -> Vec<Value> {
        self.0
            .requests_to("POST", Self::PATH)
            .iter()
            .map(|request| request.json())
            .collect()
    }

    pub fn wait_for_posts(&self, count: usize) -> Vec<Value> {
        eventually(|| {
            Some(self.posts())
                .filter(|posts| posts.len() >= count)
                .ok_or(format!("{count} posts"))
        })
    }

    /// The events of this kind, once there are at least `count`.
    pub fn wait_for_events(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(|| {
            let posts = self.posts();
            let all = posts.iter().flat_map(|post| rows(&post["events"]));
            let found: Vec<Value> = all.filter(|event| event["event"] == kind).cloned().collect();
            if found.len() >= count {
                Ok(found)
            } else {
                Err(format!("{count} of {kind} in {posts:#?}"))
            }
        })
    }
}

/// A process that a test started in its own way. Dropping it is `kill -9`.
pub struct Process(pub std::process::Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
