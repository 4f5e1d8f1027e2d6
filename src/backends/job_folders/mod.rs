//! Jobs that are recorded on this machine: a numbered folder for each, with its record, its output and a lock.
//!
//! A folder with no record is no job. It only keeps its number, and all lower ones, from being given again.

mod index;

use std::fs::File;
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
pub trait Entry: Serialize + DeserializeOwned {
    const BACKEND: Backend;

    fn job(&self) -> &Job;
    fn set_number(&mut self, number: u64);
    fn was_launched_by(&self, marker: &Marker) -> bool;
}

#[derive(Clone)]
pub struct JobFolders<R>(PathBuf, PhantomData<R>);

impl<R: Entry> JobFolders<R> {
    pub fn at(folder: PathBuf) -> Self {
        Self(folder, PhantomData)
    }

    pub fn file(&self, number: u64, name: &str) -> PathBuf {
        self.0.join(number.to_string()).join(name)
    }

    /// If that cannot be told, it is taken to have one, so that reading it reports the fault.
    fn has_record(&self, number: u64) -> bool {
        self.file(number, JOB_RECORD).try_exists().unwrap_or(true)
    }

    /// Up to `limit` numbers below `before`, newest first.
    pub fn numbers_before(&self, before: Option<u64>, limit: usize) -> Result<Vec<u64>> {
        let numbers = index::numbers(&self.0)?;
        let older = numbers.within(1..=before.map_or(u64::MAX, |before| before.saturating_sub(1)));
        Ok(older
            .rev()
            .filter(|number| self.has_record(*number))
            .take(limit)
            .collect())
    }

    /// The numbers above `newest`, and those among `also`.
    pub fn numbers_after(&self, newest: u64, also: &[u64]) -> Vec<u64> {
        let next = newest.saturating_add(1);
        let newer = match index::numbers(&self.0) {
            Ok(numbers) => numbers.within(next..=u64::MAX).collect(),
            // Reading this one meets the same fault, and reports it.
            Err(_) => vec![next],
        };
        also.iter()
            .copied()
            .filter(|number| *number <= newest)
            .chain(newer)
            .collect()
    }

    /// Gives the job its number, and returns its lock. The folder appears whole and locked, or not at all.
    pub fn create(&self, record: &mut R) -> Result<File> {
        let failed = |error| Problem::io("write in", &self.0, error);
        std::fs::create_dir_all(&self.0).map_err(failed)?;
        let draft = index::change(&self.0, |_| DraftFolder::new_in(&self.0).map_err(failed))?;
        File::create(draft.path().join(OUTPUT)).map_err(failed)?;
        write_json(&draft.path().join(JOB_RECORD), record)?;

        let number = index::change(&self.0, |numbers| {
            loop {
                let number = numbers.highest().checked_add(1).ok_or_else(|| {
                    Problem::refused(format!(
                        "{} has run out of job numbers; remove its highest",
                        self.0.display()
                    ))
                })?;
                numbers.push(number);
                match std::fs::rename(draft.path(), self.0.join(number.to_string())) {
                    Ok(()) => return Ok(number),
                    // A process that could not use the index took it.
                    Err(_) if self.file(number, JOB_RECORD).exists() => {}
                    Err(error) => return Err(failed(error)),
                }
            }
        })?;

        files::sync_folder(&self.0);
        record.set_number(number);
        Ok(draft.into_lock())
    }

    pub fn save(&self, record: &R) -> Result<()> {
        write_json(&self.file(record.job().id.number, JOB_RECORD), record)
    }

    pub fn read(&self, number: u64) -> Result<Option<R>> {
        let mut record: Option<R> = read_json(&self.file(number, JOB_RECORD))?;
        // It was first saved before it had a number.
        record.iter_mut().for_each(|record| record.set_number(number));
        Ok(record)
    }

    pub fn missing(number: u64) -> Problem {
        Problem::not_found(format!(
            "there is no job {}; see `hostgate jobs`",
            JobId {
                backend: R::BACKEND,
                number
            }
        ))
    }

    /// The number of the job that this attempt launched at `since`.
    pub fn find(&self, marker: &Marker, since: Timestamp) -> Result<Option<u64>> {
        for number in index::numbers(&self.0)?.within(1..=u64::MAX).rev() {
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
        let folder = self.0.join(number.to_string());
        index::change(&self.0, |numbers| {
            numbers.remove(number);
            match std::fs::remove_dir_all(&folder) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
                removed => removed.map_err(|error| Problem::io("remove", &folder, error)),
            }
        })
    }

    /// The newest job always stays, so that its number is not given again. One that cannot be read spares no other.
    pub fn drop_before(&self, cutoff: Timestamp) -> Result<usize> {
        let numbers = index::numbers(&self.0)?;
        let mut dropped = 0;
        let mut first_fault = None;
        for number in numbers.within(1..=numbers.highest().saturating_sub(1)) {
            let removed = match self.read(number).as_ref().map(|record| record.as_ref().map(R::job)) {
                // The rest began later still. A job that is dated in the future says nothing about them.
                Ok(Some(job)) if (cutoff..=Timestamp::now()).contains(&job.created_at) => break,
                Ok(Some(job)) if job.finished_at.is_none_or(|ended| ended >= cutoff) => continue,
                Ok(_) => self.remove(number),
                Err(problem) => Err(problem.clone()),
            };
            match removed {
                Ok(()) => dropped += 1,
                Err(problem) => first_fault = first_fault.or(Some(problem)),
            }
        }
        first_fault.map_or(Ok(dropped), Err)
    }
}
