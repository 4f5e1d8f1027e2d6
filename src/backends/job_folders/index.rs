//! Records which job numbers are in use, so that the newest can be found without listing every job's folder.
//!
//! The index is a file beside the jobs' folder, and only a cache. It notes when that folder last changed, and is made
//! again from a listing if anything else has changed the folder since, or if it cannot be read.

use std::fs::{File, TryLockError};
use std::io::{self, BufReader, Seek, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use crate::domain::{Problem, Result};
use crate::files::state::job_numbers;

/// After this long, the index is done without. A process that was suspended while it held it must not block the others.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// A set of numbers, as ascending runs. Jobs are numbered in order and dropped in order, so there are few runs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Numbers(Vec<RangeInclusive<u64>>);

impl Numbers {
    pub fn highest(&self) -> u64 {
        self.0.last().map_or(0, |run| *run.end())
    }

    /// The numbers that are in `range`, lowest first.
    pub fn within(&self, range: RangeInclusive<u64>) -> impl DoubleEndedIterator<Item = u64> {
        self.0
            .iter()
            .flat_map(move |run| *run.start().max(range.start())..=*run.end().min(range.end()))
    }

    /// `number` must be above all the others.
    pub fn push(&mut self, number: u64) {
        match self.0.last_mut() {
            Some(run) if run.end().checked_add(1) == Some(number) => *run = *run.start()..=number,
            _ => self.0.push(number..=number),
        }
    }

    pub fn remove(&mut self, number: u64) {
        let Some(at) = self.0.iter().position(|run| run.contains(&number)) else {
            return;
        };

        let run = &self.0[at];
        let below = (*run.start() < number).then(|| *run.start()..=number - 1);
        let above = (*run.end() > number).then(|| number + 1..=*run.end());
        self.0.splice(at..=at, below.into_iter().chain(above));
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Index {
    folder_modified: SystemTime,
    numbers: Numbers,
}

impl Index {
    fn read(file: &File) -> Option<Self> {
        serde_json::from_reader(BufReader::new(file)).ok()
    }

    fn is_current(&self, folder: &Path, folder_modified: SystemTime) -> bool {
        // A folder's time is coarse, so it can miss a job that was added in the same instant as the one before.
        let next_job = folder.join(self.numbers.highest().saturating_add(1).to_string());
        self.folder_modified == folder_modified && next_job.try_exists().is_ok_and(|exists| !exists)
    }
}

fn open_locked(path: &Path) -> Option<File> {
    let file = File::options()
        .create(true)
        .truncate(false)
        .read(true)
        .write(true)
        .open(path)
        .ok()?;

    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Some(file),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(_) => return None,
        }
    }
}

/// Writes in place and without a sync, because a damaged index is simply rebuilt.
fn save(mut file: &File, index: &Index) -> io::Result<()> {
    let json = serde_json::to_vec(index)?;
    file.rewind()?;
    file.write_all(&json)?;
    file.set_len(json.len() as u64)
}

fn modified(folder: &Path) -> io::Result<SystemTime> {
    folder.metadata()?.modified()
}

fn list_numbers(folder: &Path) -> Result<Numbers> {
    let mut numbers = Numbers::default();
    for number in job_numbers(folder)? {
        numbers.push(number);
    }
    Ok(numbers)
}

/// The numbers of the jobs in `folder`.
pub fn numbers(folder: &Path) -> Result<Numbers> {
    with_index(folder, |index| Ok(index.numbers.clone()))
}

/// Lets `work` change `folder` while other processes wait. It must update the numbers for each job it adds or removes.
pub fn change<T>(folder: &Path, work: impl FnOnce(&mut Numbers) -> Result<T>) -> Result<T> {
    with_index(folder, |index| {
        let value = work(&mut index.numbers)?;
        index.folder_modified = modified(folder).unwrap_or(index.folder_modified);
        Ok(value)
    })
}

fn with_index<T>(folder: &Path, work: impl FnOnce(&mut Index) -> Result<T>) -> Result<T> {
    let file = if folder.is_dir() {
        open_locked(&folder.with_extension("index"))
    } else {
        None
    };
    let folder_modified = match modified(folder) {
        Ok(time) => time,
        Err(error) if error.kind() == io::ErrorKind::NotFound => SystemTime::UNIX_EPOCH,
        Err(error) => return Err(Problem::io("list", folder, error)),
    };

    let saved = file.as_ref().and_then(Index::read);
    let mut index = match &saved {
        Some(index) if index.is_current(folder, folder_modified) => index.clone(),
        _ => Index {
            folder_modified,
            numbers: list_numbers(folder)?,
        },
    };

    let value = work(&mut index)?;

    if let Some(file) = file
        && saved.as_ref() != Some(&index)
    {
        let _ = save(&file, &index);
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn runs_behave_as_a_set(
            added in prop::collection::btree_set(1..40u64, 0..40),
            removed in prop::collection::btree_set(1..40u64, 0..20),
            from in 0..45u64,
            to in 0..45u64,
        ) {
            let mut numbers = Numbers::default();
            added.iter().for_each(|number| numbers.push(*number));
            removed.iter().for_each(|number| numbers.remove(*number));

            let left: BTreeSet<u64> = &added - &removed;
            let wanted: Vec<u64> = left.iter().copied().filter(|number| (from..=to).contains(number)).collect();
            prop_assert_eq!(numbers.within(from..=to).collect::<Vec<_>>(), wanted);
            prop_assert_eq!(numbers.highest(), left.last().copied().unwrap_or_default());
        }
    }
}
