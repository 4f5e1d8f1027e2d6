//! Tells whether a process holds a file lock. The operating system frees a lock however its process ends.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;

use super::renaming::is_being_renamed;
use crate::domain::{Problem, Result};

/// The file inside a folder that the folder's owner keeps locked.
pub const FOLDER_LOCK: &str = "lock";

/// Whether some process holds the exclusive lock on `path`.
///
/// Only a missing file or a free lock gives false. Any other failure, such as running out of file descriptors, says
/// nothing about the holder, and is an error.
pub fn is_locked(path: &Path) -> Result<bool> {
    let file = match File::open(path) {
        Ok(file) => file,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(false),
        Err(error) => return Err(Problem::io("open", path, error)),
    };

    // Shared, so that two processes that are only looking do not take each other for the holder.
    match file.try_lock_shared() {
        Ok(()) => Ok(is_being_renamed(&file)),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(Problem::io("check the lock on", path, error)),
    }
}

/// Opens a file that is there to be locked, and makes it if it is missing.
pub fn open_lock(path: &Path) -> Result<File> {
    // Windows does not lock a file that is open only for appending.
    File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(path)
        .map_err(|error| Problem::io("open", path, error))
}
