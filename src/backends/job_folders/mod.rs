//! Stores local and Salt jobs on this machine: each has a numbered folder with its record, its output and a lock.
//!
//! A folder with no record is not a job. It only keeps its number, and all lower ones, from being used again.

mod index;

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, Job, JobId};
use crate::domain::time::earlier;
use crate::domain::{Problem, Result};
use crate::files::state::JOB_RECORD;
use crate::files::{self, DraftFolder, read_json, write_json};

pub const OUTPUT: &str = "output.log";
pub const LOCK: &str = files::FOLDER_LOCK;
pub const RECENT_JOBS: usize = 50;
/// How far the clock may have been set back between a launch and the search for it.
const CLOCK_SLACK: Duration = Duration::from_secs(3600);

/// A backend's record of one job.
pub trait JobRecord: Serialize + DeserializeOwned {
    const BACKEND: Backend;

    fn job(&self) -> &Job;
    fn set_number(&mut self, number: u64);
    fn was_launched_by(&self, marker: &Marker) -> bool;
}

#[derive(Clone)]
pub struct JobFolders<R> {
    root: PathBuf,
    record_type: PhantomData<R>,
}

impl<R: JobRecord> JobFolders<R> {
    pub fn at(root: PathBuf) -> Self {
        Self {
            root,
            record_type: PhantomData,
        }
    }

    fn folder(&self, number: u64) -> PathBuf {
        self.root.join(number.to_string())
    }

    pub fn file(&self, number: u64, name: &str) -> PathBuf {
        self.folder(number).join(name)
    }

    /// If that cannot be checked, the answer is yes, so that reading the record reports the error.
    fn has_record(&self, number: u64) -> bool {
        self.file(number, JOB_RECORD).try_exists().unwrap_or(true)
    }

    /// Up to `limit` numbers below `before`, newest first.
    pub fn numbers_before(&self, before: Option<u64>, limit: usize) -> Result<Vec<u64>> {
        let highest = before.map_or(u64::MAX, |before| before.saturating_sub(1));
        let numbers = index::numbers(&self.root)?;

        let newest_first = numbers.within(1..=highest).rev();
        Ok(newest_first
            .filter(|number| self.has_record(*number))
            .take(limit)
            .collect())
    }

    /// The numbers above `newest`, and those among `also`.
    pub fn numbers_after(&self, newest: u64, also: &[u64]) -> Vec<u64> {
        let mut wanted: Vec<u64> = also.iter().copied().filter(|number| *number <= newest).collect();

        let next = newest.saturating_add(1);
        match index::numbers(&self.root) {
            Ok(numbers) => wanted.extend(numbers.within(next..=u64::MAX)),
            // Reading this job meets the same error, and reports it.
            Err(_) => wanted.push(next),
        }
        wanted
    }

    /// Gives the job its number, and returns its lock. The folder appears complete and locked, or not at all.
    pub fn create(&self, record: &mut R) -> Result<File> {
        let failed = |error| self.cannot_write(error);
        std::fs::create_dir_all(&self.root).map_err(failed)?;

        let draft = index::change(&self.root, |_| DraftFolder::new_in(&self.root).map_err(failed))?;
        File::create(draft.path().join(OUTPUT)).map_err(failed)?;
        write_json(&draft.path().join(JOB_RECORD), record)?;

        let number = index::change(&self.root, |numbers| self.rename_to_next_number(&draft, numbers))?;
        files::sync_folder(&self.root);

        record.set_number(number);
        Ok(draft.into_lock())
    }

    fn rename_to_next_number(&self, draft: &DraftFolder, numbers: &mut index::Numbers) -> Result<u64> {
        loop {
            let Some(number) = numbers.highest().checked_add(1) else {
                let root = self.root.display();
                return Err(Problem::refused(format!(
                    "{root} has run out of job numbers; remove the folder with the highest number"
                )));
            };
            numbers.push(number);

            match std::fs::rename(draft.path(), self.folder(number)) {
                Ok(()) => return Ok(number),
                // A process that could not use the index has taken this number.
                Err(_) if self.file(number, JOB_RECORD).exists() => {}
                Err(error) => return Err(self.cannot_write(error)),
            }
        }
    }

    fn cannot_write(&self, error: io::Error) -> Problem {
        Problem::io("write in", &self.root, error)
    }

    pub fn save(&self, record: &R) -> Result<()> {
        write_json(&self.file(record.job().id.number, JOB_RECORD), record)
    }

    pub fn read(&self, number: u64) -> Result<Option<R>> {
        let Some(mut record) = read_json::<R>(&self.file(number, JOB_RECORD))? else {
            return Ok(None);
        };

        // A record is first saved before it has a number.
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
        for number in index::numbers(&self.root)?.within(1..=u64::MAX).rev() {
            let Some(record) = self.read(number)? else { continue };
            if record.was_launched_by(marker) {
                return Ok(Some(number));
            }
            if record.job().created_at < earlier(since, CLOCK_SLACK) {
                break;
            }
        }
        Ok(None)
    }

    fn remove(&self, number: u64) -> Result<()> {
        let folder = self.folder(number);
        index::change(&self.root, |numbers| {
            numbers.remove(number);
            match std::fs::remove_dir_all(&folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.map_err(|error| Problem::io("remove", &folder, error)),
            }
        })
    }

    /// Deletes the jobs that ended before `cutoff`, and returns how many.
    ///
    /// The newest job always stays, so that its number is not used again. An error with one job does not stop the rest.
    pub fn drop_before(&self, cutoff: Timestamp) -> Result<usize> {
        let numbers = index::numbers(&self.root)?;
        let mut dropped = 0;
        let mut first_problem = None;

        for number in numbers.within(1..=numbers.highest().saturating_sub(1)) {
            let record = self.read(number);
            if let Ok(Some(record)) = &record {
                let job = record.job();
                // The remaining jobs began later still. A job that is dated in the future proves nothing about them.
                if (cutoff..=Timestamp::now()).contains(&job.created_at) {
                    break;
                }
                if job.finished_at.is_none_or(|ended| ended >= cutoff) {
                    continue;
                }
            }

            match record.and_then(|_| self.remove(number)) {
                Ok(()) => dropped += 1,
                Err(problem) => first_problem = first_problem.or(Some(problem)),
            }
        }

        match first_problem {
            Some(problem) => Err(problem),
            None => Ok(dropped),
        }
    }
}
