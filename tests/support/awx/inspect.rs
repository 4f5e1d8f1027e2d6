//! What a test can read back: hosts, jobs and the requests that arrived.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::job::{Job, Kind};
use super::{FakeAwx, Host, Outcome, Request, patience};

/// A job as it stands, whether or not the account may read it.
#[derive(Clone, Debug)]
pub struct JobView {
    pub id: u64,
    pub kind: Kind,
    pub name: String,
    pub template: Option<u64>,
    pub status: &'static str,
    pub launch_type: &'static str,
    /// What the job really got, which differs from `body` wherever a field was ignored.
    pub inventory: Option<u64>,
    pub limit: String,
    pub extra_vars: Value,
    pub credentials: Vec<u64>,
    /// The body of the client's launch or relaunch. Null for any other job.
    pub body: Value,
    /// The hosts that it ran on, as they were when it started.
    pub hosts: Vec<Host>,
    /// Whether it succeeded after a task had really run on those hosts.
    pub did_work: bool,
    pub workflow: Option<u64>,
    pub decided_by: Option<String>,
}

/// Something that the controller really did for the client, whatever answer the client got. Jobs that it started are
/// in `launches`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Act {
    DeletedHost(String),
    AcceptedCancel(u64),
}

impl JobView {
    fn of(job: &Job) -> Self {
        Self {
            id: job.id,
            kind: job.order.kind,
            name: job.order.name.clone(),
            template: job.order.template,
            status: job.status,
            launch_type: job.launch_type,
            inventory: job.order.inventory,
            limit: job.order.limit.clone(),
            extra_vars: job.order.extra_vars.clone().into(),
            credentials: job.order.credentials.clone(),
            body: job.request.clone().unwrap_or_default(),
            hosts: job.targets.clone(),
            did_work: job.status == "successful"
                && !job.targets.is_empty()
                && matches!(job.behavior.outcome, Outcome::Succeed),
            workflow: job.workflow,
            decided_by: job.decided_by.clone(),
        }
    }
}

impl FakeAwx {
    /// An inventory's hosts, oldest first.
    pub fn hosts(&self, inventory: u64) -> Vec<Host> {
        self.state().hosts_of(inventory).cloned().collect()
    }

    pub fn host_names(&self, inventory: u64) -> Vec<String> {
        self.state().hosts_of(inventory).map(|host| host.name.clone()).collect()
    }

    pub fn host(&self, inventory: u64, name: &str) -> Option<Host> {
        self.state().hosts_of(inventory).find(|host| host.name == name).cloned()
    }

    /// An inventory's groups, oldest first.
    pub fn group_names(&self, inventory: u64) -> Vec<String> {
        self.state().group_names(inventory)
    }

    /// The names of a group's own hosts, oldest first.
    pub fn members(&self, inventory: u64, group: &str) -> Vec<String> {
        let hosts = self.hosts(inventory).into_iter();
        let members = hosts.filter(|host| host.groups.iter().any(|own| own == group));
        members.map(|host| host.name).collect()
    }

    pub fn job(&self, id: u64) -> JobView {
        JobView::of(self.state().job_mut(id))
    }

    /// Every job, workflow, ad hoc command and approval, oldest first.
    pub fn jobs(&self) -> Vec<JobView> {
        self.state().jobs.values().map(JobView::of).collect()
    }

    /// Those that the client launched or relaunched, oldest first.
    pub fn launches(&self) -> Vec<JobView> {
        self.state()
            .jobs
            .values()
            .filter(|job| job.request.is_some())
            .map(JobView::of)
            .collect()
    }

    /// Blocks until there are at least `count` launches, and returns them all.
    #[track_caller]
    pub fn wait_for_launches(&self, count: usize) -> Vec<JobView> {
        let deadline = Instant::now() + patience();
        loop {
            let launches = self.launches();
            if launches.len() >= count {
                return launches;
            }
            assert!(
                Instant::now() < deadline,
                "only {} of {count} launches came",
                launches.len()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Oldest first.
    pub fn acts(&self) -> Vec<Act> {
        self.state().acts.clone()
    }

    /// The most jobs and ad hoc commands that were ever pending or running at once, whoever started them.
    pub fn peak_active_jobs(&self) -> usize {
        self.state().peak_active
    }

    /// The tokens that would be accepted now, including those that the client made.
    pub fn valid_tokens(&self) -> Vec<String> {
        self.state().valid_tokens.values().cloned().collect()
    }

    /// Every request in order of arrival, including those that a fault or a hold stopped.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.log.lock().clone()
    }

    /// The requests with this method, or `*`, whose path and query contain `part`.
    pub fn requests_to(&self, method: &str, part: &str) -> Vec<Request> {
        self.shared
            .log
            .lock()
            .iter()
            .filter(|request| request.matches(method, part))
            .cloned()
            .collect()
    }
}
