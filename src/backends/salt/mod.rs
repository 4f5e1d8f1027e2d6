//! The backend for Salt, through salt-api. Minion keys are its gate, and state runs are its jobs.

mod access;
mod follow;
mod gate;
mod http;
mod jobs;
mod keys;
mod launch;
mod pairs;
mod report;
mod runner;

use std::collections::HashMap;
use std::path::Path;

pub use pairs::{KeptCopy, Pair};
use parking_lot::Mutex;

use super::job_folders::JobFolders;
use crate::config::salt::Salt as Settings;

pub struct Salt {
    http: http::Http,
    /// hostgate numbers and stores Salt jobs itself, because jids are long and the master forgets them in a day.
    job_folders: JobFolders<jobs::Record>,
    /// The last listing of keys, so that describing each of many new minions needs no request.
    listed: Mutex<keys::Keys>,
    /// The jobs whose result this process is waiting for, by number.
    watches: Mutex<HashMap<u64, follow::Watch>>,
    /// The jobs that this process launched and that have not ended, by number.
    own_runs: Mutex<HashMap<u64, launch::SharedRun>>,
}

impl Salt {
    pub fn new(settings: Settings, config_dir: &Path, state_dir: &Path) -> Self {
        Self {
            http: http::Http::new(settings, config_dir),
            job_folders: JobFolders::at(state_dir.join("salt-jobs")),
            listed: Mutex::default(),
            watches: Mutex::default(),
            own_runs: Mutex::default(),
        }
    }
}
