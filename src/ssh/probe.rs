//! Waiting for SSH to come up, and telling which hop fails and why.

use std::path::Path;
use std::time::{Duration, Instant};

use super::command;
use super::route::{Hop, Route};
use crate::domain::text::clipped;
use crate::domain::time::brief;
use crate::domain::{Problem, Result};
use crate::files;
use crate::platform::ProcessGroup;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// For a server that answers, and then says nothing more.
const LONGEST_TRY: Duration = Duration::from_secs(45);
/// ssh's own failures. Any other exit code is the remote command's.
const SSH_FAILED: i32 = 255;
const DENIED: &str = "Permission denied (";

enum PrepareError {
    /// A machine that is still booting looks like this. So does one whose keys cloud-init has yet to install.
    Passing(String),
    Final(String),
}

/// The lines of ssh's log that may tell of a failure.
fn complaints(log: &str) -> impl DoubleEndedIterator<Item = &str> {
    let noise = [
        "Warning: Permanently added",
        "Killed by signal",
        "stdio forwarding failed",
    ];
    log.lines()
        .map(str::trim)
        .filter(move |line| !line.is_empty() && !noise.iter().any(|n| line.starts_with(n)))
}

fn setback_at(hop: &Hop, log: &str) -> Option<PrepareError> {
    let last = complaints(log).next_back()?;
    Some(if log.contains("Host key verification failed") {
        PrepareError::Final(if hop.pinned.is_empty() {
            let record = hop.known_hosts.display();
            format!(
                "{hop}: its host key is not the one first seen; if it was rebuilt, pin the new one or remove {record}"
            )
        } else {
            format!("{hop}: its host key is not the one that was pinned; check the address and the key")
        })
    } else if last.contains(DENIED) {
        PrepareError::Passing(format!(
            "{hop} refused the login ({}); check the user and the key",
            clipped(last, 200)
        ))
    } else {
        let cause = last
            .strip_prefix("ssh: connect to host ")
            .and_then(|rest| rest.rsplit(": ").next());
        PrepareError::Passing(format!("{hop}: {}", clipped(cause.unwrap_or(last), 200)))
    })
}

/// Reads a log and clears it for the next try.
fn take_log(path: &Path) -> String {
    let log = files::read_bytes(path).unwrap_or_default();
    let _ = std::fs::remove_file(path);
    String::from_utf8_lossy(&log).into_owned()
}

impl Route {
    fn setback(&self, target_log: &str, bastion_log: &str) -> Option<PrepareError> {
        let target = &self.target;
        // The target answered, and a password or a key that only Ansible knows of is for Ansible to try.
        if !self.key_decides && target_log.contains(DENIED) {
            return None;
        }
        let forwarding = complaints(bastion_log).find_map(|line| line.split_once("open failed: "));
        let at_bastion = self.bastion.as_ref().and_then(|bastion| match forwarding {
            Some((_, why)) if why.starts_with("administratively prohibited") => Some(PrepareError::Final(format!(
                "{bastion} does not forward to {target}; check its AllowTcpForwarding and PermitOpen"
            ))),
            Some((_, why)) => Some(PrepareError::Passing(format!(
                "{target}, from the bastion: {}",
                clipped(why, 200)
            ))),
            None => setback_at(bastion, bastion_log),
        });
        let silence = || PrepareError::Passing(format!("{target}: ssh got no answer"));
        Some(
            at_bastion
                .or_else(|| setback_at(target, target_log))
                .unwrap_or_else(silence),
        )
    }

    async fn try_login(&self) -> Result<Option<PrepareError>> {
        let (target_log, bastion_log) = (self.folder.join("target.log"), self.folder.join("bastion.log"));
        let mut ssh = command("ssh", &self.hidden_variables)?;
        ssh.args(self.arguments(Some(&bastion_log))?)
            .envs(self.environment())
            .arg("-E")
            .arg(&target_log);
        // Longer than the bastion's, so that a bastion that is silent is the one to be named.
        ssh.args(["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15"])
            .args(self.target.login_arguments());
        ssh.args([&self.target.address, "exit"]);
        let failed = |error| Problem::refused(format!("ssh could not be run: {error}"));
        let (group, mut child) = ProcessGroup::spawn(&mut ssh).map_err(failed)?;
        let status = tokio::time::timeout(LONGEST_TRY, child.wait())
            .await
            .ok()
            .transpose()
            .map_err(failed)?;
        group.kill();
        group.release().await;
        let logs = (take_log(&target_log), take_log(&bastion_log));
        let logged_in = status
            .and_then(|status| status.code())
            .is_some_and(|code| code != SSH_FAILED);
        Ok(if logged_in {
            None
        } else {
            self.setback(&logs.0, &logs.1)
        })
    }

    /// Returns once the target can be logged in to. `say` hears each new reason for waiting, and the keys trusted.
    pub async fn wait_until_up(&self, mut say: impl FnMut(&str)) -> Result<()> {
        let (started, mut pause, mut said) = (Instant::now(), FIRST_PAUSE, String::new());
        while let Some(setback) = self.try_login().await? {
            let left = self.patience.saturating_sub(started.elapsed());
            match setback {
                PrepareError::Final(why) => return Err(Problem::refused(why)),
                PrepareError::Passing(why) if left.is_zero() => {
                    return Err(Problem::refused(format!(
                        "no SSH within {}: {why}",
                        brief(self.patience)
                    )));
                }
                PrepareError::Passing(why) if why == said => {}
                PrepareError::Passing(why) => {
                    say(&format!("waiting up to {} for SSH: {why}", brief(self.patience)));
                    said = why;
                }
            }
            tokio::time::sleep(pause.min(left)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        for hop in self
            .bastion
            .iter()
            .chain([&self.target])
            .filter(|hop| hop.pinned.is_empty())
        {
            let record = std::fs::read_to_string(&hop.known_hosts).unwrap_or_default();
            if let Some((_, key)) = record.lines().next().and_then(|line| line.split_once(' ')) {
                say(&format!("{hop} has the host key {key}, trusted on first use"));
            }
        }
        Ok(())
    }
}
