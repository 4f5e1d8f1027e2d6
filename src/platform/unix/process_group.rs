//! Starts programs on Unix in such a way that they are stopped even if hostgate is killed.
//!
//! Each program gets a watchdog: a shell that waits on a pipe from hostgate. The pipe closes however hostgate ends, even
//! by `kill -9`, and the watchdog then sends its signal.

use std::io;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Starts a shell, as the leader of a new process group, that runs `script` once its standard input is closed.
fn spawn_watchdog(script: &str) -> io::Result<Child> {
    Command::new("/bin/sh")
        .arg("-c")
        .arg(format!("trap '' TERM INT HUP; read _; {script}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}

fn pid_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

/// A program, and those of its descendants that stay in its process group.
///
/// The group's leader is a watchdog that ends the group, so that a job that is recorded as interrupted is not still
/// changing a machine.
pub struct ProcessGroup {
    pub(super) leader: Child,
    pub(super) id: Pid,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let leader = spawn_watchdog("kill -TERM 0; sleep 2; kill -KILL 0")?;
        let id = pid_of(&leader).ok_or(io::ErrorKind::NotFound)?;

        let child = command.process_group(id.as_raw_nonzero().get()).spawn()?;
        Ok((Self { leader, id }, child))
    }

    pub(super) fn ask_to_end(&self) {
        // The only failure is that the group has already gone.
        let _ = kill_process_group(self.id, Signal::TERM);
    }

    pub fn kill(&self) {
        let _ = kill_process_group(self.id, Signal::KILL);
    }

    /// Ends the watchdog alone, so that a daemon that a finished job meant to start keeps running.
    pub async fn release(mut self) {
        let _ = self.leader.kill().await;
    }
}

/// A program that may be interrupted once, and must never be killed.
///
/// It has a process group of its own, so Ctrl-C does not reach it. The one interrupt comes from its watchdog.
pub struct Interrupter {
    watchdog: Child,
}

impl Interrupter {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let child = command.process_group(0).spawn()?;
        let id = child.id().ok_or(io::ErrorKind::NotFound)?;

        let watchdog = spawn_watchdog(&format!("kill -INT {id}"))?;
        Ok((Self { watchdog }, child))
    }

    pub fn interrupt(&mut self) {
        drop(self.watchdog.stdin.take());
    }

    /// Ends the watchdog with no interrupt sent.
    pub async fn release(mut self) {
        let _ = self.watchdog.kill().await;
    }
}
