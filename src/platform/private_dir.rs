//! Private temporary folders. Each is locked while its process lives, so those of a killed one can be told and removed.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PREFIX: &str = "hostgate-";
const RANDOM_LETTERS: usize = 6;
/// The folders of older versions lack it. They have no lock either, and may be in use.
const SUFFIX: &str = ".tmp";

/// It is removed when this is dropped.
pub struct PrivateDir {
    folder: tempfile::TempDir,
    _lock: File,
}

impl PrivateDir {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn parent() -> PathBuf {
    let usual = std::env::temp_dir();
    if usual.as_os_str().len() > 40 {
        PathBuf::from("/tmp")
    } else {
        usual
    }
}

/// A folder that only its owner can enter, with a path short enough for sockets inside it.
pub fn private_temp_dir() -> io::Result<PrivateDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(PREFIX)
        .rand_bytes(RANDOM_LETTERS)
        .suffix(SUFFIX)
        .permissions(Permissions::from_mode(0o700));
    loop {
        let folder = builder.tempdir_in(parent())?;
        let opened = File::open(folder.path());
        // Where folders cannot be locked, a sweep cannot lock this one either, and so leaves it.
        let _ = opened.as_ref().map(File::lock);
        // A sweep may have taken it for abandoned just before it was locked.
        if folder.path().exists() {
            return Ok(PrivateDir { folder, _lock: opened? });
        }
    }
}

/// Removes a folder that `private_temp_dir` made for this user, unless its process still lives.
pub fn remove_if_abandoned(path: &Path) {
    let is_ours = path.symlink_metadata().is_ok_and(|found| {
        found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o077 == 0
    });
    if is_ours
        && let Ok(lock) = File::open(path)
        && lock.try_lock().is_ok()
    {
        // What cannot be removed now is found again by the next sweep.
        let _ = std::fs::remove_dir_all(path);
    }
}

/// Removes the private folders of processes that were killed, with the sockets and job variables in them.
pub fn sweep_private_dirs() {
    for entry in std::fs::read_dir(parent()).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let random = name
            .to_str()
            .and_then(|name| name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX));
        if random.is_some_and(|random| random.len() == RANDOM_LETTERS) {
            remove_if_abandoned(&entry.path());
        }
    }
}
