//! The config that is in force, with the backends that were built from it.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::backends::{BackendContext, Backends};
use crate::config::{Config, store};
use crate::domain::Result;
use crate::domain::attempt::Attempt;
use crate::domain::job::JobId;
use crate::proof::Verifiers;
use crate::store::Db;

/// It never changes. A reload makes another, so that one piece of work sees one config from its start to its end.
pub struct LoadedConfig {
    settings: Config,
    /// The text that the settings were read from.
    pub text: String,
    pub backends: Backends,
    pub verifiers: Verifiers,
    /// How many reloads came before it.
    pub(super) generation: u64,
    digests: OnceLock<BTreeMap<String, String>>,
}

impl LoadedConfig {
    pub fn new(settings: Config, text: String, previous: Option<&Self>, context: &BackendContext) -> Self {
        for reference in settings.secret_references() {
            reference.mask_if_at_hand(&settings.directory);
        }

        let backends = Backends::build(&settings, previous.map(|old| (&old.settings, &old.backends)), context);
        Self {
            verifiers: Verifiers::new(&settings),
            settings,
            text,
            backends,
            generation: previous.map_or(0, |old| old.generation + 1),
            digests: OnceLock::new(),
        }
    }

    /// A hash of each table that all replicas must agree on.
    pub fn shared_digests(&self) -> &BTreeMap<String, String> {
        self.digests.get_or_init(|| store::shared_digests(&self.text))
    }

    /// The attempt that launched this job. One on another controller, whose job had the same number, does not count.
    pub fn attempt_of_job(&self, db: &Db, job: JobId) -> Result<Option<Attempt>> {
        let attempt = db.attempt_with_job(job)?;
        Ok(attempt.filter(|attempt| {
            self.backends
                .require_same_controller(attempt.plan.job_spec.controller.as_deref())
                .is_ok()
        }))
    }
}

impl Deref for LoadedConfig {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.settings
    }
}

pub struct CurrentConfig(RwLock<Arc<LoadedConfig>>);

impl CurrentConfig {
    pub(super) fn new(config: LoadedConfig) -> Self {
        Self(RwLock::new(Arc::new(config)))
    }

    pub fn get(&self) -> Arc<LoadedConfig> {
        self.0.read().clone()
    }

    pub fn replace(&self, config: LoadedConfig) {
        *self.0.write() = Arc::new(config);
    }
}
