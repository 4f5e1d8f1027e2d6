//! An engine for unit tests: a temporary store, a clock that the test moves, and a fake runner and gate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::runtime::{Parts, Reloader, Runtime};
use super::services::{Liveness, LoadedConfig, Services, WorkScope};
use crate::backends::{
    BackendContext, Cancellation, CheckedLaunch, Gate, GateState, JobPace, LaunchFailure, Launched, Output, Runner,
    Voucher, Waiting,
};
use crate::clock::ManualClock;
use crate::config::Config;
use crate::domain::access::{Actor, Role};
use crate::domain::attempt::{Attempt, Marker};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{self, Callback, CallbackId, Claims, Evidence, Source};
use crate::domain::health::Finding;
use crate::domain::job::{Backend, Job, JobInputs, JobStatus, Outcome, TaskFailure};
use crate::domain::job_report::JobReport;
use crate::domain::plan::{JobSpec, Plan};
use crate::domain::{Problem, Result};
use crate::protocol::Approve;
use crate::store::{Db, Store};

pub const OWN_ID: &str = "this process";

pub struct TestEngine {
    pub clock: ManualClock,
    pub runtime: Runtime,
    pub runner: Arc<FakeRunner>,
    pub gate: Arc<FakeGate>,
    pub processes: Arc<FakeProcesses>,
    _folder: TempDir,
}

impl TestEngine {
    /// It has the server type RHEL, and may do all work. No loop runs, so the test takes each step itself.
    pub fn new(more_config: &str) -> Self {
        let engine = Self::with_stopped_clock(more_config);
        engine.clock.skip_sleeps();
        engine.runtime.services.scope.set(WorkScope::Everything);
        engine
    }

    /// For a test that starts the loops.
    pub fn with_stopped_clock(more_config: &str) -> Self {
        let clock = ManualClock::new();
        let (store, folder) = Store::temporary(clock.clock());
        let context = BackendContext {
            files: crate::backends::StateFiles::of(&store, folder.path().into()),
            scratch_dir: folder.path().into(),
            poll_signals: Default::default(),
            interrupt: CancellationToken::new(),
            supplied_secrets: Default::default(),
        };

        let path = folder.path().join("config.toml");
        let text = format!("[types.RHEL]\ncommand = [\"true\"]\n{more_config}");
        let mut config = LoadedConfig::new(Config::parse(&text, &path).unwrap(), text, None, &context);
        let runner = Arc::new(FakeRunner::default());
        let gate = Arc::new(FakeGate::default());
        config.backends.replace_runner(Backend::Local, runner.clone());
        config.backends.add_gate(gate.clone());

        let processes = Arc::new(FakeProcesses::default());
        let services = Services::new(store, clock.clock(), config, processes.clone());
        let parts = Parts::new(&services, context.poll_signals.clone());
        let reloader = Reloader::new(&services, parts.jobs.clone(), path, context);
        let runtime = Runtime::new(services, parts, reloader, CancellationToken::new());

        Self {
            clock,
            runtime,
            runner,
            gate,
            processes,
            _folder: folder,
        }
    }

    pub fn parts(&self) -> &Parts {
        &self.runtime.parts
    }

    pub fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub async fn write<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> T {
        self.runtime.services.store.write(work).await.unwrap()
    }

    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> T {
        self.runtime.services.store.read(work).await.unwrap()
    }

    /// A pending callback from machine number `machine`.
    pub async fn pending(&self, machine: u8) -> CallbackId {
        let mac = format!("5254000000{machine:02x}");
        let mut callback = callback::tests::sample(machine.into(), &mac, &format!("192.0.2.{machine}"));
        callback.evidence = Evidence::first_seen_at(self.clock.now());

        self.write(move |db| db.insert_callback(&mut callback).map(|()| callback.id))
            .await
    }

    pub async fn approve(&self, id: CallbackId) -> Result<CallbackId> {
        let request = Approve {
            id,
            server_type: None,
            reason: None,
            force: false,
            seen: None,
            choices: Default::default(),
        };
        self.parts().queue.approve(operator(), request).await
    }

    pub async fn approved(&self, machine: u8) -> CallbackId {
        self.approve(self.pending(machine).await).await.unwrap()
    }

    /// Claims every attempt that is ready, and drives each until it ends or goes back to the queue.
    pub async fn run_ready_attempts(&self) {
        let attempts = &self.parts().attempts;
        for (marker, callback) in attempts.claim_ready().await.unwrap() {
            attempts.drive(&marker, callback).await;
        }
    }

    pub async fn callback(&self, id: CallbackId) -> Callback {
        self.read(move |db| db.callback(id)).await
    }

    pub async fn last_attempt(&self, id: CallbackId) -> Attempt {
        self.read(move |db| db.attempts_of(id)).await.pop().unwrap()
    }

    pub async fn trail(&self, id: CallbackId) -> Vec<AuditAction> {
        self.read(move |db| db.timeline(id))
            .await
            .into_iter()
            .map(|entry| entry.action)
            .collect()
    }
}

#[derive(Default)]
pub struct FakeProcesses {
    pub are_others_alive: AtomicBool,
}

impl Liveness for FakeProcesses {
    fn own_id(&self) -> String {
        OWN_ID.into()
    }

    fn is_alive(&self, id: &str) -> bool {
        id == OWN_ID || self.are_others_alive.load(Ordering::Relaxed)
    }
}

/// What the fake runner does with a launch.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Behavior {
    #[default]
    Succeeds,
    Fails,
    MachineIsSilent,
    BackendIsDown,
    /// The launch gets no answer, and makes no job.
    LosesLaunch,
}

/// Its jobs have ended by the time their launch is answered.
#[derive(Default)]
pub struct FakeRunner {
    pub behavior: Mutex<Behavior>,
    /// The job that a search by marker finds.
    pub late_job: Mutex<Option<Job>>,
    pub canceled: Mutex<Vec<u64>>,
    launches: Arc<Mutex<u64>>,
}

impl FakeRunner {
    pub fn behave(&self, behavior: Behavior) {
        *self.behavior.lock() = behavior;
    }

    pub fn launches(&self) -> u64 {
        *self.launches.lock()
    }
}

pub fn job(number: u64, status: JobStatus) -> Job {
    let mut job = Job::starting(Backend::Local, "true".into(), "command", Timestamp::UNIX_EPOCH);
    job.id.number = number;
    Job { status, ..job }
}

fn unsupported<T>() -> Result<T> {
    Err(Problem::not_found("the fake has no such thing"))
}

#[async_trait]
impl Runner for FakeRunner {
    fn pace(&self) -> JobPace {
        JobPace {
            busy: Duration::from_secs(1),
            shortest: Duration::from_secs(1),
        }
    }

    async fn check(&self, _: &Plan, _: &Marker) -> Result<CheckedLaunch> {
        let behavior = *self.behavior.lock();
        if behavior == Behavior::BackendIsDown {
            return Err(Problem::unavailable("the backend is down"));
        }

        let launches = self.launches.clone();
        let send = async move {
            *launches.lock() += 1;
            let number = *launches.lock();
            match behavior {
                Behavior::LosesLaunch => Err(LaunchFailure::Unknown(Problem::unavailable("no answer"))),
                Behavior::Fails => Ok(job(number, JobStatus::Failed).into()),
                _ => Ok(job(number, JobStatus::Successful).into()),
            }
        };
        Ok(CheckedLaunch {
            inputs: JobInputs::default(),
            send: Box::pin(send),
        })
    }

    async fn why_unreachable(&self, _: &Plan) -> Result<Option<String>> {
        Ok((*self.behavior.lock() == Behavior::MachineIsSilent).then(|| "it does not answer".into()))
    }

    async fn find(&self, _: &Plan, _: &Marker, _: Timestamp) -> Result<Option<Launched>> {
        Ok(self.late_job.lock().clone().map(Into::into))
    }

    async fn outcome(&self, _: &Job, _: &Plan) -> Result<Option<Outcome>> {
        Ok(Some(Outcome {
            exit_code_decides: true,
            ..Outcome::default()
        }))
    }

    async fn cancel(&self, number: u64) -> Result<Cancellation> {
        self.canceled.lock().push(number);
        Ok(Cancellation {
            accepted: true,
            job: job(number, JobStatus::Canceled),
        })
    }

    async fn diagnose(&self, _: &JobSpec) -> Vec<Finding> {
        Vec::new()
    }

    async fn recent(&self) -> Result<Vec<Job>> {
        Ok(Vec::new())
    }

    async fn poll(&self, _: u64, _: &[u64]) -> Result<Vec<Job>> {
        Ok(Vec::new())
    }

    async fn older(&self, _: Option<u64>, _: usize) -> Result<Vec<Job>> {
        Ok(Vec::new())
    }

    async fn job(&self, _: u64) -> Result<Job> {
        unsupported()
    }

    async fn inputs(&self, _: u64) -> Result<JobInputs> {
        unsupported()
    }

    async fn report(&self, job: &Job, _: bool) -> Result<JobReport> {
        Ok(JobReport::of_one_host(job, JobInputs::default(), None))
    }

    async fn failure(&self, _: u64) -> Result<Option<TaskFailure>> {
        Ok(None)
    }

    async fn output(&self, _: u64) -> Result<Output> {
        unsupported()
    }

    async fn relaunch(&self, _: u64, _: bool) -> Result<Job> {
        unsupported()
    }
}

/// A Puppet gate whose requests are named by their keys.
#[derive(Default)]
pub struct FakeGate {
    pub requests: Mutex<BTreeMap<String, GateState>>,
    /// Every request carries this voucher.
    pub voucher: Mutex<Option<String>>,
    /// A decision is then neither acted on nor answered, and the gate cannot be read back.
    pub is_down: AtomicBool,
}

impl FakeGate {
    pub fn add_request(&self, name: &str) {
        self.requests.lock().insert(name.into(), GateState::Waiting);
    }

    fn require_up(&self) -> Result<()> {
        if self.is_down.load(Ordering::Relaxed) {
            return Err(Problem::unavailable("the gate is down"));
        }
        Ok(())
    }
}

#[async_trait]
impl Gate for FakeGate {
    fn source(&self) -> Source {
        Source::Puppet
    }

    async fn diagnose(&self) -> Vec<Finding> {
        Vec::new()
    }

    async fn waiting(&self) -> Result<Vec<String>> {
        let requests = self.requests.lock();
        Ok(requests
            .iter()
            .filter(|(_, state)| **state == GateState::Waiting)
            .map(|(key, _)| key.clone())
            .collect())
    }

    async fn describe(&self, key: &str) -> Result<Waiting> {
        let voucher = match self.voucher.lock().clone() {
            Some(id) => Voucher::SingleUse {
                id,
                why: "its token is good".into(),
                attempt: None,
            },
            None => Voucher::None("it carries no token".into()),
        };
        Ok(Waiting {
            name: key.into(),
            claims: Claims {
                fingerprint: Some(key.into()),
                ..Claims::default()
            },
            consequence: "sign it".into(),
            workflow_step: None,
            warnings: Vec::new(),
            voucher,
        })
    }

    async fn state(&self, key: &str) -> Result<GateState> {
        self.require_up()?;
        Ok(self.requests.lock()[key].clone())
    }

    async fn decide(&self, key: &str, approve: bool) -> Result<bool> {
        self.require_up()?;

        let by = "the gate's account".into();
        let state = if approve {
            GateState::Approved { by }
        } else {
            GateState::Denied { by }
        };
        self.requests.lock().insert(key.into(), state);
        Ok(true)
    }
}

pub fn operator() -> Actor {
    Actor {
        name: "operator".into(),
        role: Role::Operator,
        read_only: false,
        remote: false,
    }
}
