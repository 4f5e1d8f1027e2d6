//! A job on a backend, and the verdict on whether it provisioned its host.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::callback::Source;
use super::text::{clipped, joined, quoted};
use super::variables::Variables;
use super::{Problem, Result, serde_as_text};

/// A system that runs jobs.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::EnumCount,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Backend {
    Awx,
    Local,
    Salt,
}

impl Backend {
    /// Whether it is the controller that `hostgate login` sets up. The header reports the link to that.
    pub fn is_controller(self) -> bool {
        self == Self::Awx
    }

    /// Whether its jobs are child processes of hostgate, and so see that hostgate's environment.
    pub fn runs_child_processes(self) -> bool {
        self == Self::Local
    }

    /// The gate whose machines it reaches by name. The other backends connect to an address.
    pub fn gate(self) -> Option<Source> {
        match self {
            Self::Salt => Some(Source::Salt),
            Self::Awx | Self::Local => None,
        }
    }
}

/// Written as `awx:103` or `local:7`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    pub backend: Backend,
    pub number: u64,
}

serde_as_text!(JobId);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.backend, self.number)
    }
}

impl JobId {
    fn parse(text: &str) -> Option<Self> {
        let (backend, number) = text.split_once(':')?;
        Some(Self {
            backend: backend.parse().ok()?,
            number: number.parse().ok()?,
        })
    }
}

impl FromStr for JobId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            Problem::invalid(format!(
                "{} is not a job id such as awx:103 or local:7; `hostgate jobs --filter TEXT` finds one by its host",
                quoted(text)
            ))
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobStatus {
    Waiting,
    Running,
    Successful,
    Failed,
    /// The backend could not run it, or lost it.
    Error,
    Canceled,
}

impl JobStatus {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Waiting | Self::Running)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    /// Such as `job`, `workflow_job`, `playbook` or `command`.
    pub kind: String,
    pub status: JobStatus,
    pub limit: String,
    pub inventory: Option<String>,
    pub started_by: Option<String>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// Why it failed, in one line.
    pub reason: Option<String>,
    /// The task that it is on, where the backend can tell at no cost.
    pub task: Option<String>,
}

/// The `kind` of a job that is made of other jobs.
pub const WORKFLOW_KIND: &str = "workflow_job";

impl Job {
    pub fn is_workflow(&self) -> bool {
        self.kind == WORKFLOW_KIND
    }

    /// A job that has no number yet.
    pub fn starting(backend: Backend, name: String, kind: &str, now: Timestamp) -> Self {
        Self {
            id: JobId { backend, number: 0 },
            name,
            kind: kind.into(),
            status: JobStatus::Running,
            limit: String::new(),
            inventory: None,
            started_by: None,
            created_at: now,
            started_at: Some(now),
            finished_at: None,
            reason: None,
            task: None,
        }
    }

    pub fn end(&mut self, status: JobStatus, reason: Option<String>, now: Timestamp) {
        self.status = status;
        self.reason = reason;
        self.finished_at = Some(now);
    }

    /// The row for an active job that its backend no longer shows.
    pub fn vanished(id: JobId, last_seen: Option<&Self>) -> Self {
        let known = match last_seen {
            Some(job) => job.clone(),
            None => Self {
                id,
                started_at: None,
                ..Self::starting(id.backend, String::new(), "", Timestamp::UNIX_EPOCH)
            },
        };
        let reason = format!("job {id} is gone: it was deleted, or the account may no longer read it");

        Self {
            status: JobStatus::Error,
            reason: Some(reason),
            task: None,
            ..known
        }
    }
}

/// What a job was launched with, as a relaunch would use it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobInputs {
    pub limit: String,
    pub credentials: Vec<String>,
    pub variables: Variables,
}

/// Ansible's count of task results on one host.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostSummary {
    pub ok: u32,
    pub failed: u32,
    pub unreachable: u32,
}

impl HostSummary {
    pub fn plus(self, other: Self) -> Self {
        Self {
            ok: self.ok + other.ok,
            failed: self.failed + other.failed,
            unreachable: self.unreachable + other.unreachable,
        }
    }
}

/// The task that failed, and what it said.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskFailure {
    pub task: String,
    pub message: String,
}

impl fmt::Display for TaskFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = clipped(&joined(self.message.split_whitespace(), " "), 400);
        if self.task.is_empty() {
            f.write_str(&message)
        } else {
            write!(f, "{}: {message}", clipped(&self.task, 120))
        }
    }
}

/// What a finished job did on one host.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    /// True for a plain command, which has no tasks to count.
    pub exit_code_decides: bool,
    pub summary: Option<HostSummary>,
    pub failure: Option<TaskFailure>,
    /// The process that ran the job ended before the job did.
    pub interrupted: bool,
    /// What an operator should know even if the job succeeded, such as that a play was skipped.
    pub remarks: Vec<String>,
    pub artifacts: Artifacts,
}

/// What a job passes on to later stages, as with `set_stats`. It is data, and never a template.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifacts {
    pub values: Variables,
    /// What it tried to pass on and may not.
    pub remarks: Vec<String>,
}

/// Whether a finished job provisioned its host, and if not, why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Done,
    Canceled,
    /// It says nothing about the type, so it does not count towards an automatic pause.
    Interrupted(String),
    /// No task ran, so trying again later is harmless.
    Unreachable(String),
    Failed(String),
}

/// Decides whether `job` provisioned `host`. A successful status is not enough, because a job that matched no host, or
/// skipped every task, is successful too.
pub fn judge(job: &Job, host: &str, outcome: &Outcome) -> Verdict {
    if job.status == JobStatus::Canceled {
        return Verdict::Canceled;
    }

    let cause = failure_cause(job, outcome);
    if outcome.interrupted {
        return Verdict::Interrupted(cause);
    }

    let summary = outcome.summary.unwrap_or_default();
    if summary.unreachable > 0 && outcome.failure.as_ref().is_some_and(is_host_key_mismatch) {
        return Verdict::Failed(format!(
            "the SSH host key of {host} is not the one on record; if the machine was rebuilt, \
             remove the old key from known_hosts with `hostgate store forget-key {host}`, and relaunch"
        ));
    }
    if summary.unreachable > 0 && summary.ok == 0 && summary.failed == 0 {
        return Verdict::Unreachable(format!("unreachable: {cause}"));
    }
    if job.status != JobStatus::Successful || summary.failed > 0 || summary.unreachable > 0 {
        return Verdict::Failed(cause);
    }

    if summary.ok == 0 && !outcome.exit_code_decides {
        return Verdict::Failed(format!(
            "nothing ran: job {} succeeded without running a task on {host}; check the play's `hosts:` and conditions",
            job.id
        ));
    }
    Verdict::Done
}

/// The most specific explanation that is known.
fn failure_cause(job: &Job, outcome: &Outcome) -> String {
    if let Some(failure) = &outcome.failure {
        return failure.to_string();
    }

    let Job { id, status, .. } = job;
    let fallback = || format!("job {id} ended as {status}; see `hostgate logs {id}`");
    job.reason.clone().unwrap_or_else(fallback)
}

/// Ansible passes on only the text that SSH printed, so that is what is matched.
fn is_host_key_mismatch(failure: &TaskFailure) -> bool {
    let message = failure.message.to_lowercase();
    message.contains("host key verification failed") || message.contains("host identification has changed")
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;

    pub fn sample(number: u64, status: JobStatus) -> Job {
        Job {
            id: JobId {
                backend: Backend::Awx,
                number,
            },
            name: "Provision Linux".into(),
            kind: "job".into(),
            status,
            limit: "prov_525400abcdef".into(),
            inventory: Some("Provisioning Servers".into()),
            started_by: Some("admin".into()),
            created_at: Timestamp::UNIX_EPOCH,
            started_at: Some(Timestamp::UNIX_EPOCH),
            finished_at: (!status.is_active()).then_some(Timestamp::UNIX_EPOCH),
            reason: None,
            task: None,
        }
    }

    #[test]
    fn only_a_host_that_was_never_reached_may_be_retried() {
        let verdict = |ok, message: &str| {
            let failure = Some(TaskFailure {
                task: "Gathering Facts".into(),
                message: message.into(),
            });
            let summary = Some(HostSummary {
                ok,
                failed: 0,
                unreachable: 1,
            });
            judge(
                &sample(1, JobStatus::Failed),
                "h",
                &Outcome {
                    summary,
                    failure,
                    ..Outcome::default()
                },
            )
        };
        assert_eq!(
            verdict(0, "No route"),
            Verdict::Unreachable("unreachable: Gathering Facts: No route".into())
        );
        assert_eq!(
            verdict(2, "No route"),
            Verdict::Failed("Gathering Facts: No route".into())
        );
        assert!(
            matches!(verdict(0, "Host key verification failed."), Verdict::Failed(why) if why.contains("host key"))
        );
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn done_needs_a_green_job_and_a_clean_summary_with_work_in_it(
            status in prop::sample::select(&[JobStatus::Successful, JobStatus::Failed, JobStatus::Error, JobStatus::Canceled][..]),
            counts in prop::option::of((0..3u32, 0..2u32, 0..2u32)),
        ) {
            let summary = counts.map(|(ok, failed, unreachable)| HostSummary { ok, failed, unreachable });
            let verdict = judge(&sample(1, status), "h", &Outcome { summary, ..Outcome::default() });
            let earned = status == JobStatus::Successful && matches!(counts, Some((1.., 0, 0)));
            prop_assert_eq!(verdict == Verdict::Done, earned);
        }
    }
}
