//! State runs as the engine sees them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::OptionFuture;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Salt;
use super::jobs::Record;
use super::launch::StateRun;
use crate::backends::job_folders::{OUTPUT, RECENT_JOBS};
use crate::backends::{Cancellation, CheckedLaunch, JobPace, LaunchFailure, Launched, Output, Runner};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::job::{Backend, Job, JobInputs, JobStatus, Outcome, TaskFailure};
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::{Problem, Result};

const KIND: &str = "state";

impl Salt {
    async fn stop(&self, record: Record) -> Result<Record> {
        if record.waits_for.is_some() {
            let why = "canceled while the minion was busy with another state run, so nothing ran";
            return self.close_as(record, JobStatus::Canceled, why.into()).await;
        }

        let answer = self
            .http
            .ask(record.minion(), "saltutil.kill_job", &[&record.jid])
            .await?;
        if answer
            .as_ref()
            .and_then(Value::as_str)
            .is_some_and(|said| said.starts_with("Signal"))
        {
            let why = "the minion killed the run, of which Salt keeps no results";
            return self.close_as(record, JobStatus::Canceled, why.into()).await;
        }

        // It may just have ended. If not, a minion must not be able to keep its slot for good.
        let latest = self.refresh(record.clone()).await?;
        if !latest.is_at_same_step_as(&record) {
            return Ok(latest);
        }
        let why = "given up: the minion did not confirm the kill, so it may still be running";
        self.close_as(record, JobStatus::Canceled, why.into()).await
    }
}

/// A launch is sent after its check has returned, so it needs a share in the connection.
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
        let Action::SaltStates { states } = &plan.job_spec.action else {
            return Err(Problem::invalid(format!("{} is not for Salt", plan.job_spec.action)));
        };
        let (minion, pillar) = (plan.host_name.clone(), plan.variables());
        // Each minion looks for its own id between commas in a list of targets, too.
        if minion.starts_with(',') && minion.ends_with(',') {
            return Err(Problem::refused(
                "Salt would also run this on the minion whose id stands between its commas",
            ));
        }
        let mut arguments = json!({"kwarg": {}});
        if !states.is_empty() {
            arguments["kwarg"]["mods"] = json!(states);
        }
        if !pillar.is_empty() {
            arguments["kwarg"]["pillar"] = json!(pillar);
        }
        let run = StateRun {
            arguments,
            fingerprint: plan.fingerprint.clone(),
            longest_wait: plan.job_spec.timeout,
        };
        let inputs = JobInputs {
            limit: minion.clone(),
            credentials: Vec::new(),
            variables: pillar,
        };
        let (salt, name, marker, given) = (
            self.clone(),
            plan.job_spec.action.to_string(),
            marker.clone(),
            inputs.clone(),
        );
        let send = Box::pin(async move {
            let started_by = Some(salt.http.settings.username.clone());
            let job = Job {
                limit: minion,
                started_by,
                ..Job::starting(Backend::Salt, name, KIND, Timestamp::now())
            };
            let master = salt.http.settings.url.to_string();
            let record = Record {
                job,
                marker,
                inputs: given,
                master,
                jid: String::new(),
                summary: None,
                unsent: false,
                waits_for: None,
            };
            let job = salt.launch(record, run).await.map_err(LaunchFailure::NotLaunched)?;
            Ok(job.into())
        });
        Ok(CheckedLaunch { inputs, send })
    }

    async fn silence(&self, plan: &Plan) -> Result<Option<String>> {
        self.require_approved_key(&plan.host_name, plan.fingerprint.as_ref())
            .await?;
        let answer = self.http.ask(&plan.host_name, "test.ping", &[]).await?;
        Ok((answer != Some(true.into())).then(|| "the minion does not answer; check that salt-minion runs".into()))
    }

    async fn find(&self, _: &Plan, marker: &Marker, since: Timestamp) -> Result<Option<Launched>> {
        let marker = marker.clone();
        Ok(self
            .jobs(move |ledger| ledger.find(&marker, since).map(Vec::from_iter))
            .await?
            .pop()
            .map(Launched::from))
    }

    async fn recent(&self) -> Result<Vec<Job>> {
        self.older(None, RECENT_JOBS).await
    }

    async fn poll(&self, newest: u64, also: &[u64]) -> Result<Vec<Job>> {
        let also = also.to_vec();
        self.jobs(move |ledger| Ok(ledger.numbers_after(newest, &also))).await
    }

    async fn older(&self, before: Option<u64>, limit: usize) -> Result<Vec<Job>> {
        self.jobs(move |ledger| ledger.numbers_before(before, limit)).await
    }

    async fn job(&self, number: u64) -> Result<Job> {
        Ok(self.refresh_if_due(self.require_job(number).await?).await?.job)
    }

    async fn inputs(&self, number: u64) -> Result<JobInputs> {
        Ok(self.require_job(number).await?.inputs)
    }

    async fn failure(&self, number: u64) -> Result<Option<TaskFailure>> {
        let reason = self.require_job(number).await?.job.reason;
        Ok(reason.map(|message| TaskFailure {
            task: String::new(),
            message,
        }))
    }

    async fn outcome(&self, job: &Job, _: &Plan) -> Result<Option<Outcome>> {
        let summary = self
            .require_job(job.id.number)
            .await
            .inspect(|record| self.forget_if_ended(record))?
            .summary;
        Ok(Some(Outcome {
            summary,
            interrupted: job.status == JobStatus::Error,
            ..Outcome::default()
        }))
    }

    async fn output(&self, number: u64) -> Result<Output> {
        let complete = !self.job(number).await?.status.is_active();
        Ok(Output {
            path: self.ledger.file(number, OUTPUT),
            loading: false,
            complete,
        })
    }

    async fn cancel(&self, number: u64) -> Result<Cancellation> {
        // A run that is just being published could be neither held back nor killed.
        let own = self.own_run(number);
        let _not_publishing = OptionFuture::from(own.as_ref().map(|own| own.lock())).await;

        // It goes round again if the record moved on in between.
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
        self.in_ledger(move |ledger| ledger.drop_before(cutoff)).await
    }
}
