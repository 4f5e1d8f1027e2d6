//! What a job did in detail: its results on each host, and for a workflow, its nodes.

use serde::{Deserialize, Serialize};

use super::callback::CallbackId;
use super::job::{HostSummary, Job, JobId, JobInputs, JobStatus};
use super::text::joined;

#[derive(Debug, Clone, Default)]
pub struct JobReport {
    pub inputs: JobInputs,
    /// The workflow that started it as one of its nodes.
    pub workflow: Option<JobId>,
    /// Ansible counts a job's results only at its end. A workflow has those of its nodes that have ended.
    pub hosts: Vec<HostResult>,
    /// Each comes after those that lead to it.
    pub nodes: Vec<WorkflowNode>,
}

impl JobReport {
    /// For a job on one machine. With no `summary`, as for a plain command, the job's status is the host's.
    pub fn of_one_host(job: &Job, inputs: JobInputs, summary: Option<HostSummary>) -> Self {
        let by_status = HostSummary {
            ok: (job.status == JobStatus::Successful).into(),
            failed: job.status.is_failure().into(),
            unreachable: 0,
        };
        let summary = summary.unwrap_or(by_status);
        let counts = TaskCounts {
            ok: summary.ok,
            failed: summary.failed,
            unreachable: summary.unreachable,
            changed: None,
        };

        let has_result = !job.status.is_active() && !inputs.limit.is_empty() && summary != HostSummary::default();
        let result = HostResult::new(inputs.limit.clone(), counts, job.reason.clone());
        Self {
            hosts: Vec::from_iter(has_result.then_some(result)),
            inputs,
            ..Self::default()
        }
    }
}

/// The worst comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HostStatus {
    Failed,
    Unreachable,
    Changed,
    Ok,
    /// Every task was skipped.
    Skipped,
}

/// As in Ansible's recap, where a task that changed something counts as ok too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskCounts {
    pub ok: u32,
    /// None if the backend does not count it.
    pub changed: Option<u32>,
    pub failed: u32,
    pub unreachable: u32,
}

impl TaskCounts {
    fn status(self) -> HostStatus {
        match self {
            Self { failed: 1.., .. } => HostStatus::Failed,
            Self { unreachable: 1.., .. } => HostStatus::Unreachable,
            Self { changed: Some(1..), .. } => HostStatus::Changed,
            Self { ok: 1.., .. } => HostStatus::Ok,
            _ => HostStatus::Skipped,
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            ok: self.ok.saturating_add(other.ok),
            changed: self
                .changed
                .zip(other.changed)
                .map(|(own, other)| own.saturating_add(other)),
            failed: self.failed.saturating_add(other.failed),
            unreachable: self.unreachable.saturating_add(other.unreachable),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostResult {
    pub name: String,
    pub status: HostStatus,
    #[serde(flatten)]
    pub counts: TaskCounts,
    /// The task that failed on it, and what that said.
    pub reason: Option<String>,
}

impl HostResult {
    pub fn new(name: String, counts: TaskCounts, reason: Option<String>) -> Self {
        let status = counts.status();
        Self {
            name,
            status,
            counts,
            reason: reason.filter(|_| status <= HostStatus::Unreachable),
        }
    }
}

/// One result for each host, with the worst first. A host's first failure is the one that is kept.
pub fn merge_by_host(mut results: Vec<HostResult>) -> Vec<HostResult> {
    results.sort_by(|one, other| one.name.cmp(&other.name));
    results.dedup_by(|later, kept| {
        let is_same_host = later.name == kept.name;
        if is_same_host {
            let reason = kept.reason.take().or(later.reason.take());
            *kept = HostResult::new(kept.name.clone(), kept.counts.plus(later.counts), reason);
        }
        is_same_host
    });

    results.sort_by_key(|result| result.status);
    results
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeStatus {
    NotStarted,
    /// The workflow took another path, or ended first.
    Skipped,
    Waiting,
    Running,
    Successful,
    Failed,
    Error,
    Canceled,
}

impl From<JobStatus> for NodeStatus {
    fn from(status: JobStatus) -> Self {
        match status {
            JobStatus::Waiting => Self::Waiting,
            JobStatus::Running => Self::Running,
            JobStatus::Successful => Self::Successful,
            JobStatus::Failed => Self::Failed,
            JobStatus::Error => Self::Error,
            JobStatus::Canceled => Self::Canceled,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeKind {
    Job,
    Workflow,
    Approval,
    /// A project's or an inventory's sync, a management job, or a node whose template was deleted.
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkflowNode {
    pub id: u64,
    pub name: String,
    pub kind: NodeKind,
    pub status: NodeStatus,
    /// None until it starts.
    pub job: Option<JobId>,
    /// What leads to it, such as `Build succeeds`.
    pub after: Vec<String>,
    /// Why its job failed.
    pub reason: Option<String>,
    /// For an approval that has been asked for, its key at the gate.
    #[serde(skip)]
    pub gate_key: Option<String>,
}

impl WorkflowNode {
    pub fn condition(&self) -> String {
        match self.after.as_slice() {
            [] => "at the start".into(),
            after => format!("when {}", joined(after, " or ")),
        }
    }
}

/// A workflow's approval node, as the callback that stands for it knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkflowStep {
    pub name: String,
    /// The workflow that waits for it, and then each workflow that this one is a node of.
    pub jobs: Vec<JobId>,
    /// The machine that the workflow provisions.
    pub callback: Option<CallbackId>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_results_of_several_nodes_add_up_and_failed_hosts_come_first() {
        let result = |name: &str, changed, failed, reason: &str| {
            let counts = TaskCounts {
                ok: 2,
                changed: Some(changed),
                failed,
                unreachable: 0,
            };
            HostResult::new(name.into(), counts, Some(reason.into()))
        };

        let merged = merge_by_host(vec![
            result("a", 0, 0, "ignored"),
            result("z", 0, 1, "first"),
            result("b", 1, 0, ""),
            result("z", 1, 1, "second"),
        ]);

        let shown = merged
            .iter()
            .map(|host| (&*host.name, host.status, host.counts.ok, host.reason.as_deref()));
        assert_eq!(
            Vec::from_iter(shown),
            [
                ("z", HostStatus::Failed, 4, Some("first")),
                ("b", HostStatus::Changed, 2, None),
                ("a", HostStatus::Ok, 2, None)
            ]
        );
    }
}
