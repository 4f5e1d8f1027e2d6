//! State runs as the engine sees them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Salt;
use super::jobs::{Record, new_jid};
use super::keys::List;
use crate::backends::ledger::{OUTPUT, RECENT_JOBS};
use crate::backends::{Cancellation, CheckedLaunch, JobPace, LaunchFailure, Launched, Output, Runner};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::job::{Backend, Job, JobInputs, JobStatus, Outcome, TaskFailure};
use crate::domain::plan::{Action, Plan, Recipe};
use crate::domain::{Problem, ProblemKind, Result};

const KIND: &str = "state";

impl Salt {
    async fn launch(&self, record: Record, mut arguments: Value) -> Result<Job> {
        let record = self.open(Record { jid: new_jid(), ..record }).await?;
        arguments["jid"] = record.jid.as_str().into();
        let refusal = match self.http.publish(record.minion(), "state.apply", arguments).await {
            Ok(published) if published["jid"] == record.jid.as_str() => return Ok(record.job),
            // It may have been published, and following it by its jid will tell.
            Err(problem) if problem.kind == ProblemKind::Unavailable => return Ok(record.job),
            Ok(_) => Problem::refused("the Salt master published nothing; check that the minion's key is accepted"),
            Err(problem) => problem,
        };
        self.close_as(Record { unsent: true, ..record }, JobStatus::Error, refusal.message.clone()).await?;
        Err(refusal)
    }
}

/// A launch is sent after its check has returned, so it needs a share in the connection.
#[async_trait]
impl Runner for Arc<Salt> {
    fn pace(&self) -> JobPace {
        JobPace { busy: Duration::from_secs(2), shortest: Duration::from_millis(100) }
    }

    async fn diagnose(&self, recipe: &Recipe) -> Vec<Finding> {
        let allowed = self.check_job_access().await.map(|()| format!("the account may run {}", recipe.action));
        vec![Finding::from_result("salt", allowed)]
    }

    async fn check(&self, plan: &Plan, marker: &Marker) -> Result<CheckedLaunch> {
        let Action::SaltStates { states } = &plan.recipe.action else {
            return Err(Problem::invalid(format!("{} is not for Salt", plan.recipe.action)));
        };
        let (minion, pillar) = (plan.host_name.clone(), plan.variables());
        // Each minion looks for its own id between commas in a list of targets, too.
        if minion.starts_with(',') && minion.ends_with(',') {
            return Err(Problem::refused("Salt would also run this on the minion whose id stands between its commas"));
        }
        let mut arguments = json!({"kwarg": {}});
        if !states.is_empty() {
            arguments["kwarg"]["mods"] = json!(states);
        }
        if !pillar.is_empty() {
            arguments["kwarg"]["pillar"] = json!(pillar);
        }
        let inputs = JobInputs { limit: minion.clone(), credentials: Vec::new(), variables: pillar };
        let (salt, name, marker, given) =
            (self.clone(), plan.recipe.action.to_string(), marker.clone(), inputs.clone());
        let send = Box::pin(async move {
            let started_by = Some(salt.http.settings.username.clone());
            let job = Job { limit: minion, started_by, ..Job::starting(Backend::Salt, name, KIND, Timestamp::now()) };
            let master = salt.http.settings.url.to_string();
            let record =
                Record { job, marker, inputs: given, master, jid: String::new(), summary: None, unsent: false };
            let job = salt.launch(record, arguments).await.map_err(LaunchFailure::NotLaunched)?;
            Ok(job.into())
        });
        Ok(CheckedLaunch { inputs, send })
    }

    async fn silence(&self, plan: &Plan) -> Result<Option<String>> {
        let keys = self.keys_under(&plan.host_name).await?;
        let accepted = keys.into_iter().find(|key| key.list == List::Accepted).map(|key| key.fingerprint);
        if accepted.is_none() || accepted != plan.fingerprint {
            return Err(Problem::refused(
                "the key that was approved is no longer the accepted one; approve the minion again when it comes",
            ));
        }
        let answer = self.http.ask(&plan.host_name, "test.ping", &[]).await?;
        Ok((answer != Some(true.into())).then(|| "the minion does not answer; check that salt-minion runs".into()))
    }

    async fn find(&self, _: &Plan, marker: &Marker, since: Timestamp) -> Result<Option<Launched>> {
        let marker = marker.clone();
        Ok(self.jobs(move |ledger| ledger.find(&marker, since).map(Vec::from_iter)).await?.pop().map(Launched::from))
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
        Ok(reason.map(|message| TaskFailure { task: String::new(), message }))
    }

    async fn outcome(&self, job: &Job, _: &Plan) -> Result<Option<Outcome>> {
        let summary = self.require_job(job.id.number).await?.summary;
        Ok(Some(Outcome { summary, interrupted: job.status == JobStatus::Error, ..Outcome::default() }))
    }

    async fn output(&self, number: u64) -> Result<Output> {
        let complete = !self.job(number).await?.status.is_active();
        Ok(Output { path: self.ledger.file(number, OUTPUT), loading: false, complete })
    }

    async fn cancel(&self, number: u64) -> Result<Cancellation> {
        let record = self.refresh(self.require_job(number).await?).await?;
        if !record.job.status.is_active() {
            return Ok(Cancellation { accepted: false, job: record.job });
        }
        let answer = self.http.ask(record.minion(), "saltutil.kill_job", &[&record.jid]).await?;
        let (record, why) = match answer.as_ref().and_then(Value::as_str) {
            Some(said) if said.starts_with("Signal") => {
                (record, "the minion killed the run, of which Salt keeps no results")
            }
            // It may just have ended. If not, a minion must not be able to keep its slot for good.
            _ => (
                self.refresh(record).await?,
                "given up: the minion did not confirm the kill, so it may still be running",
            ),
        };
        let job = self.close_as(record, JobStatus::Canceled, why.into()).await?.job;
        Ok(Cancellation { accepted: job.status == JobStatus::Canceled, job })
    }

    async fn relaunch(&self, number: u64, _: bool) -> Result<Job> {
        Err(Problem::refused(format!("job salt:{number} has no callback on record; run the state with Salt itself")))
    }

    async fn drop_before(&self, cutoff: Timestamp) -> Result<usize> {
        self.in_ledger(move |ledger| ledger.drop_before(cutoff)).await
    }
}
