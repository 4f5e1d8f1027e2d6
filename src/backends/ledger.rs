//! Jobs that are recorded on this machine: a numbered folder for each, with its record, its output and a lock.

use std::fs::File;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::{Problem, Result};

pub const OUTPUT: &str = "output.log";
pub const LOCK: &str = "lock";
const RECORD: &str = "job.json";

#[derive(Clone)]
pub struct Ledger(PathBuf);

impl Ledger {
    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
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

    /// Gives the new job's number and its lock. The folder appears whole and locked, or not at all.
    pub fn create(&self, record: &impl Serialize) -> Result<(u64, File)> {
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
        Ok((number, lock))
    }

    pub fn save(&self, number: u64, record: &impl Serialize) -> Result<()> {
        write_json(&self.file(number, RECORD), record)
    }

    /// The record as it was saved, which may be before it had its number.
    pub fn read<R: DeserializeOwned>(&self, number: u64) -> Result<Option<R>> {
        read_json(&self.file(number, RECORD))
    }

    /// The newest job always stays, so that its number is not given again.
    pub fn drop_before(&self, cutoff: Timestamp, end_of: impl Fn(u64) -> Result<Option<Timestamp>>) -> Result<usize> {
        let mut dropped = 0;
        for number in self.numbers()?.into_iter().skip(1) {
            if end_of(number)?.is_some_and(|ended| ended < cutoff) {
                let folder = self.0.join(number.to_string());
                std::fs::remove_dir_all(&folder).map_err(|error| Problem::io("remove", &folder, error))?;
                dropped += 1;
            }
        }
        Ok(dropped)
    }
}

/// Runs file work off the async threads.
pub async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Problem::unavailable(format!("work on a job's files was cut short: {error}")))?
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(value).map_err(|error| Problem::io("write", path, error))?;
    crate::config::file::replace(path, &json)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match std::fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes).map(Some).map_err(|error| Problem::io("read", path, error)),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::io("read", path, error)),
    }
}

/// The names in a folder. One that is not there yet holds none.
pub fn entries(folder: &Path) -> Result<Vec<String>> {
    match std::fs::read_dir(folder) {
        Ok(entries) => Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect()),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Problem::io("list", folder, error)),
    }
}
