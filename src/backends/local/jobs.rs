//! The records of local jobs.
//!
//! The process that runs a job holds its lock. A running job whose lock is free has lost that process.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::events::Events;
pub use crate::backends::job_folders::OUTPUT;
use crate::backends::job_folders::{Entry, JobFolders, LOCK};
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, HostSummary, Job, JobInputs, JobStatus, TaskFailure};
use crate::domain::{Problem, Result, output};
use crate::files;
use crate::secrets::masking::mask;

const CANCEL: &str = "cancel";
const CANCEL_CHECK: Duration = Duration::from_millis(200);
pub const INTERRUPTED: &str = "interrupted: hostgate stopped while it ran; check the machine, then relaunch";
pub const STACK_KIND: &str = "stack";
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
    /// What those events came to. None for a job that had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskResults>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskResults {
    pub summary: Option<HostSummary>,
    pub failure: Option<TaskFailure>,
}

impl Entry for Record {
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
        }
    }

    pub fn end(&mut self, status: JobStatus, reason: Option<String>) {
        self.job.end(
            status,
            reason.map(|reason| mask(&reason).into_owned()),
            Timestamp::now(),
        );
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

#[derive(Clone)]
pub struct JobFiles {
    pub ledger: JobFolders<Record>,
}

impl JobFiles {
    pub fn in_state(state_dir: &Path) -> Self {
        Self {
            ledger: JobFolders::at(state_dir.join("jobs")),
        }
    }

    /// Asks a job to stop. The request is a file, so that any process can make it.
    /// On a disk with no room even for an empty file, it is that the job's lock has become read-only.
    pub fn request_cancel(&self, number: u64) -> Result<()> {
        let request = self.file(number, CANCEL);
        let Err(error) = File::create(&request) else {
            return Ok(());
        };

        let lock = self.file(number, LOCK);
        let marked = lock.metadata().and_then(|found| {
            let mut permissions = found.permissions();
            permissions.set_readonly(true);
            std::fs::set_permissions(&lock, permissions)
        });
        marked.map_err(|_| Problem::io("write", &request, error))
    }

    /// Resolves once the job is asked to stop.
    pub async fn canceled(&self, number: u64) {
        let is_marked = || {
            self.file(number, LOCK)
                .metadata()
                .is_ok_and(|lock| lock.permissions().readonly())
        };
        while !self.file(number, CANCEL).exists() && !is_marked() {
            tokio::time::sleep(CANCEL_CHECK).await;
        }
    }

    pub fn file(&self, number: u64, name: &str) -> PathBuf {
        self.ledger.file(number, name)
    }

    pub fn read(&self, number: u64) -> Result<Option<Record>> {
        let Some(mut record) = self.ledger.read(number)? else {
            return Ok(None);
        };
        if !record.job.status.is_active() {
            return Ok(Some(record));
        }
        if files::is_locked(&self.file(number, LOCK))? {
            record.job.task = match &record.events_file {
                // If they cannot be read, the job's end will say so.
                Some(file) => Events::read(file).ok().flatten().and_then(|events| events.task()),
                None => output::current_task(&self.tail(number, 8 * 1024)),
            };
            return Ok(Some(record));
        }
        // It may have ended properly between the two looks.
        let mut record = self.ledger.read(number)?.unwrap_or(record);
        if record.job.status.is_active() {
            record.interrupt();
            self.ledger.save(&record)?;
        }
        Ok(Some(record))
    }

    pub fn require(&self, number: u64) -> Result<Record> {
        self.read(number)?.ok_or_else(|| JobFolders::<Record>::missing(number))
    }

    pub fn jobs(&self, numbers: impl IntoIterator<Item = u64>) -> Result<Vec<Job>> {
        numbers
            .into_iter()
            .filter_map(|number| self.read(number).transpose())
            .map(|record| Ok(record?.job))
            .collect()
    }

    /// The end of the output, without its colours.
    pub fn tail(&self, number: u64, bytes: u64) -> String {
        let mut end = Vec::new();
        let read = File::open(self.file(number, OUTPUT)).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
            file.take(bytes).read_to_end(&mut end)
        });
        read.map(|_| output::plain(&String::from_utf8_lossy(&end)))
            .unwrap_or_default()
    }
}
