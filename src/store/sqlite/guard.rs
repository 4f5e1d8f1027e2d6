//! Keeps a restore and the store's users apart: the users share a lock that a restore needs for itself.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::open::connect_alone;
use crate::domain::{Problem, Result};
use crate::files;

/// How long a migration or a restore waits for short commands to end.
const WAIT_TO_BE_ALONE: Duration = Duration::from_secs(3);

fn lock_path(store: &Path) -> PathBuf {
    store.with_file_name("store.lock")
}

/// `None` if another process is in the way.
fn try_to_lock(store: &Path, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<File>> {
    let path = lock_path(store);
    let file = files::open_lock(&path)?;

    match lock(&file) {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(Problem::io("lock", &path, error)),
    }
}

/// The lock to hold for as long as the store is open.
pub fn share(store: &Path) -> Result<File> {
    try_to_lock(store, File::try_lock_shared)?
        .ok_or_else(|| Problem::unavailable("a restore is replacing the store; try again once it has ended"))
}

/// For a backup, which root may run: a lock file that root made would shut the service's own user out.
pub fn share_if_present(store: &Path) -> Result<Option<File>> {
    if !lock_path(store).exists() {
        return Ok(None);
    }
    share(store).map(Some)
}

/// The lock to hold for as long as the store is being replaced.
pub fn exclude_others(store: &Path) -> Result<File> {
    let try_once = || match try_to_lock(store, File::try_lock)? {
        // Version 0.1.0 uses the store without taking this lock.
        Some(lock) if !is_in_use(store)? => Ok(Some(lock)),
        _ => Ok(None),
    };

    wait_to_be_alone(try_once)?.ok_or_else(|| {
        Problem::refused(
            "the store is in use by another running process, such as a console, `approve --wait`, `provision`, \
             `stack` or `backup`; stop it first, or let it end",
        )
    })
}

/// Whether another process has the store open. This works on a damaged store too.
fn is_in_use(store: &Path) -> Result<bool> {
    if !store.exists() {
        return files::state::has_live_process(files::folder_of(store));
    }
    Ok(connect_alone(store)?.is_none())
}

/// Calls `try_once` until it gives a value, or until other processes have had their time to end.
pub(super) fn wait_to_be_alone<T>(mut try_once: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let started = Instant::now();
    loop {
        let outcome = try_once()?;
        if outcome.is_some() || started.elapsed() >= WAIT_TO_BE_ALONE {
            return Ok(outcome);
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(5..60)));
    }
}
