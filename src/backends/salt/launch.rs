//! Publishing a state run, and holding it back while the minion is busy with another.
//!
//! Salt's own `queue` argument is not used. With it, older minions overlook the run that `startup_states` begins and
//! start ours beside it, and newer ones keep ours in a file, where a cancel has no process to kill.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Salt;
use super::jobs::{Record, lock_record, new_jid};
use super::keys::List;
use crate::domain::job::{HostSummary, Job, JobStatus};
use crate::domain::time::brief;
use crate::domain::{Problem, ProblemKind, Result};
use crate::files;

/// A file in the job's folder, which the process that launched the job keeps locked.
pub const LAUNCHER_LOCK: &str = "launcher.lock";
/// The jid under which a minion runs its `startup_states`.
const STARTUP_JID: &str = "req";
const ASK_BUSY_MINION_EVERY: Duration = Duration::from_secs(3);
const APPLY: &str = "state.apply";

/// What it takes to publish a run.
pub struct StateRun {
    pub arguments: Value,
    /// Of the key that was approved.
    pub fingerprint: Option<String>,
    pub longest_wait: Duration,
}

/// A run that this process launched. No other publishes it, so a command that only lists jobs never starts one.
pub struct OwnRun {
    run: StateRun,
    launched_at: Instant,
    asked_at: Instant,
    _lock: File,
}

/// Locked while the run is being published.
pub type SharedRun = Arc<tokio::sync::Mutex<OwnRun>>;

fn other_run(jid: &str) -> String {
    if jid == STARTUP_JID {
        "its startup_states".into()
    } else {
        format!("Salt job {jid}")
    }
}

impl Salt {
    pub(super) async fn require_approved_key(&self, minion: &str, approved: Option<&String>) -> Result<()> {
        let keys = self.keys_under(minion).await?;
        if keys
            .iter()
            .any(|key| key.list == List::Accepted && Some(&key.fingerprint) == approved)
        {
            return Ok(());
        }
        Err(Problem::refused(
            "the key that was approved is no longer the accepted one; approve the minion again when it comes",
        ))
    }

    /// Whether the minion has this job, or none if it stays silent.
    pub(super) async fn is_running(&self, minion: &str, jid: &str) -> Result<Option<bool>> {
        let answer = self.http.ask(minion, "saltutil.find_job", &[jid]).await?;
        Ok(answer.map(|found| found.get("jid").is_some_and(Value::is_string)))
    }

    pub(super) fn own_run(&self, number: u64) -> Option<SharedRun> {
        self.own_runs.lock().get(&number).cloned()
    }

    /// An error means that nothing was published, and that nothing will be.
    pub(super) async fn launch(&self, record: Record, run: StateRun) -> Result<Job> {
        let (record, lock) = self
            .open(Record {
                jid: new_jid(),
                waits_for: Some(STARTUP_JID.into()),
                ..record
            })
            .await?;
        let number = record.job.id.number;
        let now = Instant::now();
        let own = OwnRun {
            run,
            launched_at: now,
            asked_at: now,
            _lock: lock,
        };

        // If the question fails, a busy minion still refuses the run itself.
        let launched = if self.is_running(record.minion(), STARTUP_JID).await == Ok(Some(true)) {
            self.wait_for(record, STARTUP_JID.into()).await?
        } else {
            self.publish(record, &own.run).await?
        };

        self.own_runs.lock().insert(number, Arc::new(own.into()));
        Ok(launched.job)
    }

    /// Holds back a run that has not started until the minion's job `other` has ended.
    pub(super) async fn wait_for(&self, record: Record, other: String) -> Result<Record> {
        let mut waiting = record.clone();
        if record.waits_for.is_none() {
            // The minion's refusal stands as the result of the old one.
            waiting.jid = new_jid();
        }
        waiting.job.task = Some(format!("waiting for the minion to finish {}", other_run(&other)));
        waiting.waits_for = Some(other);
        self.replace(&record, waiting, String::new()).await
    }

    async fn publish(&self, waiting: Record, run: &StateRun) -> Result<Record> {
        let mut record = Record {
            waits_for: None,
            ..waiting.clone()
        };
        record.job.task = None;
        record.job.started_at = Some(Timestamp::now());
        let record = self.replace(&waiting, record, String::new()).await?;
        // Another process may just have canceled it.
        if !record.job.status.is_active() {
            return Ok(record);
        }

        let mut arguments = run.arguments.clone();
        arguments["jid"] = record.jid.as_str().into();
        let refusal = match self.http.publish(record.minion(), APPLY, arguments).await {
            Ok(published) if published["jid"] == record.jid.as_str() => return Ok(record),
            // It may have been published, and following it by its jid will tell.
            Err(problem) if problem.kind == ProblemKind::Unavailable => return Ok(record),
            Ok(_) => Problem::refused("the Salt master published nothing; check that the minion's key is accepted"),
            Err(problem) => problem,
        };

        // The refusal may be a proxy's, sent after the master had acted.
        let cached = self.http.runner("jobs.list_job", json!({"jid": record.jid})).await;
        if cached.is_ok_and(|cached| cached["Function"] == APPLY) {
            return Ok(record);
        }
        self.close_as(
            Record { unsent: true, ..record },
            JobStatus::Error,
            refusal.message.clone(),
        )
        .await?;
        Err(refusal)
    }

    /// Publishes a waiting run once its minion is free, and fails it once it has waited for its type's timeout.
    pub(super) async fn publish_if_free(&self, record: Record) -> Result<Record> {
        let Some(other) = record.waits_for.clone().filter(|_| record.job.status.is_active()) else {
            return Ok(record);
        };
        let number = record.job.id.number;
        let Some(shared) = self.own_run(number) else {
            return self.end_if_abandoned(record).await;
        };
        let Ok(mut own) = shared.try_lock() else {
            return Ok(record);
        };
        if own.asked_at.elapsed() < ASK_BUSY_MINION_EVERY {
            return Ok(record);
        }
        // The record may have been read before another poll published it.
        if !self.require_job(number).await?.is_at_same_step_as(&record) {
            return Ok(record);
        }

        let is_free = async {
            let is_free = self.is_running(record.minion(), &other).await? == Some(false);
            if is_free {
                self.require_approved_key(record.minion(), own.run.fingerprint.as_ref())
                    .await?;
            }
            Ok::<_, Problem>(is_free)
        };
        let is_free = is_free.await;
        own.asked_at = Instant::now();

        match is_free {
            Err(problem) if problem.is_retryable() => Err(problem),
            Err(problem) => {
                self.close_as(record, JobStatus::Failed, format!("nothing ran: {problem}"))
                    .await
            }
            Ok(_) if own.launched_at.elapsed() > own.run.longest_wait => {
                let why = format!(
                    "nothing ran: the minion did not finish {} within {}; check it, or raise the type's `timeout`, \
                     then relaunch",
                    other_run(&other),
                    brief(own.run.longest_wait)
                );
                self.close_as(record, JobStatus::Failed, why).await
            }
            Ok(false) => Ok(record),
            Ok(true) => match self.publish(record, &own.run).await {
                // A refusal is on the record by now.
                Err(_) => self.require_job(number).await,
                published => published,
            },
        }
    }

    /// Ends a waiting run whose process has gone. It counts as unreachable, so that the engine tries it again.
    async fn end_if_abandoned(&self, mut record: Record) -> Result<Record> {
        let number = record.job.id.number;
        let is_attended = self.in_ledger(move |ledger| {
            // The launcher takes its lock before it lets go of this one.
            let _record_lock = lock_record(ledger, number)?;
            files::is_locked(&ledger.file(number, LAUNCHER_LOCK))
        });
        if is_attended.await? {
            return Ok(record);
        }

        record.summary = Some(HostSummary {
            unreachable: 1,
            ..HostSummary::default()
        });
        let why = "nothing ran: hostgate stopped while the minion was busy with another state run";
        self.close_as(record, JobStatus::Failed, why.into()).await
    }
}
