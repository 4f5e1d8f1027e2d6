//! Reads a job's results on each host, and a workflow's nodes.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Awx;
use super::http::PAGE_SIZE;
use super::jobs::{events_route, route, task_failure};
use super::wire::{HostSummaryRow, Node, PLAYBOOK_JOB, WORKFLOW_APPROVAL, WORKFLOW_JOB, job_id, job_status};
use crate::domain::Result;
use crate::domain::job::Job;
use crate::domain::job_report::{HostResult, JobReport, NodeKind, NodeStatus, TaskCounts, WorkflowNode, merge_by_host};

const REQUESTS_AT_ONCE: usize = 4;

fn name_of(node: &Node) -> &str {
    let related = &node.summary_fields;
    let name = related.job.name.as_ref().or(related.unified_job_template.name.as_ref());
    name.map_or("(deleted)", String::as_str)
}

fn kind_of(node: &Node) -> NodeKind {
    // A sliced job template runs as a workflow, so the job's own kind comes first.
    let related = &node.summary_fields;
    match related
        .job
        .kind
        .as_deref()
        .or(related.unified_job_template.unified_job_type.as_deref())
    {
        Some(PLAYBOOK_JOB) => NodeKind::Job,
        Some(WORKFLOW_JOB) => NodeKind::Workflow,
        Some(WORKFLOW_APPROVAL) => NodeKind::Approval,
        _ => NodeKind::Other,
    }
}

fn status_of(node: &Node, workflow: &Job) -> NodeStatus {
    match &node.summary_fields.job.status {
        Some(status) => job_status(status).into(),
        None if node.do_not_run == Some(true) || !workflow.status.is_active() => NodeStatus::Skipped,
        None => NodeStatus::NotStarted,
    }
}

/// The id of each node that follows this one, with how this one must end for that.
fn successors(node: &Node) -> impl Iterator<Item = (u64, &'static str)> {
    let paths = [
        (&node.success_nodes, "succeeds"),
        (&node.failure_nodes, "fails"),
        (&node.always_nodes, "ends"),
    ];
    paths
        .into_iter()
        .flat_map(|(ids, verb)| ids.iter().map(move |id| (*id, verb)))
}

/// Puts each node after those that lead to it. Among equals, those that have started come first.
fn sort_in_order_of_running(nodes: &mut [Node]) {
    let mut depths: HashMap<u64, usize> = HashMap::new();
    // The controller allows no cycle, and with one, this would still end.
    for _ in 0..nodes.len() {
        let before = depths.clone();
        for node in nodes.iter() {
            let next_depth = depths.get(&node.id).copied().unwrap_or(0) + 1;
            for (next, _) in successors(node) {
                let depth = depths.entry(next).or_default();
                *depth = next_depth.max(*depth);
            }
        }
        if depths == before {
            break;
        }
    }
    nodes.sort_by_key(|node| (depths.get(&node.id).copied(), node.job.unwrap_or(u64::MAX), node.id));
}

/// The job of a node whose playbook has failed, or with `all_hosts`, has succeeded too.
fn job_with_results(node: &WorkflowNode, all_hosts: bool) -> Option<u64> {
    let is_wanted = node.status == NodeStatus::Failed || (all_hosts && node.status == NodeStatus::Successful);
    node.job
        .filter(|_| is_wanted && node.kind == NodeKind::Job)
        .map(|job| job.number)
}

impl Awx {
    pub(super) async fn report_of(&self, job: &Job, all_hosts: bool) -> Result<JobReport> {
        let row = self.detail(&job.kind, job.id.number).await?;
        let mut report = JobReport {
            inputs: row.inputs(),
            workflow: row.summary_fields.source_workflow_job.id.map(job_id),
            ..JobReport::default()
        };

        if job.is_workflow() {
            report.nodes = self.workflow_nodes(job).await?;
            report.hosts = self.results_of_nodes(&mut report.nodes, all_hosts).await?;
        } else if all_hosts && job.kind == PLAYBOOK_JOB && !job.status.is_active() {
            report.hosts = self.host_results(job.id.number).await?;
        }
        report.hosts = merge_by_host(report.hosts);
        Ok(report)
    }

    async fn workflow_nodes(&self, workflow: &Job) -> Result<Vec<WorkflowNode>> {
        let mut nodes = self.nodes(workflow.id.number).await?;
        sort_in_order_of_running(&mut nodes);

        let mut conditions: HashMap<u64, Vec<String>> = HashMap::new();
        for node in &nodes {
            for (next, verb) in successors(node) {
                conditions
                    .entry(next)
                    .or_default()
                    .push(format!("{} {verb}", name_of(node)));
            }
        }

        let describe = |node: &Node| {
            let kind = kind_of(node);
            WorkflowNode {
                id: node.id,
                name: name_of(node).into(),
                kind,
                status: status_of(node, workflow),
                job: node.job.map(job_id),
                after: conditions.remove(&node.id).unwrap_or_default(),
                reason: None,
                gate_key: node
                    .job
                    .filter(|_| kind == NodeKind::Approval)
                    .map(|id| self.approval_key(id)),
            }
        };
        Ok(nodes.iter().map(describe).collect())
    }

    /// Also gives each node that failed on a host its reason.
    async fn results_of_nodes(&self, nodes: &mut [WorkflowNode], all_hosts: bool) -> Result<Vec<HostResult>> {
        let read = async |job: Option<u64>| match job {
            Some(job) => self.host_results_if_readable(job).await,
            None => Ok(Vec::new()),
        };
        let requests: Vec<_> = nodes
            .iter()
            .map(|node| read(job_with_results(node, all_hosts)))
            .collect();
        let results: Vec<Vec<HostResult>> = stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_collect().await?;

        for (node, hosts) in nodes.iter_mut().zip(&results) {
            let failure = |host: &HostResult| Some(format!("{}: {}", host.name, host.reason.as_ref()?));
            node.reason = hosts.iter().find_map(failure);
        }
        Ok(results.concat())
    }

    /// An account that may read a workflow need not be allowed to read the jobs in it.
    async fn host_results_if_readable(&self, job: u64) -> Result<Vec<HostResult>> {
        match self.host_results(job).await {
            Err(problem) if !problem.is_retryable() => Ok(Vec::new()),
            results => results,
        }
    }

    async fn host_results(&self, job: u64) -> Result<Vec<HostResult>> {
        let summaries_route = route(PLAYBOOK_JOB, job) + "job_host_summaries/";
        let summaries: Vec<HostSummaryRow> = self.http.all(&summaries_route, &[]).await?;

        let mut failures = Vec::new();
        if summaries.iter().any(|row| row.failures > 0 || row.dark > 0) {
            failures = self.last_failures(&events_route(PLAYBOOK_JOB, job), PAGE_SIZE).await?;
        }

        let result = |row: HostSummaryRow| {
            let failure = failures
                .iter()
                .find(|event| event.host_name.as_ref() == Some(&row.host_name));
            let counts = TaskCounts {
                ok: row.ok,
                changed: Some(row.changed),
                failed: row.failures,
                unreachable: row.dark,
            };
            HostResult::new(
                row.host_name,
                counts,
                failure.map(|event| task_failure(event).to_string()),
            )
        };
        Ok(summaries.into_iter().map(result).collect())
    }
}
