//! One job in full, and the same in words for the console and the commands.

use serde::{Deserialize, Serialize};

use super::filter::Searchable;
use super::{CallbackRow, JobRow};
use crate::domain::callback::State;
use crate::domain::choices::JobVariable;
use crate::domain::job::JobId;
use crate::domain::job_report::{HostResult, NodeKind, NodeStatus, WorkflowNode};
use crate::domain::variables::{self, Variables};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobDetail {
    #[serde(flatten)]
    pub row: JobRow,
    /// The machine's token, the operator who launched or relaunched it, or else the controller's user.
    pub asked_by: Option<String>,
    /// Who approved or relaunched its callback.
    pub approved_by: Option<String>,
    /// The workflow that it is a node of.
    pub workflow: Option<JobId>,
    pub credentials: Vec<String>,
    /// What it was launched with. Secrets are hidden.
    pub variables: Variables,
    /// For a callback's job, where hostgate got each variable that it sent.
    pub job_variables: Vec<JobVariable>,
    /// Failed hosts come first.
    pub hosts: Vec<HostResult>,
    pub nodes: Vec<NodeRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRow {
    #[serde(flatten)]
    pub node: WorkflowNode,
    /// For an approval node, the callback that stands for it.
    pub approval: Option<CallbackRow>,
}

impl NodeRow {
    /// The NOTE column: what it waits for, who decided it, or why it failed.
    pub fn note(&self) -> String {
        let node = &self.node;
        if node.kind != NodeKind::Approval {
            return node.reason.clone().unwrap_or_else(|| node.condition());
        }

        let decider = self.approval.as_ref().and_then(|row| row.decided_by.as_ref());
        let by = decider.map(|name| format!(" by {name}")).unwrap_or_default();
        match (node.status, &self.approval) {
            (NodeStatus::Waiting, Some(row)) if row.state == State::Pending => {
                format!("needs approval (callback {})", row.id)
            }
            (NodeStatus::Waiting, _) => "needs approval".into(),
            (NodeStatus::Successful, _) => format!("approved{by}"),
            (NodeStatus::Failed, _) if decider.is_some() => format!("denied{by}"),
            (NodeStatus::Failed, _) => "denied, or timed out".into(),
            _ => node.condition(),
        }
    }
}

impl JobDetail {
    /// All but its hosts and nodes, as labelled lines.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let (row, job) = (&self.row, &self.row.job);
        let limit = if job.limit.is_empty() { "every host" } else { &job.limit };
        let time = |time| format!("{time:.0}");

        let known = [
            (
                "Job",
                Some(format!("{} · {} · {}", job.id, job.name, job.kind.replace('_', " "))),
            ),
            ("Status", Some(row.state())),
            ("Note", Some(row.note().into_owned()).filter(|note| !note.is_empty())),
            (
                "Runs on",
                job.inventory
                    .as_ref()
                    .map(|inventory| format!("{limit} in {inventory}")),
            ),
            ("Node of", self.workflow.map(|id| id.to_string())),
            ("Callback", row.callback.map(|id| id.to_string())),
            ("Asked by", self.asked_by.clone()),
            ("Approved by", self.approved_by.clone()),
            ("Created", Some(time(job.created_at))),
            ("Started", job.started_at.map(time)),
            ("Ended", job.finished_at.map(time)),
        ];
        let mut facts = Vec::from_iter(known.into_iter().filter_map(|(label, text)| Some((label, text?))));

        facts.extend(self.credentials.iter().map(|name| ("Credential", name.clone())));
        facts.extend(self.variable_lines().map(|line| ("Given", line)));
        facts
    }

    /// A survey may take only some of hostgate's variables, and a template may add its own.
    fn variable_lines(&self) -> impl Iterator<Item = String> {
        let is_ours = |name: &str| self.job_variables.iter().any(|ours| ours.name == name);
        let others = self.variables.iter().filter(move |(name, _)| !is_ours(name));

        let ours = self.job_variables.iter().map(ToString::to_string);
        ours.chain(others.map(|(name, value)| format!("{name} = {}", variables::shown(value))))
    }
}

impl Searchable for NodeRow {
    const FIELDS: &[&str] = &["name", "status", "kind", "job", "note"];

    fn values(&self) -> Vec<String> {
        let node = &self.node;
        let job = node.job.map(|job| job.to_string()).unwrap_or_default();
        vec![
            node.name.clone(),
            node.status.to_string(),
            node.kind.to_string(),
            job,
            self.note(),
        ]
    }
}

impl Searchable for HostResult {
    const FIELDS: &[&str] = &["host", "status", "note"];

    fn values(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.status.to_string(),
            self.reason.clone().unwrap_or_default(),
        ]
    }
}
