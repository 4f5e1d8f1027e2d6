//! Publishes a state run, and holds it back while the minion is busy with another.
//!
//! Salt's own `queue` argument is not used. With it, older minions overlook the run that `startup_states` begins and
//! start ours beside it, and newer ones keep ours in a file, where a cancel has no process to kill.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Salt;
use super::jobs::{Ownership, Record, new_jid};
use super::keys::{Key, List};
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, HostSummary, Job, JobInputs, JobStatus};
use crate::domain::time::brief;
use crate::domain::{Code, Problem, ProblemKind, Result};

const JOB_KIND: &str = "state";
/// The jid under which a minion runs its `startup_states`.
const STARTUP_JID: &str = "req";
const ASK_BUSY_MINION_EVERY: Duration = Duration::from_secs(3);
const APPLY: &str = "state.apply";

/// What is needed to publish a run.
pub struct StateRun {
    /// The name of its job.
    pub name: String,
    pub arguments: Value,
    /// The fingerprint of the key that was approved.
    pub fingerprint: Option<String>,
    pub longest_wait: Duration,
}

/// A run that this process launched. No other process publishes it, so a command that only lists jobs never starts one.
pub struct OwnRun {
    run: StateRun,
    launched_at: Instant,
    minion_asked_at: Instant,
    _ownership: Ownership,
}

/// Locked while the run is being published.
pub type SharedRun = Arc<tokio::sync::Mutex<OwnRun>>;

fn describe_run(jid: &str) -> String {
    if jid == STARTUP_JID {
        "its startup_states".into()
    } else {
        format!("Salt job {jid}")
    }
}

impl Salt {
    pub(super) async fn require_approved_key(&self, minion: &str, approved: Option<&String>) -> Result<()> {
        let is_approved = |key: &Key| key.list == List::Accepted && Some(&key.fingerprint) == approved;
        if self.keys_under(minion).await?.iter().any(is_approved) {
            return Ok(());
        }

        let message = "the key that was approved is no longer the accepted one; approve the minion's new key";
        Err(Problem::refused(message).with_code(Code::MinionKeyChanged))
    }

    /// Whether the minion is running this job. `None` if the minion does not answer.
    pub(super) async fn is_running(&self, minion: &str, jid: &str) -> Result<Option<bool>> {
        let answer = self.http.ask(minion, "saltutil.find_job", &[jid]).await?;
        Ok(answer.map(|found| found.get("jid").is_some_and(Value::is_string)))
    }

    pub(super) fn own_run(&self, number: u64) -> Option<SharedRun> {
        self.own_runs.lock().get(&number).cloned()
    }

    /// A new run counts as waiting for the minion's `startup_states` until it is published.
    fn new_record(&self, run: &StateRun, marker: Marker, inputs: JobInputs) -> Record {
        let settings = &self.http.settings;
        let job = Job {
            limit: inputs.limit.clone(),
            started_by: Some(settings.username.clone()),
            ..Job::starting(Backend::Salt, run.name.clone(), JOB_KIND, Timestamp::now())
        };

        Record {
            job,
            marker,
            inputs,
            master: settings.url.to_string(),
            jid: new_jid(),
            summary: None,
            unsent: false,
            waits_for: Some(STARTUP_JID.into()),
        }
    }

    /// Launches a run on the minion that `inputs.limit` names. An error means that nothing was or will be published.
    pub(super) async fn launch(&self, run: StateRun, marker: Marker, inputs: JobInputs) -> Result<Job> {
        let (record, ownership) = self.create_job(self.new_record(&run, marker, inputs)).await?;
        let now = Instant::now();
        let own = OwnRun {
            run,
            launched_at: now,
            minion_asked_at: now,
            _ownership: ownership,
        };

        // An error is ignored here, because a busy minion also refuses the run itself.
        let is_starting_up = self.is_running(record.minion(), STARTUP_JID).await == Ok(Some(true));
        let launched = if is_starting_up {
            self.wait_for(record, STARTUP_JID.into()).await?
        } else {
            self.publish(record, &own.run).await?
        };

        self.own_runs.lock().insert(launched.number(), Arc::new(own.into()));
        Ok(launched.job)
    }

    /// Holds back a run that has not started, until the minion's job `other_jid` has ended.
    pub(super) async fn wait_for(&self, record: Record, other_jid: String) -> Result<Record> {
        let mut waiting = record.clone();
        if record.waits_for.is_none() {
            // The run was published, so its jid already has a result, which is the minion's refusal.
            waiting.jid = new_jid();
        }
        waiting.job.task = Some(format!("waiting for the minion to finish {}", describe_run(&other_jid)));
        waiting.waits_for = Some(other_jid);

        self.save_if_unchanged(&record, waiting, String::new()).await
    }

    async fn publish(&self, waiting: Record, run: &StateRun) -> Result<Record> {
        let mut started = waiting.clone();
        started.waits_for = None;
        started.job.task = None;
        started.job.started_at = Some(Timestamp::now());

        let mut record = self.save_if_unchanged(&waiting, started, String::new()).await?;
        // Another process may just have canceled it.
        if !record.job.status.is_active() {
            return Ok(record);
        }
        let Err(refusal) = self.send_run(&record, run).await else {
            return Ok(record);
        };

        record.unsent = true;
        self.end_job(record, JobStatus::Error, refusal.message.clone()).await?;
        Err(refusal)
    }

    /// Returns an error only if the master certainly did not publish the run.
    async fn send_run(&self, record: &Record, run: &StateRun) -> Result<()> {
        let mut arguments = run.arguments.clone();
        arguments["jid"] = record.jid.as_str().into();

        let refusal = match self.http.publish(record.minion(), APPLY, arguments).await {
            Ok(published) if published["jid"] == record.jid.as_str() => return Ok(()),
            // It may have been published. Following it by its jid will tell.
            Err(problem) if problem.kind == ProblemKind::Unavailable => return Ok(()),
            Ok(_) => Problem::refused("the Salt master published nothing; check that the minion's key is accepted")
                .with_code(Code::BackendRefused),
            Err(problem) => problem,
        };

        // The refusal may be a proxy's, sent after the master had acted.
        let cached = self.http.runner("jobs.list_job", json!({"jid": record.jid})).await;
        if cached.is_ok_and(|cached| cached["Function"] == APPLY) {
            return Ok(());
        }
        Err(refusal)
    }

    /// Publishes a waiting run once its minion is free, and fails it once it has waited for its type's timeout.
    pub(super) async fn publish_if_free(&self, record: Record) -> Result<Record> {
        let Some(other_jid) = record.waits_for.clone().filter(|_| record.job.status.is_active()) else {
            return Ok(record);
        };
        let number = record.number();
        let Some(shared) = self.own_run(number) else {
            return self.end_if_abandoned(record).await;
        };

        // Another poll may be publishing the run right now, or may have done so since `record` was read.
        let Ok(mut own) = shared.try_lock() else {
            return Ok(record);
        };
        if own.minion_asked_at.elapsed() < ASK_BUSY_MINION_EVERY {
            return Ok(record);
        }
        if !self.require_job(number).await?.is_at_same_step_as(&record) {
            return Ok(record);
        }

        let is_ready = self.is_ready_for(&own.run, record.minion(), &other_jid).await;
        own.minion_asked_at = Instant::now();
        let is_ready = match is_ready {
            Ok(is_ready) => is_ready,
            Err(problem) if problem.is_retryable() => return Err(problem),
            Err(problem) => {
                return self
                    .end_job(record, JobStatus::Failed, format!("nothing ran: {problem}"))
                    .await;
            }
        };

        if own.launched_at.elapsed() > own.run.longest_wait {
            return self.end_after_waiting(record, &other_jid, own.run.longest_wait).await;
        }
        if !is_ready {
            return Ok(record);
        }
        match self.publish(record, &own.run).await {
            Ok(published) => Ok(published),
            // The refusal has been saved in the record.
            Err(_) => self.require_job(number).await,
        }
    }

    /// Whether the minion has finished its job `other_jid`. If it has, it must still have the key that was approved.
    async fn is_ready_for(&self, run: &StateRun, minion: &str, other_jid: &str) -> Result<bool> {
        if self.is_running(minion, other_jid).await? != Some(false) {
            return Ok(false);
        }

        self.require_approved_key(minion, run.fingerprint.as_ref()).await?;
        Ok(true)
    }

    async fn end_after_waiting(&self, record: Record, other_jid: &str, waited: Duration) -> Result<Record> {
        let why = format!(
            "nothing ran: the minion did not finish {} within {}; check it, or raise the type's `timeout`, \
             then relaunch",
            describe_run(other_jid),
            brief(waited)
        );
        self.end_job(record, JobStatus::Failed, why).await
    }

    /// Ends a waiting run whose process has exited. It counts as unreachable, so that the engine tries it again.
    async fn end_if_abandoned(&self, mut record: Record) -> Result<Record> {
        if self.is_launcher_alive(record.number()).await? {
            return Ok(record);
        }

        record.summary = Some(HostSummary {
            unreachable: 1,
            ..HostSummary::default()
        });
        let why = "nothing ran: hostgate stopped while the minion was busy with another state run";
        self.end_job(record, JobStatus::Failed, why.into()).await
    }
}
