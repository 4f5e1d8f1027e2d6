//! The outside systems that run jobs, hold hosts or have a queue of their own.
//!
//! Each has one folder. The engine knows them only through the traits here, and gets them from [`Backends`].

mod artifacts;
pub mod awx;
mod job_folders;
mod lasting;
pub mod launcher;
pub mod local;
mod netbox;
mod output;
pub mod puppet;
mod registry;
pub mod salt;
mod sources;
mod state_files;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::sync::Notify;

pub use self::lasting::LastingInventory;
pub use self::output::{ByteRanges, Output, OutputFile};
pub use self::registry::{BackendContext, Backends, PollSignals};
pub use self::sources::MachineSource;
pub use self::state_files::{Files, StateFiles};
use crate::domain::attempt::Marker;
use crate::domain::callback::{Claims, Source};
use crate::domain::health::Finding;
use crate::domain::host::{Host, HostRecord, InventoryRef, InventorySummary};
use crate::domain::job::{Job, JobId, JobInputs, Outcome, TaskFailure};
use crate::domain::job_report::{JobReport, WorkflowStep};
use crate::domain::plan::{JobSpec, Plan};
use crate::domain::warning::Warning;
use crate::domain::{Problem, ProblemKind, Result};

/// A launch that passed its check. Holding one is the only way to launch, and it can be sent only once.
pub struct CheckedLaunch {
    pub inputs: JobInputs,
    pub send: BoxFuture<'static, Result<Launched, LaunchFailure>>,
}

pub struct Launched {
    pub job: Job,
    /// Set when the job is not the one that was asked for, and must be stopped.
    pub fault: Option<String>,
}

impl From<Job> for Launched {
    fn from(job: Job) -> Self {
        Self { job, fault: None }
    }
}

pub enum LaunchFailure {
    /// Certainly no job was made.
    NotLaunched(Problem),
    /// A job may exist.
    Unknown(Problem),
}

pub struct Cancellation {
    /// False if the job had ended already.
    pub accepted: bool,
    pub job: Job,
}

/// What may have changed on the controller, as its websocket tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    Jobs,
    Approvals,
}

/// A backend that gives fewer recent jobs than this has no older ones.
pub const FEWEST_RECENT_JOBS: usize = 20;

#[derive(Debug, Clone, Copy)]
pub struct JobPace {
    /// Between polls while a job of ours runs.
    pub busy: Duration,
    /// Between polls, however often news is asked for.
    pub shortest: Duration,
}

/// Runs jobs. Jobs are known to it by number.
#[async_trait]
pub trait Runner: Send + Sync {
    fn pace(&self) -> JobPace;
    /// What is right and wrong with a type's mapping.
    async fn diagnose(&self, job_spec: &JobSpec) -> Vec<Finding>;
    /// Makes sure that the plan would run on its host alone, and returns the launch unsent. This changes nothing:
    /// only awaiting `CheckedLaunch::send` starts the job.
    async fn check(&self, plan: &Plan, marker: &Marker) -> Result<CheckedLaunch>;
    /// As `check`. Once the inventory is found and the rest is likely to pass, it may say so, and the host can be added
    /// meanwhile.
    async fn check_beside_host(&self, plan: &Plan, marker: &Marker, _may_add_host: &Notify) -> Result<CheckedLaunch> {
        self.check(plan, marker).await
    }
    /// Why a job launched now would be lost, for a backend that machines connect to by themselves.
    async fn why_unreachable(&self, _plan: &Plan) -> Result<Option<String>> {
        Ok(None)
    }
    /// The job that the attempt with this marker launched at `since`, if it launched one.
    async fn find(&self, plan: &Plan, marker: &Marker, since: jiff::Timestamp) -> Result<Option<Launched>>;
    /// Every active job, and the latest finished ones.
    async fn recent(&self) -> Result<Vec<Job>>;
    /// Every job that is active, newer than `newest` or among `also`, in one request.
    async fn poll(&self, newest: u64, also: &[u64]) -> Result<Vec<Job>>;
    /// Jobs numbered below `before`, newest first.
    async fn older(&self, before: Option<u64>, limit: usize) -> Result<Vec<Job>>;
    async fn job(&self, number: u64) -> Result<Job>;
    /// For a job that a poll left out. None only if it is certainly gone.
    async fn look_for(&self, number: u64) -> Result<Option<Job>> {
        match self.job(number).await {
            Err(problem) if problem.kind == ProblemKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }
    async fn inputs(&self, number: u64) -> Result<JobInputs>;
    /// Without `all_hosts`, a backend may leave out the results that would cost it more requests.
    async fn report(&self, job: &Job, all_hosts: bool) -> Result<JobReport>;
    async fn failure(&self, number: u64) -> Result<Option<TaskFailure>>;
    /// What a finished job did on the plan's host; none while the backend is still recording that.
    async fn outcome(&self, job: &Job, plan: &Plan) -> Result<Option<Outcome>>;
    async fn output(&self, number: u64) -> Result<Output>;
    async fn cancel(&self, number: u64) -> Result<Cancellation>;
    /// The backend's own relaunch, for a job that hostgate did not start.
    async fn relaunch(&self, number: u64, failed_hosts: bool) -> Result<Job>;
    /// Deletes what hostgate keeps of jobs that ended before `cutoff`, and returns how many.
    async fn drop_before(&self, _cutoff: jiff::Timestamp) -> Result<usize> {
        Ok(0)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Selection<'a> {
    Prefix(&'a str),
    Names(&'a [String]),
    /// Wherever they are now, and whatever they are called.
    Ids(&'a [String]),
}

impl Selection<'_> {
    pub fn includes(self, host: &HostRecord) -> bool {
        match self {
            Self::Prefix(prefix) => host.name.starts_with(prefix),
            Self::Names(names) => names.contains(&host.name),
            Self::Ids(ids) => ids.contains(&host.id),
        }
    }
}

/// What to do with a host that no job uses, but that a busy inventory will not let go of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfLocked {
    /// For a removal that will be tried again: meanwhile, no job runs on the host.
    Disable,
    /// Disabling counts as a change, after which a stale host would no longer be stale.
    Leave,
}

pub enum Added {
    /// The new host's id.
    New(String),
    /// A host of that name is there already.
    Taken(HostRecord),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Removal {
    /// The backend confirmed our delete.
    Removed,
    /// The host is not there. Someone else may have removed it, or a delete of ours whose reply was lost.
    WasGone,
    /// Not now, for this reason. A later try may work.
    Held(String),
    Failed(Problem),
}

impl Removal {
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Removed | Self::WasGone)
    }
}

/// Holds hosts.
#[async_trait]
pub trait Inventory: Send + Sync {
    async fn inventories(&self) -> Result<Vec<InventorySummary>>;
    /// Whether temporary hosts can be added here and removed again.
    async fn diagnose(&self, inventory: &InventoryRef) -> Finding;
    async fn hosts(&self, inventory: &InventoryRef) -> Result<Vec<Host>>;
    /// Hosts of any inventory whose name or variables hold one of `spellings`.
    async fn search(&self, spellings: &[String]) -> Result<Vec<Host>>;
    async fn records(&self, inventory: &InventoryRef, selection: Selection<'_>) -> Result<Vec<HostRecord>>;
    async fn add(&self, plan: &Plan, marker: &Marker) -> Result<Added>;
    /// Sets up for this attempt a host that an earlier attempt of the same callback added.
    async fn reclaim(&self, host: &HostRecord, plan: &Plan, marker: &Marker) -> Result<()>;
    /// For each host, the job that may touch it, among the jobs that can be seen without changing anything.
    async fn in_use(&self, inventory: &InventoryRef, hosts: &[HostRecord]) -> Result<Vec<Option<String>>>;
    /// The last job that ran on the host with this id, if the backend keeps track of that.
    async fn last_job(&self, _host_id: &str) -> Result<Option<JobId>> {
        Ok(None)
    }
    /// Removes each host that no active job may touch, unless it has changed since it was read.
    async fn remove(&self, inventory: &InventoryRef, hosts: &[HostRecord], if_locked: IfLocked)
    -> Result<Vec<Removal>>;
}

/// Something that waits at a gate.
pub struct Waiting {
    /// What to call it when its claims hold no MAC or address.
    pub name: String,
    pub claims: Claims,
    /// What approving it sets going.
    pub consequence: String,
    /// Set if it is a workflow that waits there.
    pub workflow_step: Option<WorkflowStep>,
    pub warnings: Vec<Warning>,
    pub voucher: Voucher,
}

/// What a request brings that may let it in with no operator.
pub enum Voucher {
    /// Nothing that will do, for this reason.
    None(String),
    /// Something that cannot be checked now, for this reason. It is looked at again once the gate `checks_vouchers`.
    Unchecked(String),
    /// Good for the first request that shows `id`.
    SingleUse {
        id: String,
        why: String,
        /// The attempt whose job handed it out, if one did.
        attempt: Option<Marker>,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct GatePace {
    pub poll_every: Duration,
    /// How long a command with no engine behind it waits for the gate's list.
    pub list_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GateState {
    Waiting,
    Approved {
        by: String,
    },
    Denied {
        by: String,
    },
    /// No longer there to decide, for this reason.
    Gone(String),
    /// Gone too, and its name was let in with another key. If our approval did that, the key must be taken back.
    TakenByAnother(String),
}

/// An outside system's own queue of requests.
#[async_trait]
pub trait Gate: Send + Sync {
    fn source(&self) -> Source;
    fn pace(&self) -> GatePace {
        GatePace {
            poll_every: Duration::from_secs(4),
            list_timeout: Duration::from_secs(20),
        }
    }
    /// Whether the connection works, and the account may do all that it must.
    async fn diagnose(&self) -> Vec<Finding>;
    /// The keys of all that waits. A key names one exact request, so another under the same name has another key.
    async fn waiting(&self) -> Result<Vec<String>>;
    async fn describe(&self, key: &str) -> Result<Waiting>;
    /// The request's warnings as they are at this moment, for the last look before an approval.
    async fn current_warnings(&self, key: &str) -> Result<Vec<Warning>> {
        Ok(self.describe(key).await?.warnings)
    }
    /// Whether `describe` would now give a verdict where it gave `Voucher::Unchecked`.
    async fn checks_vouchers(&self) -> bool {
        false
    }
    async fn state(&self, key: &str) -> Result<GateState>;
    /// Decides that one item. Returns false if it was no longer open to a decision.
    async fn decide(&self, key: &str, approve: bool) -> Result<bool>;
    /// The fingerprint of the key or certificate that holds exactly this name.
    async fn admitted(&self, _name: &str) -> Result<Option<String>> {
        Err(Problem::invalid(format!(
            "{} keeps no keys or certificates",
            self.source()
        )))
    }
    /// Takes back what holds exactly this name.
    async fn revoke(&self, name: &str) -> Result<()> {
        self.admitted(name).await.map(drop)
    }
}
