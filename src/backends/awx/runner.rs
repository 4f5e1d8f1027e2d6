//! Launching, following and steering jobs on the controller.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::json;

use super::Awx;
use super::check::launchable;
use super::http::PAGE_SIZE;
use super::jobs::route;
use super::names::Kind;
use super::wire::{ACTIVE_STATUSES, JobRow};
use crate::backends::{Cancellation, CheckedLaunch, JobPace, LaunchFailure, Launched, Output, Runner};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::job::{Job, JobInputs, JobStatus, Outcome, TaskFailure};
use crate::domain::plan::{Plan, Recipe};
use crate::domain::text::joined;
use crate::domain::time::earlier;
use crate::domain::{Problem, Result, variables};

/// A screenful. Each job row takes the controller tens of milliseconds to make.
const RECENT_JOBS: usize = crate::backends::FEWEST_RECENT_JOBS;
/// The project syncs that AWX runs inside other jobs, which its own UI hides too.
const NO_SYNCS: (&str, &str) = ("not__launch_type", "sync");
/// How far the controller's clock may be from ours.
const CLOCK_SLACK: Duration = Duration::from_secs(24 * 3600);

fn ignored(fields: &str) -> String {
    format!("the controller ignored our {fields} at launch; check the template's \"Prompt on launch\" boxes")
}

/// What the lost reply would have listed as ignored, as far as the job itself shows it.
fn misaim(job: &Job, plan: &Plan) -> Option<String> {
    let inventories = job.inventory.as_ref().zip(plan.recipe.inventory.as_ref());
    let field = if job.limit != plan.host_name && job.limit.split(',').next() != Some(&plan.host_name) {
        "limit"
    } else if inventories.is_some_and(|(used, ours)| *used != ours.name) {
        "inventory"
    } else {
        return None;
    };
    Some(ignored(field))
}

#[async_trait]
impl Runner for Awx {
    fn pace(&self) -> JobPace {
        JobPace { busy: Duration::from_secs(1), shortest: Duration::from_millis(500) }
    }

    async fn diagnose(&self, recipe: &Recipe) -> Vec<Finding> {
        self.diagnose_recipe(recipe)
            .await
            .unwrap_or_else(|problem| vec![Finding::from_result("template", Err(problem))])
    }

    async fn check(&self, plan: &Plan, marker: &Marker) -> Result<CheckedLaunch> {
        let cleared = self.clear(&plan.recipe).await?;
        let (mut limit, mut variables) = (plan.host_name.clone(), plan.variables());
        match &cleared.survey {
            // A survey has no room for the marker. As an exclusion in the limit it matches nothing.
            Some(asked) => {
                variables.retain(|name, _| asked.contains(name));
                limit = format!("{limit},!{marker}");
            }
            None => drop(variables.insert(variables::MARKER.into(), marker.as_str().into())),
        }
        let mut body = json!({"limit": limit, "extra_vars": variables});
        if let Some(inventory) = cleared.inventory {
            body["inventory"] = inventory.into();
        }
        if cleared.sends_credentials {
            body["credentials"] = cleared.credentials.iter().map(|used| used.id).collect();
        }
        let credentials = cleared.credentials.into_iter().map(|used| used.name).collect();
        let (http, names) = (self.http.clone(), self.names.clone());
        let send = Box::pin(async move {
            let answer = http.post(&format!("{}launch/", cleared.route), &body).await?;
            if answer.status.is_client_error() || answer.status.is_redirection() {
                names.forget();
                return Err(LaunchFailure::NotLaunched(answer.problem()));
            }
            let row: JobRow = answer.success().and_then(|answer| answer.json()).map_err(LaunchFailure::Unknown)?;
            let fault = (!row.ignored_fields.is_empty()).then(|| ignored(&joined(row.ignored_fields.keys(), ", ")));
            Ok(Launched { job: row.to_job(), fault })
        });
        Ok(CheckedLaunch { inputs: JobInputs { limit, credentials, variables }, send })
    }

    async fn find(&self, plan: &Plan, marker: &Marker, since: jiff::Timestamp) -> Result<Option<Launched>> {
        let (kind, name, _) = launchable(&plan.recipe)?;
        // Variables cannot be filtered on, nor can a workflow's limit, so the marker is compared here.
        let bears_marker = |row: &JobRow| {
            row.limit().contains(marker.as_str())
                || row.variables().get(variables::MARKER).is_some_and(|m| m == marker.as_str())
        };
        // A relaunch copies the marker, and a workflow hands it to the ones inside it.
        let ours = |rows: Vec<JobRow>| {
            let is_copy = |row: &JobRow| matches!(row.launch_type.as_str(), "relaunch" | "workflow");
            let job = self.to_job(rows.iter().find(|row| !is_copy(row) && bears_marker(row))?);
            Some(Launched { fault: misaim(&job, plan), job })
        };
        if kind == Kind::Template
            && let Some(job) = ours(self.http.all("jobs/", &[("limit__contains", &plan.host_name)]).await?)
        {
            return Ok(Some(job));
        }
        // The template only narrows the search: it may have been renamed since.
        let template = match self.names.find(&self.http, kind, name).await {
            Err(problem) if problem.is_passing() => return Err(problem),
            found => found.ok().map(|template| template.id.to_string()),
        };
        let since = earlier(since, CLOCK_SLACK).to_string();
        let mut query = vec![("created__gte", since.as_str())];
        query.extend(template.as_deref().map(|id| ("unified_job_template", id)));
        Ok(ours(if kind == Kind::Workflow {
            self.http.all("workflow_jobs/", &query).await?
        } else {
            // A job whose limit was ignored is the one that most needs finding.
            query.push(("order_by", "-id"));
            self.http.first("jobs/", &query, RECENT_JOBS).await?
        }))
    }

    async fn recent(&self) -> Result<Vec<Job>> {
        // Unfinished jobs sort first, so one request usually holds both the active and the latest.
        let mut rows: Vec<JobRow> =
            self.http.first("unified_jobs/", &[NO_SYNCS, ("order_by", "-finished")], RECENT_JOBS).await?;
        if rows.len() == RECENT_JOBS && rows.iter().all(|row| row.finished.is_none()) {
            rows = self.http.all("unified_jobs/", &[NO_SYNCS, ("status__in", ACTIVE_STATUSES)]).await?;
        }
        Ok(self.to_jobs(&rows))
    }

    async fn poll(&self, newest: u64, also: &[u64]) -> Result<Vec<Job>> {
        // The list of ids is bounded by what a request line can hold.
        let mut lists = also.chunks(300).map(|ids| joined(ids, ","));
        let (newest, first_list) = (newest.to_string(), lists.next());
        let mut query = vec![NO_SYNCS, ("or__id__gt", &newest), ("or__status__in", ACTIVE_STATUSES)];
        query.extend(first_list.as_deref().map(|ids| ("or__id__in", ids)));
        query.push(("order_by", "id"));
        let mut rows: Vec<JobRow> = self.http.first("unified_jobs/", &query, PAGE_SIZE).await?;
        // By id, not by page: rows shift as jobs end, and one that was skipped would count as deleted.
        let mut is_full = rows.len() == PAGE_SIZE;
        while let Some(last) = rows.last().filter(|_| is_full).map(|row| row.id) {
            let after = last.to_string();
            let query = [&query[..], &[("id__gt", &after)]].concat();
            let page: Vec<JobRow> = self.http.first("unified_jobs/", &query, PAGE_SIZE).await?;
            is_full = page.len() == PAGE_SIZE && page.iter().all(|row| row.id > last);
            rows.extend(page);
        }
        for ids in lists {
            rows.extend(self.http.all("unified_jobs/", &[("id__in", &ids)]).await?);
        }
        Ok(self.to_jobs(&rows))
    }

    async fn older(&self, before: Option<u64>, limit: usize) -> Result<Vec<Job>> {
        let before = before.map(|id| id.to_string());
        let mut query = vec![NO_SYNCS, ("order_by", "-id")];
        query.extend(before.as_deref().map(|id| ("id__lt", id)));
        Ok(self.to_jobs(&self.http.first("unified_jobs/", &query, limit.min(PAGE_SIZE)).await?))
    }

    async fn job(&self, number: u64) -> Result<Job> {
        Ok(self.to_job(&self.listed(number).await?))
    }

    async fn inputs(&self, number: u64) -> Result<JobInputs> {
        let row = self.detail(&self.kind_of(number).await?, number).await?;
        let credentials =
            row.summary_fields.credentials.iter().filter_map(|credential| credential.name.clone()).collect();
        Ok(JobInputs { limit: row.limit().into(), credentials, variables: row.variables() })
    }

    async fn failure(&self, number: u64) -> Result<Option<TaskFailure>> {
        self.last_failure(&self.kind_of(number).await?, number).await
    }

    async fn outcome(&self, job: &Job, host: &str) -> Result<Option<Outcome>> {
        // These may never finish their events, and have no summaries to wait for.
        if matches!(job.status, JobStatus::Error | JobStatus::Canceled) {
            return Ok(Some(Outcome::default()));
        }
        self.outcome_of(&job.kind, job.id.number, host).await
    }

    async fn output(&self, number: u64) -> Result<Output> {
        self.spool_output(number).await
    }

    async fn cancel(&self, number: u64) -> Result<Cancellation> {
        let kind = self.kind_of(number).await?;
        let answer = self.http.post(&format!("{}cancel/", route(&kind, number)), &json!({})).await?;
        // For a job that has already ended, a superuser gets 405 and anyone else 403.
        let too_late_or_forbidden = matches!(answer.status, StatusCode::METHOD_NOT_ALLOWED | StatusCode::FORBIDDEN);
        if !too_late_or_forbidden {
            answer.success()?;
        }
        let job = self.job(number).await?;
        if too_late_or_forbidden && job.status.is_active() {
            let fix = "canceling someone else's job needs the Admin role on its template";
            return Err(Problem::refused(format!("the controller's account may not cancel {}; {fix}", job.id)));
        }
        Ok(Cancellation { accepted: !too_late_or_forbidden, job })
    }

    async fn relaunch(&self, number: u64, failed_hosts: bool) -> Result<Job> {
        let kind = self.kind_of(number).await?;
        if !matches!(kind.as_str(), "job" | "workflow_job" | "ad_hoc_command") || (failed_hosts && kind != "job") {
            return Err(Problem::refused(format!(
                "the controller cannot relaunch a {} that way",
                kind.replace('_', " ")
            )));
        }
        let body = if failed_hosts { json!({"hosts": "failed"}) } else { json!({}) };
        let sent = self.http.post(&format!("{}relaunch/", route(&kind, number)), &body).await;
        let answer = sent.map_err(|unanswered| match unanswered.into() {
            LaunchFailure::NotLaunched(problem) => problem,
            LaunchFailure::Unknown(problem) => {
                problem.about("it may have started, so look at the jobs before you try again")
            }
        })?;
        Ok(self.to_job(&answer.success()?.json()?))
    }
}
