//! Starts a local job, waits for it to end, and saves its result.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::process::Command;
use tracing::Instrument;

use super::active_job::ActiveJob;
use super::command::{JobCommand, Launch};
use super::events::{self, Events};
use super::jobs::{COMMAND_KIND, PLAYBOOK_KIND, Record, TAIL_BYTES, TaskResults};
use super::program_log::ProgramLog;
use super::supervised::Supervised;
use super::supervisor::Exit;
use super::upload::WorkFolder;
use super::{HostFiles, Local, artifacts};
use crate::backends::puppet::Enrolment;
use crate::domain::job::{Backend, Job, JobStatus, TaskFailure};
use crate::domain::plan::Plan;
use crate::domain::text::clipped;
use crate::domain::time::brief;
use crate::domain::{Problem, Result, audit, output};
use crate::files;
use crate::files::state::HOST_KEYS;
use crate::platform::{self, PrivateDir};
use crate::secrets::masking::mask;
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
    job: Arc<ActiveJob>,
    private: PrivateDir,
}

impl Running {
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

/// The record may go into a database that others read.
fn masked(failure: TaskFailure) -> TaskFailure {
    TaskFailure {
        task: mask(&failure.task).into_owned(),
        message: mask(&failure.message).into_owned(),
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
    pub(super) async fn start(mut self, mut launch: Launch) -> Result<Job> {
        let work_folder = WorkFolder::new(&self.files, Some(&launch.plan)).await?;
        if let Some(folder) = &work_folder {
            self.known_hosts = folder.path().join(HOST_KEYS);
        }
        if launch.plan.job_spec.action.is_playbook() {
            let name = launch.plan.host_name.clone();
            let host = self.files.read(move |files| HostFiles(files).get(&name)).await?;
            launch.host_variables = host.map(|host| host.variables);
        }

        let local = self.clone();
        let prepare = move || {
            // The folder's path is short, because ssh's control sockets go there and their paths are limited.
            let private =
                platform::private_temp_dir().map_err(|error| Problem::io("write in", &std::env::temp_dir(), error))?;
            Ok((local.job_command(&launch, private.path())?, launch, private))
        };
        let (command, launch, private) = files::blocking(prepare).await?;

        let mut record = new_record(&launch, private.path());
        let active = ActiveJob::create(&self.files, work_folder, &mut record).await?;
        let job = record.job.clone();

        let running = Running {
            record,
            agent: None,
            enrolment: launch.enrolment,
            process: None,
            output_cut: None,
            job: Arc::new(active),
            private,
        };
        let span = tracing::debug_span!("local_job", job = %job.id);
        tokio::spawn(self.run_to_end(running, command, launch.plan).instrument(span));
        Ok(job)
    }

    async fn run_to_end(self, mut running: Running, command: JobCommand, plan: Plan) {
        let job = running.job.clone();
        let timeout = plan.job_spec.timeout;

        let ending = tokio::select! {
            ending = self.run(&mut running, command, &plan) => ending.unwrap_or_else(|problem| {
                job.add_notice(&problem.message);
                Ending::Aborted { status: JobStatus::Failed, why: problem.message }
            }),
            () = job.canceled() => Ending::Canceled,
            () = job.disowned() => Ending::Interrupted,
            () = tokio::time::sleep(timeout) => Ending::TimedOut,
            () = self.stop.cancelled() => Ending::Interrupted,
        };
        running.stop().await;

        let ending = self.record_events(&mut running, ending);
        if matches!(ending, Ending::Succeeded) {
            running.record.artifacts = artifacts::read(running.private.path());
        }
        running.record.remarks.extend(running.output_cut);
        record_ending(&job, &mut running.record, ending, timeout);
        drop(running.private);

        self.save_result_until_done(&job, &running.record).await;
        self.job_ended.notify_one();
    }

    /// Runs the job's steps. The future may be dropped at any point, because all that it starts is kept in `running`.
    async fn run(&self, running: &mut Running, job_command: JobCommand, plan: &Plan) -> Result<Ending> {
        let JobCommand { mut command, route } = job_command;
        let job = running.job.clone();
        let notice = |line: &str| job.add_notice(line);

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
        running.job.add_notice(&notice);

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
        let process = match Supervised::start(command, &running.job, self.max_output, running.private.path()).await {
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
        let has_succeeded = matches!(ending, Ending::Succeeded);
        let events = running.events();
        let record = &mut running.record;

        match events {
            Ok(Some(events)) => {
                record.tasks = Some(TaskResults {
                    summary: events.summary(),
                    failure: events.failure().map(masked),
                });
                for remark in events.remarks() {
                    running.job.add_notice(&remark);
                    record.remarks.push(remark);
                }
            }
            Ok(None) if has_succeeded && record.events_file.is_some() => running.job.add_notice(NO_EVENTS),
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

    /// On a full disk the result waits here until there is space, and the job keeps its owner meanwhile.
    async fn save_result_until_done(&self, job: &ActiveJob, record: &Record) {
        loop {
            let host = record.job.limit.clone();
            let saved = job.save_result(record.clone(), move |files| HostFiles(files).touch(&host));
            let Err(problem) = saved.await else { return };
            tracing::error!(job = record.job.id.number, %problem, "cannot save a job's result");

            tokio::select! {
                () = tokio::time::sleep(SAVE_AGAIN_AFTER) => {}
                () = self.stop.cancelled() => return,
                () = job.disowned() => return,
            }
        }
    }
}

fn record_ending(job: &ActiveJob, record: &mut Record, ending: Ending, timeout: Duration) {
    match ending {
        Ending::Succeeded => record.end(JobStatus::Successful, None),
        Ending::Failed(how) => record.end(JobStatus::Failed, Some(why_failed(job, record, how))),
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
fn why_failed(job: &ActiveJob, record: &Record, how: String) -> String {
    if let Some(failure) = record.tasks.as_ref().and_then(|tasks| tasks.failure.as_ref()) {
        return failure.to_string();
    }

    // A command has no events, and Ansible sends none for an error of its own, such as a syntax error.
    let tail = job.tail(TAIL_BYTES);
    if let Some(failure) = output::last_failure(&tail) {
        return failure.to_string();
    }

    match tail.lines().rev().map(str::trim).find(|line| !line.is_empty()) {
        Some(last_line) => format!("{how}: {}", clipped(last_line, LONGEST_QUOTED_LINE)),
        None => how,
    }
}
