//! The local backend, which runs playbooks and commands on this machine against an inventory that is kept in files.
//!
//! It keeps its own records, as a controller does, so the engine treats both alike and any process can read them.

mod active_job;
mod ansible_config;
mod artifacts;
mod capped_log;
mod command;
mod events;
pub mod host_keys;
mod inventory;
mod jobs;
mod lasting;
mod own_job;
mod playbook;
mod process;
mod program_log;
mod runner;
mod supervised;
pub mod supervisor;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;

pub use inventory::HostFiles;
pub use own_job::OwnJob;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::backends::StateFiles;
use crate::backends::puppet::Puppet;
use crate::domain::connection::Logins;
use crate::files::state::HOST_KEYS;
use crate::platform;
use crate::secrets::{ExposeSecret, Keys};

#[derive(Clone)]
pub struct Local {
    files: StateFiles,
    /// The folder in which ssh finds and records host keys.
    known_hosts: PathBuf,
    /// Environment variables that jobs must not inherit.
    hidden_variables: Vec<String>,
    /// How many bytes of a job's output are saved.
    max_output: u64,
    /// The secrets that were given to this process's `provision` command.
    keys: Keys,
    /// The CA that `puppet` types enrol with.
    puppet: Option<Arc<Puppet>>,
    /// Notified when a job of this process ends.
    job_ended: Arc<Notify>,
    /// Interrupts this process's jobs.
    stop: CancellationToken,
}

impl Local {
    /// Also removes the private folders that a killed hostgate has left.
    pub fn new(
        files: StateFiles,
        hidden_variables: Vec<String>,
        max_output: u64,
        job_ended: Arc<Notify>,
        stop: CancellationToken,
    ) -> Self {
        platform::sweep_private_dirs();

        Self {
            known_hosts: files.state_dir.join(HOST_KEYS),
            files,
            hidden_variables,
            max_output,
            keys: Keys::default(),
            puppet: None,
            job_ended,
            stop,
        }
    }

    pub fn enrolling_with(self, puppet: Option<Arc<Puppet>>) -> Self {
        Self { puppet, ..self }
    }

    /// Keeps the secrets of a `provision` command for its jobs, and hides the environment variables that hold them.
    pub fn set_supplied_secrets(&mut self, keys: Keys) {
        let is_secret = |value: &str| keys.iter().any(|key| key.expose_secret().trim() == value.trim());

        for (name, value) in std::env::vars_os() {
            if value.to_str().is_some_and(is_secret)
                && let Ok(name) = name.into_string()
            {
                self.hidden_variables.push(name);
            }
        }
        self.keys = keys;
    }

    pub fn supplied_secrets(&self) -> Logins<bool> {
        self.keys.map(|_| true)
    }
}
