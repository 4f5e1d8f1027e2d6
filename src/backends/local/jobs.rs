//! Stores the records of local jobs, and passes cancel requests between processes.
//!
//! The process that runs a job owns it, by a file lock or a lease. A running job with no owner has lost that process.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Local;
use super::events::Events;
use crate::backends::Files;
use crate::backends::job_folders::{JobFolders, JobRecord, LOCK};
use crate::domain::attempt::Marker;
use crate::domain::job::{Artifacts, Backend, HostSummary, Job, JobInputs, JobStatus, TaskFailure};
use crate::domain::{Problem, Result, is_default, output};
use crate::files::state::JOB_OUTPUT;
use crate::secrets::masking::mask;

pub const PLAYBOOK_KIND: &str = "playbook";
pub const COMMAND_KIND: &str = "command";
pub const STACK_KIND: &str = "stack";
/// Enough of the output's end to hold the recap and the failure before it.
pub const TAIL_BYTES: u64 = 256 * 1024;
/// Enough of the output's end to hold the heading of the current task.
const CURRENT_TASK_BYTES: u64 = 8 * 1024;

const CANCEL: &str = "cancel";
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
    const FOLDER: &str = "jobs";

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
        self.job.task = None;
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

/// Asks a job to stop, in a way that any process can.
///
/// If the disk has no room even for an empty file, the job's lock is made read-only instead.
pub fn request_cancel(files: Files, number: u64) -> Result<()> {
    let root = match files {
        Files::OnDisk(root) => root,
        Files::InStore(db) => return db.request_job_cancel(Record::FOLDER, number),
    };

    let request = root.join(Record::file(number, CANCEL));
    let Err(error) = File::create(&request) else {
        return Ok(());
    };
    make_read_only(&root.join(Record::file(number, LOCK))).map_err(|_| Problem::io("write", &request, error))
}

/// For a job whose folder is on disk.
pub fn is_cancel_requested(folder: &Path) -> bool {
    let is_read_only = |lock: std::fs::Metadata| lock.permissions().readonly();
    folder.join(CANCEL).exists() || folder.join(LOCK).metadata().is_ok_and(is_read_only)
}

/// The end of the output in the file `name`, without its colours. It is empty if the output cannot be read.
pub fn tail(files: Files, name: &str, bytes: u64) -> String {
    let end = files.read_end(name, bytes).unwrap_or_default();
    output::plain(&String::from_utf8_lossy(&end))
}

/// For a job that runs on this machine, and has its output in `folder`.
pub fn current_task(folder: &Path, events_file: Option<&Path>) -> Option<String> {
    match events_file {
        // An error is ignored here, because the job reports it when it ends.
        Some(file) => Events::read(file).ok()??.task(),
        None => output::current_task(&tail(Files::OnDisk(folder), JOB_OUTPUT, CURRENT_TASK_BYTES)),
    }
}

/// A record as it was found.
enum Found {
    Current(Record),
    /// It says that the job runs, but the job's process has gone.
    Abandoned(Record),
}

fn look_up(folders: &JobFolders<Record>, number: u64) -> Result<Option<Found>> {
    let Some(mut record) = folders.read(number)? else {
        return Ok(None);
    };
    if record.job.status.is_active() {
        if !folders.has_owner(number, LOCK)? {
            return Ok(Some(Found::Abandoned(record)));
        }
        // In the store, the job's own process keeps its task up to date.
        if let Files::OnDisk(root) = folders.files {
            record.job.task = current_task(&root.join(Record::file(number, "")), record.events_file.as_deref());
        }
    }
    Ok(Some(Found::Current(record)))
}

fn save_as_interrupted(files: Files, seen: Record) -> Result<Record> {
    let folders = JobFolders::among(files);

    // The job may have ended properly between the first read and the check of its owner.
    let mut record = folders.read(seen.job.id.number)?.unwrap_or(seen);
    if record.job.status.is_active() {
        record.interrupt();
        folders.save(&record)?;
    }
    Ok(record)
}

impl Local {
    /// Reads the jobs whose numbers `pick` gives, as they are now. A number that has no job is skipped, and a running
    /// job whose process has gone is saved as interrupted.
    async fn job_records(
        &self,
        pick: impl FnOnce(&JobFolders<Record>) -> Result<Vec<u64>> + Send + 'static,
    ) -> Result<Vec<Record>> {
        let read = |files: Files| {
            let folders = JobFolders::among(files);
            let numbers = pick(&folders)?.into_iter();
            numbers
                .filter_map(|number| look_up(&folders, number).transpose())
                .collect()
        };
        let all: Vec<Found> = self.files.read(read).await?;

        let mut records = Vec::new();
        for found in all {
            records.push(match found {
                Found::Current(record) => record,
                Found::Abandoned(seen) => self.files.write(|files| save_as_interrupted(files, seen)).await?,
            });
        }
        Ok(records)
    }

    /// As `job_records`.
    pub(super) async fn jobs(
        &self,
        pick: impl FnOnce(&JobFolders<Record>) -> Result<Vec<u64>> + Send + 'static,
    ) -> Result<Vec<Job>> {
        Ok(self
            .job_records(pick)
            .await?
            .into_iter()
            .map(|record| record.job)
            .collect())
    }

    pub(super) async fn require_record(&self, number: u64) -> Result<Record> {
        let found = self.job_records(move |_| Ok(vec![number])).await?.pop();
        found.ok_or_else(|| JobFolders::<Record>::missing(number))
    }
}
