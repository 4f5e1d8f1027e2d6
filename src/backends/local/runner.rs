//! Local jobs as the engine sees them.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::Local;
use super::jobs::{OUTPUT, Record, TaskResults};
use super::process::{COMMAND_KIND, TAIL_BYTES, locate};
use crate::backends::job_folders::RECENT_JOBS;
use crate::backends::puppet::Enrolment;
use crate::backends::{Cancellation, CheckedLaunch, JobPace, LaunchFailure, Launched, Output, Runner};
use crate::domain::attempt::Marker;
use crate::domain::health::{Finding, Level};
use crate::domain::job::{Job, JobInputs, Outcome, TaskFailure};
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::{Problem, Result, output, variables};
use crate::{secrets, ssh};

impl Local {
    async fn enrolment(&self, job_spec: &JobSpec) -> Result<Option<Enrolment>> {
        let Action::Puppet { agent, .. } = &job_spec.action else {
            return Ok(None);
        };
        Enrolment::prepare(self.puppet.as_ref(), agent, job_spec.connection.is_winrm())
            .await
            .map(Some)
    }

    fn task_results(&self, record: &Record) -> TaskResults {
        record.tasks.clone().unwrap_or_else(|| {
            // Our plugin never ran: an older hostgate started the job, or a wrapper kept it from Ansible.
            let tail = self.jobs.tail(record.job.id.number, TAIL_BYTES);
            let summary = output::recap(&tail, &record.inputs.limit);
            // With no recap the run was cut short, and the job's own reason says why.
            TaskResults {
                summary,
                failure: summary.and_then(|_| output::last_failure(&tail)),
            }
        })
    }

    /// What a playbook's jobs would miss of the site's own Ansible settings.
    async fn diagnose_ansible(&self, job_spec: &JobSpec) -> Vec<Finding> {
        let (Action::Playbook { path, .. }, Ok((program, directory))) = (&job_spec.action, locate(job_spec)) else {
            return Vec::new();
        };
        let warnings = match self.ansible_config(&program, directory).await {
            Ok(config) => config.unloaded_variables(path, &[], None),
            Err(problem) => vec![problem.message],
        };
        warnings
            .into_iter()
            .map(|warning| Finding::new(Level::Warning, "ansible", warning))
            .collect()
    }
}

#[async_trait]
impl Runner for Local {
    fn pace(&self) -> JobPace {
        JobPace {
            busy: Duration::from_millis(300),
            shortest: Duration::from_millis(10),
        }
    }

    async fn diagnose(&self, job_spec: &JobSpec) -> Vec<Finding> {
        let located = locate(job_spec);
        let runs = located
            .clone()
            .map(|(program, _)| format!("runs {}", program.display()));
        let mut findings = vec![Finding::from_result("program", runs)];
        if let (Ok((_, directory)), false) = (located, job_spec.logins.is_empty()) {
            let usable = secrets::resolve_logins(&job_spec.logins, directory)
                .await
                .and_then(|keys| ssh::normalised(&keys));
            findings.push(Finding::from_result(
                "connection",
                usable.map(|_| "its secrets can be read".to_owned()),
            ));
        }
        findings.extend(
            self.enrolment(job_spec)
                .await
                .err()
                .map(|why| Finding::from_result("puppet", Err(why))),
        );
        findings.extend(self.diagnose_ansible(job_spec).await);
        findings
    }

    async fn check(&self, plan: &Plan, marker: &Marker) -> Result<CheckedLaunch> {
        let (_, directory) = locate(&plan.job_spec)?;
        let of_type = secrets::resolve_logins(&plan.job_spec.logins, directory).await?;
        let keys = ssh::normalised(&self.keys.clone().over(of_type))?;
        let enrolment = self
            .enrolment(&plan.job_spec)
            .await?
            .map(|enrolment| enrolment.for_plan(plan));
        let mut variables = plan.variables();
        variables.insert(variables::MARKER.into(), marker.as_str().into());
        let inputs = JobInputs {
            limit: plan.name_in_job().into(),
            credentials: Vec::new(),
            variables,
        };
        let (local, plan, marker, given) = (self.clone(), plan.clone(), marker.clone(), inputs.clone());
        let send = Box::pin(async move {
            let job = local
                .on_disk(move |local| local.start(plan, marker, given, &keys, enrolment))
                .await
                .map_err(LaunchFailure::NotLaunched)?;
            Ok(job.into())
        });
        Ok(CheckedLaunch { inputs, send })
    }

    async fn find(&self, _: &Plan, marker: &Marker, since: Timestamp) -> Result<Option<Launched>> {
        let marker = marker.clone();
        self.on_disk(move |local| {
            Ok(local
                .jobs
                .jobs(local.jobs.ledger.find(&marker, since)?)?
                .pop()
                .map(Launched::from))
        })
        .await
    }

    /// An older job that still runs belongs to an attempt, and the engine asks for those by number.
    async fn recent(&self) -> Result<Vec<Job>> {
        self.older(None, RECENT_JOBS).await
    }

    async fn poll(&self, newest: u64, also: &[u64]) -> Result<Vec<Job>> {
        let also = also.to_vec();
        self.on_disk(move |local| local.jobs.jobs(local.jobs.ledger.numbers_after(newest, &also)))
            .await
    }

    async fn older(&self, before: Option<u64>, limit: usize) -> Result<Vec<Job>> {
        self.on_disk(move |local| local.jobs.jobs(local.jobs.ledger.numbers_before(before, limit)?))
            .await
    }

    async fn job(&self, number: u64) -> Result<Job> {
        self.on_disk(move |local| Ok(local.jobs.require(number)?.job)).await
    }

    async fn inputs(&self, number: u64) -> Result<JobInputs> {
        self.on_disk(move |local| Ok(local.jobs.require(number)?.inputs)).await
    }

    async fn failure(&self, number: u64) -> Result<Option<TaskFailure>> {
        self.on_disk(move |local| Ok(local.task_results(&local.jobs.require(number)?).failure))
            .await
    }

    async fn outcome(&self, job: &Job, _: &Plan) -> Result<Option<Outcome>> {
        let number = job.id.number;
        self.on_disk(move |local| {
            let record = local.jobs.require(number)?;
            let exit_code_decides = record.job.kind == COMMAND_KIND;
            let TaskResults { summary, failure } = if exit_code_decides {
                TaskResults::default()
            } else {
                local.task_results(&record)
            };
            let Record {
                interrupted, remarks, ..
            } = record;
            Ok(Some(Outcome {
                exit_code_decides,
                summary,
                failure,
                interrupted,
                remarks,
            }))
        })
        .await
    }

    async fn output(&self, number: u64) -> Result<Output> {
        let complete = !self.job(number).await?.status.is_active();
        Ok(Output {
            path: self.jobs.file(number, OUTPUT),
            loading: false,
            complete,
        })
    }

    async fn cancel(&self, number: u64) -> Result<Cancellation> {
        self.on_disk(move |local| {
            let job = local.jobs.require(number)?.job;
            if job.status.is_active() {
                local.jobs.request_cancel(number)?;
            }
            Ok(Cancellation {
                accepted: job.status.is_active(),
                job,
            })
        })
        .await
    }

    async fn drop_before(&self, cutoff: Timestamp) -> Result<usize> {
        self.on_disk(move |local| local.jobs.ledger.drop_before(cutoff)).await
    }

    async fn relaunch(&self, number: u64, _: bool) -> Result<Job> {
        if self.job(number).await?.kind == super::jobs::STACK_KIND {
            return Err(Problem::refused(format!(
                "job local:{number} ran a stack; run `hostgate stack` again"
            )));
        }
        Err(Problem::refused(format!(
            "the callback of job local:{number} is no longer on record; have the machine call again"
        )))
    }
}
