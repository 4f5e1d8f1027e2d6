//! Finds the program of a local job, and builds its command line and environment.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;
use tokio::process::Command;

use super::{Local, artifacts, playbook};
use crate::backends::puppet::Enrolment;
use crate::domain::attempt::Marker;
use crate::domain::job::JobInputs;
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::{Code, Problem, Result, variables};
use crate::platform;
use crate::secrets::Keys;
use crate::ssh::Route;

/// A launch that has passed its check, with every secret that it needs already read.
pub struct Launch {
    pub plan: Plan,
    pub marker: Marker,
    pub inputs: JobInputs,
    pub keys: Keys,
    /// Those of a playbook's temporary host, which are read as the job starts. `None` if that host has gone.
    pub host_variables: Option<crate::domain::variables::Variables>,
    pub enrolment: Option<Enrolment>,
}

pub struct JobCommand {
    pub command: Command,
    /// The SSH route that must be up before the command starts, if hostgate manages the connection.
    pub route: Option<Route>,
}

/// The program that a job spec runs.
pub struct Program<'a> {
    pub path: PathBuf,
    /// The folder that it runs in.
    pub directory: &'a Path,
}

impl<'a> Program<'a> {
    pub fn of(job_spec: &'a JobSpec) -> Result<Self> {
        match &job_spec.action {
            action if action.is_playbook() && !platform::RUNS_ANSIBLE => Err(Problem::refused(
                "playbook and Puppet types need Ansible, which does not run on Windows; use a template on a \
                 controller or a command, or run hostgate on Linux, macOS or in WSL",
            )
            .with_code(Code::JobProgramNotFound)),
            Action::Playbook { path, .. } if !path.is_file() => {
                let message = format!(
                    "the playbook {} does not exist; fix the path in the config",
                    path.display()
                );
                Err(Problem::refused(message).with_code(Code::JobProgramNotFound))
            }
            Action::Playbook { directory, .. } | Action::Puppet { directory, .. } => Self::find(
                playbook::PROGRAM,
                directory,
                "install ansible-core, and put it on the PATH",
            ),
            Action::Command { argv, directory } => {
                let name = argv.first().map_or("", String::as_str);
                Self::find(name, directory, "check its path, and that it is executable")
            }
            other => Err(Problem::invalid(format!("{other} cannot run locally"))),
        }
    }

    fn find(name: &str, directory: &'a Path, fix: &str) -> Result<Self> {
        let Some(path) = platform::find_program(Path::new(name), directory) else {
            let message = format!("the program {name} was not found; {fix}");
            return Err(Problem::refused(message).with_code(Code::JobProgramNotFound));
        };
        Ok(Self { path, directory })
    }
}

/// Sets the `HOSTGATE_` variables that tell any job about its machine.
fn describe_machine(command: &mut Command, plan: &Plan) -> Result<()> {
    let mac = plan.mac.as_ref().map(ToString::to_string).unwrap_or_default();
    command
        .env("HOSTGATE_HOST", plan.name_in_job())
        .env("HOSTGATE_IP", plan.require_address()?.to_string())
        .env("HOSTGATE_MAC", mac)
        .env("HOSTGATE_TYPE", &plan.server_type);

    let mut data = plan.data_variables();
    match data.remove(variables::LASTING_NAME) {
        Some(name) => command.env("HOSTGATE_NAME", as_environment(&name)),
        None => command.env_remove("HOSTGATE_NAME"),
    };
    // `Rack` and `rack` become one name here, and an artifact must not replace what was approved.
    for (name, value) in data.iter().chain(&plan.job_spec.extra_vars) {
        command.env(format!("HOSTGATE_VAR_{}", name.to_uppercase()), as_environment(value));
    }
    Ok(())
}

/// Text goes as it is and any other value as JSON. So does text with a NUL, which an environment cannot hold.
fn as_environment(value: &Value) -> String {
    let text = variables::shown(value);
    if text.contains('\0') { value.to_string() } else { text }
}

impl Local {
    /// A command with no input, and without the environment variables that hold secrets.
    pub(super) fn command_in(&self, program: &Path, directory: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(directory).stdin(Stdio::null());

        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command
    }

    /// `private` is a folder that lasts as long as the job.
    pub(super) fn job_command(&self, launch: &Launch, private: &Path) -> Result<JobCommand> {
        let job_spec = &launch.plan.job_spec;
        let program = Program::of(job_spec)?;
        let mut command = self.command_in(&program.path, program.directory);
        describe_machine(&mut command, &launch.plan)?;
        command.env(artifacts::VARIABLE, artifacts::file_in(private));

        let mut route = None;
        match &job_spec.action {
            Action::Playbook { path, .. } => route = self.set_up_playbook(&mut command, path, launch, private)?,
            Action::Puppet { .. } if let Some(enrolment) = &launch.enrolment => {
                let path = enrolment.write_playbook(private)?;
                route = self.set_up_playbook(&mut command, &path, launch, private)?;
                enrolment.set_up_first_run(&mut command);
            }
            Action::Command { argv, .. } => {
                command.args(argv.iter().skip(1));
            }
            Action::Template { .. } | Action::Workflow { .. } | Action::SaltStates { .. } | Action::Puppet { .. } => {}
        }
        Ok(JobCommand { command, route })
    }
}
