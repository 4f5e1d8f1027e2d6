//! The file locks by which the processes of one home know of each other. They are freed however a process ends.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::services::Liveness;
use crate::clock::Clock;
use crate::config::Home;
use crate::domain::{Problem, Result};
use crate::files::{self, DraftFolder, FOLDER_LOCK, is_locked, open_lock, state};
use crate::secrets::hashing::random_hex;
use crate::store::Store;

const LOCK_TRIES: usize = 20;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(5);
/// A lock that could not be checked is an alert for this long afterwards.
const FAULT_SHOWN_FOR: Duration = Duration::from_secs(10);

/// Held by the one process that listens on a home's local socket.
pub struct HomeLock {
    _file: File,
    address_file: PathBuf,
}

fn lock_file(home: &Home) -> PathBuf {
    home.state_dir().join("engine.lock")
}

fn address_file(home: &Home) -> PathBuf {
    home.state_dir().join("engine.address")
}

impl HomeLock {
    /// `None` if another process has it.
    pub fn take(home: &Home) -> Result<Option<Self>> {
        home.prepare()?;
        let path = lock_file(home);
        let file = open_lock(&path)?;

        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Ok(()) => {
                    let address_file = address_file(home);
                    let _ = std::fs::remove_file(&address_file);
                    return Ok(Some(Self {
                        _file: file,
                        address_file,
                    }));
                }
                Err(TryLockError::WouldBlock) if Self::check_held(home)? => break,
                // A process that only checks the lock holds it shared for an instant.
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY_DELAY),
                Err(TryLockError::Error(error)) => return Err(Problem::io("lock", &path, error)),
            }
        }
        Ok(None)
    }

    pub fn check_held(home: &Home) -> Result<bool> {
        is_locked(&lock_file(home))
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
        std::fs::read_to_string(address_file(home)).ok()
    }
}

impl Drop for HomeLock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.address_file);
    }
}

/// A folder that this process keeps locked for as long as it lives. The folder also holds its scratch files.
pub struct ProcessLock {
    id: String,
    /// Where every process has its folder.
    parent: PathBuf,
    clock: Clock,
    last_fault: Mutex<Option<Fault>>,
    _lock: File,
}

/// A failure to check another process's lock.
struct Fault {
    problem: Problem,
    at: Instant,
}

impl ProcessLock {
    pub fn new(home: &Home, clock: Clock) -> Result<Self> {
        let id = random_hex::<8>()?;
        let parent = state::process_folders(&home.state_dir());
        let failed = |error| Problem::io("write in", &parent, error);
        std::fs::create_dir_all(&parent).map_err(failed)?;

        // Locked under a hidden name first, so that nobody sweeps it away as abandoned.
        let mut draft = DraftFolder::new_in(&parent).map_err(failed)?;
        let lock = draft.rename(&parent.join(&id)).map_err(failed)?;

        Ok(Self {
            id,
            parent,
            clock,
            last_fault: Mutex::default(),
            _lock: lock,
        })
    }

    /// How the processes on `store` tell which of them are alive.
    pub fn liveness_on(self: &Arc<Self>, store: &Store) -> Arc<dyn Liveness> {
        match store.membership() {
            Some(membership) => membership.clone(),
            None => self.clone(),
        }
    }

    pub fn scratch_dir(&self) -> PathBuf {
        self.parent.join(&self.id)
    }

    /// The alert, if another process's lock could not be checked just now.
    pub fn recent_fault(&self) -> Option<String> {
        let last_fault = self.last_fault.lock();
        let fault = last_fault
            .as_ref()
            .filter(|fault| self.clock.elapsed(fault.at) < FAULT_SHOWN_FOR)?;
        Some(format!(
            "{}; until this can be checked, the work of that process is left to it",
            fault.problem
        ))
    }

    /// Removes the folders of processes that were killed, and returns whether there were any.
    pub fn sweep(&self) -> bool {
        let mut dead = files::entries(&self.parent).unwrap_or_default();
        dead.retain(|id| !id.starts_with('.') && !self.is_alive(id));

        for id in &dead {
            let _ = std::fs::remove_dir_all(self.parent.join(id));
        }
        !dead.is_empty()
    }

    /// From here on, other processes take this one as gone.
    pub fn release(&self) {
        let _ = std::fs::remove_dir_all(self.scratch_dir());
    }
}

impl Liveness for ProcessLock {
    fn own_id(&self) -> String {
        self.id.clone()
    }

    fn is_alive(&self, id: &str) -> bool {
        if id == self.id {
            return true;
        }
        is_locked(&self.parent.join(id).join(FOLDER_LOCK)).unwrap_or_else(|problem| {
            *self.last_fault.lock() = Some(Fault {
                problem,
                at: self.clock.instant(),
            });
            true
        })
    }
}

impl Drop for ProcessLock {
    fn drop(&mut self) {
        self.release();
    }
}
