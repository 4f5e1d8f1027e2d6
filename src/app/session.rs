//! Finds the engine for a home: a remote server, the process that holds the home's lock, or one in this process.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Context, remote};
use crate::api::{self, Client};
use crate::config::{Config, Home};
use crate::domain::callback::CallbackId;
use crate::domain::{Code, Problem, ProblemKind, Result};
use crate::engine::{Engine, HomeLock, IfUnreachable};
use crate::protocol::{Ask, GetStatus, ReloadConfig, Status};
use crate::secrets::Keys;
use crate::{files, intake};

/// How long a process that holds the lock may take to start serving, or to finish stopping.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(20);
const ATTACH_POLL: Duration = Duration::from_millis(25);

/// The kind of process that holds a home's lock and runs its engine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Service,
    Console,
}

impl Holder {
    /// A file that exists while the latest holder, running or not, is a console.
    fn console_flag(home: &Home) -> PathBuf {
        home.state_dir().join("engine.console")
    }

    /// Version 0.1.0 does not record what it is, so with no flag the holder counts as a service.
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

/// What to do if the listener or the operator API cannot open its port.
#[derive(Clone, Copy)]
pub enum OnPortError {
    Fail,
    /// Run without it and raise an alert.
    Alert,
}

impl OnPortError {
    fn handle(self, engine: &Engine, topic: &'static str, opened: Result<()>) -> Result<()> {
        match self {
            Self::Fail => opened,
            Self::Alert => {
                engine.set_alert(topic, opened.err());
                Ok(())
            }
        }
    }
}

/// Where a session's engine runs.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Link {
    /// On a hostgate server.
    Remote,
    /// In another process on this machine, which holds the home's lock.
    Attached,
    /// In this process, which does only its own work.
    Standalone(Arc<Engine>),
    /// In this process, which holds the home's lock and does everyone's work.
    Holder { engine: Arc<Engine>, _lock: HomeLock },
}

/// A connection to an engine. Call `close` when done, so that an engine in this process can finish its work.
pub struct Session {
    pub client: Client,
    pub home: Home,
    pub context: Context,
    link: Link,
}

impl Session {
    fn new(context: &Context, home: &Home, client: Client, link: Link) -> Self {
        let engine: &str = (&link).into();
        tracing::debug!(engine, state = %home.state_dir().display(), "connected to the engine");

        Self {
            client,
            home: home.clone(),
            context: context.clone(),
            link,
        }
    }

    /// Connects to the remote server or the lock's holder, if there is one. A server that is set is never replaced by
    /// a local engine.
    async fn join(context: &Context, home: &Home, config: &Result<Config>) -> Result<Option<Self>> {
        if let Some(server) = remote::intended_server(home, config)? {
            let client = remote::client(server, home, context.read_only).await?;
            return Ok(Some(Self::new(context, home, client, Link::Remote)));
        }

        let client = attach(home, context.read_only).await?;
        Ok(client.map(|client| Self::new(context, home, client, Link::Attached)))
    }

    fn standalone(context: &Context, engine: Arc<Engine>) -> Self {
        let client = Client::in_process(engine.clone(), context.actor());
        let home = engine.home().clone();
        Self::new(context, &home, client, Link::Standalone(engine))
    }

    /// Joins the running engine. If none runs, opens one for this command alone.
    pub async fn for_command(context: &Context) -> Result<Self> {
        let home = context.home()?;
        let config = Config::load(&home);
        let Some(session) = Self::join(context, &home, &config).await? else {
            return Ok(Self::standalone(
                context,
                Engine::open(home, config?, IfUnreachable::Fail).await?,
            ));
        };

        match &config {
            Err(problem) if session.is_attached() => {
                context.warn(&format!("{problem} (the running engine keeps its old config)"));
            }
            _ => session.sync_config().await,
        }
        Ok(session)
    }

    /// Keys never leave this process, so if there are any, it runs an engine of its own beside the lock's holder.
    /// So it does for a playbook of its own among replicas, whose leader may be a machine that lacks that file.
    pub async fn for_provision(context: &Context, keys: Keys, has_own_playbook: bool) -> Result<Self> {
        let home = context.home()?;
        let config = Config::load(&home);
        let has_replicas = config.as_ref().is_ok_and(|config| config.store.url.is_some());
        if keys.is_empty() && !(has_own_playbook && has_replicas) {
            return Self::for_command(context).await;
        }

        if let Some(server) = remote::intended_server(&home, &config)? {
            return Err(Problem::invalid(format!(
                "keys and passwords are never sent to a server; put them in the type's connection on {}, \
                 or use a profile with no server",
                server.url
            )));
        }
        Ok(Self::standalone(
            context,
            Engine::open_with_keys(home, config?, keys).await?,
        ))
    }

    /// Joins the running engine. If none runs, this process becomes the home's engine.
    pub async fn for_console(context: &Context, home: Home) -> Result<Self> {
        // Another process may take the lock between `join` and `take`, in which case we join that one.
        loop {
            let config = Config::load(&home);
            if let Some(session) = Self::join(context, &home, &config).await? {
                return Ok(session);
            }

            // A read-only console must not launch, expire or sweep anything, so it only watches.
            if context.read_only {
                let engine = Engine::open(home.clone(), config?, IfUnreachable::GoOn).await?;
                engine.watch_only().await;
                return Ok(Self::standalone(context, engine));
            }

            if let Some(lock) = HomeLock::take(&home)? {
                return Self::hold(context, home, config?, lock, Holder::Console, OnPortError::Alert).await;
            }
        }
    }

    /// Makes this process the home's engine: it listens for machines and operators, and runs the queue.
    pub async fn hold(
        context: &Context,
        home: Home,
        config: Config,
        lock: HomeLock,
        holder: Holder,
        on_port_error: OnPortError,
    ) -> Result<Self> {
        // This comes first, so that consoles leave the home to a service that takes several tries to start.
        holder.record(&home)?;

        let engine = Engine::open(home.clone(), config, IfUnreachable::GoOn).await?;
        on_port_error.handle(&engine, "listener", intake::start(&engine))?;
        on_port_error.handle(&engine, "api", api::serve_remotely(&engine))?;

        engine.serve(&lock).await;
        api::serve_locally(&engine, &lock)?;

        let client = Client::in_process(engine.clone(), context.actor());
        Ok(Self::new(context, &home, client, Link::Holder { engine, _lock: lock }))
    }

    /// Follows a restarted engine to its new address. This neither waits for the engine nor opens the store.
    pub fn reattach(&mut self) -> Result<()> {
        if let Some(address) = HomeLock::announced(&self.home) {
            self.client = Client::attached(&address, self.context.read_only)?;
        }
        Ok(())
    }

    pub async fn ask<A: Ask>(&self, request: A) -> Result<A::Reply> {
        self.client.ask(request).await
    }

    /// Like `ask`, for a request that may take a while. `step` names it in the progress, such as "checking".
    pub async fn ask_slow<A: Ask>(&self, step: &str, request: A) -> Result<A::Reply> {
        let _step = self.context.slow_step(step);
        self.ask(request).await
    }

    /// The engine's status now, without waiting for a change.
    pub async fn status(&self) -> Result<Status> {
        self.ask(GetStatus { seen: None }).await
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

    /// The engine, if this process holds the home's lock.
    pub fn held_engine(&self) -> Option<&Arc<Engine>> {
        match &self.link {
            Link::Holder { engine, .. } => Some(engine),
            _ => None,
        }
    }

    fn engine_in_this_process(&self) -> Option<&Arc<Engine>> {
        match &self.link {
            Link::Standalone(engine) | Link::Holder { engine, .. } => Some(engine),
            Link::Remote | Link::Attached => None,
        }
    }

    /// Makes a running engine read the config file now, so that a command sees an edit made just before it.
    pub async fn sync_config(&self) {
        if self.is_attached() {
            // The engine already raises an alert for a bad config.
            let _ = self.ask(ReloadConfig {}).await;
        }
    }

    /// Gives a console that has just started its own engine some jobs to show before the first poll ends.
    pub fn prefetch_jobs(&self) {
        if let Some(engine) = self.engine_in_this_process() {
            engine.prefetch_jobs();
        }
    }

    /// If no other engine is running, makes this process run the attempts of these callbacks.
    pub fn drive_if_standalone(&self, callbacks: Vec<CallbackId>) {
        if let Link::Standalone(engine) = &self.link {
            engine.drive_only(callbacks);
        }
    }

    pub async fn close(self) {
        if let Some(engine) = self.engine_in_this_process() {
            engine.shut_down().await;
        }
    }
}

/// Returns a client of the process that holds the home's lock, or `None` if no process does.
async fn attach(home: &Home, read_only: bool) -> Result<Option<Client>> {
    let started = Instant::now();

    while HomeLock::check_held(home)? {
        if let Some(address) = HomeLock::announced(home) {
            let client = Client::attached(&address, read_only)?;
            let Err(problem) = client.ask(GetStatus { seen: None }).await else {
                return Ok(Some(client));
            };
            // The engine is there, and each request will say what is wrong with its database.
            if matches!(problem.code, Code::StoreUnreachable | Code::StoreUnusable) {
                return Ok(Some(client));
            }
            if problem.kind != ProblemKind::Unavailable || started.elapsed() >= ATTACH_TIMEOUT {
                return Err(problem);
            }
        } else if started.elapsed() > ATTACH_TIMEOUT {
            return Err(Problem::unavailable(
                "another hostgate holds this home but does not answer, which is normal during a restore; \
                 wait for it, or stop it",
            ));
        }

        tokio::time::sleep(ATTACH_POLL).await;
    }
    Ok(None)
}
