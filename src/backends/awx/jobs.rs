//! Reading jobs, and why they failed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Awx;
use super::wire::{Event, JobRow, Node, WORKFLOW_JOB};
use crate::domain::job::{Job, JobStatus, TaskFailure};
use crate::domain::text::joined;
use crate::domain::time::elapsed;
use crate::domain::{Problem, ProblemKind, Result, output};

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
    format!(
        "{}{}",
        route(kind, id),
        if kind == "job" { "job_events/" } else { "events/" }
    )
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
        row.to_job(&self.http.clock)
    }

    /// The job's row in the list of all kinds.
    pub(super) async fn listed(&self, id: u64) -> Result<JobRow> {
        let listed = self
            .http
            .first::<JobRow>("unified_jobs/", &[("id", &id.to_string())], 1)
            .await?
            .pop();
        let found = match listed.filter(|row| row.id == id) {
            Some(row) => Some(row),
            None => self
                .look_up(id)
                .await
                .or_else(|problem| if problem.is_retryable() { Err(problem) } else { Ok(None) })?,
        };
        found.ok_or_else(|| {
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
        let row: JobRow = self.http.get(&route(kind, id), &[]).await?;
        if row.id != id {
            return Err(Problem::unavailable(format!(
                "the controller gave job {} for job {id}; check any proxy",
                row.id
            )));
        }
        Ok(row)
    }

    /// Asks for the job at its own route, since a list may leave out one that exists. None if it was deleted.
    pub(super) async fn look_up(&self, id: u64) -> Result<Option<JobRow>> {
        let known = self.routes.0.lock().get(&id).cloned();
        // The jobs that hostgate launches are of these two kinds.
        for kind in known.map_or_else(|| vec!["job".into(), WORKFLOW_JOB.into()], |kind| vec![kind]) {
            match self.detail(&kind, id).await {
                Err(problem) if problem.kind == ProblemKind::NotFound => {}
                found => return found.map(Some),
            }
        }
        Ok(None)
    }

    pub(super) async fn nodes(&self, workflow_job: u64) -> Result<Vec<Node>> {
        self.http
            .all(&format!("{}workflow_nodes/", route(WORKFLOW_JOB, workflow_job)), &[])
            .await
    }

    /// The last failure that the play did not ignore.
    pub(super) async fn last_failure(&self, kind: &str, id: u64) -> Result<Option<TaskFailure>> {
        if !matches!(kind, "job" | "ad_hoc_command") {
            return Ok(None);
        }
        let query = [
            ("event__in", "runner_on_failed,runner_on_unreachable,error"),
            ("order_by", "-counter"),
        ];
        let events: Vec<Event> = self.http.first(&events_route(kind, id), &query, 20).await?;
        let printed = |event: &Event| output::plain(event.stdout.as_deref().unwrap_or_default());
        if let Some(event) = events
            .into_iter()
            .find(|event| event.event_data["ignore_errors"] != true)
        {
            let message = output::cause(&event.event_data["res"]).unwrap_or_else(|| printed(&event));
            return Ok(Some(TaskFailure {
                message,
                task: event.task.unwrap_or_default(),
            }));
        }
        // A playbook that does not parse, or a limit that matches nothing, fails with no task and only prints why.
        let last: Vec<Event> = self
            .http
            .first(&events_route(kind, id), &[("order_by", "-counter")], 30)
            .await?;
        Ok(output::last_failure(&joined(last.iter().rev().map(printed), "\n")))
    }
}
