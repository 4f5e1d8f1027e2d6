//! Reading jobs, and what they did.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Awx;
use super::wire::{Event, HostSummaryRow, JobRow, Node, WORKFLOW_JOB};
use crate::domain::job::{HostSummary, Job, JobStatus, Outcome, TaskFailure};
use crate::domain::text::joined;
use crate::domain::time::elapsed;
use crate::domain::{Problem, Result, output};

/// AWX can leave a job's events unfinished for good. After this long, what is there is all there will be.
const EVENTS_SETTLE_WITHIN: std::time::Duration = std::time::Duration::from_secs(300);
const MOST_REMEMBERED_KINDS: usize = 5000;

/// Jobs of all kinds share one run of ids, but each kind has its own route.
#[derive(Default)]
pub struct Routes(Mutex<BTreeMap<u64, String>>);

pub fn route(kind: &str, id: u64) -> String {
    format!("{kind}s/{id}/")
}

pub fn events_route(kind: &str, id: u64) -> String {
    format!("{}{}", route(kind, id), if kind == "job" { "job_events/" } else { "events/" })
}

/// Whether a job has ended and all of its events and summaries that will ever be saved are.
pub fn is_settled(row: &JobRow, now: Timestamp) -> bool {
    let long_over = row.finished.is_some_and(|at| elapsed(at, now) > EVENTS_SETTLE_WITHIN);
    let status = row.status();
    !status.is_active() && (row.event_processing_finished != Some(false) || status == JobStatus::Error || long_over)
}

impl Awx {
    pub(super) fn to_jobs(&self, rows: &[JobRow]) -> Vec<Job> {
        rows.iter().map(|row| self.to_job(row)).collect()
    }

    pub(super) fn to_job(&self, row: &JobRow) -> Job {
        let mut kinds = self.routes.0.lock();
        if kinds.len() >= MOST_REMEMBERED_KINDS {
            kinds.pop_first();
        }
        kinds.insert(row.id, row.kind.clone());
        row.to_job()
    }

    /// The job's row in the list of all kinds.
    pub(super) async fn listed(&self, id: u64) -> Result<JobRow> {
        let found = self.http.first::<JobRow>("unified_jobs/", &[("id", &id.to_string())], 1).await?.pop();
        found.filter(|row| row.id == id).ok_or_else(|| {
            Problem::not_found(format!(
                "the controller shows no job {id}; it was deleted, or the account may not read it"
            ))
        })
    }

    pub(super) async fn kind_of(&self, id: u64) -> Result<String> {
        let known = self.routes.0.lock().get(&id).cloned();
        match known {
            Some(kind) => Ok(kind),
            None => Ok(self.to_job(&self.listed(id).await?).kind),
        }
    }

    pub(super) async fn detail(&self, kind: &str, id: u64) -> Result<JobRow> {
        self.http.get(&route(kind, id), &[]).await
    }

    pub(super) async fn nodes(&self, workflow_job: u64) -> Result<Vec<Node>> {
        self.http.all(&format!("{}workflow_nodes/", route(WORKFLOW_JOB, workflow_job)), &[]).await
    }

    /// The last failure that the play did not ignore.
    pub(super) async fn last_failure(&self, kind: &str, id: u64) -> Result<Option<TaskFailure>> {
        if !matches!(kind, "job" | "ad_hoc_command") {
            return Ok(None);
        }
        let query = [("event__in", "runner_on_failed,runner_on_unreachable,error"), ("order_by", "-counter")];
        let events: Vec<Event> = self.http.first(&events_route(kind, id), &query, 20).await?;
        let printed = |event: &Event| output::plain(event.stdout.as_deref().unwrap_or_default());
        if let Some(event) = events.into_iter().find(|event| event.event_data["ignore_errors"] != true) {
            let message = output::cause(&event.event_data["res"]).unwrap_or_else(|| printed(&event));
            return Ok(Some(TaskFailure { message, task: event.task.unwrap_or_default() }));
        }
        // A playbook that does not parse, or a limit that matches nothing, fails with no task and only prints why.
        let last: Vec<Event> = self.http.first(&events_route(kind, id), &[("order_by", "-counter")], 30).await?;
        Ok(output::last_failure(&joined(last.iter().rev().map(printed), "\n")))
    }

    /// For a workflow, the sum over the jobs of its nodes.
    pub(super) fn outcome_of<'a>(
        &'a self,
        kind: &'a str,
        id: u64,
        host: &'a str,
    ) -> BoxFuture<'a, Result<Option<Outcome>>> {
        Box::pin(async move {
            let mut outcome = Outcome::default();
            if kind == WORKFLOW_JOB {
                for node in self.nodes(id).await? {
                    let Some((id, kind)) = node.job.zip(node.summary_fields.job.kind) else { continue };
                    if kind == "job" || kind == WORKFLOW_JOB {
                        let Some(part) = self.outcome_of(&kind, id, host).await? else { return Ok(None) };
                        outcome.summary =
                            [outcome.summary, part.summary].into_iter().flatten().reduce(HostSummary::plus);
                        outcome.failure = outcome.failure.or(part.failure);
                    }
                }
                return Ok(Some(outcome));
            }
            let detail = self.detail(kind, id).await?;
            if !is_settled(&detail, self.http.now()) {
                return Ok(None);
            }
            let summaries: Vec<HostSummaryRow> =
                self.http.all(&format!("{}job_host_summaries/", route(kind, id)), &[("host_name", host)]).await?;
            let ours = summaries.into_iter().find(|row| row.host_name == host);
            outcome.summary = ours.map(|row| HostSummary { ok: row.ok, failed: row.failures, unreachable: row.dark });
            if detail.status().is_failure() {
                outcome.failure = self.last_failure(kind, id).await?;
            }
            Ok(Some(outcome))
        })
    }
}
