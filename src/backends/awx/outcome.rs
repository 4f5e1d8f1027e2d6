//! What a finished job or workflow did on one host, from the controller's summaries, events and nodes.

use futures_util::future::BoxFuture;

use super::Awx;
use super::jobs::{events_route, is_settled, route};
use super::wire::{Event, HostSummaryRow, Node, WORKFLOW_JOB};
use crate::domain::job::{HostSummary, Outcome, TaskFailure};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result, output};

/// Deeper than any workflow that passes the check before a launch.
const DEEPEST_WORKFLOW: usize = 8;
const UNREACHABLE: &str = "runner_on_unreachable";

/// Whose outcome is wanted, and by what rule.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub host: &'a str,
    /// The type's workflow recovers on purpose, so a node that failed does not count against it.
    pub allow_failed_nodes: bool,
}

/// One job that ran on our host, by itself or as a node.
struct Run {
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
    // A loop has the mark on each of its items.
    let mut parts = std::iter::once(result).chain(result["results"].as_array().into_iter().flatten());
    let is_delegated = parts.any(|part| !part["_ansible_delegated_vars"].is_null());
    !is_delegated && !output::RUN_ON_THE_CONTROLLER.contains(&module_of(success))
}

fn could_not_connect(failure: &Event) -> bool {
    failure.event == UNREACHABLE || module_of(failure) == "wait_for_connection"
}

/// How the node's job ended, if that was badly.
fn node_fault(node: &Node) -> Option<String> {
    let kind = node.summary_fields.unified_job_template.unified_job_type.as_deref();
    let may_run_on_hosts = matches!(kind, None | Some("job" | WORKFLOW_JOB));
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
fn blame(node: &Node, fault: String, part: Outcome) -> Outcome {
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

impl Awx {
    /// None while the controller is still recording it.
    pub(super) async fn outcome_of(&self, kind: &str, id: u64, question: Question<'_>) -> Result<Option<Outcome>> {
        let mut runs = Vec::new();
        let Some(outcome) = self.reported_outcome(kind, id, question, 0, &mut runs).await? else {
            return Ok(None);
        };

        if outcome.failure.is_none()
            && let Some(failure) = self.never_reached(&runs, question.host).await?
        {
            let summary = Some(HostSummary {
                unreachable: 1,
                ..HostSummary::default()
            });
            return Ok(Some(Outcome {
                summary,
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
        question: Question<'a>,
        depth: usize,
        runs: &'a mut Vec<Run>,
    ) -> BoxFuture<'a, Result<Option<Outcome>>> {
        Box::pin(async move {
            match kind {
                WORKFLOW_JOB if depth > DEEPEST_WORKFLOW => Err(Problem::refused(format!(
                    "its workflows nest over {DEEPEST_WORKFLOW} deep"
                ))),
                WORKFLOW_JOB => self.workflow_outcome(id, question, depth, runs).await,
                "job" => self.job_outcome(kind, id, question.host, runs).await,
                // Approvals, syncs and management jobs run on no host.
                _ => Ok(Some(Outcome::default())),
            }
        })
    }

    /// The controller calls a workflow successful if each failed node has a failure path, so every node is read.
    async fn workflow_outcome(
        &self,
        id: u64,
        question: Question<'_>,
        depth: usize,
        runs: &mut Vec<Run>,
    ) -> Result<Option<Outcome>> {
        let mut nodes = self.nodes(id).await?;
        // In the order in which they ran, so that the first failure is the one that is named.
        nodes.sort_by_key(|node| node.job);
        let has_recovered = question.allow_failed_nodes && !self.detail(WORKFLOW_JOB, id).await?.status().is_failure();

        let mut outcome = Outcome::default();
        for node in nodes {
            let part = match node.job.zip(node.summary_fields.job.kind.as_deref()) {
                Some((job, kind)) => self.reported_outcome(kind, job, question, depth + 1, runs).await?,
                None => Some(Outcome::default()),
            };
            let Some(mut part) = part else { return Ok(None) };

            if let Some(fault) = node_fault(&node) {
                part = blame(&node, fault, part);
                if has_recovered {
                    outcome
                        .remarks
                        .extend(part.failure.map(|failure| format!("recovered from {failure}")));
                    continue;
                }
            }
            outcome.summary = [outcome.summary, part.summary]
                .into_iter()
                .flatten()
                .reduce(HostSummary::plus);
            outcome.failure = outcome.failure.or(part.failure);
            outcome.remarks.extend(part.remarks);
        }
        Ok(Some(outcome))
    }

    async fn job_outcome(&self, kind: &str, id: u64, host: &str, runs: &mut Vec<Run>) -> Result<Option<Outcome>> {
        let detail = self.detail(kind, id).await?;
        if !is_settled(&detail, self.http.clock.now()) {
            return Ok(None);
        }

        let summaries: Vec<HostSummaryRow> = self
            .http
            .all(
                &format!("{}job_host_summaries/", route(kind, id)),
                &[("host_name", host)],
            )
            .await?;
        let ours = summaries.into_iter().find(|row| row.host_name == host);
        runs.extend(ours.iter().map(|row| Run {
            job: id,
            has_ignored_results: row.ignored > 0,
        }));

        let summary = ours.map(|row| HostSummary {
            ok: row.ok,
            failed: row.failures,
            unreachable: row.dark,
        });
        let failure = if detail.status().is_failure() {
            self.last_failure(kind, id).await?
        } else {
            None
        };
        Ok(Some(Outcome {
            summary,
            failure,
            ..Outcome::default()
        }))
    }

    async fn events_on(&self, job: u64, host: &str, kinds: &str) -> Result<Vec<Event>> {
        self.http
            .all(&events_route("job", job), &[("host_name", host), ("event__in", kinds)])
            .await
    }

    /// Ansible counts an ignored failure to connect as ok. Gives the first such task, if no task got through to the host.
    async fn never_reached(&self, runs: &[Run], host: &str) -> Result<Option<TaskFailure>> {
        let mut failures = Vec::new();
        for run in runs.iter().filter(|run| run.has_ignored_results) {
            failures.extend(
                self.events_on(run.job, host, "runner_on_unreachable,runner_on_failed")
                    .await?,
            );
        }
        let Some(first) = failures.into_iter().find(could_not_connect) else {
            return Ok(None);
        };

        for run in runs {
            if self
                .events_on(run.job, host, "runner_on_ok")
                .await?
                .iter()
                .any(reached_the_host)
            {
                return Ok(None);
            }
        }
        let message = output::cause(&first.event_data["res"]).unwrap_or_else(|| "no connection".into());
        Ok(Some(TaskFailure {
            task: first.task.unwrap_or_default(),
            message,
        }))
    }
}
