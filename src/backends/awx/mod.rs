//! The backend for AWX and for the controller of Ansible Automation Platform (AAP).

mod account;
mod answer;
mod approvals;
mod cancel;
mod check;
mod clock;
mod doctor;
mod groups;
mod hosts;
mod http;
mod inventory_script;
mod job_usage;
mod jobs;
mod lasting;
mod launch;
mod launcher;
mod login;
mod names;
mod new_inventory;
mod offered;
mod outcome;
mod output;
mod removal;
mod report;
mod runner;
mod template_wire;
mod templates;
mod type_choices;
mod variables_text;
mod websocket;
mod wire;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use login::Credential;
pub use websocket::Websocket;

use parking_lot::Mutex;

use crate::config::sections;
use crate::domain::plan::Named;

pub struct Awx {
    http: Arc<http::Http>,
    names: Arc<names::Names>,
    job_kinds: jobs::JobKinds,
    outputs: output::OutputCache,
    /// The templates and workflows that passed their latest check.
    passed_templates: Mutex<HashSet<Named>>,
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
        let api_path_file = folders.state.join("controller-api");
        let http = http::Http::new(settings, folders.config, Some(api_path_file), None);
        Self::with_http(http, folders.scratch)
    }

    /// Makes a backend for trying a credential that is not stored yet.
    pub fn with_credential(settings: sections::Awx, config_dir: &Path, credential: Option<Credential>) -> Self {
        let http = http::Http::new(settings, config_dir.into(), None, credential);
        Self::with_http(http, std::env::temp_dir())
    }

    fn with_http(http: http::Http, scratch: PathBuf) -> Self {
        Self {
            http: Arc::new(http),
            names: Arc::default(),
            job_kinds: jobs::JobKinds::default(),
            outputs: output::OutputCache::new(scratch),
            passed_templates: Mutex::default(),
        }
    }
}
