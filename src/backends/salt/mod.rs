//! Salt, over salt-api: minion keys as a gate, and state runs as jobs.

mod access;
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
    /// Salt's job ids are too long to say aloud, and its cache forgets them in a day, so we number and keep our own.
    ledger: JobFolders<jobs::Record>,
    /// The last listing, so that describing each of a rack of new minions costs no request.
    listed: Mutex<keys::Keys>,
    vigils: Mutex<HashMap<u64, jobs::Vigil>>,
    own_runs: Mutex<HashMap<u64, launch::SharedRun>>,
}

impl Salt {
    pub fn new(settings: Settings, config_dir: &Path, state_dir: &Path) -> Self {
        Self {
            http: http::Http::new(settings, config_dir),
            ledger: JobFolders::at(state_dir.join("salt-jobs")),
            listed: Mutex::default(),
            vigils: Mutex::default(),
            own_runs: Mutex::default(),
        }
    }
}
