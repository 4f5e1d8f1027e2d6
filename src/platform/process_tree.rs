//! A program and all its descendants, including those that have left its process group or lost their parent.
//!
//! Only Linux hands a process its orphans and lists them in /proc. Elsewhere the tree is the process group.

use std::collections::HashMap;
use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self as signals, SignalKind};

use super::ProcessGroup;

const CHECK_EVERY: Duration = Duration::from_millis(25);
/// For processes that a kill does not end at once, such as another user's or one that waits for a dead disk.
const LONGEST_KILL: Duration = Duration::from_secs(5);

struct Process {
    id: Pid,
    is_zombie: bool,
}

/// Every process that can be seen, under the id of its parent.
fn processes_by_parent() -> HashMap<Pid, Vec<Process>> {
    let read = |entry: std::fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The state and the parent follow the program's name, which is in brackets and can hold any byte.
        let after_name = String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next()?);
        let mut fields = after_name.split_whitespace();
        let is_zombie = fields.next()? == "Z";
        Some((Pid::from_raw(fields.next()?.parse().ok()?)?, Process { id, is_zombie }))
    };

    let mut by_parent: HashMap<Pid, Vec<Process>> = HashMap::new();
    for (parent, process) in std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(read)
    {
        by_parent.entry(parent).or_default().push(process);
    }
    by_parent
}

/// It takes every descendant of this process for its own, so a process can have one and must start nothing else.
pub struct ProcessTree {
    group: ProcessGroup,
    program: Child,
    child_ended: signals::Signal,
}

impl ProcessTree {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // Where a sandbox refuses this, only processes that lose their parent and leave the group are missed.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(getpid()));

        let child_ended = signals::signal(SignalKind::child())?;
        let (group, program) = ProcessGroup::spawn(command)?;
        Ok(Self {
            group,
            program,
            child_ended,
        })
    }

    /// Waits for the program alone. It may be dropped at any point.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            self.child_ended.recv().await;
            if let Some(status) = self.program.try_wait()? {
                return Ok(status);
            }
            reap_orphans(&[self.program.id(), self.group.leader.id()]);
        }
    }

    /// Those that still run, but for the group's leader.
    fn descendants(&self) -> Vec<Pid> {
        let mut by_parent = processes_by_parent();
        let mut parents = vec![getpid()];
        let mut running = Vec::new();
        while let Some(parent) = parents.pop() {
            for Process { id, is_zombie } in by_parent.remove(&parent).unwrap_or_default() {
                parents.push(id);
                running.extend((!is_zombie && id != self.group.id).then_some(id));
            }
        }
        running
    }

    /// Asks them all to end, and kills those that have not after `grace`. Returns how the program ended.
    pub async fn end(mut self, grace: Duration) -> io::Result<ExitStatus> {
        let started = Instant::now();
        let descendants = self.descendants();
        // Never both, since a second signal would cut short what a program does about the first.
        if descendants.is_empty() {
            self.group.ask_to_end();
        }
        signal_each(&descendants, Signal::TERM);

        while started.elapsed() < grace && (self.program.try_wait()?.is_none() || !self.descendants().is_empty()) {
            tokio::time::sleep(CHECK_EVERY).await;
        }

        self.group.kill();
        // Again and again, since one of them may start another just before it is killed.
        loop {
            let left = self.descendants();
            if left.is_empty() || started.elapsed() > grace + LONGEST_KILL {
                break;
            }
            signal_each(&left, Signal::KILL);
            tokio::time::sleep(CHECK_EVERY).await;
        }

        let status = tokio::time::timeout(LONGEST_KILL, self.program.wait()).await?;
        self.group.release().await;
        reap_orphans(&[]);
        status
    }

    /// Leaves running whatever outlived the program, and stays its parent until `done`.
    pub async fn release(mut self, done: impl Future<Output = ()>) {
        self.group.release().await;

        let reap = async {
            while self.child_ended.recv().await.is_some() {
                reap_orphans(&[]);
            }
        };
        tokio::select! { biased; () = done => {}, () = reap => {} }
    }
}

fn signal_each(processes: &[Pid], signal: Signal) {
    for process in processes {
        // It has ended meanwhile, or is another user's.
        let _ = kill_process(*process, signal);
    }
}

/// Otherwise a job that waits for its own daemon to end would see it for ever. Tokio waits for the ids in `started`.
fn reap_orphans(started: &[Option<u32>]) {
    for child in processes_by_parent().remove(&getpid()).unwrap_or_default() {
        if child.is_zombie && !started.contains(&child.id.as_raw_nonzero().get().try_into().ok()) {
            let _ = waitpid(Some(child.id), WaitOptions::NOHANG);
        }
    }
}
