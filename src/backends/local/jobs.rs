//! The files of local jobs: a numbered folder for each, with its record, its output and a lock.
//!
//! The process that runs a job holds its lock. A running job whose lock is free has lost that process.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{entries, read_json, write_json};
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, Job, JobId, JobInputs, JobStatus};
use crate::domain::{Problem, Result, output};

pub const OUTPUT: &str = "output.log";
pub const CANCEL: &str = "cancel";
const CANCEL_CHECK: Duration = Duration::from_millis(200);
const RECORD: &str = "job.json";
const LOCK: &str = "lock";
pub const INTERRUPTED: &str = "interrupted: hostgate stopped while it ran; check the machine, then relaunch";
pub const STACK_KIND: &str = "stack";
const STACK_INTERRUPTED: &str = "interrupted: hostgate stopped while it ran; `hostgate stack plan` shows what is left";

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub job: Job,
    pub marker: Marker,
    pub inputs: JobInputs,
    pub interrupted: bool,
}

impl Record {
    pub fn end(&mut self, status: JobStatus, reason: Option<String>) {
        (self.job.status, self.job.reason, self.job.finished_at) = (status, reason, Some(Timestamp::now()));
    }

    pub fn interrupt(&mut self) {
        let why = if self.job.kind == STACK_KIND { STACK_INTERRUPTED } else { INTERRUPTED };
        self.end(JobStatus::Failed, Some(why.into()));
        self.interrupted = true;
    }
}

/// A job that starts now, and has no number yet.
pub fn starting(name: String, kind: &str) -> Job {
    let now = Timestamp::now();
    Job {
        id: JobId { backend: Backend::Local, number: 0 },
        name,
        kind: kind.into(),
        status: JobStatus::Running,
        limit: String::new(),
        inventory: None,
        started_by: None,
        created_at: now,
        started_at: Some(now),
        finished_at: None,
        reason: None,
        task: None,
    }
}

#[derive(Clone)]
pub struct JobFiles(PathBuf);

impl JobFiles {
    pub fn in_state(state_dir: &Path) -> Self {
        Self(state_dir.join("jobs"))
    }

    /// Resolves once the job is asked to stop. The request is a file, so that any process can make it.
    pub async fn canceled(&self, number: u64) {
        while !self.file(number, CANCEL).exists() {
            tokio::time::sleep(CANCEL_CHECK).await;
        }
    }

    pub fn file(&self, number: u64, name: &str) -> PathBuf {
        self.0.join(number.to_string()).join(name)
    }

    /// Newest first.
    pub fn numbers(&self) -> Result<Vec<u64>> {
        let mut numbers: Vec<u64> = entries(&self.0)?.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable_by(|a, b| b.cmp(a));
        Ok(numbers)
    }

    /// Gives the job its number, and returns its lock. The folder appears whole and locked, or not at all.
    pub fn create(&self, record: &mut Record) -> Result<File> {
        let failed = |error| Problem::io("write in", &self.0, error);
        std::fs::create_dir_all(&self.0).map_err(failed)?;
        let draft = tempfile::tempdir_in(&self.0).map_err(failed)?;
        File::create(draft.path().join(OUTPUT)).map_err(failed)?;
        let lock = File::create(draft.path().join(LOCK)).map_err(failed)?;
        lock.lock().map_err(failed)?;
        write_json(&draft.path().join(RECORD), record)?;
        let mut number = self.numbers()?.first().map_or(1, |newest| newest + 1);
        while let Err(error) = std::fs::rename(draft.path(), self.0.join(number.to_string())) {
            if !self.file(number, RECORD).exists() {
                return Err(failed(error));
            }
            number += 1;
        }
        record.job.id.number = number;
        Ok(lock)
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        write_json(&self.file(record.job.id.number, RECORD), record)
    }

    fn stored(&self, number: u64) -> Result<Option<Record>> {
        let mut record: Option<Record> = read_json(&self.file(number, RECORD))?;
        record.iter_mut().for_each(|record| record.job.id.number = number);
        Ok(record)
    }

    pub fn read(&self, number: u64) -> Result<Option<Record>> {
        let Some(mut record) = self.stored(number)? else { return Ok(None) };
        if !record.job.status.is_active() {
            return Ok(Some(record));
        }
        // Shared, so that two readers do not take each other for the job's process.
        if File::open(self.file(number, LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err()) {
            record.job.task = output::current_task(&self.tail(number, 8 * 1024));
            return Ok(Some(record));
        }
        // It may have ended properly between the two looks.
        let mut record = self.stored(number)?.unwrap_or(record);
        if record.job.status.is_active() {
            record.interrupt();
            self.save(&record)?;
        }
        Ok(Some(record))
    }

    pub fn require(&self, number: u64) -> Result<Record> {
        self.read(number)?
            .ok_or_else(|| Problem::not_found(format!("there is no job local:{number}; see `hostgate jobs`")))
    }

    pub fn jobs(&self, numbers: impl IntoIterator<Item = u64>) -> Result<Vec<Job>> {
        numbers.into_iter().filter_map(|number| self.read(number).transpose()).map(|record| Ok(record?.job)).collect()
    }

    /// The end of the output, without its colours.
    pub fn tail(&self, number: u64, bytes: u64) -> String {
        let mut end = Vec::new();
        let read = File::open(self.file(number, OUTPUT)).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
            file.take(bytes).read_to_end(&mut end)
        });
        read.map(|_| output::plain(&String::from_utf8_lossy(&end))).unwrap_or_default()
    }

    /// The newest job always stays, so that its number is not given again.
    pub fn drop_before(&self, cutoff: Timestamp) -> Result<usize> {
        let mut dropped = 0;
        for number in self.numbers()?.into_iter().skip(1) {
            if self.read(number)?.is_some_and(|record| record.job.finished_at.is_some_and(|ended| ended < cutoff)) {
                let folder = self.0.join(number.to_string());
                std::fs::remove_dir_all(&folder).map_err(|error| Problem::io("remove", &folder, error))?;
                dropped += 1;
            }
        }
        Ok(dropped)
    }
}
