//! Implements [`Runner`] for the controller: launches, lists, follows and cancels its jobs.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::Notify;

use super::Awx;
use super::check::Target;
use super::http::{PAGE_SIZE, Query};
use super::jobs::route;
use super::launch::start_job;
use super::offered::Offered;
use super::outcome::OutcomeQuery;
use super::wire::{ACTIVE_STATUSES, AD_HOC_COMMAND, JobRow, PLAYBOOK_JOB, WORKFLOW_JOB};
use crate::backends::{Cancellation, CheckedLaunch, JobPace, LaunchFailure, Launched, Output, Runner};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::job::{Job, JobInputs, JobStatus, Outcome, TaskFailure};
use crate::domain::job_report::JobReport;
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::net::upstream::ListLimit;

/// The list of the jobs of all kinds.
const ALL_JOBS: &str = "unified_jobs/";
/// As many ids as a request line can hold.
const IDS_PER_REQUEST: usize = 300;
/// Only a screenful, because each job row takes the controller tens of milliseconds to make.
const RECENT_JOBS: usize = crate::backends::FEWEST_RECENT_JOBS;
/// Leaves out the project syncs that AWX runs inside other jobs, as its own UI does.
const NO_SYNCS: (&str, &str) = ("not__launch_type", "sync");

impl Awx {
    /// Reads every job that matches `filter`. It pages by id, because rows shift between pages as jobs end.
    async fn jobs_paged_by_id(&self, filter: Query<'_>) -> Result<Vec<JobRow>> {
        let mut rows: Vec<JobRow> = Vec::new();
        let mut limit = ListLimit::start();

        loop {
            let last_id = rows.last().map(|row| row.id);
            let after = last_id.map(|id| id.to_string());
            let mut query = filter.to_vec();
            query.push(("order_by", "id"));
            query.extend(after.as_deref().map(|id| ("id__gt", id)));

            let answer = self.http.first_page(ALL_JOBS, &query, PAGE_SIZE).await?;
            let page = answer.page::<JobRow>()?.results;

            // A controller that ignores `id__gt` would give the same page forever.
            let may_have_more = page.len() >= PAGE_SIZE && page.iter().all(|row| Some(row.id) > last_id);
            rows.extend(page);
            if !may_have_more {
                return Ok(rows);
            }
            limit.count(&answer.reply, rows.len(), &answer.request)?;
        }
    }
}

#[async_trait]
impl Runner for Awx {
    fn pace(&self) -> JobPace {
        JobPace {
            busy: Duration::from_secs(1),
            shortest: Duration::from_millis(500),
        }
    }

    async fn diagnose(&self, job_spec: &JobSpec) -> Vec<Finding> {
        self.diagnose_template(job_spec)
            .await
            .unwrap_or_else(|problem| vec![Finding::from_result("template", Err(problem))])
    }

    async fn check(&self, plan: &Plan, marker: &Marker) -> Result<CheckedLaunch> {
        self.check_beside_host(plan, marker, &Notify::new()).await
    }

    async fn check_beside_host(&self, plan: &Plan, marker: &Marker, may_add_host: &Notify) -> Result<CheckedLaunch> {
        let name = Target::of(&plan.job_spec)?.name;
        self.require_data_stays_data(plan).await?;
        let has_passed_before = self.passed_templates.lock().contains(name);
        let inventory_found = has_passed_before.then_some(may_add_host);

        let checked = self
            .check_template(&plan.job_spec, &Offered::by_plan(plan), inventory_found)
            .await;
        if checked.is_ok() {
            self.passed_templates.lock().insert(name.clone());
        } else {
            self.passed_templates.lock().remove(name);
        }

        Ok(self.prepare_launch(checked?, plan, marker))
    }

    async fn find(&self, plan: &Plan, marker: &Marker, since: jiff::Timestamp) -> Result<Option<Launched>> {
        self.find_by_marker(plan, marker, since).await
    }

    async fn recent(&self) -> Result<Vec<Job>> {
        // Unfinished jobs sort first, so one request usually holds both the active jobs and the latest.
        let latest_first = [NO_SYNCS, ("order_by", "-finished")];
        let mut rows: Vec<JobRow> = self.http.first(ALL_JOBS, &latest_first, RECENT_JOBS).await?;

        let may_have_more_active = rows.len() == RECENT_JOBS && rows.iter().all(|row| row.finished.is_none());
        if may_have_more_active {
            let active = [NO_SYNCS, ("status__in", ACTIVE_STATUSES)];
            rows = self.http.all(ALL_JOBS, &active).await?;
        }
        Ok(self.to_jobs(&rows))
    }

    async fn poll(&self, newest: u64, also: &[u64]) -> Result<Vec<Job>> {
        let newest = newest.to_string();
        let mut id_lists = also.chunks(IDS_PER_REQUEST).map(|ids| joined(ids, ","));

        // The first list of ids shares the main request, so that most polls need only one.
        let first_list = id_lists.next();
        let mut filter = vec![NO_SYNCS, ("or__id__gt", &newest), ("or__status__in", ACTIVE_STATUSES)];
        filter.extend(first_list.as_deref().map(|ids| ("or__id__in", ids)));
        let mut rows = self.jobs_paged_by_id(&filter).await?;

        for ids in id_lists {
            rows.extend(self.http.all(ALL_JOBS, &[("id__in", &ids)]).await?);
        }
        Ok(self.to_jobs(&rows))
    }

    async fn older(&self, before: Option<u64>, limit: usize) -> Result<Vec<Job>> {
        let before = before.map(|id| id.to_string());
        let mut query = vec![NO_SYNCS, ("order_by", "-id")];
        query.extend(before.as_deref().map(|id| ("id__lt", id)));

        let rows = self.http.first(ALL_JOBS, &query, limit.min(PAGE_SIZE)).await?;
        Ok(self.to_jobs(&rows))
    }

    async fn job(&self, number: u64) -> Result<Job> {
        Ok(self.to_job(&self.job_row(number).await?))
    }

    async fn look_for(&self, number: u64) -> Result<Option<Job>> {
        Ok(self.look_up(number).await?.map(|row| self.to_job(&row)))
    }

    async fn inputs(&self, number: u64) -> Result<JobInputs> {
        let kind = self.kind_of(number).await?;
        Ok(self.detail(&kind, number).await?.inputs())
    }

    async fn report(&self, job: &Job, all_hosts: bool) -> Result<JobReport> {
        self.report_of(job, all_hosts).await
    }

    async fn failure(&self, number: u64) -> Result<Option<TaskFailure>> {
        self.last_failure(&self.kind_of(number).await?, number).await
    }

    async fn outcome(&self, job: &Job, plan: &Plan) -> Result<Option<Outcome>> {
        // Such a job may never finish its events, and has no summaries to wait for.
        if matches!(job.status, JobStatus::Error | JobStatus::Canceled) {
            return Ok(Some(Outcome::default()));
        }

        let allow_failed_nodes = match plan.job_spec.action {
            Action::Workflow { allow_failed_nodes, .. } => allow_failed_nodes,
            _ => false,
        };
        let query = OutcomeQuery {
            host: &plan.host_name,
            allow_failed_nodes,
        };
        self.outcome_of(&job.kind, job.id.number, query).await
    }

    async fn output(&self, number: u64) -> Result<Output> {
        self.fetch_output(number).await
    }

    async fn cancel(&self, number: u64) -> Result<Cancellation> {
        self.cancel_job(number).await
    }

    async fn relaunch(&self, number: u64, failed_hosts: bool) -> Result<Job> {
        let kind = self.kind_of(number).await?;
        let is_possible = match kind.as_str() {
            PLAYBOOK_JOB => true,
            WORKFLOW_JOB | AD_HOC_COMMAND => !failed_hosts,
            _ => false,
        };
        if !is_possible {
            let kind = kind.replace('_', " ");
            return Err(Problem::refused(format!(
                "the controller cannot relaunch a {kind} that way; launch it from its template"
            )));
        }

        let relaunch_route = route(&kind, number) + "relaunch/";
        let body = if failed_hosts {
            json!({"hosts": "failed"})
        } else {
            json!({})
        };
        match start_job(&self.http, &relaunch_route, &body).await {
            Ok(row) => Ok(self.to_job(&row)),
            Err(LaunchFailure::NotLaunched(problem)) => Err(problem),
            Err(LaunchFailure::Unknown(problem)) => {
                Err(problem.about("it may have started, so look at the jobs before you try again"))
            }
        }
    }
}
