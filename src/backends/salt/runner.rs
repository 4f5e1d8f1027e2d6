//! Implements [`Runner`] for Salt, whose jobs are state runs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::OptionFuture;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::Salt;
use super::jobs::Record;
use super::launch::StateRun;
use crate::backends::job_folders::{self, JobRecord, RECENT_JOBS};
use crate::backends::{Cancellation, CheckedLaunch, JobPace, LaunchFailure, Launched, Output, Runner};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::job::{Job, JobInputs, JobStatus, Outcome, TaskFailure};
use crate::domain::job_report::JobReport;
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result};

/// The arguments of `state.apply`. With no states, it runs the highstate.
fn apply_arguments(states: &[impl Serialize], pillar: &Variables) -> Value {
    let mut kwarg = json!({});
    if !states.is_empty() {
        kwarg["mods"] = json!(states);
    }
    if !pillar.is_empty() {
        kwarg["pillar"] = json!(pillar);
    }
    json!({"kwarg": kwarg})
}

impl Salt {
    async fn stop(&self, record: Record) -> Result<Record> {
        if record.waits_for.is_some() {
            let why = "canceled while the minion was busy with another state run, so nothing ran";
            return self.end_job(record, JobStatus::Canceled, why.into()).await;
        }

        let answer = self
            .http
            .ask(record.minion(), "saltutil.kill_job", &[&record.jid])
            .await?;
        let said = answer.as_ref().and_then(Value::as_str).unwrap_or_default();
        if said.starts_with("Signal") {
            let why = "the minion killed the run, of which Salt keeps no results";
            return self.end_job(record, JobStatus::Canceled, why.into()).await;
        }

        // The run may just have ended. If not, it is given up, so that a minion cannot keep its slot forever.
        let latest = self.refresh(record.clone()).await?;
        if !latest.is_at_same_step_as(&record) {
            return Ok(latest);
        }
        let why = "the minion did not confirm the kill, so the run may still be running there; check the minion";
        self.end_job(record, JobStatus::Canceled, why.into()).await
    }
}

/// This is for `Arc<Salt>` because a launch is sent after its check has returned, so it must own the backend.
#[async_trait]
impl Runner for Arc<Salt> {
    fn pace(&self) -> JobPace {
        JobPace {
            busy: Duration::from_secs(2),
            shortest: Duration::from_millis(100),
        }
    }

    async fn diagnose(&self, job_spec: &JobSpec) -> Vec<Finding> {
        let allowed = self
            .check_job_access()
            .await
            .map(|()| format!("the account may run {}", job_spec.action));
        vec![Finding::from_result("salt", allowed)]
    }

    async fn check(&self, plan: &Plan, marker: &Marker) -> Result<CheckedLaunch> {
        let action = &plan.job_spec.action;
        let Action::SaltStates { states } = action else {
            return Err(Problem::invalid(format!("{action} is not for Salt")));
        };

        // Each minion also looks for its own id between commas, so `,web1,` would match `web1`.
        let minion = &plan.host_name;
        if minion.starts_with(',') && minion.ends_with(',') {
            return Err(Problem::refused(
                "this minion's id starts and ends with a comma, so Salt would also run the job on the minion \
                 whose id is between the commas; give the minion another id",
            ));
        }

        let inputs = JobInputs {
            limit: minion.clone(),
            credentials: Vec::new(),
            variables: plan.variables(),
        };
        let run = StateRun {
            name: action.to_string(),
            arguments: apply_arguments(states, &inputs.variables),
            fingerprint: plan.fingerprint.clone(),
            longest_wait: plan.job_spec.timeout,
        };

        let salt = self.clone();
        let marker = marker.clone();
        Ok(CheckedLaunch {
            inputs: inputs.clone(),
            send: Box::pin(async move {
                let launched = salt.launch(run, marker, inputs).await;
                launched.map(Launched::from).map_err(LaunchFailure::NotLaunched)
            }),
        })
    }

    async fn why_unreachable(&self, plan: &Plan) -> Result<Option<String>> {
        self.require_approved_key(&plan.host_name, plan.fingerprint.as_ref())
            .await?;

        let answer = self.http.ask(&plan.host_name, "test.ping", &[]).await?;
        if answer == Some(Value::Bool(true)) {
            return Ok(None);
        }
        Ok(Some("the minion does not answer; check that salt-minion runs".into()))
    }

    async fn find(&self, _: &Plan, marker: &Marker, since: Timestamp) -> Result<Option<Launched>> {
        let marker = marker.clone();
        let mut found = self
            .current_jobs(move |job_folders| job_folders.find(&marker, since).map(Vec::from_iter))
            .await?;
        Ok(found.pop().map(Launched::from))
    }

    async fn recent(&self) -> Result<Vec<Job>> {
        self.older(None, RECENT_JOBS).await
    }

    async fn poll(&self, newest: u64, also: &[u64]) -> Result<Vec<Job>> {
        let also = also.to_vec();
        self.current_jobs(move |job_folders| job_folders.numbers_after(newest, &also))
            .await
    }

    async fn older(&self, before: Option<u64>, limit: usize) -> Result<Vec<Job>> {
        self.current_jobs(move |job_folders| job_folders.numbers_before(before, limit))
            .await
    }

    async fn job(&self, number: u64) -> Result<Job> {
        let record = self.require_job(number).await?;
        Ok(self.refresh_if_due(record).await?.job)
    }

    async fn inputs(&self, number: u64) -> Result<JobInputs> {
        Ok(self.require_job(number).await?.inputs)
    }

    async fn report(&self, job: &Job, _: bool) -> Result<JobReport> {
        let record = self.require_job(job.id.number).await?;
        Ok(JobReport::of_one_host(job, record.inputs, record.summary))
    }

    async fn failure(&self, number: u64) -> Result<Option<TaskFailure>> {
        let reason = self.require_job(number).await?.job.reason;
        Ok(reason.map(|message| TaskFailure {
            task: String::new(),
            message,
        }))
    }

    async fn outcome(&self, job: &Job, _: &Plan) -> Result<Option<Outcome>> {
        let record = self.require_job(job.id.number).await?;
        self.forget_if_ended(&record);

        Ok(Some(Outcome {
            summary: record.summary,
            interrupted: job.status == JobStatus::Error,
            ..Outcome::default()
        }))
    }

    async fn output(&self, number: u64) -> Result<Output> {
        let complete = !self.job(number).await?.status.is_active();
        Ok(Output {
            file: Record::output(&self.files, number),
            loading: false,
            complete,
        })
    }

    async fn cancel(&self, number: u64) -> Result<Cancellation> {
        // Wait for any publishing to finish, because until then the run can be neither held back nor killed.
        let own = self.own_run(number);
        let _not_publishing = OptionFuture::from(own.as_ref().map(|own| own.lock())).await;

        // The loop repeats if another process changed the record in between.
        loop {
            let record = self.refresh(self.require_job(number).await?).await?;
            if !record.job.status.is_active() {
                return Ok(Cancellation {
                    accepted: false,
                    job: record.job,
                });
            }

            let job = self.stop(record).await?.job;
            if !job.status.is_active() {
                return Ok(Cancellation {
                    accepted: job.status == JobStatus::Canceled,
                    job,
                });
            }
        }
    }

    async fn relaunch(&self, number: u64, _: bool) -> Result<Job> {
        Err(Problem::refused(format!(
            "job salt:{number} has no callback on record; run the state with Salt itself"
        )))
    }

    async fn drop_before(&self, cutoff: Timestamp) -> Result<usize> {
        job_folders::drop_before::<Record>(&self.files, cutoff).await
    }
}
