//! The embedded backend: playbooks and commands run on this machine, against an inventory kept in files.
//!
//! It keeps its own records, as a controller does, so the engine treats both alike and any process can read them.

mod inventory;
mod jobs;
mod own_job;
mod playbook;
mod process;
mod runner;

use std::path::Path;
use std::sync::Arc;

pub use inventory::HostFiles;
pub use own_job::OwnJob;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::domain::connection::Logins;
use crate::domain::{Problem, Result};
use crate::secrets::{ExposeSecret, Keys};

#[derive(Clone)]
pub struct Local {
    hosts: HostFiles,
    jobs: jobs::JobFiles,
    known_hosts: std::path::PathBuf,
    /// Environment variables that jobs must not inherit.
    hidden_variables: Vec<String>,
    /// The secrets that came with this process's order.
    keys: Keys,
    /// Told when a job of this process ends.
    job_ended: Arc<Notify>,
    /// Interrupts this process's jobs.
    stop: CancellationToken,
}

impl Local {
    pub fn new(
        state_dir: &Path,
        hidden_variables: Vec<String>,
        job_ended: Arc<Notify>,
        stop: CancellationToken,
    ) -> Self {
        let (hosts, jobs) = (HostFiles::new(state_dir), jobs::JobFiles::in_state(state_dir));
        Self {
            hosts,
            jobs,
            known_hosts: state_dir.join("known_hosts"),
            hidden_variables,
            keys: Keys::default(),
            job_ended,
            stop,
        }
    }

    /// Keeps an order's secrets for its jobs, which do not inherit the environment variables that they came in.
    pub fn hold(&mut self, keys: Keys) {
        let is_secret = |value: &str| keys.iter().any(|key| key.expose_secret().trim() == value.trim());
        let holders = std::env::vars_os().filter(|(_, value)| value.to_str().is_some_and(is_secret));
        self.hidden_variables.extend(holders.filter_map(|(name, _)| name.into_string().ok()));
        self.keys = keys;
    }

    pub fn brought(&self) -> Logins<bool> {
        self.keys.map(|_| true)
    }

    /// Deletes the records and output of jobs that ended before `cutoff`, and returns how many.
    pub async fn drop_jobs_before(&self, cutoff: jiff::Timestamp) -> Result<usize> {
        self.on_disk(move |local| local.jobs.drop_before(cutoff)).await
    }

    /// Runs file work off the async threads.
    async fn on_disk<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let local = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&local)).await;
        done.map_err(|error| Problem::unavailable(format!("the local backend stopped: {error}")))?
    }
}

fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_vec(value).map_err(|error| Problem::io("write", path, error))?;
    crate::config::file::replace(path, &json)
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match std::fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes).map(Some).map_err(|error| Problem::io("read", path, error)),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::io("read", path, error)),
    }
}

/// The names in a folder. One that is not there yet holds none.
fn entries(folder: &Path) -> Result<Vec<String>> {
    match std::fs::read_dir(folder) {
        Ok(entries) => Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect()),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Problem::io("list", folder, error)),
    }
}
