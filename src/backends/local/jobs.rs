//! Stores the records of local jobs, and passes cancel requests between processes.
//!
//! The process that runs a job holds its lock. A running job whose lock is free has lost that process.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::events::Events;
pub use crate::backends::job_folders::OUTPUT;
use crate::backends::job_folders::{JobFolders, JobRecord, LOCK};
use crate::domain::attempt::Marker;
use crate::domain::job::{Artifacts, Backend, HostSummary, Job, JobInputs, JobStatus, TaskFailure};
use crate::domain::{Problem, Result, is_default, output};
use crate::files;
use crate::secrets::masking::mask;

pub const PLAYBOOK_KIND: &str = "playbook";
pub const COMMAND_KIND: &str = "command";
pub const STACK_KIND: &str = "stack";
/// Enough of the output's end to hold the recap and the failure before it.
pub const TAIL_BYTES: u64 = 256 * 1024;
/// Enough of the output's end to hold the heading of the current task.
const CURRENT_TASK_BYTES: u64 = 8 * 1024;

const CANCEL: &str = "cancel";
const CANCEL_CHECK: Duration = Duration::from_millis(200);
const INTERRUPTED: &str = "interrupted: hostgate stopped while it ran; check the machine, then relaunch";
const STACK_INTERRUPTED: &str = "interrupted: hostgate stopped while it ran; `hostgate stack plan` shows what is left";

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub job: Job,
    pub marker: Marker,
    pub inputs: JobInputs,
    pub interrupted: bool,
    /// Where a playbook's events are, for as long as it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events_file: Option<PathBuf>,
    /// The results that were read from those events. `None` for a job that had no events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskResults>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifacts: Artifacts,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskResults {
    pub summary: Option<HostSummary>,
    pub failure: Option<TaskFailure>,
}

impl JobRecord for Record {
    const BACKEND: Backend = Backend::Local;

    fn job(&self) -> &Job {
        &self.job
    }

    fn set_number(&mut self, number: u64) {
        self.job.id.number = number;
    }

    fn was_launched_by(&self, marker: &Marker) -> bool {
        self.marker == *marker
    }
}

impl Record {
    pub fn new(job: Job, marker: Marker, inputs: JobInputs) -> Self {
        Self {
            job,
            marker,
            inputs,
            interrupted: false,
            events_file: None,
            tasks: None,
            remarks: Vec::new(),
            artifacts: Artifacts::default(),
        }
    }

    pub fn end(&mut self, status: JobStatus, reason: Option<String>) {
        let reason = reason.map(|reason| mask(&reason).into_owned());
        self.job.end(status, reason, Timestamp::now());
        self.events_file = None;
    }

    pub fn interrupt(&mut self) {
        let why = if self.job.kind == STACK_KIND {
            STACK_INTERRUPTED
        } else {
            INTERRUPTED
        };
        self.end(JobStatus::Failed, Some(why.into()));
        self.interrupted = true;
    }
}

fn make_read_only(path: &Path) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(path, permissions)
}

fn read_end(path: &Path, bytes: u64) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(bytes);
    file.seek(SeekFrom::Start(start))?;

    let mut end = Vec::new();
    file.take(bytes).read_to_end(&mut end)?;
    Ok(end)
}

#[derive(Clone)]
pub struct JobFiles {
    pub folders: JobFolders<Record>,
}

impl JobFiles {
    pub fn in_state(state_dir: &Path) -> Self {
        Self {
            folders: JobFolders::at(state_dir.join("jobs")),
        }
    }

    /// Asks a job to stop. The request is a file, so that any process can make it.
    ///
    /// If the disk has no room even for an empty file, the job's lock is made read-only instead.
    pub fn request_cancel(&self, number: u64) -> Result<()> {
        let request = self.file(number, CANCEL);
        let Err(error) = File::create(&request) else {
            return Ok(());
        };

        make_read_only(&self.file(number, LOCK)).map_err(|_| Problem::io("write", &request, error))
    }

    fn is_cancel_requested(&self, number: u64) -> bool {
        if self.file(number, CANCEL).exists() {
            return true;
        }

        let lock = self.file(number, LOCK).metadata();
        lock.is_ok_and(|lock| lock.permissions().readonly())
    }

    /// Resolves once the job is asked to stop.
    pub async fn canceled(&self, number: u64) {
        while !self.is_cancel_requested(number) {
            tokio::time::sleep(CANCEL_CHECK).await;
        }
    }

    pub fn file(&self, number: u64, name: &str) -> PathBuf {
        self.folders.file(number, name)
    }

    /// Reads a job as it is now. A running job whose process has exited is saved as interrupted.
    pub fn read(&self, number: u64) -> Result<Option<Record>> {
        let Some(mut record) = self.folders.read(number)? else {
            return Ok(None);
        };
        if !record.job.status.is_active() {
            return Ok(Some(record));
        }
        if files::is_locked(&self.file(number, LOCK))? {
            record.job.task = self.current_task(&record);
            return Ok(Some(record));
        }

        // The job may have ended properly between the first read and the check of its lock.
        let mut record = self.folders.read(number)?.unwrap_or(record);
        if record.job.status.is_active() {
            record.interrupt();
            self.folders.save(&record)?;
        }
        Ok(Some(record))
    }

    fn current_task(&self, record: &Record) -> Option<String> {
        match &record.events_file {
            // An error is ignored here, because the job reports it when it ends.
            Some(file) => Events::read(file).ok()??.task(),
            None => output::current_task(&self.tail(record.job.id.number, CURRENT_TASK_BYTES)),
        }
    }

    pub fn require(&self, number: u64) -> Result<Record> {
        self.read(number)?.ok_or_else(|| JobFolders::<Record>::missing(number))
    }

    /// The jobs with these numbers. A number that has no job is skipped.
    pub fn jobs(&self, numbers: impl IntoIterator<Item = u64>) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for number in numbers {
            jobs.extend(self.read(number)?.map(|record| record.job));
        }
        Ok(jobs)
    }

    /// The end of the output, without its colours. It is empty if the output cannot be read.
    pub fn tail(&self, number: u64, bytes: u64) -> String {
        let end = read_end(&self.file(number, OUTPUT), bytes).unwrap_or_default();
        output::plain(&String::from_utf8_lossy(&end))
    }

    /// Adds a line from hostgate to a job's output.
    pub fn add_notice(&self, number: u64, line: &str) {
        // An error is ignored, because a job goes on whatever happens to its output.
        if let Ok(mut output) = File::options().append(true).open(self.file(number, OUTPUT)) {
            let _ = writeln!(output, "hostgate: {line}");
        }
    }
}
