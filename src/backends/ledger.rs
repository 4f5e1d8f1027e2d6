//! Jobs that are recorded on this machine: a numbered folder for each, with its record, its output and a lock.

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
use crate::files::{self, entries, read_json, write_json};

pub const OUTPUT: &str = "output.log";
pub const LOCK: &str = "lock";
pub const RECENT_JOBS: usize = 50;
const RECORD: &str = "job.json";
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
pub struct Ledger<R>(PathBuf, PhantomData<R>);

impl<R: Entry> Ledger<R> {
    pub fn at(folder: PathBuf) -> Self {
        Self(folder, PhantomData)
    }

    pub fn file(&self, number: u64, name: &str) -> PathBuf {
        self.0.join(number.to_string()).join(name)
    }

    /// Newest first.
    fn numbers(&self) -> Result<Vec<u64>> {
        let mut numbers: Vec<u64> = entries(&self.0)?.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable_by(|a, b| b.cmp(a));
        Ok(numbers)
    }

    /// Up to `limit` numbers below `before`, newest first.
    pub fn numbers_before(&self, before: Option<u64>, limit: usize) -> Result<Vec<u64>> {
        let older = self.numbers()?.into_iter().filter(|number| before.is_none_or(|before| *number < before));
        Ok(older.take(limit).collect())
    }

    /// The numbers above `newest`, and those among `also`.
    pub fn numbers_after(&self, newest: u64, also: &[u64]) -> Vec<u64> {
        let newer = (newest + 1..).take_while(|number| self.file(*number, OUTPUT).exists());
        also.iter().copied().filter(|number| *number <= newest).chain(newer).collect()
    }

    /// Gives the job its number, and returns its lock. The folder appears whole and locked, or not at all.
    pub fn create(&self, record: &mut R) -> Result<File> {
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
        files::sync_folder(&self.0);
        record.set_number(number);
        Ok(lock)
    }

    pub fn save(&self, record: &R) -> Result<()> {
        write_json(&self.file(record.job().id.number, RECORD), record)
    }

    pub fn read(&self, number: u64) -> Result<Option<R>> {
        let mut record: Option<R> = read_json(&self.file(number, RECORD))?;
        // It was first saved before it had a number.
        record.iter_mut().for_each(|record| record.set_number(number));
        Ok(record)
    }

    pub fn missing(number: u64) -> Problem {
        Problem::not_found(format!("there is no job {}; see `hostgate jobs`", JobId { backend: R::BACKEND, number }))
    }

    /// The number of the job that this attempt launched at `since`.
    pub fn find(&self, marker: &Marker, since: Timestamp) -> Result<Option<u64>> {
        for number in self.numbers()? {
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

    /// The newest job always stays, so that its number is not given again.
    pub fn drop_before(&self, cutoff: Timestamp) -> Result<usize> {
        let mut dropped = 0;
        for number in self.numbers()?.into_iter().skip(1) {
            if self.read(number)?.and_then(|record| record.job().finished_at).is_some_and(|ended| ended < cutoff) {
                let folder = self.0.join(number.to_string());
                std::fs::remove_dir_all(&folder).map_err(|error| Problem::io("remove", &folder, error))?;
                dropped += 1;
            }
        }
        Ok(dropped)
    }
}
