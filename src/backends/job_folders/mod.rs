//! Stores local and Salt jobs: each has a numbered folder with its record and its output.
//!
//! A folder with no record is not a job. It only keeps its number, and all lower ones, from being used again.

mod disk;
mod index;

use std::fs::File;
use std::marker::PhantomData;
use std::ops::{ControlFlow, RangeInclusive};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Files, OutputFile, StateFiles};
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, Job, JobId};
use crate::domain::time::earlier;
use crate::domain::{Problem, Result};
use crate::files;
use crate::files::state::{JOB_OUTPUT, JOB_RECORD};
use crate::store::{JobOrder, Lease};

pub const LOCK: &str = files::FOLDER_LOCK;
pub const RECENT_JOBS: usize = 50;
/// How far the clock may have been set back between a launch and the search for it.
const CLOCK_SLACK: Duration = Duration::from_secs(3600);
/// Keeps each write short.
const MOST_DROPPED_AT_ONCE: usize = 50;

/// A backend's record of one job.
pub trait JobRecord: Serialize + DeserializeOwned + 'static {
    const BACKEND: Backend;
    /// The one of `JOB_FOLDERS` that is its backend's.
    const FOLDER: &str;

    fn job(&self) -> &Job;
    fn set_number(&mut self, number: u64);
    fn was_launched_by(&self, marker: &Marker) -> bool;

    /// The name of a file in a job's folder.
    fn file(number: u64, name: &str) -> String {
        format!("{}/{number}/{name}", Self::FOLDER)
    }

    fn output(files: &StateFiles, number: u64) -> OutputFile {
        OutputFile::among(files, Self::file(number, JOB_OUTPUT))
    }
}

pub struct JobFolders<'a, R> {
    pub files: Files<'a>,
    record_type: PhantomData<R>,
}

impl<'a, R: JobRecord> JobFolders<'a, R> {
    pub fn among(files: Files<'a>) -> Self {
        Self {
            files,
            record_type: PhantomData,
        }
    }

    fn for_each_number(
        &self,
        range: RangeInclusive<u64>,
        order: JobOrder,
        mut visit: impl FnMut(u64) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let root = match self.files {
            Files::OnDisk(root) => root.join(R::FOLDER),
            Files::InStore(db) => return db.for_each_job_number(R::FOLDER, range, order, visit),
        };

        let numbers = index::numbers(&root)?;
        let mut in_range = numbers.within(range);
        let mut next = || match order {
            JobOrder::OldestFirst => in_range.next(),
            JobOrder::NewestFirst => in_range.next_back(),
        };
        while let Some(number) = next()
            && visit(number)?.is_continue()
        {}
        Ok(())
    }

    fn highest_number(&self) -> Result<u64> {
        match self.files {
            Files::OnDisk(root) => Ok(index::numbers(&root.join(R::FOLDER))?.highest()),
            Files::InStore(db) => db.highest_job_number(R::FOLDER),
        }
    }

    /// Up to `limit` numbers below `before`, newest first.
    pub fn numbers_before(&self, before: Option<u64>, limit: usize) -> Result<Vec<u64>> {
        let highest = before.map_or(u64::MAX, |before| before.saturating_sub(1));
        let mut found = Vec::new();

        self.for_each_number(1..=highest, JobOrder::NewestFirst, |number| {
            if found.len() == limit {
                return Ok(ControlFlow::Break(()));
            }
            // If that cannot be checked, reading the record reports the error.
            if self.files.exists(&R::file(number, JOB_RECORD)).unwrap_or(true) {
                found.push(number);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(found)
    }

    /// The numbers above `newest`, and those among `also`.
    pub fn numbers_after(&self, newest: u64, also: &[u64]) -> Result<Vec<u64>> {
        let mut wanted: Vec<u64> = also.iter().copied().filter(|number| *number <= newest).collect();

        self.for_each_number(newest.saturating_add(1)..=u64::MAX, JobOrder::OldestFirst, |number| {
            wanted.push(number);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(wanted)
    }

    /// Gives the job its number. On disk it belongs to whoever holds the lock that is returned, and in the store to
    /// `lease`.
    pub fn create(&self, record: &mut R, lease: Option<&Lease>) -> Result<Option<File>> {
        let db = match self.files {
            Files::InStore(db) => db,
            Files::OnDisk(root) => {
                let (number, lock) = disk::create(&root.join(R::FOLDER), record)?;
                record.set_number(number);
                return Ok(Some(lock));
            }
        };

        let number = db.add_job(R::FOLDER, lease)?;
        record.set_number(number);
        self.replace_output(number, "")?;
        self.save(record).map(|()| None)
    }

    /// Whether the process that started the job still has it. On disk, that process holds the file `lock`.
    pub fn has_owner(&self, number: u64, lock: &str) -> Result<bool> {
        match self.files {
            Files::OnDisk(root) => files::is_locked(&root.join(R::file(number, lock))),
            Files::InStore(db) => db.job_has_owner(R::FOLDER, number),
        }
    }

    pub fn save(&self, record: &R) -> Result<()> {
        self.files
            .write_json(&R::file(record.job().id.number, JOB_RECORD), record)
    }

    pub fn replace_output(&self, number: u64, text: &str) -> Result<()> {
        self.files.replace(&R::file(number, JOB_OUTPUT), text.as_bytes())
    }

    pub fn read(&self, number: u64) -> Result<Option<R>> {
        let Some(mut record) = self.files.read_json::<R>(&R::file(number, JOB_RECORD))? else {
            return Ok(None);
        };

        // On disk, a record is first saved before it has a number.
        record.set_number(number);
        Ok(Some(record))
    }

    pub fn missing(number: u64) -> Problem {
        let id = JobId {
            backend: R::BACKEND,
            number,
        };
        Problem::not_found(format!("there is no job {id}; see `hostgate jobs`"))
    }

    /// The number of the job that the attempt with this marker launched at `since`.
    pub fn find(&self, marker: &Marker, since: Timestamp) -> Result<Option<u64>> {
        let mut found = None;
        self.for_each_number(1..=u64::MAX, JobOrder::NewestFirst, |number| {
            let Some(record) = self.read(number)? else {
                return Ok(ControlFlow::Continue(()));
            };

            found = record.was_launched_by(marker).then_some(number);
            if found.is_some() || record.job().created_at < earlier(since, CLOCK_SLACK) {
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(found)
    }

    fn remove(&self, number: u64) -> Result<()> {
        match self.files {
            Files::OnDisk(root) => disk::remove(&root.join(R::FOLDER), number),
            Files::InStore(db) => db.drop_job(R::FOLDER, number),
        }
    }

    /// The jobs that ended before `cutoff`, each with its number or with why it cannot be read.
    ///
    /// The newest job is never among them, so that its number is not used again.
    fn ended_before(&self, cutoff: Timestamp) -> Result<Vec<Result<u64>>> {
        let mut ended = Vec::new();
        let older = 1..=self.highest_number()?.saturating_sub(1);

        self.for_each_number(older, JobOrder::OldestFirst, |number| {
            let record = self.read(number);
            if let Ok(Some(record)) = &record {
                let job = record.job();
                // The remaining jobs began later still. A job that is dated in the future proves nothing about them.
                if (cutoff..=Timestamp::now()).contains(&job.created_at) {
                    return Ok(ControlFlow::Break(()));
                }
                if job.finished_at.is_none_or(|ended| ended >= cutoff) {
                    return Ok(ControlFlow::Continue(()));
                }
            }
            ended.push(record.map(|_| number));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(ended)
    }
}

/// Deletes the jobs that ended before `cutoff`, and returns how many. An error with one job does not stop the rest.
pub async fn drop_before<R: JobRecord>(files: &StateFiles, cutoff: Timestamp) -> Result<usize> {
    let ended = files
        .read(move |files| JobFolders::<R>::among(files).ended_before(cutoff))
        .await?;

    let mut first_failure = Ok(());
    for some in ended.chunks(MOST_DROPPED_AT_ONCE).map(<[_]>::to_vec) {
        let remove = move |files: Files| {
            let folders = JobFolders::<R>::among(files);
            let results = some.into_iter().map(|number| folders.remove(number?));
            Ok(Vec::from_iter(results))
        };
        let results = files.write(remove).await?;
        first_failure = first_failure.and(results.into_iter().collect());
    }
    first_failure.map(|()| ended.len())
}
