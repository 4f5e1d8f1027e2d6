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

const START_CHECK: Duration = Duration::from_millis(10);

pub struct Agent {
    group: ProcessGroup,
    process: Child,
    socket: PathBuf,
    hidden_variables: Vec<String>,
}

fn failed(error: std::io::Error) -> Problem {
    Problem::refused(format!("the job's ssh-agent failed: {error}"))
}

impl Agent {
    pub(super) async fn start(socket: PathBuf, hidden_variables: &[String]) -> Result<Self> {
        let mut agent = command("ssh-agent", hidden_variables)?;
        let (group, process) = ProcessGroup::spawn(agent.args(["-D", "-a"]).arg(&socket)).map_err(failed)?;
        let mut agent = Self {
            group,
            process,
            socket,
            hidden_variables: hidden_variables.to_vec(),
        };
        // With an agent but no key yet, the listing exits 1; with no agent, 2.
        while agent.ssh_add("-L", "").await?.status.code() == Some(2) {
            if let Some(status) = agent.process.try_wait().map_err(failed)? {
                return Err(Problem::refused(format!(
                    "ssh-agent ended at once ({status}); check that it runs here"
                )));
            }
            tokio::time::sleep(START_CHECK).await;
        }
        Ok(agent)
    }

    async fn ssh_add(&self, argument: &str, input: &str) -> Result<std::process::Output> {
        let mut add = command("ssh-add", &self.hidden_variables)?;
        add.arg(argument).env("SSH_AUTH_SOCK", &self.socket);
        let mut child = add
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(failed)?;
        if let Some(mut stdin) = child.stdin.take() {
            // If it stops reading, its exit code says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait_with_output().await.map_err(failed)
    }

    /// Loads the key, and writes its public half to the file by which ssh picks it.
    pub(super) async fn add(&self, key: &Secret, public_file: &Path) -> Result<()> {
        let added = self.ssh_add("-", key.expose_secret()).await?;
        if !added.status.success() {
            let said = String::from_utf8_lossy(&added.stderr);
            return Err(Problem::refused(format!(
                "ssh-add refused its private key: {}",
                said.trim()
            )));
        }
        let listed = self.ssh_add("-L", "").await?.stdout;
        let newest = String::from_utf8_lossy(&listed)
            .lines()
            .last()
            .unwrap_or_default()
            .to_owned();
        tokio::fs::write(public_file, newest + "\n")
            .await
            .map_err(|error| Problem::io("write", public_file, error))
    }

    /// Returns once the keys are gone.
    pub async fn end(mut self) {
        let _ = self.process.kill().await;
        self.group.release().await;
    }
}
