//! Starts a job's program under a supervisor process, and talks to that process.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::active_job::ActiveJob;
use super::supervisor::{COMMAND, Report, Request};
use crate::platform;

/// A program under its supervisor. Dropping this ends the program and all that it started.
pub struct Supervised {
    supervisor: Child,
    instructions: ChildStdin,
    reports: Lines<BufReader<ChildStdout>>,
}

/// The supervisor gets the folder and the environment of `command`, and passes them on to the program.
fn spawn_supervisor(command: &std::process::Command) -> io::Result<Child> {
    let mut supervisor = platform::own_program()?;
    supervisor
        .arg(COMMAND)
        .current_dir(command.get_current_dir().unwrap_or(Path::new(".")));

    for (name, value) in command.get_envs() {
        match value {
            Some(value) => supervisor.env(name, value),
            None => supervisor.env_remove(name),
        };
    }

    supervisor
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
}

impl Supervised {
    /// Starts what `command` describes. Its output is appended to that of `job`.
    pub async fn start(command: &Command, job: &ActiveJob, max_output: u64, private: &Path) -> io::Result<Self> {
        let command = command.as_std();
        let mut supervisor = spawn_supervisor(command)?;
        let mut instructions = supervisor.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let reports = supervisor.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;

        let request = Request {
            program: command.get_program().into(),
            arguments: command.get_args().map(OsStr::to_owned).collect(),
            output: job.output().into(),
            heartbeat: job.heartbeat().map(Into::into),
            max_output,
            private: private.into(),
        };
        let line = serde_json::to_string(&request)? + "\n";
        instructions.write_all(line.as_bytes()).await?;

        Ok(Self {
            supervisor,
            instructions,
            reports: BufReader::new(reports).lines(),
        })
    }

    /// Waits for the program to end. The future may be dropped at any point.
    pub async fn wait(&mut self) -> io::Result<Report> {
        let Some(line) = self.reports.next_line().await? else {
            return Err(io::Error::other("its supervisor was killed"));
        };
        Ok(serde_json::from_str(&line)?)
    }

    /// Ends the program and all that it started, and returns once they are gone.
    pub async fn end(mut self) -> Option<Report> {
        drop(self.instructions);
        let line = self.reports.next_line().await;
        let _ = self.supervisor.wait().await;
        serde_json::from_str(&line.ok()??).ok()
    }

    /// Tells the supervisor of a program that has ended to leave any daemon that it started running.
    pub async fn release(mut self) {
        // The only failure is that the supervisor has already gone.
        let _ = self.instructions.write_all(b"\n").await;
    }
}
