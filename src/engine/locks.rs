//! File locks, which the operating system frees when a process ends in any way.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use crate::config::Home;
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::hashing::random_hex;

fn open(path: &Path) -> Result<File> {
    File::options().create(true).append(true).open(path).map_err(|error| Problem::io("open", path, error))
}

/// Held by the one engine that listens, watches and sweeps for a home.
pub struct HomeLock {
    _file: File,
    address_file: PathBuf,
}

impl HomeLock {
    fn paths(home: &Home) -> (PathBuf, PathBuf) {
        (home.state_dir().join("engine.lock"), home.state_dir().join("engine.address"))
    }

    /// None if another process has it.
    pub fn take(home: &Home) -> Result<Option<Self>> {
        home.prepare()?;
        let (path, address_file) = Self::paths(home);
        let file = open(&path)?;
        // Someone who is only looking holds it shared for an instant.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => {
                    let _ = std::fs::remove_file(&address_file);
                    return Ok(Some(Self { _file: file, address_file }));
                }
                Err(TryLockError::WouldBlock) if Self::is_held(home) => break,
                Err(TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => return Err(Problem::io("lock", &path, error)),
            }
        }
        Ok(None)
    }

    pub fn is_held(home: &Home) -> bool {
        is_locked(&Self::paths(home).0)
    }

    /// Tells other processes where to attach.
    pub fn announce(&self, address: &str) -> Result<()> {
        files::replace(&self.address_file, address.as_bytes())
    }

    pub fn announced(home: &Home) -> Option<String> {
        std::fs::read_to_string(Self::paths(home).1).ok()
    }
}

impl Drop for HomeLock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.address_file);
    }
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

/// This process, as the owner of attempts and reservations. Its folder also holds its scratch files.
pub struct Owner {
    pub id: String,
    all: PathBuf,
    _lock: File,
}

const OWNER_LOCK: &str = "lock";

impl Owner {
    pub fn new(home: &Home) -> Result<Self> {
        let (id, all) = (random_hex::<8>()?, home.state_dir().join("processes"));
        // Locked under a hidden name first, so that nobody sweeps it away as abandoned.
        let draft = all.join(format!(".{id}"));
        let failed = |error| Problem::io("write in", &all, error);
        std::fs::create_dir_all(&draft).map_err(failed)?;
        let lock = open(&draft.join(OWNER_LOCK))?;
        lock.lock().and_then(|()| std::fs::rename(&draft, all.join(&id))).map_err(failed)?;
        Ok(Self { id, all, _lock: lock })
    }

    pub fn scratch(&self) -> PathBuf {
        self.all.join(&self.id)
    }

    pub fn is_alive(&self, id: &str) -> bool {
        id == self.id || is_locked(&self.all.join(id).join(OWNER_LOCK))
    }

    /// Removes the folders of processes that were killed.
    pub fn sweep(&self) {
        for entry in std::fs::read_dir(&self.all).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|id| !id.starts_with('.') && !self.is_alive(id)) {
                let _ = std::fs::remove_dir_all(entry.path());
            }
        }
    }

    /// From here on, others take this process as gone.
    pub fn leave(&self) {
        let _ = std::fs::remove_dir_all(self.scratch());
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.leave();
    }
}
