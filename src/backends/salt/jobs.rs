//! Stores hostgate's record of each state run, and changes it safely when several processes follow the same run.

use std::fs::File;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Salt;
use crate::backends::StateFiles;
use crate::backends::job_folders::{JobFolders, JobRecord, LOCK};
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, HostSummary, Job, JobInputs, JobStatus};
use crate::domain::text::printable;
use crate::secrets::masking::mask;

/// A file in the job's folder, which the process that launched the job keeps locked.
const LAUNCHER_LOCK: &str = "launcher.lock";

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub job: Job,
    pub marker: Marker,
    pub inputs: JobInputs,
    /// The URL of the salt-api that the job went through.
    pub master: String,
    /// hostgate chooses the jid and saves it before publishing, so that the job can be followed if the reply is lost.
    pub jid: String,
    pub summary: Option<HostSummary>,
    /// Salt certainly never received the job.
    pub unsent: bool,
    /// The jid of another state run on the minion. While this is set, ours is not published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

impl JobRecord for Record {
    const BACKEND: Backend = Backend::Salt;
    const FOLDER: &str = "salt-jobs";

    fn job(&self) -> &Job {
        &self.job
    }

    fn set_number(&mut self, number: u64) {
        self.job.id.number = number;
    }

    fn was_launched_by(&self, marker: &Marker) -> bool {
        self.marker == *marker && !self.unsent
    }
}

impl Record {
    pub fn number(&self) -> u64 {
        self.job.id.number
    }

    pub fn minion(&self) -> &str {
        &self.job.limit
    }

    pub fn is_at_same_step_as(&self, other: &Self) -> bool {
        self.job.status == other.job.status && self.jid == other.jid && self.waits_for == other.waits_for
    }

    /// The first line of the job's output.
    fn heading(&self) -> String {
        format!(
            "{} on {} (Salt job {})\n",
            self.job.name,
            printable(self.minion()),
            self.jid
        )
    }
}

/// Makes a jid, which is the time in Salt's own form. It is never the same twice.
pub fn new_jid() -> String {
    static NEXT_MICROSECOND: AtomicI64 = AtomicI64::new(0);

    NEXT_MICROSECOND.fetch_max(Timestamp::now().as_microsecond(), Ordering::Relaxed);
    let microsecond = NEXT_MICROSECOND.fetch_add(1, Ordering::Relaxed);

    let time = Timestamp::from_microsecond(microsecond).unwrap_or_default();
    time.strftime("%Y%m%d%H%M%S%6f").to_string()
}

/// Shows other processes that the one that launched a job still has it. Dropping this tells them that it has not.
pub struct Ownership {
    number: u64,
    files: StateFiles,
    _lock: Option<File>,
}

impl Drop for Ownership {
    fn drop(&mut self) {
        let number = self.number;
        if let Some(store) = self.files.store() {
            // If this fails, the end of the lease says the same.
            drop(store.start_write(move |db| db.disown_job(Record::FOLDER, number)));
        }
    }
}

/// Waits until no other process is changing the job's record, and locks it.
fn lock_record(job_folders: &JobFolders<Record>, number: u64) -> Result<Option<File>> {
    job_folders.files.lock(&Record::file(number, LOCK))
}

impl Salt {
    pub(super) async fn read_jobs<T: Send + 'static>(
        &self,
        work: impl FnOnce(&JobFolders<Record>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.files.read(move |files| work(&JobFolders::among(files))).await
    }

    async fn write_jobs<T: Send + 'static>(
        &self,
        work: impl FnOnce(&JobFolders<Record>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.files.write(move |files| work(&JobFolders::among(files))).await
    }

    pub(super) async fn require_job(&self, number: u64) -> Result<Record> {
        let record = self.read_jobs(move |job_folders| job_folders.read(number)).await?;
        record.ok_or_else(|| JobFolders::<Record>::missing(number))
    }

    /// Gives the record its number.
    pub(super) async fn create_job(&self, mut record: Record) -> Result<(Record, Ownership)> {
        let lease = self.files.lease()?;
        let create = move |job_folders: &JobFolders<Record>| {
            let _record_lock = job_folders.create(&mut record, lease.as_ref())?;
            job_folders.replace_output(record.number(), &record.heading())?;

            let lock = job_folders.files.lock(&Record::file(record.number(), LAUNCHER_LOCK))?;
            Ok((record, lock))
        };

        let (record, lock) = self.write_jobs(create).await?;
        let ownership = Ownership {
            number: record.number(),
            files: self.files.clone(),
            _lock: lock,
        };
        Ok((record, ownership))
    }

    pub(super) async fn is_launcher_alive(&self, number: u64) -> Result<bool> {
        self.read_jobs(move |job_folders| {
            // The launcher takes its own lock before it releases this one.
            let _record_lock = lock_record(job_folders, number)?;
            job_folders.has_owner(number, LAUNCHER_LOCK)
        })
        .await
    }

    /// Saves `new` and its `output`, unless the record has changed since `seen` was read. Returns the saved record.
    pub(super) async fn save_if_unchanged(&self, seen: &Record, new: Record, output: String) -> Result<Record> {
        let number = seen.number();
        let seen = seen.clone();
        self.watches.lock().remove(&number);

        self.write_jobs(move |job_folders| {
            let _record_lock = lock_record(job_folders, number)?;
            if let Some(saved) = job_folders.read(number)?
                && !saved.is_at_same_step_as(&seen)
            {
                return Ok(saved);
            }

            job_folders.replace_output(number, &(new.heading() + &mask(&output)))?;
            job_folders.save(&new)?;
            Ok(new)
        })
        .await
    }

    /// Ends a job that has no result from the minion. `why` is both its reason and its output.
    pub(super) async fn end_job(&self, record: Record, status: JobStatus, why: String) -> Result<Record> {
        let output = format!("{why}\n");
        let mut ended = record.clone();
        ended.job.task = None;
        ended.job.end(status, Some(why), Timestamp::now());

        let saved = self.save_if_unchanged(&record, ended, output).await?;
        self.forget_if_ended(&saved);
        Ok(saved)
    }

    /// Drops what this process keeps in memory about a job that has ended.
    pub(super) fn forget_if_ended(&self, record: &Record) {
        if !record.job.status.is_active() {
            self.watches.lock().remove(&record.number());
            self.own_runs.lock().remove(&record.number());
        }
    }
}
