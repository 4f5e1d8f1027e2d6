//! Sending a launch, and finding its job again when the answer proves nothing.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use serde_json::Value;

use super::Awx;
use super::check::launchable;
use super::http::Http;
use super::names::Kind;
use super::wire::JobRow;
use crate::backends::{LaunchFailure, Launched};
use crate::domain::attempt::Marker;
use crate::domain::job::Job;
use crate::domain::plan::Plan;
use crate::domain::text::joined;
use crate::domain::time::earlier;
use crate::domain::{Result, variables};

/// How far the controller's clock may have been set back since the launch.
const CLOCK_SLACK: Duration = Duration::from_secs(24 * 3600);
/// A job whose limit was ignored is looked for among this many of its template's newest.
const NEWEST_JOBS: usize = 20;

fn ignored(fields: &str) -> String {
    format!("the controller ignored our {fields} at launch; check the template's \"Prompt on launch\" boxes")
}

/// What the lost reply would have listed as ignored, as far as the job itself shows it.
fn misaim(job: &Job, plan: &Plan) -> Option<String> {
    let inventories = job.inventory.as_ref().zip(plan.job_spec.inventory.as_ref());
    let field = if job.limit != plan.host_name && job.limit.split(',').next() != Some(&plan.host_name) {
        "limit"
    } else if inventories.is_some_and(|(used, ours)| *used != ours.name) {
        "inventory"
    } else {
        return None;
    };
    Some(ignored(field))
}

/// Posts to a route that starts a job. No job was made only if nothing was sent, or the controller itself refused.
pub async fn start_job(http: &Http, route: &str, body: &Value) -> Result<JobRow, LaunchFailure> {
    let answer = http
        .post(route, body)
        .await
        .map_err(|no_reply| match no_reply.maybe_sent {
            true => LaunchFailure::Unknown(no_reply.problem),
            false => LaunchFailure::NotLaunched(no_reply.problem),
        })?;

    if answer.refusal().is_some() {
        return Err(LaunchFailure::NotLaunched(answer.problem()));
    }
    answer.json(StatusCode::CREATED).map_err(LaunchFailure::Unknown)
}

pub fn launched(row: &JobRow, http: &Http) -> Launched {
    let fault = (!row.ignored_fields.is_empty()).then(|| ignored(&joined(row.ignored_fields.keys(), ", ")));
    Launched {
        job: row.to_job(&http.clock),
        fault,
    }
}

impl Awx {
    pub(super) async fn find_by_marker(
        &self,
        plan: &Plan,
        marker: &Marker,
        since: Timestamp,
    ) -> Result<Option<Launched>> {
        let (kind, name, _) = launchable(&plan.job_spec)?;
        // Variables cannot be filtered on, nor can a workflow's limit, so the marker is compared here.
        let bears_marker = |row: &JobRow| {
            row.limit().contains(marker.as_str())
                || row
                    .variables()
                    .get(variables::MARKER)
                    .is_some_and(|m| m == marker.as_str())
        };
        // A relaunch copies the marker, and a workflow hands it to the ones inside it.
        let ours = |rows: Vec<JobRow>| {
            let is_copy = |row: &JobRow| matches!(row.launch_type.as_str(), "relaunch" | "workflow");
            let job = self.to_job(rows.iter().find(|row| !is_copy(row) && bears_marker(row))?);
            Some(Launched {
                fault: misaim(&job, plan),
                job,
            })
        };
        if kind == Kind::Template
            && let Some(job) = ours(self.http.all("jobs/", &[("limit__contains", &plan.host_name)]).await?)
        {
            return Ok(Some(job));
        }

        // The template only narrows the search: it may have been renamed since.
        let template = match self.names.find(&self.http, kind, name).await {
            Err(problem) if problem.is_retryable() => return Err(problem),
            found => found.ok().map(|template| template.id.to_string()),
        };
        let since = earlier(self.http.clock.to_theirs(since), CLOCK_SLACK).to_string();
        let mut query = vec![("created__gte", since.as_str())];
        query.extend(template.as_deref().map(|id| ("unified_job_template", id)));
        Ok(ours(if kind == Kind::Workflow {
            self.http.all("workflow_jobs/", &query).await?
        } else {
            // A job whose limit was ignored is the one that most needs finding.
            query.push(("order_by", "-id"));
            self.http.first("jobs/", &query, NEWEST_JOBS).await?
        }))
    }
}
