//! Replaces the config and its backends while the engine runs. A bad file leaves the old config in force.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use strum::IntoEnumIterator;

use crate::backends::BackendContext;
use crate::clock::Clock;
use crate::config::{Config, changes};
use crate::domain::Result;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::job::Backend;
use crate::engine::jobs::Jobs;
use crate::engine::services::{Alerts, CurrentConfig, LoadedConfig, Revisions, Services};
use crate::files;
use crate::store::Store;

pub struct Reloader {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    revisions: Arc<Revisions>,
    jobs: Arc<Jobs>,

    path: PathBuf,
    backend_context: BackendContext,
    /// The file as it was last read for a reload, whether or not it was good. Its lock allows one reload at a time.
    last_text: Mutex<Option<Result<String>>>,
}

impl Reloader {
    pub fn new(services: &Services, jobs: Arc<Jobs>, path: PathBuf, backend_context: BackendContext) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            revisions: services.revisions.clone(),
            jobs,
            path,
            backend_context,
            last_text: Mutex::default(),
        }
    }

    /// Reloads whenever the file changes.
    pub async fn run(self: Arc<Self>) {
        let mut text_a_second_ago = None;
        loop {
            self.clock.next_second().await;
            let text = Some(files::read(&self.path));
            let last_loaded = self.last_text.lock().clone();

            // An editor may empty the file before writing it, so the same text must be seen twice.
            let is_settled = text == text_a_second_ago;
            let was_ever_there = || last_loaded.is_some() || self.path.exists();
            if is_settled && text != last_loaded && was_ever_there() {
                // A failure has raised an alert.
                let _ = self.load(ENGINE).await;
            }
            text_a_second_ago = text;
        }
    }

    /// Reloads at an operator's request.
    pub async fn reload(&self, actor: &str) -> Result<()> {
        match files::read(&self.path) {
            // An editor may be halfway through saving. `run` takes an empty file once it has stayed empty.
            Ok(text) if text.trim().is_empty() => Ok(()),
            _ => self.load(actor).await,
        }
    }

    async fn load(&self, actor: &str) -> Result<()> {
        let Some(changes) = self.replace_config()? else {
            return Ok(());
        };

        self.revisions.all_rows_changed();
        for backend in Backend::iter() {
            self.jobs.poll_soon(backend);
        }

        let actor = actor.to_owned();
        self.store
            .write(move |db| db.audit(&actor, AuditAction::ReloadConfig, "config.toml", &changes))
            .await
    }

    /// Returns which settings changed, if any did.
    fn replace_config(&self) -> Result<Option<String>> {
        // Held to the end, or an older text could overtake a newer.
        let mut last_text = self.last_text.lock();
        let text = files::read(&self.path);
        *last_text = Some(text.clone());

        let parsed = text.clone().and_then(|text| Config::parse(&text, &self.path));
        self.alerts.set_from("config", "the old config stays in force", &parsed);
        let settings = parsed?;

        let old = self.config.get();
        if settings == **old {
            return Ok(None);
        }
        if !has_same_connections(&settings, &old) {
            let alert = "restart hostgate for the change of address, certificate or store to take effect";
            self.alerts.set("sockets", Some(alert));
        }

        let new = LoadedConfig::new(settings, text?, Some(&old), &self.backend_context);
        let changes = changes::describe(&old.text, &new.text);
        let is_another_controller = new.backends.controller_url() != old.backends.controller_url();
        self.config.replace(new);

        if is_another_controller {
            Backend::iter()
                .filter(|backend| backend.is_controller())
                .for_each(|backend| self.jobs.forget(backend));
        }
        Ok(Some(changes))
    }
}

fn has_same_connections(a: &Config, b: &Config) -> bool {
    a.listener.bind == b.listener.bind
        && a.listener_certificate() == b.listener_certificate()
        && a.api == b.api
        && a.store.url == b.store.url
}
