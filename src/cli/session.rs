//! Finding the engine for a home: a remote server, the process that holds the lock, or one of our own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::remote::{self, intended_server};
use super::{Options, logging, print};
use crate::api::{self, Client};
use crate::config::{Config, Home};
use crate::domain::callback::CallbackId;
use crate::domain::{Problem, ProblemKind, Result};
use crate::engine::{Engine, HomeLock};
use crate::protocol::{Ask, GetStatus, ReloadConfig};
use crate::secrets::Keys;
use crate::{files, intake, platform};

/// How long a process that holds the lock may take to start serving, or to finish stopping.
const HOLDER_PATIENCE: Duration = Duration::from_secs(20);

pub fn termination() -> Result<impl Future<Output = ()>> {
    platform::termination().map_err(|error| Problem::unavailable(format!("cannot listen for signals: {error}")))
}

/// A client of the process that holds the lock; none if no process does.
async fn attach(home: &Home, read_only: bool) -> Result<Option<Client>> {
    let started = Instant::now();
    while HomeLock::check_held(home)? {
        if let Some(address) = HomeLock::announced(home) {
            let client = Client::attached(&address, read_only)?;
            match client.ask(GetStatus { seen: None }).await {
                Err(problem) if problem.kind == ProblemKind::Unavailable && started.elapsed() < HOLDER_PATIENCE => {}
                result => return result.map(|_| Some(client)),
            }
        } else if started.elapsed() > HOLDER_PATIENCE {
            return Err(Problem::unavailable(
                "another hostgate holds this home but does not answer, as during a restore; wait for it, or end it",
            ));
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(None)
}

/// What kind of process runs a home's engine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Service,
    Console,
}

impl Holder {
    /// A file that is there while the latest holder, running or not, is a console.
    fn console_flag(home: &Home) -> PathBuf {
        home.state_dir().join("engine.console")
    }

    /// In doubt it is a service, as it is for version 0.1.0, which does not say.
    pub fn latest(home: &Home) -> Self {
        if Self::console_flag(home).exists() {
            Self::Console
        } else {
            Self::Service
        }
    }

    fn record(self, home: &Home) -> Result<()> {
        let flag = Self::console_flag(home);
        match self {
            Self::Service => files::remove_if_present(&flag).map(drop),
            Self::Console => files::replace(&flag, b""),
        }
    }
}

enum Link {
    Remote,
    Attached,
    /// An engine for this command alone.
    Standalone(Arc<Engine>),
    Holder {
        engine: Arc<Engine>,
        _lock: HomeLock,
    },
}

pub struct Session {
    pub client: Client,
    pub home: Home,
    pub options: Options,
    link: Link,
}

impl Session {
    /// The remote server or the lock's holder, where there is one. With a server set, nothing local stands in for it.
    async fn join(options: &Options, home: &Home, config: &Result<Config>) -> Result<Option<Self>> {
        let (client, link) = match intended_server(home, config)? {
            Some(server) => (remote::client(server, home, options.read_only).await?, Link::Remote),
            None => match attach(home, options.read_only).await? {
                Some(client) => (client, Link::Attached),
                None => return Ok(None),
            },
        };
        Ok(Some(Self {
            client,
            home: home.clone(),
            options: options.clone(),
            link,
        }))
    }

    fn standalone(options: &Options, engine: Arc<Engine>) -> Self {
        let client = Client::in_process(engine.clone(), Client::local_actor(options.read_only));
        Self {
            client,
            home: engine.home().clone(),
            options: options.clone(),
            link: Link::Standalone(engine),
        }
    }

    /// Keys never leave this process, so with any it runs an engine of its own, beside whichever holds the lock.
    pub async fn for_provision(options: &Options, keys: Keys) -> Result<Self> {
        if keys.is_empty() {
            return Self::for_command(options).await;
        }
        let home = options.home()?;
        let config = Config::load(&home);
        if let Some(server) = intended_server(&home, &config)? {
            return Err(Problem::invalid(format!(
                "keys and passwords are never sent to a server; put them in the type's connection on {}, \
                 or use a profile with no server",
                server.url
            )));
        }
        Ok(Self::standalone(options, Engine::open_with_keys(home, config?, keys)?))
    }

    pub async fn for_command(options: &Options) -> Result<Self> {
        let home = options.home()?;
        let config = Config::load(&home);
        let Some(session) = Self::join(options, &home, &config).await? else {
            return Ok(Self::standalone(options, Engine::open(home, config?)?));
        };
        match &config {
            Err(problem) if session.is_attached() => {
                print::complain(&format!("{problem} (the running engine keeps its old config)"))
            }
            _ => session.sync_config().await,
        }
        Ok(session)
    }

    /// Joins an engine that runs, or else becomes it. A socket that cannot be opened becomes an alert.
    pub async fn for_console(options: &Options, home: Home) -> Result<Self> {
        loop {
            let config = Config::load(&home);
            if let Some(session) = Self::join(options, &home, &config).await? {
                return Ok(session);
            }
            // A read-only console must not launch, expire or sweep anything, so it only watches.
            if options.read_only {
                let engine = Engine::open(home.clone(), config?)?;
                engine.watch_only().await;
                return Ok(Self::standalone(options, engine));
            }
            if let Some(lock) = HomeLock::take(&home)? {
                return Self::hold(
                    options,
                    home,
                    config?,
                    lock,
                    Holder::Console,
                    |engine, topic, opened| {
                        engine.report(topic, opened.err());
                        Ok(())
                    },
                )
                .await;
            }
        }
    }

    /// Follows the engine to its new address, if it is back. This neither waits for it nor opens the store.
    pub fn reattach(&mut self) -> Result<()> {
        if let Some(address) = HomeLock::announced(&self.home) {
            self.client = Client::attached(&address, self.options.read_only)?;
        }
        Ok(())
    }

    /// Becomes the home's engine. `judge` decides what a socket that could not be opened means.
    pub async fn hold(
        options: &Options,
        home: Home,
        config: Config,
        lock: HomeLock,
        holder: Holder,
        judge: impl Fn(&Engine, &'static str, Result<()>) -> Result<()>,
    ) -> Result<Self> {
        // First, so that consoles leave the home to a service that takes several tries to start.
        holder.record(&home)?;
        let engine = Engine::open(home.clone(), config)?;
        judge(&engine, "listener", intake::start(&engine))?;
        judge(&engine, "api", api::serve_remotely(&engine))?;

        engine.become_leader(&lock).await;
        engine.watch_other_processes();
        logging::alert_on_dropped_lines(engine.clone());
        api::serve_locally(&engine, &lock)?;
        let client = Client::in_process(engine.clone(), Client::local_actor(options.read_only));
        Ok(Self {
            client,
            home,
            options: options.clone(),
            link: Link::Holder { engine, _lock: lock },
        })
    }

    pub async fn ask<A: Ask>(&self, request: A) -> Result<A::Reply> {
        self.client.ask(request).await
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.link, Link::Attached)
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.link, Link::Remote)
    }

    pub fn is_standalone(&self) -> bool {
        matches!(self.link, Link::Standalone(_))
    }

    /// Has a running engine take the config file now, so that a command sees an edit made just before it.
    pub async fn sync_config(&self) {
        if self.is_attached() {
            // A bad config is already an alert there.
            let _ = self.ask(ReloadConfig {}).await;
        }
    }

    /// For a console that has just started its own engine.
    pub fn glimpse_jobs(&self) {
        if let Link::Standalone(engine) | Link::Holder { engine, .. } = &self.link {
            engine.glimpse_jobs();
        }
    }

    /// With no engine running, this process does the work for these callbacks.
    pub fn see_through(&self, callbacks: Vec<CallbackId>) {
        if let Link::Standalone(engine) = &self.link {
            engine.sweep_if_any_was_killed();
            engine.drive_only(callbacks);
        }
    }

    pub async fn close(self) {
        if let Link::Standalone(engine) | Link::Holder { engine, .. } = &self.link {
            engine.shut_down().await;
        }
    }
}
