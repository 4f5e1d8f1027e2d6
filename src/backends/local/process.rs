//! Starting a local job's process and seeing it to its end.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::{Child, Command};

use super::jobs::{OUTPUT, Record};
use super::{Local, playbook};
use crate::backends::puppet::Enrolment;
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, Job, JobInputs, JobStatus};
use crate::domain::plan::{Action, Plan, Recipe};
use crate::domain::text::clipped;
use crate::domain::time::brief;
use crate::domain::{Problem, Result, output, variables};
use crate::platform::{self, ProcessGroup};
use crate::secrets::Keys;
use crate::ssh::{Agent, Route};

/// How long a job may take to end by itself once it is asked to.
const GRACE: Duration = Duration::from_secs(3);
pub const COMMAND_KIND: &str = "command";
/// Enough of the output's end to hold the recap and the failure before it.
pub const TAIL_BYTES: u64 = 256 * 1024;

/// The program that a recipe runs, and the folder that it runs in.
pub fn locate(recipe: &Recipe) -> Result<(PathBuf, &Path)> {
    let (name, directory, fix) = match &recipe.action {
        Action::Playbook { path, .. } if !path.is_file() => {
            return Err(Problem::refused(format!(
                "the playbook {} does not exist; fix the path in the config",
                path.display()
            )));
        }
        Action::Playbook { directory, .. } | Action::Puppet { directory, .. } => {
            (playbook::PROGRAM, directory, "install ansible-core, and put it on the PATH")
        }
        Action::Command { argv, directory } => {
            (argv.first().map_or("", String::as_str), directory, "check its path, and that it is executable")
        }
        other => return Err(Problem::invalid(format!("{other} cannot run locally"))),
    };
    let program = platform::find_program(Path::new(name), directory);
    Ok((program.ok_or_else(|| Problem::refused(format!("the program {name} was not found; {fix}")))?, directory))
}

enum Ending {
    Exited(std::io::Result<ExitStatus>),
    /// The program, or its second run, was never started.
    Unstarted(JobStatus, String),
    Canceled,
    TimedOut,
    Interrupted,
}

/// What must last as long as the job does.
struct Running {
    record: Record,
    agent: Option<Agent>,
    enrolment: Option<Enrolment>,
    process: Option<(ProcessGroup, Child)>,
    _lock: File,
    _private: tempfile::TempDir,
}

impl Running {
    async fn execute(&mut self, command: &mut Command, log: std::io::Result<File>) -> Ending {
        match log.and_then(|log| ProcessGroup::spawn(command.stderr(log.try_clone()?).stdout(log))) {
            Ok(process) => Ending::Exited(self.process.insert(process).1.wait().await),
            Err(error) => {
                let why = format!("it could not be started ({error}); check its first line and mode");
                Ending::Unstarted(JobStatus::Error, why)
            }
        }
    }
}

impl Local {
    fn command(
        &self,
        plan: &Plan,
        inputs: &JobInputs,
        keys: &Keys,
        enrolment: Option<&Enrolment>,
        private: &Path,
    ) -> Result<(Command, Option<Route>)> {
        let (program, directory) = locate(&plan.recipe)?;
        let mut command = Command::new(program);
        command.current_dir(directory).stdin(Stdio::null());
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command.env("HOSTGATE_HOST", plan.name_in_job()).env("HOSTGATE_IP", plan.require_address()?.to_string());
        command.env("HOSTGATE_MAC", plan.mac.as_ref().map(ToString::to_string).unwrap_or_default());
        command.env("HOSTGATE_TYPE", &plan.server_type);
        for (name, value) in &plan.recipe.extra_vars {
            command.env(format!("HOSTGATE_VAR_{}", name.to_uppercase()), variables::shown(value));
        }
        let mut route = None;
        match &plan.recipe.action {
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
        let is_playbook = plan.recipe.action.is_playbook();
        let job = Job {
            limit: plan.host_name.clone(),
            inventory: plan.recipe.inventory.as_ref().map(ToString::to_string),
            started_by: Some(crate::domain::audit::ENGINE.into()),
            ..Job::starting(
                Backend::Local,
                plan.server_type.clone(),
                if is_playbook { "playbook" } else { COMMAND_KIND },
                jiff::Timestamp::now(),
            )
        };
        let mut record = Record { job, marker, inputs, interrupted: false };
        let lock = self.jobs.ledger.create(&mut record)?;
        let job = record.job.clone();
        let running = Running { record, agent: None, enrolment, process: None, _lock: lock, _private: private };
        tokio::spawn(self.clone().supervise(running, command, route, plan.recipe.timeout));
        Ok(job)
    }

    /// May be dropped at any point: all that it starts is left in `running`.
    async fn run(&self, running: &mut Running, mut command: Command, route: Option<Route>) -> Ending {
        // The job writes straight to its file, so its output is saved whatever becomes of us.
        let output = self.jobs.file(running.record.job.id.number, OUTPUT);
        let log = || File::options().append(true).open(&output);
        let say = |line: &str| drop(log().and_then(|mut log| writeln!(log, "hostgate: {line}")));
        let give_up = |problem: Problem| {
            say(&problem.message);
            Ending::Unstarted(JobStatus::Failed, problem.message)
        };
        if let Some(route) = route {
            let up = async {
                route.load_keys(&mut running.agent).await?;
                route.wait_until_up(say).await
            };
            if let Err(problem) = up.await {
                return give_up(problem);
            }
        }
        let ending = running.execute(&mut command, log()).await;
        let went_well = matches!(&ending, Ending::Exited(Ok(status)) if status.success());
        let Some(enrolment) = running.enrolment.take().filter(|_| went_well) else { return ending };
        if let Some((group, _)) = running.process.take() {
            group.release().await;
        }
        let so_far = self.jobs.tail(running.record.job.id.number, TAIL_BYTES);
        match enrolment.aim_second_run(&mut command, &so_far, &running.record.marker).await {
            Ok(note) => say(&note),
            Err(problem) => return give_up(problem),
        }
        running.execute(&mut command, log()).await
    }

    async fn supervise(self, mut running: Running, command: Command, route: Option<Route>, timeout: Duration) {
        let number = running.record.job.id.number;
        let ending = tokio::select! {
            ending = self.run(&mut running, command, route) => ending,
            () = self.jobs.canceled(number) => Ending::Canceled,
            () = tokio::time::sleep(timeout) => Ending::TimedOut,
            () = self.stop.cancelled() => Ending::Interrupted,
        };
        if let Some((group, mut child)) = running.process {
            if !matches!(ending, Ending::Exited(_)) {
                group.ask_to_end();
                let _ = tokio::time::timeout(GRACE, child.wait()).await;
                group.kill();
                let _ = child.wait().await;
            }
            group.release().await;
        }
        if let Some(agent) = running.agent {
            agent.end().await;
        }

        let mut record = running.record;
        match ending {
            Ending::Exited(Ok(status)) if status.success() => record.end(JobStatus::Successful, None),
            Ending::Exited(Ok(status)) => record.end(JobStatus::Failed, Some(self.why_failed(number, status))),
            Ending::Exited(Err(error)) => record.end(JobStatus::Error, Some(format!("its end was not seen: {error}"))),
            Ending::Unstarted(status, why) => record.end(status, Some(why)),
            Ending::Canceled => record.end(JobStatus::Canceled, None),
            Ending::TimedOut => {
                let why = format!("timed out after {}; raise the type's `timeout` if it needs longer", brief(timeout));
                record.end(JobStatus::Failed, Some(why));
            }
            Ending::Interrupted => record.interrupt(),
        }
        // On a full disk the result waits here, under the lock, for space to return.
        while let Err(problem) = self.save_result(record.clone()).await {
            tracing::error!(job = number, %problem, "cannot save a job's result");
            if self.stop.run_until_cancelled(tokio::time::sleep(GRACE)).await.is_none() {
                break;
            }
        }
        self.job_ended.notify_one();
    }

    async fn save_result(&self, record: Record) -> Result<()> {
        self.on_disk(move |local| local.hosts.touch(&record.job.limit).and_then(|()| local.jobs.ledger.save(&record)))
            .await
    }

    fn why_failed(&self, number: u64, status: ExitStatus) -> String {
        let tail = self.jobs.tail(number, TAIL_BYTES);
        if let Some(failure) = output::last_failure(&tail) {
            return failure.to_string();
        }
        let ended = status.code().map_or_else(|| status.to_string(), |code| format!("exit {code}"));
        match tail.lines().rev().map(str::trim).find(|line| !line.is_empty()) {
            Some(last_line) => format!("{ended}: {}", clipped(last_line, 300)),
            None => ended,
        }
    }
}
