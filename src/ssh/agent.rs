//! An ssh-agent for one job. It has a process group of its own, and so ends when it is dropped or hostgate is killed.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Child;

use super::command;
use crate::domain::{Problem, Result};
use crate::platform::ProcessGroup;
use crate::secrets::{ExposeSecret, Secret};

const CHECK_START_EVERY: Duration = Duration::from_millis(10);
/// The exit code of `ssh-add -L` when no agent answers. With an agent that has no key yet, it is 1.
const NO_AGENT: i32 = 2;

pub struct Agent {
    group: ProcessGroup,
    process: Child,
    socket: PathBuf,
    hidden_variables: Vec<String>,
}

fn failed(error: std::io::Error) -> Problem {
    Problem::refused(format!(
        "the job's ssh-agent failed ({error}); check that ssh-agent and ssh-add run here"
    ))
    .caused_by(error)
}

impl Agent {
    pub(super) async fn start(socket: PathBuf, hidden_variables: &[String]) -> Result<Self> {
        let mut ssh_agent = command("ssh-agent", hidden_variables)?;
        ssh_agent.args(["-D", "-a"]).arg(&socket);
        let (group, process) = ProcessGroup::spawn(&mut ssh_agent).map_err(failed)?;

        let mut agent = Self {
            group,
            process,
            socket,
            hidden_variables: hidden_variables.to_vec(),
        };
        agent.wait_until_listening().await?;
        Ok(agent)
    }

    async fn wait_until_listening(&mut self) -> Result<()> {
        while self.ssh_add("-L", "").await?.status.code() == Some(NO_AGENT) {
            if let Some(status) = self.process.try_wait().map_err(failed)? {
                return Err(Problem::refused(format!(
                    "ssh-agent ended at once ({status}); check that it runs here"
                )));
            }
            tokio::time::sleep(CHECK_START_EVERY).await;
        }
        Ok(())
    }

    async fn ssh_add(&self, argument: &str, input: &str) -> Result<std::process::Output> {
        let mut child = command("ssh-add", &self.hidden_variables)?
            .arg(argument)
            .env("SSH_AUTH_SOCK", &self.socket)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(failed)?;

        if let Some(mut stdin) = child.stdin.take() {
            // If ssh-add stops reading, its exit code says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait_with_output().await.map_err(failed)
    }

    /// Loads the key, and writes its public half to the file by which ssh picks it.
    pub(super) async fn add(&self, key: &Secret, public_file: &Path) -> Result<()> {
        let added = self.ssh_add("-", key.expose_secret()).await?;
        if !added.status.success() {
            let why = String::from_utf8_lossy(&added.stderr);
            return Err(Problem::refused(format!(
                "ssh-add refused its private key ({}); check the key with `ssh-keygen -y -f FILE`",
                why.trim()
            )));
        }

        let listed = self.ssh_add("-L", "").await?;
        let public_keys = String::from_utf8_lossy(&listed.stdout);
        let newest = public_keys.lines().last().unwrap_or_default();
        tokio::fs::write(public_file, format!("{newest}\n"))
            .await
            .map_err(|error| Problem::io("write", public_file, error))
    }

    /// Returns once the agent has ended, and its keys with it.
    pub async fn end(mut self) {
        let _ = self.process.kill().await;
        self.group.release().await;
    }
}
