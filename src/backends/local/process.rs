//! Starts a local job, waits for it to end, and saves its result.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tokio::process::Command;
use tracing::Instrument;

use super::command::{JobCommand, Launch};
use super::events::{self, Events};
use super::jobs::{COMMAND_KIND, OUTPUT, PLAYBOOK_KIND, Record, TAIL_BYTES, TaskResults};
use super::program_log::ProgramLog;
use super::supervised::Supervised;
use super::supervisor::Exit;
use super::{Local, artifacts};
use crate::backends::puppet::Enrolment;
use crate::domain::job::{Backend, Job, JobStatus};
use crate::domain::plan::Plan;
use crate::domain::text::clipped;
use crate::domain::time::brief;
use crate::domain::{Problem, Result, audit, output};
use crate::files;
use crate::platform::{self, PrivateDir};
use crate::ssh::Agent;

const SAVE_AGAIN_AFTER: Duration = Duration::from_secs(3);
/// How much of a failed command's last line goes into the job's reason.
const LONGEST_QUOTED_LINE: usize = 300;
const NO_EVENTS: &str = "ansible-playbook did not load hostgate's callback plugin, so its recap decides the result";

/// How a job ended.
enum Ending {
    Succeeded,
    /// The program failed. The text says how, such as `exit 2`.
    Failed(String),
    /// hostgate ended the job for a reason of its own, such as that the program could not be started.
    Aborted {
        status: JobStatus,
        why: String,
    },
    Canceled,
    TimedOut,
    Interrupted,
}

impl Ending {
    fn error(why: String) -> Self {
        Self::Aborted {
            status: JobStatus::Error,
            why,
        }
    }

    fn not_started(error: impl Display) -> Self {
        Self::error(format!(
            "the program could not be started ({error}); check its #! line and its permissions"
        ))
    }
}

/// All that must last as long as the job does.
struct Running {
    record: Record,
    agent: Option<Agent>,
    enrolment: Option<Enrolment>,
    process: Option<Supervised>,
    /// Why some of the output is missing, if it is.
    output_cut: Option<String>,
    _lock: File,
    private: PrivateDir,
}

impl Running {
    fn number(&self) -> u64 {
        self.record.job.id.number
    }

    fn events(&self) -> Result<Option<Events>> {
        match &self.record.events_file {
            Some(path) => Events::read(path),
            None => Ok(None),
        }
    }

    /// Ends every process that the job still has.
    async fn stop(&mut self) {
        if let Some(process) = self.process.take()
            && let Some(report) = process.end().await
        {
            self.output_cut = report.output_cut;
        }
        if let Some(agent) = self.agent.take() {
            agent.end().await;
        }
    }
}

fn new_record(launch: &Launch, private: &Path) -> Record {
    let plan = &launch.plan;
    let is_playbook = plan.job_spec.action.is_playbook();
    let kind = if is_playbook { PLAYBOOK_KIND } else { COMMAND_KIND };
    let job = Job {
        limit: plan.host_name.clone(),
        inventory: plan.job_spec.inventory.as_ref().map(ToString::to_string),
        started_by: Some(audit::ENGINE.into()),
        ..Job::starting(Backend::Local, plan.server_type.clone(), kind, Timestamp::now())
    };

    let mut record = Record::new(job, launch.marker.clone(), launch.inputs.clone());
    record.events_file = is_playbook.then(|| events::file_in(private));
    record
}

impl Local {
    /// Creates the job and runs it in the background. An error means that nothing was started.
    pub(super) fn start(&self, launch: Launch) -> Result<Job> {
        // The folder's path is short, because ssh's control sockets go there and their paths are limited.
        let private =
            platform::private_temp_dir().map_err(|error| Problem::io("write in", &std::env::temp_dir(), error))?;
        let command = self.job_command(&launch, private.path())?;

        let mut record = new_record(&launch, private.path());
        let lock = self.jobs.folders.create(&mut record)?;
        let job = record.job.clone();

        let running = Running {
            record,
            agent: None,
            enrolment: launch.enrolment,
            process: None,
            output_cut: None,
            _lock: lock,
            private,
        };
        let span = tracing::debug_span!("local_job", job = %job.id);
        tokio::spawn(self.clone().run_to_end(running, command, launch.plan).instrument(span));
        Ok(job)
    }

    async fn run_to_end(self, mut running: Running, command: JobCommand, plan: Plan) {
        let number = running.number();
        let timeout = plan.job_spec.timeout;

        let ending = tokio::select! {
            ending = self.run(&mut running, command, &plan) => ending.unwrap_or_else(|problem| {
                self.jobs.add_notice(number, &problem.message);
                Ending::Aborted { status: JobStatus::Failed, why: problem.message }
            }),
            () = self.jobs.canceled(number) => Ending::Canceled,
            () = tokio::time::sleep(timeout) => Ending::TimedOut,
            () = self.stop.cancelled() => Ending::Interrupted,
        };
        running.stop().await;

        let ending = self.record_events(&mut running, ending);
        if matches!(ending, Ending::Succeeded) {
            running.record.artifacts = artifacts::read(running.private.path());
        }
        running.record.remarks.extend(running.output_cut);
        self.record_ending(&mut running.record, ending, timeout);
        drop(running.private);

        self.save_result_until_done(&running.record).await;
        self.job_ended.notify_one();
    }

    /// Runs the job's steps. The future may be dropped at any point, because all that it starts is kept in `running`.
    async fn run(&self, running: &mut Running, job_command: JobCommand, plan: &Plan) -> Result<Ending> {
        let JobCommand { mut command, route } = job_command;
        let number = running.number();
        let notice = |line: &str| self.jobs.add_notice(number, line);

        if let Some(route) = route {
            route.load_keys(&mut running.agent).await?;
            route.wait_until_up(notice).await?;
        }
        if plan.job_spec.action.is_playbook() {
            running.record.remarks = self
                .add_plugin(&mut command, plan, running.private.path(), notice)
                .await?;
            for remark in &running.record.remarks {
                notice(remark);
            }
        }

        let ending = self.execute(running, &command).await;
        match running.enrolment.take() {
            Some(enrolment) if matches!(ending, Ending::Succeeded) => {
                self.run_second_puppet_step(running, command, &enrolment).await
            }
            _ => Ok(ending),
        }
    }

    async fn run_second_puppet_step(
        &self,
        running: &mut Running,
        mut command: Command,
        enrolment: &Enrolment,
    ) -> Result<Ending> {
        let report = running.events()?.and_then(|events| events.report);
        // The second run must not be judged by the first run's events.
        files::remove_if_present(&events::file_in(running.private.path()))?;

        let marker = &running.record.marker;
        let notice = enrolment
            .set_up_second_run(&mut command, report.as_deref(), marker)
            .await?;
        self.jobs.add_notice(running.number(), &notice);

        Ok(self.execute(running, &command).await)
    }

    /// Runs the program once, under a supervisor.
    async fn execute(&self, running: &mut Running, command: &Command) -> Ending {
        let log = ProgramLog::start(command);
        let exit = self.supervise(running, command).await;

        match exit {
            Ok(exit) => {
                log.finish(&exit);
                match exit {
                    Exit::Code(0) => Ending::Succeeded,
                    Exit::NotStarted(error) => Ending::not_started(error),
                    failed => Ending::Failed(failed.to_string()),
                }
            }
            Err(error) => {
                log.finish(&error);
                Ending::error(format!(
                    "hostgate lost track of the program ({error}); check the machine"
                ))
            }
        }
    }

    /// An error means that the program was started, but that its end was not seen.
    async fn supervise(&self, running: &mut Running, command: &Command) -> std::io::Result<Exit> {
        let output = self.jobs.file(running.number(), OUTPUT);
        let process = match Supervised::start(command, &output, self.max_output, running.private.path()).await {
            Ok(process) => running.process.insert(process),
            Err(error) => return Ok(Exit::NotStarted(error.to_string())),
        };

        let report = process.wait().await?;
        running.output_cut = report.output_cut;

        if let Some(process) = running.process.take() {
            process.release().await;
        }
        Ok(report.exit)
    }

    /// Puts a playbook's results in its record. If its events cannot be read, a job that succeeded ends as an error.
    fn record_events(&self, running: &mut Running, ending: Ending) -> Ending {
        let number = running.number();
        let has_succeeded = matches!(ending, Ending::Succeeded);
        let events = running.events();
        let record = &mut running.record;

        match events {
            Ok(Some(events)) => {
                record.tasks = Some(TaskResults {
                    summary: events.summary(),
                    failure: events.failure(),
                });
                for remark in events.remarks() {
                    self.jobs.add_notice(number, &remark);
                    record.remarks.push(remark);
                }
            }
            Ok(None) if has_succeeded && record.events_file.is_some() => self.jobs.add_notice(number, NO_EVENTS),
            Ok(None) => {}
            Err(problem) => {
                record.tasks = Some(TaskResults::default());
                if has_succeeded {
                    return Ending::error(problem.message);
                }
            }
        }
        ending
    }

    fn record_ending(&self, record: &mut Record, ending: Ending, timeout: Duration) {
        match ending {
            Ending::Succeeded => record.end(JobStatus::Successful, None),
            Ending::Failed(how) => record.end(JobStatus::Failed, Some(self.why_failed(record, how))),
            Ending::Aborted { status, why } => record.end(status, Some(why)),
            Ending::Canceled => record.end(JobStatus::Canceled, None),
            Ending::TimedOut => {
                let why = format!(
                    "timed out after {}; raise the type's `timeout` if it needs longer",
                    brief(timeout)
                );
                record.end(JobStatus::Failed, Some(why));
            }
            Ending::Interrupted => record.interrupt(),
        }
    }

    /// `how` says how the program ended, such as `exit 2`.
    fn why_failed(&self, record: &Record, how: String) -> String {
        if let Some(failure) = record.tasks.as_ref().and_then(|tasks| tasks.failure.as_ref()) {
            return failure.to_string();
        }

        // A command has no events, and Ansible sends none for an error of its own, such as a syntax error.
        let tail = self.jobs.tail(record.job.id.number, TAIL_BYTES);
        if let Some(failure) = output::last_failure(&tail) {
            return failure.to_string();
        }

        match tail.lines().rev().map(str::trim).find(|line| !line.is_empty()) {
            Some(last_line) => format!("{how}: {}", clipped(last_line, LONGEST_QUOTED_LINE)),
            None => how,
        }
    }

    /// On a full disk the result waits here until there is space, and the job stays locked meanwhile.
    async fn save_result_until_done(&self, record: &Record) {
        while let Err(problem) = self.save_result(record.clone()).await {
            tracing::error!(job = record.job.id.number, %problem, "cannot save a job's result");

            let delay = tokio::time::sleep(SAVE_AGAIN_AFTER);
            if self.stop.run_until_cancelled(delay).await.is_none() {
                return;
            }
        }
    }

    async fn save_result(&self, record: Record) -> Result<()> {
        self.on_disk(move |local| {
            local.hosts.touch(&record.job.limit)?;
            local.jobs.folders.save(&record)
        })
        .await
    }
}
