//! Reads the controller's jobs, and finds out why one failed.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde_json::Value;

use super::Awx;
use super::answer::Answer;
use super::wire::{AD_HOC_COMMAND, Event, JobRow, Node, PLAYBOOK_JOB, WORKFLOW_JOB, WithArtifacts};
use crate::domain::job::{Artifacts, Job, JobStatus, TaskFailure};
use crate::domain::text::joined;
use crate::domain::time::elapsed;
use crate::domain::{Problem, ProblemKind, Result, output};
use crate::net::upstream::unexpected_reply;

/// AWX sometimes never finishes saving a job's events. After this long, no more are expected.
const EVENTS_SETTLE_WITHIN: Duration = Duration::from_secs(300);
const MOST_REMEMBERED_KINDS: usize = 5000;
/// How many of a job's last failures are searched for one that the play did not ignore.
const FAILURES_SEARCHED: usize = 20;
/// How many of a job's last events are searched for an error that belongs to no task.
const EVENTS_SEARCHED: usize = 30;
const NEWEST_FIRST: (&str, &str) = ("order_by", "-counter");

/// The kind of each recent job, by id. Jobs of all kinds share one sequence of ids, but each kind has its own route.
#[derive(Default)]
pub struct JobKinds(Mutex<BTreeMap<u64, String>>);

impl JobKinds {
    fn get(&self, id: u64) -> Option<String> {
        self.0.lock().get(&id).cloned()
    }

    fn remember(&self, row: &JobRow) {
        let mut kinds = self.0.lock();
        if kinds.len() >= MOST_REMEMBERED_KINDS {
            kinds.pop_first();
        }
        kinds.insert(row.id, row.kind.clone());
    }
}

pub fn route(kind: &str, id: u64) -> String {
    format!("{kind}s/{id}/")
}

pub fn events_route(kind: &str, id: u64) -> String {
    let events = if kind == PLAYBOOK_JOB { "job_events/" } else { "events/" };
    route(kind, id) + events
}

/// Whether a job has ended, and the controller will save no more of its events and summaries.
pub fn is_settled(row: &JobRow, now: Timestamp) -> bool {
    let status = row.status();
    if status.is_active() {
        return false;
    }

    let is_saving_events = row.event_processing_finished == Some(false);
    let ended_long_ago = row.finished.is_some_and(|at| elapsed(at, now) > EVENTS_SETTLE_WITHIN);
    !is_saving_events || status == JobStatus::Error || ended_long_ago
}

fn row_of(answer: &Answer, id: u64) -> Result<JobRow> {
    let row: JobRow = answer.json(StatusCode::OK)?;
    if row.id != id {
        return Err(unexpected_reply(format!(
            "the controller gave job {} for job {id}; check any proxy",
            row.id
        )));
    }
    Ok(row)
}

fn printed_text(event: &Event) -> String {
    output::plain(event.stdout.as_deref().unwrap_or_default())
}

pub fn task_failure(event: &Event) -> TaskFailure {
    TaskFailure {
        message: output::cause(&event.event_data["res"]).unwrap_or_else(|| printed_text(event)),
        task: event.task.clone().unwrap_or_default(),
    }
}

impl Awx {
    pub(super) fn to_jobs(&self, rows: &[JobRow]) -> Vec<Job> {
        rows.iter().map(|row| self.to_job(row)).collect()
    }

    /// Converts a row, and remembers the job's kind.
    pub(super) fn to_job(&self, row: &JobRow) -> Job {
        self.job_kinds.remember(row);
        row.to_job(&self.http.clock)
    }

    /// Reads a job of any kind.
    pub(super) async fn job_row(&self, id: u64) -> Result<JobRow> {
        let mut listed: Vec<JobRow> = self.http.first("unified_jobs/", &[("id", &id.to_string())], 1).await?;
        if let Some(row) = listed.pop().filter(|row| row.id == id) {
            return Ok(row);
        }

        match self.look_up(id).await {
            Ok(Some(row)) => Ok(row),
            Err(problem) if problem.is_retryable() => Err(problem),
            Ok(None) | Err(_) => Err(Problem::not_found(format!(
                "the controller shows no job {id}; it was deleted, or the account may not read it"
            ))),
        }
    }

    pub(super) async fn kind_of(&self, id: u64) -> Result<String> {
        if let Some(kind) = self.job_kinds.get(id) {
            return Ok(kind);
        }

        let row = self.job_row(id).await?;
        self.job_kinds.remember(&row);
        Ok(row.kind)
    }

    /// Reads a job at the route of its kind, which gives more fields than a list does.
    pub(super) async fn detail(&self, kind: &str, id: u64) -> Result<JobRow> {
        row_of(&self.http.read(&route(kind, id), &[]).await?, id)
    }

    /// Reads a playbook's job, and what the playbook gave to `set_stats`.
    pub(super) async fn detail_with_artifacts(&self, id: u64) -> Result<(JobRow, Artifacts)> {
        let answer = self.http.read(&route(PLAYBOOK_JOB, id), &[]).await?;
        let row = row_of(&answer, id)?;

        let artifacts = match answer.body::<WithArtifacts>().map(|job| job.artifacts) {
            Ok(Value::Object(values)) => Artifacts::checked(values),
            // The controller puts a sentence in the place of those that it hides.
            Ok(Value::String(_)) => Artifacts::hidden(),
            Ok(_) => Artifacts::default(),
            Err(_) => Artifacts::refused("they cannot be read"),
        };
        Ok((row, artifacts))
    }

    /// Asks for the job at its own route, because a list may leave out one that exists. `None` means it was deleted.
    pub(super) async fn look_up(&self, id: u64) -> Result<Option<JobRow>> {
        let kinds = match self.job_kinds.get(id) {
            Some(kind) => vec![kind],
            // hostgate launches jobs of only these two kinds.
            None => vec![PLAYBOOK_JOB.into(), WORKFLOW_JOB.into()],
        };

        for kind in kinds {
            match self.detail(&kind, id).await {
                Err(problem) if problem.kind == ProblemKind::NotFound => {}
                found => return found.map(Some),
            }
        }
        Ok(None)
    }

    /// The nodes of a workflow job, in the order in which their jobs started. Nodes with no job come first.
    pub(super) async fn nodes(&self, workflow_job: u64) -> Result<Vec<Node>> {
        let route = route(WORKFLOW_JOB, workflow_job) + "workflow_nodes/";
        let mut nodes: Vec<Node> = self.http.all(&route, &[]).await?;

        nodes.sort_by_key(|node| node.job);
        Ok(nodes)
    }

    /// Those of the last `searched` failures that the play did not ignore, newest first.
    pub(super) async fn last_failures(&self, events_route: &str, searched: usize) -> Result<Vec<Event>> {
        let query = [
            ("event__in", "runner_on_failed,runner_on_unreachable,error"),
            NEWEST_FIRST,
        ];
        let mut failures: Vec<Event> = self.http.first(events_route, &query, searched).await?;

        failures.retain(|event| event.event_data["ignore_errors"] != true);
        Ok(failures)
    }

    /// The last failure that the play did not ignore.
    pub(super) async fn last_failure(&self, kind: &str, id: u64) -> Result<Option<TaskFailure>> {
        if !matches!(kind, PLAYBOOK_JOB | AD_HOC_COMMAND) {
            return Ok(None);
        }
        let route = events_route(kind, id);

        if let Some(event) = self.last_failures(&route, FAILURES_SEARCHED).await?.first() {
            return Ok(Some(task_failure(event)));
        }

        // A playbook that does not parse, or a limit that matches nothing, fails with no task and only prints why.
        let last_events: Vec<Event> = self.http.first(&route, &[NEWEST_FIRST], EVENTS_SEARCHED).await?;
        let printed = joined(last_events.iter().rev().map(printed_text), "\n");
        Ok(output::last_failure(&printed))
    }
}
