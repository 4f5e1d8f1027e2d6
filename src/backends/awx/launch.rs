//! Sends a launch, and finds its job again when the answer is lost or proves nothing.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::Awx;
use super::check::{CheckedTemplate, Target};
use super::http::Http;
use super::names::Kind;
use super::wire::JobRow;
use crate::backends::{CheckedLaunch, LaunchFailure, Launched};
use crate::domain::attempt::Marker;
use crate::domain::job::{Job, JobInputs};
use crate::domain::plan::Plan;
use crate::domain::text::joined;
use crate::domain::time::earlier;
use crate::domain::{Result, variables};

/// How far the controller's clock may have been set back since the launch.
const CLOCK_SLACK: Duration = Duration::from_secs(24 * 3600);
/// A job whose limit was ignored is looked for among this many of its template's newest jobs.
const NEWEST_JOBS: usize = 20;

/// What a launch sends. It holds the attempt's marker, by which the job can be found again.
fn launch_inputs(checked: &CheckedTemplate, plan: &Plan, marker: &Marker) -> JobInputs {
    let mut inputs = JobInputs {
        limit: plan.host_name.clone(),
        credentials: checked
            .credentials
            .iter()
            .map(|credential| credential.name.clone())
            .collect(),
        variables: plan.variables(),
    };

    if let Some(accepted) = &checked.survey_variables {
        inputs.variables.retain(|name, _| accepted.contains(name));
        // A survey has no question for the marker, so it goes in the limit, as an exclusion that matches nothing.
        inputs.limit = format!("{},!{marker}", plan.host_name);
    } else {
        inputs
            .variables
            .insert(variables::MARKER.into(), marker.as_str().into());
    }
    inputs
}

fn launch_body(checked: &CheckedTemplate, inputs: &JobInputs) -> Value {
    let mut body = json!({"limit": inputs.limit, "extra_vars": inputs.variables});

    if let Some(inventory) = checked.inventory {
        body["inventory"] = inventory.into();
    }
    if checked.sends_credentials {
        body["credentials"] = checked.credentials.iter().map(|credential| credential.id).collect();
    }
    body
}

/// Posts to a route that starts a job. It is certain that no job exists only if nothing was sent or AWX itself refused.
pub async fn start_job(http: &Http, route: &str, body: &Value) -> Result<JobRow, LaunchFailure> {
    let answer = match http.post(route, body).await {
        Ok(answer) => answer,
        Err(no_reply) if no_reply.maybe_sent() => return Err(LaunchFailure::Unknown(no_reply.into())),
        Err(no_reply) => return Err(LaunchFailure::NotLaunched(no_reply.into())),
    };

    if answer.refusal().is_some() {
        return Err(LaunchFailure::NotLaunched(answer.problem()));
    }
    answer.json(StatusCode::CREATED).map_err(LaunchFailure::Unknown)
}

pub fn ignored_at_launch(fields: &str) -> String {
    format!("the controller ignored our {fields} at launch; check the template's \"Prompt on launch\" boxes")
}

/// Reads the answer to a launch, which lists any fields that the controller ignored.
pub fn launched(row: &JobRow, http: &Http) -> Launched {
    let ignored = &row.ignored_fields;
    Launched {
        job: row.to_job(&http.clock),
        fault: (!ignored.is_empty()).then(|| ignored_at_launch(&joined(ignored.keys(), ", "))),
    }
}

/// The field that a lost answer would have listed as ignored, as far as the job itself shows that.
fn ignored_field(job: &Job, plan: &Plan) -> Option<&'static str> {
    let has_our_limit = job.limit == plan.host_name || job.limit.split(',').next() == Some(&plan.host_name);
    if !has_our_limit {
        return Some("limit");
    }

    let used = job.inventory.as_ref()?;
    let planned = plan.job_spec.inventory.as_ref()?;
    (*used != planned.name).then_some("inventory")
}

/// The controller cannot filter on variables or on a workflow's limit, so the marker is compared here.
pub fn was_launched_by(row: &JobRow, marker: &Marker) -> bool {
    // A relaunch copies the marker, and a workflow passes it to the jobs inside it.
    if matches!(row.launch_type.as_str(), "relaunch" | "workflow") {
        return false;
    }

    row.limit().contains(marker.as_str())
        || row
            .variables()
            .get(variables::MARKER)
            .is_some_and(|value| value == marker.as_str())
}

impl Awx {
    pub(super) fn prepare_launch(&self, checked: CheckedTemplate, plan: &Plan, marker: &Marker) -> CheckedLaunch {
        let inputs = launch_inputs(&checked, plan, marker);
        let body = launch_body(&checked, &inputs);
        let route = checked.route + "launch/";

        let http = self.http.clone();
        let names = self.names.clone();
        let send = Box::pin(async move {
            let started = start_job(&http, &route, &body).await;
            if matches!(started, Err(LaunchFailure::NotLaunched(_))) {
                names.forget();
            }
            Ok(launched(&started?, &http))
        });

        CheckedLaunch { inputs, send }
    }

    pub(super) async fn find_by_marker(
        &self,
        plan: &Plan,
        marker: &Marker,
        since: Timestamp,
    ) -> Result<Option<Launched>> {
        let target = Target::of(&plan.job_spec)?;

        if target.kind == Kind::Template {
            let on_our_host = self.http.all("jobs/", &[("limit__contains", &plan.host_name)]).await?;
            if let Some(launched) = self.find_among(&on_our_host, plan, marker) {
                return Ok(Some(launched));
            }
        }

        // This also finds a job whose limit was ignored, which is the one that most needs finding.
        let recent = self.jobs_of_template(&target, since).await?;
        Ok(self.find_among(&recent, plan, marker))
    }

    fn find_among(&self, rows: &[JobRow], plan: &Plan, marker: &Marker) -> Option<Launched> {
        let row = rows.iter().find(|row| was_launched_by(row, marker))?;
        let job = self.to_job(row);

        Some(Launched {
            fault: ignored_field(&job, plan).map(ignored_at_launch),
            job,
        })
    }

    /// The jobs that `target` may have started since that time.
    async fn jobs_of_template(&self, target: &Target<'_>, since: Timestamp) -> Result<Vec<JobRow>> {
        // The template only narrows the search. If it has been renamed, the jobs of all templates are searched.
        let template_id = match self.names.find(&self.http, target.kind, target.name).await {
            Ok(template) => Some(template.id.to_string()),
            Err(problem) if problem.is_retryable() => return Err(problem),
            Err(_) => None,
        };

        let since = earlier(self.http.clock.to_theirs(since), CLOCK_SLACK).to_string();
        let mut query = vec![("created__gte", since.as_str())];
        query.extend(template_id.as_deref().map(|id| ("unified_job_template", id)));

        if target.kind == Kind::Workflow {
            return self.http.all("workflow_jobs/", &query).await;
        }
        query.push(("order_by", "-id"));
        self.http.first("jobs/", &query, NEWEST_JOBS).await
    }
}
