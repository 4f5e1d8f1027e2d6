//! Implements [`Runner`] for the local backend.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::Local;
use super::command::{Launch, Program};
use super::jobs::{self, COMMAND_KIND, Record, STACK_KIND, TAIL_BYTES, TaskResults};
use crate::backends::job_folders::{self, JobRecord, RECENT_JOBS};
use crate::backends::puppet::Enrolment;
use crate::backends::{Cancellation, CheckedLaunch, JobPace, LaunchFailure, Launched, Output, Runner};
use crate::domain::attempt::Marker;
use crate::domain::health::{Finding, Level};
use crate::domain::job::{Job, JobInputs, Outcome, TaskFailure};
use crate::domain::job_report::JobReport;
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::{Problem, Result, output, variables};
use crate::files::state::JOB_OUTPUT;
use crate::{secrets, ssh};

impl Local {
    async fn enrolment(&self, job_spec: &JobSpec) -> Result<Option<Enrolment>> {
        let Action::Puppet { agent, .. } = &job_spec.action else {
            return Ok(None);
        };

        let over_winrm = job_spec.connection.is_winrm();
        Enrolment::prepare(self.puppet.as_ref(), agent, over_winrm)
            .await
            .map(Some)
    }

    async fn task_results(&self, record: &Record) -> Result<TaskResults> {
        if let Some(tasks) = &record.tasks {
            return Ok(tasks.clone());
        }

        // Our plugin never ran: an older hostgate started the job, or a wrapper kept the plugin from Ansible.
        let name = Record::file(record.job.id.number, JOB_OUTPUT);
        let tail = self.files.read(move |files| Ok(jobs::tail(files, &name, TAIL_BYTES)));
        let tail = tail.await?;

        Ok(match output::recap(&tail, &record.inputs.limit) {
            Some(summary) => TaskResults {
                summary: Some(summary),
                failure: output::last_failure(&tail),
            },
            // The run was cut short, and the job's own reason says why.
            None => TaskResults::default(),
        })
    }

    async fn outcome_of(&self, record: Record) -> Result<Outcome> {
        let exit_code_decides = record.job.kind == COMMAND_KIND;
        let tasks = if exit_code_decides {
            TaskResults::default()
        } else {
            self.task_results(&record).await?
        };

        Ok(Outcome {
            exit_code_decides,
            summary: tasks.summary,
            failure: tasks.failure,
            interrupted: record.interrupted,
            remarks: record.remarks,
            artifacts: record.artifacts,
        })
    }

    /// Warns of the site's own Ansible settings that a playbook's jobs would not get.
    async fn diagnose_ansible(&self, job_spec: &JobSpec, program: &Program<'_>) -> Vec<Finding> {
        let Action::Playbook { path, .. } = &job_spec.action else {
            return Vec::new();
        };

        let warnings = match self.ansible_config(program).await {
            Ok(config) => config.unloaded_variables(path, &[], None),
            Err(problem) => vec![problem.message],
        };
        warnings
            .into_iter()
            .map(|warning| Finding::new(Level::Warning, "ansible", warning))
            .collect()
    }
}

async fn diagnose_secrets(job_spec: &JobSpec, directory: &Path) -> Result<String> {
    let keys = secrets::resolve_logins(&job_spec.logins, directory).await?;
    ssh::normalised(&keys)?;
    Ok("its secrets can be read".into())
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
        let program = Program::of(job_spec);
        let mut findings = vec![match &program {
            Ok(program) => Finding::new(Level::Ok, "program", format!("runs {}", program.path.display())),
            Err(problem) => Finding::new(Level::Error, "program", &problem.message),
        }];

        if let Ok(program) = &program
            && !job_spec.logins.is_empty()
        {
            let secrets = diagnose_secrets(job_spec, program.directory).await;
            findings.push(Finding::from_result("connection", secrets));
        }
        if let Err(problem) = self.enrolment(job_spec).await {
            findings.push(Finding::from_result("puppet", Err(problem)));
        }
        if let Ok(program) = &program {
            findings.extend(self.diagnose_ansible(job_spec, program).await);
        }
        findings
    }

    async fn check(&self, plan: &Plan, marker: &Marker) -> Result<CheckedLaunch> {
        let program = Program::of(&plan.job_spec)?;
        let type_keys = secrets::resolve_logins(&plan.job_spec.logins, program.directory).await?;
        let keys = ssh::normalised(&self.keys.clone().over(type_keys))?;
        let enrolment = self.enrolment(&plan.job_spec).await?;

        let mut variables = plan.variables();
        variables.insert(variables::MARKER.into(), marker.as_str().into());
        let inputs = JobInputs {
            limit: plan.name_in_job().into(),
            credentials: Vec::new(),
            variables,
        };

        let launch = Launch {
            plan: plan.clone(),
            marker: marker.clone(),
            inputs: inputs.clone(),
            keys,
            host_variables: None,
            enrolment: enrolment.map(|enrolment| enrolment.for_plan(plan)),
        };
        let local = self.clone();
        let send = Box::pin(async move {
            let started = local.start(launch).await;
            started.map(Launched::from).map_err(LaunchFailure::NotLaunched)
        });
        Ok(CheckedLaunch { inputs, send })
    }

    async fn find(&self, _: &Plan, marker: &Marker, since: Timestamp) -> Result<Option<Launched>> {
        let marker = marker.clone();
        let found = self.jobs(move |folders| folders.find(&marker, since).map(Vec::from_iter));
        Ok(found.await?.pop().map(Launched::from))
    }

    /// An older job that still runs belongs to an attempt, and the engine asks for those by number.
    async fn recent(&self) -> Result<Vec<Job>> {
        self.older(None, RECENT_JOBS).await
    }

    async fn poll(&self, newest: u64, also: &[u64]) -> Result<Vec<Job>> {
        let also = also.to_vec();
        self.jobs(move |folders| folders.numbers_after(newest, &also)).await
    }

    async fn older(&self, before: Option<u64>, limit: usize) -> Result<Vec<Job>> {
        self.jobs(move |folders| folders.numbers_before(before, limit)).await
    }

    async fn job(&self, number: u64) -> Result<Job> {
        Ok(self.require_record(number).await?.job)
    }

    async fn inputs(&self, number: u64) -> Result<JobInputs> {
        Ok(self.require_record(number).await?.inputs)
    }

    async fn report(&self, job: &Job, _: bool) -> Result<JobReport> {
        let record = self.require_record(job.id.number).await?;
        let inputs = record.inputs.clone();
        Ok(JobReport::of_one_host(
            job,
            inputs,
            self.outcome_of(record).await?.summary,
        ))
    }

    async fn failure(&self, number: u64) -> Result<Option<TaskFailure>> {
        let record = self.require_record(number).await?;
        Ok(self.task_results(&record).await?.failure)
    }

    async fn outcome(&self, job: &Job, _: &Plan) -> Result<Option<Outcome>> {
        let record = self.require_record(job.id.number).await?;
        self.outcome_of(record).await.map(Some)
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
        let job = self.job(number).await?;
        let accepted = job.status.is_active();
        if accepted {
            self.files
                .write(move |files| jobs::request_cancel(files, number))
                .await?;
        }
        Ok(Cancellation { accepted, job })
    }

    async fn drop_before(&self, cutoff: Timestamp) -> Result<usize> {
        job_folders::drop_before::<Record>(&self.files, cutoff).await
    }

    async fn relaunch(&self, number: u64, _: bool) -> Result<Job> {
        if self.job(number).await?.kind == STACK_KIND {
            return Err(Problem::refused(format!(
                "job local:{number} ran a stack; run `hostgate stack` again"
            )));
        }
        Err(Problem::refused(format!(
            "the callback of job local:{number} is no longer on record; have the machine call again"
        )))
    }
}
