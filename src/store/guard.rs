//! Keeping a restore and the store's users apart: they share a lock that a restore needs for itself.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::schema::{is_in_use, wait_to_be_alone};
use crate::domain::{Problem, Result};
use crate::files::open_lock;

fn lock_path(store: &Path) -> PathBuf {
    store.with_file_name("store.lock")
}

/// None if another process is in the way.
fn try_to_lock(store: &Path, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<File>> {
    let path = lock_path(store);
    let file = open_lock(&path)?;
    match lock(&file) {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(Problem::io("lock", &path, error)),
    }
}

/// To be held for as long as the store is open.
pub fn share(store: &Path) -> Result<File> {
    try_to_lock(store, File::try_lock_shared)?
        .ok_or_else(|| Problem::unavailable("a restore is replacing the store; try again once it has ended"))
}

/// For a backup, which root may run: a lock file that it made would shut the service's own user out.
pub fn share_if_present(store: &Path) -> Result<Option<File>> {
    lock_path(store).exists().then(|| share(store)).transpose()
}

/// To be held for as long as the store is being replaced.
pub fn exclude_others(store: &Path) -> Result<File> {
    let attempt = || match try_to_lock(store, File::try_lock)? {
        // Version 0.1.0 does not take this lock.
        Some(lock) if !is_in_use(store)? => Ok(Some(lock)),
        _ => Ok(None),
    };
    wait_to_be_alone(attempt)?.ok_or_else(|| {
        Problem::refused(
            "the store is in use by another running process, such as a console, `approve --wait`, `provision`, \
             `stack` or `backup`; stop it first, or let it end",
        )
    })
}
