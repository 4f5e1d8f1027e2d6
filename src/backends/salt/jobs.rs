//! Stores hostgate's record of each state run, and changes it safely when several processes follow the same run.

use std::fs::File;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Salt;
use crate::backends::job_folders::{JobFolders, JobRecord, LOCK, OUTPUT};
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, HostSummary, Job, JobInputs, JobStatus};
use crate::domain::text::printable;
use crate::domain::{Problem, Result};
use crate::files::{self, blocking};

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

/// Waits until no other process is changing the job's record, and locks it.
fn lock_record(job_folders: &JobFolders<Record>, number: u64) -> Result<File> {
    let path = job_folders.file(number, LOCK);
    let failed = |error| Problem::io("lock", &path, error);

    let file = File::open(&path).map_err(failed)?;
    file.lock().map_err(failed)?;
    Ok(file)
}

fn take_launcher_lock(job_folders: &JobFolders<Record>, number: u64) -> Result<File> {
    let path = job_folders.file(number, LAUNCHER_LOCK);
    let failed = |error| Problem::io("lock", &path, error);

    let file = File::create(&path).map_err(failed)?;
    file.lock().map_err(failed)?;
    Ok(file)
}

impl Salt {
    /// Runs file work off the async threads.
    pub(super) async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&JobFolders<Record>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job_folders = self.job_folders.clone();
        blocking(move || work(&job_folders)).await
    }

    pub(super) async fn require_job(&self, number: u64) -> Result<Record> {
        let record = self.on_disk(move |job_folders| job_folders.read(number)).await?;
        record.ok_or_else(|| JobFolders::<Record>::missing(number))
    }

    /// Gives the record its number. The lock that comes with it shows other processes that this one is still alive.
    pub(super) async fn create_job(&self, mut record: Record) -> Result<(Record, File)> {
        self.on_disk(move |job_folders| {
            let _record_lock = job_folders.create(&mut record)?;
            files::replace(&job_folders.file(record.number(), OUTPUT), record.heading().as_bytes())?;

            let launcher_lock = take_launcher_lock(job_folders, record.number())?;
            Ok((record, launcher_lock))
        })
        .await
    }

    pub(super) async fn is_launcher_alive(&self, number: u64) -> Result<bool> {
        self.on_disk(move |job_folders| {
            // The launcher takes its own lock before it releases this one.
            let _record_lock = lock_record(job_folders, number)?;
            files::is_locked(&job_folders.file(number, LAUNCHER_LOCK))
        })
        .await
    }

    /// Saves `new` and its `output`, unless the record has changed since `seen` was read. Returns the record on disk.
    pub(super) async fn save_if_unchanged(&self, seen: &Record, new: Record, output: String) -> Result<Record> {
        let number = seen.number();
        let seen = seen.clone();
        self.watches.lock().remove(&number);

        self.on_disk(move |job_folders| {
            let _record_lock = lock_record(job_folders, number)?;
            if let Some(saved) = job_folders.read(number)?
                && !saved.is_at_same_step_as(&seen)
            {
                return Ok(saved);
            }

            let output = new.heading() + &output;
            files::replace(&job_folders.file(number, OUTPUT), output.as_bytes())?;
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
