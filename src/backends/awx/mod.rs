//! AWX and the Ansible Automation Platform controller.

mod account;
mod answer;
mod approvals;
mod check;
mod clock;
mod hosts;
mod http;
mod jobs;
mod launch;
mod login;
mod names;
mod outcome;
mod output;
mod removal;
mod runner;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use login::Credential;

use crate::config::sections;

pub struct Awx {
    http: Arc<http::Http>,
    names: Arc<names::Names>,
    routes: jobs::Routes,
    spools: output::Spools,
}

/// Where the backend may keep files.
pub struct Folders {
    /// Where relative paths in the config start.
    pub config: PathBuf,
    /// Kept between runs.
    pub state: PathBuf,
    /// Removed when this process ends.
    pub scratch: PathBuf,
}

impl Awx {
    /// Makes no request and reads no secret until one is needed.
    pub fn new(settings: sections::Awx, folders: Folders) -> Self {
        let memo = folders.state.join("controller-api");
        Self::over(
            http::Http::new(settings, folders.config, Some(memo), None),
            folders.scratch,
        )
    }

    /// For trying a credential that is not stored yet.
    pub fn with_credential(settings: sections::Awx, config_dir: &Path, credential: Option<Credential>) -> Self {
        Self::over(
            http::Http::new(settings, config_dir.into(), None, credential),
            std::env::temp_dir(),
        )
    }

    fn over(http: http::Http, scratch: PathBuf) -> Self {
        Self {
            http: Arc::new(http),
            names: Arc::default(),
            routes: Default::default(),
            spools: output::Spools::new(scratch),
        }
    }
}
