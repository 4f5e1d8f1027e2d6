//! File locks, which the operating system frees when a process ends in any way.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Engine;
use crate::config::Home;
use crate::domain::{Problem, Result};
use crate::files::{self, DraftFolder, FOLDER_LOCK, is_locked, open_lock, state};
use crate::secrets::hashing::random_hex;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// A lock that could not be checked is an alert for this long afterwards.
const FAULT_SHOWN_FOR: Duration = Duration::from_secs(10);

/// Held by the one engine that listens, watches and sweeps for a home.
pub struct HomeLock {
    _file: File,
    address_file: PathBuf,
}

impl HomeLock {
    fn paths(home: &Home) -> (PathBuf, PathBuf) {
        (
            home.state_dir().join("engine.lock"),
            home.state_dir().join("engine.address"),
        )
    }

    /// None if another process has it.
    pub fn take(home: &Home) -> Result<Option<Self>> {
        home.prepare()?;
        let (path, address_file) = Self::paths(home);
        let file = open_lock(&path)?;
        // Someone who is only looking holds it shared for an instant.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => {
                    let _ = std::fs::remove_file(&address_file);
                    return Ok(Some(Self {
                        _file: file,
                        address_file,
                    }));
                }
                Err(TryLockError::WouldBlock) if Self::check_held(home)? => break,
                Err(TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => return Err(Problem::io("lock", &path, error)),
            }
        }
        Ok(None)
    }

    pub fn check_held(home: &Home) -> Result<bool> {
        is_locked(&Self::paths(home).0)
    }

    /// A lock that cannot be checked counts as held.
    pub fn is_held(home: &Home) -> bool {
        Self::check_held(home).unwrap_or(true)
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

/// This process, as the owner of attempts and reservations. Its folder also holds its scratch files.
pub struct Owner {
    pub id: String,
    all: PathBuf,
    _lock: File,
    /// The latest failure to check another process's lock, and when that was.
    last_fault: Mutex<Option<(Problem, Instant)>>,
}

impl Owner {
    pub fn new(home: &Home) -> Result<Self> {
        let id = random_hex::<8>()?;
        let all = state::process_folders(&home.state_dir());
        let failed = |error| Problem::io("write in", &all, error);
        std::fs::create_dir_all(&all).map_err(failed)?;

        // Locked under a hidden name first, so that nobody sweeps it away as abandoned.
        let draft = DraftFolder::new_in(&all).map_err(failed)?;
        std::fs::rename(draft.path(), all.join(&id)).map_err(failed)?;
        Ok(Self {
            id,
            all,
            _lock: draft.into_lock(),
            last_fault: Mutex::default(),
        })
    }

    pub fn scratch(&self) -> PathBuf {
        self.all.join(&self.id)
    }

    /// A process whose lock cannot be checked counts as alive, since its work must not be done twice.
    pub fn is_alive(&self, id: &str) -> bool {
        id == self.id
            || is_locked(&self.all.join(id).join(FOLDER_LOCK)).unwrap_or_else(|problem| {
                *self.last_fault.lock() = Some((problem, Instant::now()));
                true
            })
    }

    fn recent_fault(&self) -> Option<String> {
        let (problem, _) = self
            .last_fault
            .lock()
            .clone()
            .filter(|(_, at)| at.elapsed() < FAULT_SHOWN_FOR)?;
        Some(format!(
            "{problem}; until this can be checked, the work of that process is left to it"
        ))
    }

    /// Removes the folders of processes that were killed, and returns whether there were any.
    pub fn sweep(&self) -> bool {
        let mut ids = files::entries(&self.all).unwrap_or_default();
        ids.retain(|id| !id.starts_with('.') && !self.is_alive(id));
        for id in &ids {
            let _ = std::fs::remove_dir_all(self.all.join(id));
        }
        !ids.is_empty()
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

impl Engine {
    /// Sweeps what killed processes left, now and every hour, and reports locks that cannot be checked.
    pub fn watch_other_processes(self: &Arc<Self>) {
        let engine = self.clone();
        self.spawn(async move {
            loop {
                let sweeper = engine.clone();
                let swept = files::blocking(move || {
                    sweeper.owner.sweep();
                    state::sweep_drafts(&sweeper.home.state_dir())
                });
                engine.report("leftover files", swept.await.err());

                let swept_at = Instant::now();
                while swept_at.elapsed() < SWEEP_EVERY {
                    super::next_second().await;
                    engine.report("process locks", engine.owner.recent_fault());
                }
            }
        });
    }

    /// For a home that only commands use. It costs nothing unless one of them was killed.
    pub fn sweep_if_any_was_killed(&self) {
        if self.owner.sweep() {
            // What stays is tried again after the next kill, and is no reason to fail this command.
            let _ = state::sweep_drafts(&self.home.state_dir());
        }
    }
}
