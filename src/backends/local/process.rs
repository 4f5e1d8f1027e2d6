//! Starting a local job's process and seeing it to its end.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::events::{self, Events};
use super::jobs::{OUTPUT, Record, TaskResults};
use super::supervised::Supervised;
use super::supervisor::{Exit, Report};
use super::{Local, playbook};
use crate::backends::puppet::Enrolment;
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, Job, JobInputs, JobStatus};
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::text::clipped;
use crate::domain::time::brief;
use crate::domain::{Problem, Result, output, variables};
use crate::files;
use crate::platform::{self, PrivateDir};
use crate::secrets::Keys;
use crate::ssh::{Agent, Route};

const SAVE_AGAIN_AFTER: Duration = Duration::from_secs(3);
const NO_EVENTS: &str = "ansible-playbook did not load hostgate's callback plugin, so its recap decides the result";
pub const COMMAND_KIND: &str = "command";
/// Enough of the output's end to hold the recap and the failure before it.
pub const TAIL_BYTES: u64 = 256 * 1024;

/// The program that a recipe runs, and the folder that it runs in.
pub fn locate(job_spec: &JobSpec) -> Result<(PathBuf, &Path)> {
    let (name, directory, fix) = match &job_spec.action {
        Action::Playbook { path, .. } if !path.is_file() => {
            return Err(Problem::refused(format!(
                "the playbook {} does not exist; fix the path in the config",
                path.display()
            )));
        }
        Action::Playbook { directory, .. } | Action::Puppet { directory, .. } => (
            playbook::PROGRAM,
            directory,
            "install ansible-core, and put it on the PATH",
        ),
        Action::Command { argv, directory } => (
            argv.first().map_or("", String::as_str),
            directory,
            "check its path, and that it is executable",
        ),
        other => return Err(Problem::invalid(format!("{other} cannot run locally"))),
    };
    let program = platform::find_program(Path::new(name), directory);
    Ok((
        program.ok_or_else(|| Problem::refused(format!("the program {name} was not found; {fix}")))?,
        directory,
    ))
}

enum Ending {
    Succeeded,
    /// The program failed, and ended like this.
    Failed(String),
    /// For a reason of ours, such as that the program or its second run was never started.
    GivenUp(JobStatus, String),
    Canceled,
    TimedOut,
    Interrupted,
}

/// What must last as long as the job does.
struct Running {
    record: Record,
    agent: Option<Agent>,
    enrolment: Option<Enrolment>,
    process: Option<Supervised>,
    output_cut: Option<String>,
    _lock: File,
    private: PrivateDir,
}

impl Running {
    fn events(&self) -> Result<Option<Events>> {
        self.record.events_file.as_deref().map_or(Ok(None), Events::read)
    }

    /// Ends all that the job still runs.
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

impl Local {
    /// A program with no input, and without the environment variables that hold secrets.
    pub(super) fn command_in(&self, program: &Path, directory: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(directory).stdin(Stdio::null());
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command
    }

    fn command(
        &self,
        plan: &Plan,
        inputs: &JobInputs,
        keys: &Keys,
        enrolment: Option<&Enrolment>,
        private: &Path,
    ) -> Result<(Command, Option<Route>)> {
        let (program, directory) = locate(&plan.job_spec)?;
        let mut command = self.command_in(&program, directory);
        command
            .env("HOSTGATE_HOST", plan.name_in_job())
            .env("HOSTGATE_IP", plan.require_address()?.to_string());
        command.env(
            "HOSTGATE_MAC",
            plan.mac.as_ref().map(ToString::to_string).unwrap_or_default(),
        );
        command.env("HOSTGATE_TYPE", &plan.server_type);
        for (name, value) in &plan.job_spec.extra_vars {
            command.env(format!("HOSTGATE_VAR_{}", name.to_uppercase()), variables::shown(value));
        }
        let mut route = None;
        match &plan.job_spec.action {
            Action::Playbook { path, .. } => {
                route = self.aim_playbook(&mut command, path, plan, &inputs.variables, keys, private)?;
            }
            Action::Puppet { .. } if let Some(enrolment) = enrolment => {
                let path = enrolment.write_playbook(private)?;
                route = self.aim_playbook(&mut command, &path, plan, &inputs.variables, keys, private)?;
                enrolment.aim_first_run(&mut command);
            }
            Action::Command { argv, .. } => drop(command.args(argv.iter().skip(1))),
            Action::Template { .. } | Action::Workflow { .. } | Action::SaltStates { .. } | Action::Puppet { .. } => {}
        }
        Ok((command, route))
    }

    /// An error means that nothing was started.
    pub(super) fn start(
        &self,
        plan: Plan,
        marker: Marker,
        inputs: JobInputs,
        keys: &Keys,
        enrolment: Option<Enrolment>,
    ) -> Result<Job> {
        // Short, because ssh's control sockets go here and their paths are limited.
        let private =
            platform::private_temp_dir().map_err(|error| Problem::io("write in", &std::env::temp_dir(), error))?;
        let (command, route) = self.command(&plan, &inputs, keys, enrolment.as_ref(), private.path())?;
        let is_playbook = plan.job_spec.action.is_playbook();
        let job = Job {
            limit: plan.host_name.clone(),
            inventory: plan.job_spec.inventory.as_ref().map(ToString::to_string),
            started_by: Some(crate::domain::audit::ENGINE.into()),
            ..Job::starting(
                Backend::Local,
                plan.server_type.clone(),
                if is_playbook { "playbook" } else { COMMAND_KIND },
                jiff::Timestamp::now(),
            )
        };
        let mut record = Record::new(job, marker, inputs);
        record.events_file = is_playbook.then(|| events::file_in(private.path()));
        let lock = self.jobs.ledger.create(&mut record)?;
        let job = record.job.clone();
        let running = Running {
            record,
            agent: None,
            enrolment,
            process: None,
            output_cut: None,
            _lock: lock,
            private,
        };
        tokio::spawn(self.clone().see_through(running, command, route, plan));
        Ok(job)
    }

    /// Adds a line of ours to a job's output.
    fn say(&self, number: u64, line: &str) {
        let log = File::options().append(true).open(self.jobs.file(number, OUTPUT));
        // A job goes on whatever becomes of its output.
        let _ = log.and_then(|mut log| writeln!(log, "hostgate: {line}"));
    }

    async fn execute(&self, running: &mut Running, command: &Command) -> Ending {
        let unstarted = |error| {
            Ending::GivenUp(
                JobStatus::Error,
                format!("it could not be started ({error}); check its first line and mode"),
            )
        };
        let output = self.jobs.file(running.record.job.id.number, OUTPUT);
        let process = match Supervised::start(command, &output, self.max_output, running.private.path()).await {
            Ok(process) => running.process.insert(process),
            Err(error) => return unstarted(error.to_string()),
        };
        let Report { exit, output_cut } = match process.wait().await {
            Ok(report) => report,
            Err(error) => return Ending::GivenUp(JobStatus::Error, format!("its end was not seen: {error}")),
        };

        running.output_cut = output_cut;
        if let Some(process) = running.process.take() {
            process.release().await;
        }
        match exit {
            Exit::Code(0) => Ending::Succeeded,
            Exit::Code(code) => Ending::Failed(format!("exit {code}")),
            Exit::Signal(signal) => Ending::Failed(signal),
            Exit::NotStarted(error) => unstarted(error),
        }
    }

    /// May be dropped at any point: all that it starts is left in `running`.
    async fn run(
        &self,
        running: &mut Running,
        mut command: Command,
        route: Option<Route>,
        plan: &Plan,
    ) -> Result<Ending> {
        let number = running.record.job.id.number;
        let say = |line: &str| self.say(number, line);
        if let Some(route) = route {
            route.load_keys(&mut running.agent).await?;
            route.wait_until_up(say).await?;
        }
        if plan.job_spec.action.is_playbook() {
            running.record.remarks = self.add_plugin(&mut command, plan, running.private.path(), say).await?;
            running.record.remarks.iter().for_each(|remark| say(remark));
        }

        let ending = self.execute(running, &command).await;
        let (Ending::Succeeded, Some(enrolment)) = (&ending, running.enrolment.take()) else {
            return Ok(ending);
        };

        let report = running.events()?.and_then(|events| events.report);
        // The second run is not to be judged by the first one's events.
        files::remove_if_present(&events::file_in(running.private.path()))?;
        say(&enrolment
            .aim_second_run(&mut command, report.as_deref(), &running.record.marker)
            .await?);
        Ok(self.execute(running, &command).await)
    }

    /// Puts in the record what a playbook's events came to. Events that cannot be read fail a job that went well.
    fn take_events(&self, running: &mut Running, ending: Ending) -> Ending {
        let number = running.record.job.id.number;
        let events = running.events();
        let record = &mut running.record;
        match (events, &ending) {
            (Ok(Some(events)), _) => {
                record.tasks = Some(TaskResults {
                    summary: events.summary(),
                    failure: events.failure(),
                });
                for remark in events.remarks() {
                    self.say(number, &remark);
                    record.remarks.push(remark);
                }
            }
            (Ok(None), Ending::Succeeded) if record.events_file.is_some() => self.say(number, NO_EVENTS),
            (Ok(None), _) => {}
            (Err(problem), Ending::Succeeded) => {
                record.tasks = Some(TaskResults::default());
                return Ending::GivenUp(JobStatus::Error, problem.message);
            }
            (Err(_), _) => record.tasks = Some(TaskResults::default()),
        }
        ending
    }

    async fn see_through(self, mut running: Running, command: Command, route: Option<Route>, plan: Plan) {
        let number = running.record.job.id.number;
        let timeout = plan.job_spec.timeout;
        let ending = tokio::select! {
            ending = self.run(&mut running, command, route, &plan) => ending.unwrap_or_else(|problem| {
                self.say(number, &problem.message);
                Ending::GivenUp(JobStatus::Failed, problem.message)
            }),
            () = self.jobs.canceled(number) => Ending::Canceled,
            () = tokio::time::sleep(timeout) => Ending::TimedOut,
            () = self.stop.cancelled() => Ending::Interrupted,
        };
        running.stop().await;

        let ending = self.take_events(&mut running, ending);
        let mut record = running.record;
        record.remarks.extend(running.output_cut);
        match ending {
            Ending::Succeeded => record.end(JobStatus::Successful, None),
            Ending::Failed(how) => record.end(JobStatus::Failed, Some(self.why_failed(&record, how))),
            Ending::GivenUp(status, why) => record.end(status, Some(why)),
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
        drop(running.private);

        // On a full disk the result waits here, under the lock, for space to return.
        while let Err(problem) = self.save_result(record.clone()).await {
            tracing::error!(job = number, %problem, "cannot save a job's result");
            if self
                .stop
                .run_until_cancelled(tokio::time::sleep(SAVE_AGAIN_AFTER))
                .await
                .is_none()
            {
                break;
            }
        }
        self.job_ended.notify_one();
    }

    async fn save_result(&self, record: Record) -> Result<()> {
        self.on_disk(move |local| {
            local
                .hosts
                .touch(&record.job.limit)
                .and_then(|()| local.jobs.ledger.save(&record))
        })
        .await
    }

    /// `ended` is how the program did, such as `exit 2`.
    fn why_failed(&self, record: &Record, ended: String) -> String {
        if let Some(failure) = record.tasks.as_ref().and_then(|tasks| tasks.failure.as_ref()) {
            return failure.to_string();
        }

        // A command has no events, and Ansible sends none for an error of its own, such as one of syntax.
        let tail = self.jobs.tail(record.job.id.number, TAIL_BYTES);
        if let Some(failure) = output::last_failure(&tail) {
            return failure.to_string();
        }
        match tail.lines().rev().map(str::trim).find(|line| !line.is_empty()) {
            Some(last_line) => format!("{ended}: {}", clipped(last_line, 300)),
            None => ended,
        }
    }
}
