//! The config with the backends built from it, and replacing both while the engine runs.

use std::sync::Arc;

use parking_lot::RwLockUpgradableReadGuard;
use strum::IntoEnumIterator;
use tokio_util::sync::CancellationToken;

use super::catalog::Caches;
use super::locks::Owner;
use super::{Engine, Wakers};
use crate::backends::awx::{Awx, Folders};
use crate::backends::local::Local;
use crate::backends::puppet::Puppet;
use crate::backends::salt::Salt;
use crate::backends::{Gate, Inventory, Runner};
use crate::config::{Config, Home, changes};
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::callback::Source;
use crate::domain::job::Backend;
use crate::domain::plan::Plan;
use crate::domain::{Problem, Result};
use crate::files;

pub struct Setup {
    pub config: Config,
    /// The text that the config was read from.
    pub(super) text: String,
    pub awx: Option<Arc<Awx>>,
    pub local: Arc<Local>,
    salt: Option<Arc<Salt>>,
    puppet: Option<Arc<Puppet>>,
    pub caches: Caches,
}

impl Setup {
    pub(super) fn new(
        config: Config,
        old: Option<&Self>,
        home: &Home,
        owner: &Owner,
        wake: &Wakers,
        interrupt: &CancellationToken,
    ) -> Self {
        let unchanged = old
            .filter(|old| old.config.awx == config.awx)
            .and_then(|old| old.awx.clone());
        let folders = Folders {
            config: config.directory.clone(),
            state: home.state_dir(),
            scratch: owner.scratch(),
        };
        let awx = unchanged.or_else(|| config.awx.clone().map(|settings| Arc::new(Awx::new(settings, folders))));
        let job_ended = wake.watcher(Backend::Local).clone();
        let local = Local::new(
            &home.state_dir(),
            config.secret_variables(),
            config.jobs.max_output,
            job_ended,
            interrupt.clone(),
        );
        let connect = |settings| Arc::new(Salt::new(settings, &config.directory, &home.state_dir()));
        let unchanged = old
            .filter(|old| old.config.salt == config.salt)
            .and_then(|old| old.salt.clone());
        let salt = unchanged.or_else(|| config.salt.clone().map(connect));
        let unchanged = old
            .filter(|old| old.config.puppet == config.puppet)
            .and_then(|old| old.puppet.clone());
        let connect = |settings| Arc::new(Puppet::new(settings, config.directory.clone()));
        let puppet = unchanged.or_else(|| config.puppet.clone().map(connect));
        let local = Arc::new(local.enrolling_with(puppet.clone()));
        for reference in config.secret_references() {
            reference.mask_if_at_hand(&config.directory);
        }
        Self {
            config,
            text: String::new(),
            awx,
            salt,
            puppet,
            local,
            caches: Caches::default(),
        }
    }

    fn controller(&self) -> Result<&Awx> {
        self.awx
            .as_deref()
            .ok_or_else(|| Problem::unavailable("no controller is set up; run `hostgate login URL`"))
    }

    pub fn controller_url(&self) -> Option<String> {
        self.config.awx.as_ref().map(|awx| awx.url.to_string())
    }

    pub fn backends(&self) -> impl Iterator<Item = Backend> {
        Backend::iter().filter(|backend| self.runner(*backend).is_ok())
    }

    pub fn backends_with_hosts(&self) -> impl Iterator<Item = Backend> {
        Backend::iter().filter(|backend| self.inventory(*backend).is_ok())
    }

    pub fn runner(&self, backend: Backend) -> Result<&dyn Runner> {
        Ok(match backend {
            Backend::Awx => self.controller()?,
            Backend::Local => &*self.local,
            Backend::Salt => self
                .salt
                .as_ref()
                .ok_or_else(|| Problem::refused("the config has no [salt] table"))?,
        })
    }

    pub fn inventory(&self, backend: Backend) -> Result<&dyn Inventory> {
        Ok(match backend {
            Backend::Awx => self.controller()?,
            Backend::Local => &*self.local,
            Backend::Salt => return Err(Problem::invalid("Salt has no inventories")),
        })
    }

    pub fn gates(&self) -> Vec<&dyn Gate> {
        let wanted = self.config.awx.as_ref().is_some_and(|awx| awx.approvals);
        let approvals = self.awx.as_deref().filter(|_| wanted).map(|awx| awx as &dyn Gate);
        let puppet = self.puppet.as_deref().map(|puppet| puppet as &dyn Gate);
        [approvals, self.salt.as_deref().map(|salt| salt as &dyn Gate), puppet]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn gate(&self, source: Source) -> Result<&dyn Gate> {
        let found = self.gates().into_iter().find(|gate| gate.source() == source);
        found.ok_or_else(|| {
            Problem::refused(format!(
                "{source} is not set up in the config, or is switched off; set it up, or act at the source"
            ))
        })
    }

    /// A controller that is only logged out may come back, so its jobs go on waiting.
    pub fn require_same_backend(&self, plan: &Plan) -> Result<()> {
        match self.runner(plan.backend()) {
            Err(problem) if !problem.is_retryable() => Err(problem),
            _ => self.require_same_controller(plan.job_spec.controller.as_ref()),
        }
    }

    /// Names and ids that were frozen for one controller mean other things on another.
    pub fn require_same_controller(&self, frozen: Option<&String>) -> Result<()> {
        match (frozen, self.controller_url()) {
            (Some(frozen), Some(current)) if *frozen != current => Err(Problem::refused(format!(
                "it was approved for {frozen}, but awx.url is now {current}"
            ))),
            _ => Ok(()),
        }
    }
}

impl Engine {
    pub fn setup(&self) -> Arc<Setup> {
        self.setup.read().clone()
    }

    /// Takes the config file as it now is, or keeps the old config if it is bad.
    pub(super) async fn reload_config(&self, actor: &str) -> Result<()> {
        // An editor may be halfway through saving. The watcher takes an empty file once it has stayed empty.
        match files::read(&self.home.config_file()) {
            Ok(text) if text.trim().is_empty() => Ok(()),
            _ => self.load_config(actor).await,
        }
    }

    async fn load_config(&self, actor: &str) -> Result<()> {
        let Some(changes) = self.replace_setup()? else {
            return Ok(());
        };
        self.new_epoch();
        self.wake.watchers.iter().for_each(|watcher| watcher.notify_one());
        self.wake.scheduler.notify_one();
        let actor = actor.to_owned();
        self.store
            .write(move |db| db.audit(&actor, AuditAction::ReloadConfig, "config.toml", &changes))
            .await
    }

    /// Returns which settings changed, if any did.
    fn replace_setup(&self) -> Result<Option<String>> {
        // One reload at a time, or an older text could overtake a newer.
        let current = self.setup.upgradable_read();
        let (path, old) = (self.home.config_file(), current.clone());
        let text = files::read(&path);
        *self.last_config_text.lock() = Some(text.clone());
        let loaded = text.clone().and_then(|text| Config::parse(&text, &path));
        self.report(
            "config",
            loaded
                .as_ref()
                .err()
                .map(|problem| format!("the old config stays in force: {problem}")),
        );
        let config = loaded?;
        if config == old.config {
            return Ok(None);
        }
        let setup = Setup {
            text: text?,
            ..Setup::new(config, Some(&old), &self.home, &self.owner, &self.wake, &self.interrupt)
        };
        let changes = changes::describe(&old.text, &setup.text);
        let is_another_controller = setup.controller_url() != old.controller_url();
        let sockets = |config: &Config| (config.listener.bind, config.listener_certificate(), config.api.clone());
        if sockets(&setup.config) != sockets(&old.config) {
            self.report(
                "sockets",
                Some("restart hostgate for the change of address or certificate to take effect"),
            );
        }
        *RwLockUpgradableReadGuard::upgrade(current) = Arc::new(setup);
        if is_another_controller {
            self.board.lock().forget(Backend::Awx);
        }
        Ok(Some(changes))
    }

    pub(super) async fn watch_config(self: Arc<Self>) {
        let mut seen_before = None;
        loop {
            super::next_second().await;
            let text = Some(files::read(&self.home.config_file()));
            // Compared with the last load, whoever asked for that one.
            let loaded = self.last_config_text.lock().clone();
            // An editor may empty the file before writing it, so the same text must be seen twice.
            if text == seen_before && text != loaded && (loaded.is_some() || self.home.config_file().exists()) {
                // The alert that it raises is the report.
                let _ = self.load_config(ENGINE).await;
            }
            seen_before = text;
        }
    }
}
