//! Private temporary folders. A folder cannot be locked here, so each holds a file that is.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::create_private_dir;
use crate::platform::private_dirs;

const LOCK: &str = ".hostgate-lock";

pub struct PrivateDir {
    /// Comes first, so that it is closed before the folder is removed.
    _lock: File,
    folder: tempfile::TempDir,
}

impl PrivateDir {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

pub fn private_dirs_parent() -> PathBuf {
    std::env::temp_dir()
}

pub fn private_temp_dir() -> io::Result<PrivateDir> {
    let folder = private_dirs::builder().tempdir_in(private_dirs_parent())?;
    create_private_dir(folder.path())?;

    // The file gets its name once it is locked, so that no sweep finds it free.
    let unnamed = folder.path().join("new-lock");
    let lock = File::create(&unnamed)?;
    lock.lock()?;
    super::rename(&unnamed, &folder.path().join(LOCK))?;
    Ok(PrivateDir { _lock: lock, folder })
}

pub fn remove_if_abandoned(path: &Path) {
    if File::open(path.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
        // What cannot be removed now is found again by the next sweep.
        let _ = std::fs::remove_dir_all(path);
    }
}
