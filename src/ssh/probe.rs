//! Waits for SSH to come up on a job's machine, by trying to log in.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::process::Command;

use super::command;
use super::diagnosis::{LoginError, diagnose};
use super::hop::Hop;
use super::route::Route;
use crate::domain::backoff::Backoff;
use crate::domain::time::brief;
use crate::domain::{Code, Problem, Result};
use crate::files;
use crate::platform::ProcessGroup;

const BETWEEN_TRIES: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));
/// For a server that answers, and then says nothing more.
const LONGEST_TRY: Duration = Duration::from_secs(45);
/// The exit code of ssh's own failures. Any other exit code is the remote command's.
const SSH_FAILED: i32 = 255;

impl Route {
    /// Returns once the target can be logged in to.
    ///
    /// `say` is told each new reason for waiting, and then the host keys that were trusted on first use.
    pub async fn wait_until_up(&self, mut say: impl FnMut(&str)) -> Result<()> {
        let started = Instant::now();
        let timeout = brief(self.timeout);
        let mut last_reason = String::new();
        let mut earlier_failures = 0;

        while let Some(error) = self.try_login().await? {
            let reason = reason_to_wait(error)?;
            let time_left = self.timeout.saturating_sub(started.elapsed());
            if time_left.is_zero() {
                let message = format!("no SSH within {timeout}: {reason}");
                return Err(Problem::refused(message).with_code(Code::SshUnreachable));
            }

            if reason != last_reason {
                say(&format!("waiting up to {timeout} for SSH: {reason}"));
                last_reason = reason;
            }
            tokio::time::sleep(BETWEEN_TRIES.delay(earlier_failures).min(time_left)).await;
            earlier_failures += 1;
        }

        for hop in self.hops() {
            if let Some(key) = key_trusted_on_first_use(hop) {
                say(&format!("{hop} has the host key {key}, trusted on first use"));
            }
        }
        Ok(())
    }

    /// Gives `None` if the route works.
    async fn try_login(&self) -> Result<Option<LoginError>> {
        let target_log = self.folder.join("target.log");
        let bastion_log = self.folder.join("bastion.log");

        let ssh = self.login_command(&target_log, &bastion_log)?;
        let exit_code = run(ssh).await.map_err(|error| {
            Problem::refused(format!("ssh could not be run ({error}); check that it runs here")).caused_by(error)
        })?;

        let target_log = take_log(&target_log);
        let bastion_log = take_log(&bastion_log);
        if exit_code.is_some_and(|code| code != SSH_FAILED) {
            return Ok(None);
        }
        Ok(diagnose(self, &target_log, &bastion_log))
    }

    fn login_command(&self, target_log: &Path, bastion_log: &Path) -> Result<Command> {
        let mut ssh = command("ssh", &self.hidden_variables)?;
        ssh.envs(self.environment());
        ssh.args(self.arguments(Some(bastion_log))?);
        ssh.arg("-E").arg(target_log);
        // This time-out is longer than the bastion's, so that a bastion that is silent is the hop that gets named.
        ssh.args(["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15"]);
        ssh.args(self.target.login_arguments());
        ssh.args([&self.target.address, "exit"]);
        Ok(ssh)
    }
}

/// Fails if waiting cannot mend the error.
fn reason_to_wait(error: LoginError) -> Result<String> {
    match error {
        LoginError::NotUpYet(reason) => Ok(reason),
        LoginError::WrongHostKey(message) => Err(Problem::refused(message).with_code(Code::SshHostKeyMismatch)),
        LoginError::ForwardingRefused(message) => Err(Problem::refused(message).with_code(Code::SshUnreachable)),
    }
}

/// Gives ssh's exit code, or `None` if it took too long or was ended by a signal. Nothing that it started is left running.
async fn run(mut ssh: Command) -> io::Result<Option<i32>> {
    let (group, mut child) = ProcessGroup::spawn(&mut ssh)?;
    let exit_code = match tokio::time::timeout(LONGEST_TRY, child.wait()).await {
        Ok(status) => status?.code(),
        Err(_) => None,
    };

    group.kill();
    group.release().await;
    Ok(exit_code)
}

/// Reads a log and clears it for the next try.
fn take_log(path: &Path) -> String {
    let log = files::read_bytes(path).unwrap_or_default();
    let _ = std::fs::remove_file(path);
    String::from_utf8_lossy(&log).into_owned()
}

fn key_trusted_on_first_use(hop: &Hop) -> Option<String> {
    if !hop.pinned.is_empty() {
        return None;
    }

    let record = std::fs::read_to_string(&hop.known_hosts).ok()?;
    let (_alias, key) = record.lines().next()?.split_once(' ')?;
    Some(key.to_owned())
}
