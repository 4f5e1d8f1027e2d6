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
    parent: Pid,
    is_zombie: bool,
}

/// `None` for an entry of /proc that is not a process, or whose process has ended.
fn read_process(entry: &std::fs::DirEntry) -> Option<Process> {
    let id = parse_pid(entry.file_name().to_str()?)?;
    let stat = std::fs::read(entry.path().join("stat")).ok()?;

    // The state and the parent follow the program's name, which is in brackets and can hold any byte.
    let after_name = String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next()?);
    let mut fields = after_name.split_whitespace();
    let is_zombie = fields.next()? == "Z";
    let parent = parse_pid(fields.next()?)?;

    Some(Process { id, parent, is_zombie })
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

/// Every process that can be seen, under the id of its parent.
fn processes_by_parent() -> HashMap<Pid, Vec<Process>> {
    let mut by_parent: HashMap<Pid, Vec<Process>> = HashMap::new();
    let Ok(entries) = std::fs::read_dir("/proc") else {
        return by_parent;
    };

    for process in entries.flatten().filter_map(|entry| read_process(&entry)) {
        by_parent.entry(process.parent).or_default().push(process);
    }
    by_parent
}

/// The tree counts every descendant of this process as its own, so a process that has one must start nothing else.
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

    /// Waits for the program alone. It is cancel safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            self.child_ended.recv().await;
            if let Some(status) = self.program.try_wait()? {
                return Ok(status);
            }
            reap_orphans(&[self.program.id(), self.group.leader.id()]);
        }
    }

    /// The descendants that still run, except the group's leader.
    fn descendants(&self) -> Vec<Pid> {
        let mut by_parent = processes_by_parent();
        let mut parents = vec![getpid()];
        let mut running = Vec::new();

        while let Some(parent) = parents.pop() {
            for child in by_parent.remove(&parent).unwrap_or_default() {
                parents.push(child.id);
                if !child.is_zombie && child.id != self.group.id {
                    running.push(child.id);
                }
            }
        }
        running
    }

    /// Asks every process to end, and kills those that have not after `grace`. Returns how the program ended.
    pub async fn end(mut self, grace: Duration) -> io::Result<ExitStatus> {
        let started = Instant::now();

        self.ask_all_to_end();
        while started.elapsed() < grace && self.is_any_running()? {
            tokio::time::sleep(CHECK_EVERY).await;
        }
        self.kill_all(started + grace + LONGEST_KILL).await;

        let status = tokio::time::timeout(LONGEST_KILL, self.program.wait()).await?;
        self.group.release().await;
        reap_orphans(&[]);
        status
    }

    /// Signals each descendant, or the group where they cannot be listed. It never does both, since a second signal
    /// would cut short what a program does about the first.
    fn ask_all_to_end(&self) {
        let descendants = self.descendants();
        if descendants.is_empty() {
            self.group.ask_to_end();
        } else {
            signal_each(&descendants, Signal::TERM);
        }
    }

    fn is_any_running(&mut self) -> io::Result<bool> {
        Ok(self.program.try_wait()?.is_none() || !self.descendants().is_empty())
    }

    /// Kills in rounds, since a process may start another just before it is killed.
    async fn kill_all(&self, deadline: Instant) {
        self.group.kill();
        loop {
            let left = self.descendants();
            if left.is_empty() || Instant::now() > deadline {
                return;
            }

            signal_each(&left, Signal::KILL);
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    /// Leaves running whatever outlived the program, and stays its parent until `done`.
    pub async fn release(mut self, done: impl Future<Output = ()>) {
        self.group.release().await;

        let reap = async {
            while self.child_ended.recv().await.is_some() {
                reap_orphans(&[]);
            }
        };
        tokio::select! {
            biased;
            () = done => {}
            () = reap => {}
        }
    }
}

fn signal_each(processes: &[Pid], signal: Signal) {
    for process in processes {
        // This fails only if the process has ended meanwhile, or is another user's.
        let _ = kill_process(*process, signal);
    }
}

/// Collects the adopted children that have ended. Otherwise a job that waits for its own daemon to end would see it for
/// ever. The children in `started` are left for Tokio to collect.
fn reap_orphans(started: &[Option<u32>]) {
    let children = processes_by_parent().remove(&getpid()).unwrap_or_default();
    for child in children {
        let id = u32::try_from(child.id.as_raw_nonzero().get()).ok();
        if child.is_zombie && !started.contains(&id) {
            let _ = waitpid(Some(child.id), WaitOptions::NOHANG);
        }
    }
}
