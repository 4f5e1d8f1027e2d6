//! Keeps a draft from looking abandoned while it is renamed.
//!
//! On Unix it just stays locked. On Windows a rename needs the lock let go, so for a while after its last change, a draft
//! counts as in use whether or not it is locked.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::platform::RENAMES_LOCKED_FILES;

/// Longer than any rename, with its retries.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// Whether a draft may be in use although it is not locked.
pub(super) fn is_in_grace_period(draft: &Metadata) -> bool {
    let is_recent = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration()) < GRACE_PERIOD;
    !RENAMES_LOCKED_FILES && draft.modified().is_ok_and(is_recent)
}

/// Whether the lock file's holder has let go of it only for a rename.
pub(super) fn is_being_renamed(lock: &File) -> bool {
    lock.metadata()
        .is_ok_and(|found| found.len() > 0 && is_in_grace_period(&found))
}

/// Makes a locked file ready to be renamed.
pub(super) fn prepare_file(file: &File) -> io::Result<()> {
    if !RENAMES_LOCKED_FILES {
        file.set_modified(SystemTime::now())?;
        // Closing frees the lock too, but at a time of the system's choosing.
        let _ = file.unlock();
    }
    Ok(())
}

/// Takes a folder's lock out of `lock` if the folder cannot be renamed or removed while that file is open.
pub(super) fn take_lock_that_blocks_rename(lock: &mut Option<File>) -> Option<File> {
    lock.take_if(|_| !RENAMES_LOCKED_FILES)
}

/// Makes a folder ready to be renamed. A lock file that has to be closed is marked, by no longer being empty.
pub(super) fn prepare_folder(lock: &mut Option<File>) -> io::Result<()> {
    let Some(mut lock) = take_lock_that_blocks_rename(lock) else {
        return Ok(());
    };
    lock.write_all(b"renaming")?;
    prepare_file(&lock)
}

/// Takes the lock that `prepare_folder` let go.
pub(super) fn lock_again(path: &Path) -> io::Result<File> {
    let lock = File::options().write(true).open(path)?;
    lock.lock()?;
    lock.set_len(0)?;
    Ok(lock)
}
