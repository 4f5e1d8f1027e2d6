//! Works out what a finished job or workflow did on one host, from the controller's summaries, events and nodes.

use futures_util::future::BoxFuture;

use super::Awx;
use super::jobs::{events_route, is_settled, route};
use super::wire::{Event, HostSummaryRow, Node, PLAYBOOK_JOB, WORKFLOW_JOB};
use crate::domain::job::{Artifacts, HostSummary, JobStatus, Outcome, TaskFailure};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result, output};

/// Deeper than any workflow that passes the check before a launch.
pub const DEEPEST_WORKFLOW: usize = 8;
const UNREACHABLE: &str = "runner_on_unreachable";

/// The host whose outcome is wanted, and how to judge a workflow.
#[derive(Clone, Copy)]
pub struct OutcomeQuery<'a> {
    pub host: &'a str,
    /// The type's workflow recovers on purpose, so a node that failed does not count against it.
    pub allow_failed_nodes: bool,
}

/// One job that ran on our host, by itself or as a node.
struct HostRun {
    job: u64,
    has_ignored_results: bool,
}

fn module_of(event: &Event) -> &str {
    let action = event.event_data["task_action"].as_str().unwrap_or_default();
    action
        .trim_start_matches("ansible.builtin.")
        .trim_start_matches("ansible.legacy.")
}

fn reached_the_host(success: &Event) -> bool {
    let result = &success.event_data["res"];

    // In a loop, each item's result says for itself whether it was delegated.
    let mut parts = std::iter::once(result).chain(result["results"].as_array().into_iter().flatten());
    let is_delegated = parts.any(|part| !part["_ansible_delegated_vars"].is_null());
    !is_delegated && !output::RUN_ON_THE_CONTROLLER.contains(&module_of(success))
}

fn could_not_connect(failure: &Event) -> bool {
    failure.event == UNREACHABLE || module_of(failure) == "wait_for_connection"
}

/// Says how the node failed, if it did.
fn node_fault(node: &Node) -> Option<String> {
    let kind = node.summary_fields.unified_job_template.unified_job_type.as_deref();
    let may_run_on_hosts = matches!(kind, None | Some(PLAYBOOK_JOB | WORKFLOW_JOB));

    match (node.job, node.summary_fields.job.status.as_deref()) {
        (Some(job), Some(status @ ("failed" | "error" | "canceled"))) => Some(format!("awx:{job} ended as {status}")),
        // A node whose template was deleted counts as failed in the controller too, which takes its failure path.
        (None, _) if node.do_not_run == Some(false) && may_run_on_hosts => {
            Some("its template or its job was deleted".into())
        }
        _ => None,
    }
}

/// The outcome of a failed node, which counts as a failure on our host even if it never got that far.
fn failed_node_outcome(node: &Node, fault: String, part: Outcome) -> Outcome {
    let mut summary = part.summary.unwrap_or_default();
    if summary.failed + summary.unreachable == 0 {
        summary.failed = 1;
    }

    let names = &node.summary_fields;
    let name = names.job.name.as_ref().or(names.unified_job_template.name.as_ref());
    let task = format!("node {}", name.map_or_else(|| node.id.to_string(), |name| quoted(name)));
    let message = part.failure.map_or(fault, |failure| failure.to_string());
    Outcome {
        summary: Some(summary),
        failure: Some(TaskFailure { task, message }),
        ..Outcome::default()
    }
}

/// Adds one node's outcome to its workflow's. The first failure is the one that is kept.
fn add_outcome(total: &mut Outcome, part: Outcome) {
    if let Some(summary) = part.summary {
        total.summary = Some(total.summary.unwrap_or_default().plus(summary));
    }
    if total.failure.is_none() {
        total.failure = part.failure;
    }
    total.remarks.extend(part.remarks);
}

impl Awx {
    /// Returns `None` while the controller is still recording the outcome.
    pub(super) async fn outcome_of(&self, kind: &str, id: u64, query: OutcomeQuery<'_>) -> Result<Option<Outcome>> {
        let mut runs = Vec::new();
        let Some(outcome) = self.reported_outcome(kind, id, query, 0, &mut runs).await? else {
            return Ok(None);
        };

        if outcome.failure.is_none()
            && let Some(failure) = self.never_reached(&runs, query.host).await?
        {
            return Ok(Some(Outcome {
                summary: Some(HostSummary {
                    unreachable: 1,
                    ..HostSummary::default()
                }),
                failure: Some(failure),
                ..Outcome::default()
            }));
        }
        Ok(Some(outcome))
    }

    /// The outcome as Ansible counted it. Each job that ran on the host is added to `runs`.
    fn reported_outcome<'a>(
        &'a self,
        kind: &'a str,
        id: u64,
        query: OutcomeQuery<'a>,
        depth: usize,
        runs: &'a mut Vec<HostRun>,
    ) -> BoxFuture<'a, Result<Option<Outcome>>> {
        Box::pin(async move {
            match kind {
                WORKFLOW_JOB if depth > DEEPEST_WORKFLOW => Err(Problem::refused(format!(
                    "its workflows nest over {DEEPEST_WORKFLOW} deep"
                ))),
                WORKFLOW_JOB => self.workflow_outcome(id, query, depth, runs).await,
                PLAYBOOK_JOB => self.job_outcome(id, query.host, runs).await,
                // Approvals, syncs and management jobs run on no host.
                _ => Ok(Some(Outcome::default())),
            }
        })
    }

    /// The controller calls a workflow successful if each failed node has a failure path, so every node is read.
    async fn workflow_outcome(
        &self,
        id: u64,
        query: OutcomeQuery<'_>,
        depth: usize,
        runs: &mut Vec<HostRun>,
    ) -> Result<Option<Outcome>> {
        let nodes = self.nodes(id).await?;
        let has_recovered = query.allow_failed_nodes && !self.detail(WORKFLOW_JOB, id).await?.status().is_failure();

        let mut total = Outcome::default();
        for node in nodes {
            let reported = match node.job.zip(node.summary_fields.job.kind.as_deref()) {
                Some((job, kind)) => self.reported_outcome(kind, job, query, depth + 1, runs).await?,
                None => Some(Outcome::default()),
            };
            let Some(mut part) = reported else { return Ok(None) };
            // As in the controller, a later node's artifact replaces an earlier one's, and a failed node's count too.
            total.artifacts.values.append(&mut part.artifacts.values);
            total.artifacts.remarks.append(&mut part.artifacts.remarks);

            let Some(fault) = node_fault(&node) else {
                add_outcome(&mut total, part);
                continue;
            };
            let failed = failed_node_outcome(&node, fault, part);
            if !has_recovered {
                add_outcome(&mut total, failed);
            } else if let Some(failure) = failed.failure {
                total.remarks.push(format!("recovered from {failure}"));
            }
        }

        let together = Artifacts::checked(total.artifacts.values);
        total.artifacts.values = together.values;
        total.artifacts.remarks.extend(together.remarks);
        Ok(Some(total))
    }

    async fn job_outcome(&self, id: u64, host: &str, runs: &mut Vec<HostRun>) -> Result<Option<Outcome>> {
        let summaries_route = route(PLAYBOOK_JOB, id) + "job_host_summaries/";
        let read_summary = async || {
            let summaries: Vec<HostSummaryRow> = self.http.all(&summaries_route, &[("host_name", host)]).await?;
            Ok(summaries.into_iter().find(|row| row.host_name == host))
        };
        let ((job, artifacts), mut summary) = tokio::try_join!(self.detail_with_artifacts(id), read_summary())?;

        // A success with nothing ignored is judged by its summary alone, so its other events need not be saved yet.
        let needs_events = job.status() != JobStatus::Successful || summary.as_ref().is_none_or(|row| row.ignored > 0);
        if needs_events && !is_settled(&job, self.http.clock.now()) {
            return Ok(None);
        }
        // The summary may have been read just before it was saved, and the job just after.
        if summary.is_none() {
            summary = read_summary().await?;
        }
        let mut outcome = Outcome {
            artifacts,
            ..Outcome::default()
        };

        if let Some(row) = summary {
            runs.push(HostRun {
                job: id,
                has_ignored_results: row.ignored > 0,
            });
            outcome.summary = Some(HostSummary {
                ok: row.ok,
                failed: row.failures,
                unreachable: row.dark,
            });
        }

        if job.status().is_failure() {
            outcome.failure = self.last_failure(PLAYBOOK_JOB, id).await?;
        }
        Ok(Some(outcome))
    }

    async fn events_on(&self, job: u64, host: &str, kinds: &str) -> Result<Vec<Event>> {
        let query = [("host_name", host), ("event__in", kinds)];
        self.http.all(&events_route(PLAYBOOK_JOB, job), &query).await
    }

    /// If no task got through to the host, returns the first that failed to connect.
    ///
    /// The counts cannot show this, because Ansible counts an ignored failure to connect as ok.
    async fn never_reached(&self, runs: &[HostRun], host: &str) -> Result<Option<TaskFailure>> {
        let mut failures = Vec::new();
        for run in runs.iter().filter(|run| run.has_ignored_results) {
            let events = self
                .events_on(run.job, host, "runner_on_unreachable,runner_on_failed")
                .await?;
            failures.extend(events);
        }
        let Some(first) = failures.into_iter().find(could_not_connect) else {
            return Ok(None);
        };

        for run in runs {
            let successes = self.events_on(run.job, host, "runner_on_ok").await?;
            if successes.iter().any(reached_the_host) {
                return Ok(None);
            }
        }

        Ok(Some(TaskFailure {
            message: output::cause(&first.event_data["res"]).unwrap_or_else(|| "no connection".into()),
            task: first.task.unwrap_or_default(),
        }))
    }
}
