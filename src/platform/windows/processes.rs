//! Starts programs in such a way that they are stopped even if hostgate is killed.
//!
//! Each runs in a Job Object, which ends its processes when its last handle closes, however the holder ends.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::{Child, Command};
use win32job::{ExtendedLimitInfo, Job};

/// A process in a group of its own does not get the console's Ctrl-C.
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

pub fn own_program() -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    Ok(command)
}

fn job_that_kills_on_close() -> io::Result<Job> {
    Ok(Job::create_with_limit_info(
        ExtendedLimitInfo::new().limit_kill_on_job_close(),
    )?)
}

fn let_processes_outlive(job: &Job) {
    // If this fails, they end with the Job Object, which is the safer way to be wrong.
    let _ = job.set_extended_limit_info(&ExtendedLimitInfo::new());
}

/// A program and what it starts.
pub struct ProcessGroup {
    job: Mutex<Option<Job>>,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let job = job_that_kills_on_close()?;
        let child = command.kill_on_drop(true).spawn()?;

        // This fails for a program that has ended already.
        let _ = child.raw_handle().map(|handle| job.assign_process(handle as isize));
        let job = Mutex::new(Some(job));
        Ok((Self { job }, child))
    }

    pub fn kill(&self) {
        self.job.lock().take();
    }

    pub async fn release(self) {
        self.job.into_inner().inspect(let_processes_outlive);
    }
}

/// A process that has one must start nothing else, and must exit once the tree has ended.
pub struct ProcessTree {
    group: ProcessGroup,
    program: Child,
    /// Holds this process too, and so any that the program starts before it has joined `group`. It is never closed,
    /// since that would end this process: the system closes it at the exit.
    own_job: &'static Job,
}

impl ProcessTree {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let own_job = Box::leak(Box::new(job_that_kills_on_close()?));
        own_job.assign_current_process()?;

        let (group, program) = ProcessGroup::spawn(command)?;
        Ok(Self {
            group,
            program,
            own_job,
        })
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.program.wait().await
    }

    /// There is no signal that asks any program to end, so all are killed at once.
    pub async fn end(mut self, _grace: Duration) -> io::Result<ExitStatus> {
        // First by itself, since the end of a Job Object would give it the exit code 0.
        let _ = self.program.start_kill();
        self.group.kill();
        self.program.wait().await
    }

    pub async fn release(self, done: impl Future<Output = ()>) {
        let_processes_outlive(self.own_job);
        self.group.release().await;
        done.await;
    }
}

/// A program that must never be killed. Ctrl-C reaches it through the console; else it runs to its end.
pub struct Interrupter;

impl Interrupter {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        Ok((Self, command.spawn()?))
    }

    pub fn interrupt(&mut self) {}

    pub async fn release(self) {}
}
