//! A site whose engine runs, and short ways to take a machine through it.

use serde_json::Value;

use super::awx::{Behavior, FakeAwx, JobView, PROVISION_LINUX};
use super::site::{Ran, Server, Site};
use super::{assert_contains, eventually};

pub const LAUNCH: &str = "/launch/";
pub const NO_HOSTS: [&str; 0] = [];

/// A site whose engine runs, with a token for its machines.
pub struct Rig {
    pub server: Option<Server>,
    pub site: Site,
    pub token: String,
}

impl std::ops::Deref for Rig {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Rig {
    pub fn new(site: Site) -> Self {
        Self {
            token: site.token(&["rack"]),
            server: Some(site.serve()),
            site,
        }
    }

    /// `more` goes on from `[types.RHEL]`.
    pub fn on_awx(more: &str) -> (FakeAwx, Self) {
        let awx = FakeAwx::start();
        let rig = Self::new(Site::on_awx(&awx, more));
        (awx, rig)
    }

    /// Like `on_awx`, but every job of type RHEL does this.
    pub fn behaving(behavior: Behavior, more: &str) -> (FakeAwx, Self) {
        let (awx, rig) = Self::on_awx(more);
        awx.set_behavior(PROVISION_LINUX, behavior);
        (awx, rig)
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("the engine runs")
    }

    /// As `kill -9` does.
    pub fn crash(&mut self) {
        self.server = None;
    }

    pub fn restart(&mut self) {
        self.crash();
        self.server = Some(self.site.serve());
    }

    pub fn call(&self, server_type: &str, machine: u16) -> String {
        self.server().call(&self.token, server_type, machine)
    }

    /// A machine calls and is approved.
    #[track_caller]
    pub fn start(&self, server_type: &str, machine: u16) -> String {
        let id = self.call(server_type, machine);
        self.run(&["approve", &id]).expect(0, &id);
        id
    }

    /// Like `start`, and waits until the engine follows the job.
    pub fn start_job(&self, server_type: &str, machine: u16) -> (String, String) {
        let id = self.start(server_type, machine);
        let job = text(&self.wait_for(&id, "state", "running")["jobs"][0]).to_owned();
        (id, job)
    }

    /// A machine calls, and `approve --wait` sees it to its end.
    pub fn provision(&self, server_type: &str, machine: u16) -> (String, Ran) {
        let id = self.call(server_type, machine);
        let ran = self.run(&["approve", &id, "--wait"]);
        (id, ran)
    }

    /// Waits for the callback to reach `state`, and checks that its reason says `words`.
    #[track_caller]
    pub fn ends(&self, id: &str, state: &str, words: &str) -> Value {
        let callback = eventually(|| match self.callback(id) {
            open if ["pending", "queued", "running"].contains(&text(&open["state"])) => Err(format!("{open:#}")),
            ended => Ok(ended),
        });
        assert_eq!(callback["state"], state, "{callback:#}");
        assert_contains(text(&callback["reason"]), words);
        callback
    }

    /// The job's row in `jobs`.
    pub fn job(&self, id: &str) -> Value {
        row(&self.json(&["jobs"]), "id", id).clone()
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[track_caller]
pub fn row<'a>(rows: &'a Value, field: &str, value: &str) -> &'a Value {
    let found = rows.as_array().expect("a list").iter().find(|row| row[field] == value);
    found.unwrap_or_else(|| panic!("no row has {field} {value:?} in {rows:#}"))
}

pub fn awx_job(number: u64) -> String {
    format!("awx:{number}")
}

#[track_caller]
pub fn only_launch(awx: &FakeAwx) -> JobView {
    let mut launches = awx.launches();
    assert_eq!(launches.len(), 1, "{launches:#?}");
    launches.remove(0)
}

/// Returns once the engine has begun `count` more polls, and so has had time to act on what it saw before.
pub fn let_polls_pass(awx: &FakeAwx, count: usize) {
    let polls = || awx.requests_to("GET", "or__id__gt").len();
    let wanted = polls() + count;
    super::wait_until("the engine polls", || polls() >= wanted);
}
