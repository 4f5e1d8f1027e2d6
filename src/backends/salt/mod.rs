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

use super::StateFiles;
use crate::config::salt::Salt as Settings;

pub struct Salt {
    http: http::Http,
    /// hostgate numbers and stores Salt jobs itself, because jids are long and the master forgets them in a day.
    files: StateFiles,
    /// The last listing of keys, so that describing each of many new minions needs no request.
    listed: Mutex<keys::Keys>,
    /// The jobs whose result this process is waiting for, by number.
    watches: Mutex<HashMap<u64, follow::Watch>>,
    /// The jobs that this process launched and that have not ended, by number.
    own_runs: Mutex<HashMap<u64, launch::SharedRun>>,
}

impl Salt {
    pub fn new(settings: Settings, config_dir: &Path, files: StateFiles) -> Self {
        Self {
            http: http::Http::new(settings, config_dir),
            files,
            listed: Mutex::default(),
            watches: Mutex::default(),
            own_runs: Mutex::default(),
        }
    }
}
