//! Launching, following and steering jobs on the controller.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::json;

use super::Awx;
use super::http::PAGE_SIZE;
use super::jobs::route;
use super::launch::{launched, start_job};
use super::outcome::Question;
use super::wire::{ACTIVE_STATUSES, JobRow};
use crate::backends::{Cancellation, CheckedLaunch, JobPace, LaunchFailure, Launched, Output, Runner};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::job::{Job, JobInputs, JobStatus, Outcome, TaskFailure};
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::text::joined;
use crate::domain::{Problem, Result, variables};
use crate::net::upstream::ListLimit;

/// A screenful. Each job row takes the controller tens of milliseconds to make.
const RECENT_JOBS: usize = crate::backends::FEWEST_RECENT_JOBS;
/// The project syncs that AWX runs inside other jobs, which its own UI hides too.
const NO_SYNCS: (&str, &str) = ("not__launch_type", "sync");

#[async_trait]
impl Runner for Awx {
    fn pace(&self) -> JobPace {
        JobPace {
            busy: Duration::from_secs(1),
            shortest: Duration::from_millis(500),
        }
    }

    async fn diagnose(&self, job_spec: &JobSpec) -> Vec<Finding> {
        self.diagnose_recipe(job_spec)
            .await
            .unwrap_or_else(|problem| vec![Finding::from_result("template", Err(problem))])
    }

    async fn check(&self, plan: &Plan, marker: &Marker) -> Result<CheckedLaunch> {
        let cleared = self.clear(&plan.job_spec).await?;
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
            let sent = start_job(&http, &format!("{}launch/", cleared.route), &body).await;
            if matches!(sent, Err(LaunchFailure::NotLaunched(_))) {
                names.forget();
            }
            Ok(launched(&sent?, &http))
        });
        Ok(CheckedLaunch {
            inputs: JobInputs {
                limit,
                credentials,
                variables,
            },
            send,
        })
    }

    async fn find(&self, plan: &Plan, marker: &Marker, since: jiff::Timestamp) -> Result<Option<Launched>> {
        self.find_by_marker(plan, marker, since).await
    }

    async fn recent(&self) -> Result<Vec<Job>> {
        // Unfinished jobs sort first, so one request usually holds both the active and the latest.
        let mut rows: Vec<JobRow> = self
            .http
            .first("unified_jobs/", &[NO_SYNCS, ("order_by", "-finished")], RECENT_JOBS)
            .await?;
        if rows.len() == RECENT_JOBS && rows.iter().all(|row| row.finished.is_none()) {
            rows = self
                .http
                .all("unified_jobs/", &[NO_SYNCS, ("status__in", ACTIVE_STATUSES)])
                .await?;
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

        // By id, not by page: rows shift as jobs end, and one could be skipped.
        let mut rows: Vec<JobRow> = Vec::new();
        let mut limit = ListLimit::start();
        loop {
            let last = rows.last().map(|row| row.id);
            let after = last.map(|id| id.to_string());
            let mut query = query.clone();
            query.extend(after.as_deref().map(|id| ("id__gt", id)));

            let answer = self.http.first_page("unified_jobs/", &query, PAGE_SIZE).await?;
            let page = answer.page::<JobRow>()?.results;
            let is_full = page.len() >= PAGE_SIZE && page.iter().all(|row| Some(row.id) > last);
            rows.extend(page);
            if !is_full {
                break;
            }
            limit.count(&answer.reply, rows.len(), &answer.request)?;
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

    async fn look_for(&self, number: u64) -> Result<Option<Job>> {
        Ok(self.look_up(number).await?.map(|row| self.to_job(&row)))
    }

    async fn inputs(&self, number: u64) -> Result<JobInputs> {
        let row = self.detail(&self.kind_of(number).await?, number).await?;
        let credentials = row
            .summary_fields
            .credentials
            .iter()
            .filter_map(|credential| credential.name.clone())
            .collect();
        Ok(JobInputs {
            limit: row.limit().into(),
            credentials,
            variables: row.variables(),
        })
    }

    async fn failure(&self, number: u64) -> Result<Option<TaskFailure>> {
        self.last_failure(&self.kind_of(number).await?, number).await
    }

    async fn outcome(&self, job: &Job, plan: &Plan) -> Result<Option<Outcome>> {
        // These may never finish their events, and have no summaries to wait for.
        if matches!(job.status, JobStatus::Error | JobStatus::Canceled) {
            return Ok(Some(Outcome::default()));
        }
        let allow_failed_nodes = matches!(
            plan.job_spec.action,
            Action::Workflow {
                allow_failed_nodes: true,
                ..
            }
        );
        self.outcome_of(
            &job.kind,
            job.id.number,
            Question {
                host: &plan.host_name,
                allow_failed_nodes,
            },
        )
        .await
    }

    async fn output(&self, number: u64) -> Result<Output> {
        self.spool_output(number).await
    }

    async fn cancel(&self, number: u64) -> Result<Cancellation> {
        let before = self.listed(number).await?;
        let kind = before.kind.clone();
        let sent = self
            .http
            .post(&format!("{}cancel/", route(&kind, number)), &json!({}))
            .await;
        let told = match &sent {
            Ok(answer) => answer.empty(StatusCode::ACCEPTED),
            Err(no_reply) if no_reply.maybe_sent => Err(no_reply.problem.clone()),
            Err(no_reply) => return Err(no_reply.problem.clone()),
        };
        let row = self.detail(&kind, number).await;

        let refusal = sent.ok().and_then(|answer| Some((answer.refusal()?, answer)));
        let is_canceled = |row: &JobRow| row.canceled_on.is_some() || row.status() == JobStatus::Canceled;
        let (accepted, row) = match (told, refusal, row) {
            // It was accepted, whether or not the job can be read again now.
            (Ok(()), _, row) => (true, row.unwrap_or(before)),
            // For a job that has already ended, a superuser gets 405 and anyone else 403.
            (_, Some(_), Ok(row)) if !row.status().is_active() => (false, row),
            (_, Some((StatusCode::METHOD_NOT_ALLOWED, _)), Err(_)) => {
                return Err(Problem::refused(format!("job awx:{number} had already ended")));
            }
            (_, Some((StatusCode::FORBIDDEN, answer)), Ok(_)) => {
                return Err(answer.forbidden(&format!(
                    "the controller's account may not cancel awx:{number}; \
                     canceling someone else's job needs the Admin role on its template"
                )));
            }
            // The answer was lost, and the job shows that the cancel arrived.
            (_, None, Ok(row)) if is_canceled(&row) => (true, row),
            (Err(problem), ..) => return Err(problem),
        };
        Ok(Cancellation {
            accepted,
            job: self.to_job(&row),
        })
    }

    async fn relaunch(&self, number: u64, failed_hosts: bool) -> Result<Job> {
        let kind = self.kind_of(number).await?;
        if !matches!(kind.as_str(), "job" | "workflow_job" | "ad_hoc_command") || (failed_hosts && kind != "job") {
            return Err(Problem::refused(format!(
                "the controller cannot relaunch a {} that way",
                kind.replace('_', " ")
            )));
        }
        let body = if failed_hosts {
            json!({"hosts": "failed"})
        } else {
            json!({})
        };
        match start_job(&self.http, &format!("{}relaunch/", route(&kind, number)), &body).await {
            Ok(row) => Ok(self.to_job(&row)),
            Err(LaunchFailure::NotLaunched(problem)) => Err(problem),
            Err(LaunchFailure::Unknown(problem)) => {
                Err(problem.about("it may have started, so look at the jobs before you try again"))
            }
        }
    }
}
