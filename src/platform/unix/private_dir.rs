//! Private temporary folders. Each is locked while its process lives, so a sweep can find those of a killed process.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::platform::private_dirs;

/// Under a longer path, the path of a socket in the folder could pass the system's limit.
const LONGEST_PARENT: usize = 40;

/// A temporary folder that is removed when it is dropped.
pub struct PrivateDir {
    folder: tempfile::TempDir,
    _lock: File,
}

impl PrivateDir {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

pub fn private_dirs_parent() -> PathBuf {
    let usual = std::env::temp_dir();
    if usual.as_os_str().len() > LONGEST_PARENT {
        PathBuf::from("/tmp")
    } else {
        usual
    }
}

/// A folder that only its owner can enter, with a path short enough for sockets inside it.
pub fn private_temp_dir() -> io::Result<PrivateDir> {
    let mut builder = private_dirs::builder();
    builder.permissions(Permissions::from_mode(0o700));

    loop {
        let folder = builder.tempdir_in(private_dirs_parent())?;
        let opened = File::open(folder.path());
        // Where folders cannot be locked, a sweep cannot lock this one either, and so leaves it.
        let _ = opened.as_ref().map(File::lock);

        // A sweep may have taken it for abandoned just before it was locked.
        if folder.path().exists() {
            return Ok(PrivateDir { folder, _lock: opened? });
        }
    }
}

fn is_own_private_dir(path: &Path) -> bool {
    let Ok(found) = path.symlink_metadata() else {
        return false;
    };
    found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o077 == 0
}

/// Removes a folder that `private_temp_dir` made for this user, unless its process still lives.
pub fn remove_if_abandoned(path: &Path) {
    if is_own_private_dir(path)
        && let Ok(lock) = File::open(path)
        && lock.try_lock().is_ok()
    {
        // What cannot be removed now is found again by the next sweep.
        let _ = std::fs::remove_dir_all(path);
    }
}
