//! The engine owns the store and talks to every outside system. The console and the commands are its clients.
//!
//! It is made of parts, each with its own state, which docs/architecture.md lists. [`Engine`] is all that the rest of
//! the program sees: it opens and starts the parts, and hands each request to one of them.
//!
//! Any process can run an engine on the same store. One of them is the leader, which runs the background loops.

mod actions;
mod approvers;
mod attempts;
mod auth;
mod callbacks;
mod cleanup;
mod dispatch;
mod expected;
mod gates;
mod jobs;
mod launches;
mod locks;
mod matching;
mod names;
mod notify;
mod opening;
mod proofs;
mod queries;
mod queue;
mod rules;
mod runtime;
mod services;
mod setup;
#[cfg(test)]
mod testing;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

pub use self::actions::CommandAction;
pub use self::auth::{Bearer, LoginFailure};
pub use self::locks::HomeLock;
use self::locks::ProcessLock;
pub use self::opening::{IfUnreachable, connect_store, open_store};
pub use self::proofs::Proved;
pub use self::queries::Surface;
pub use self::queue::Call;
use self::runtime::{Leftovers, Parts, Reloader, Runtime};
use self::services::{LoadedConfig, Services};
use crate::backends::{BackendContext, PollSignals, StateFiles};
use crate::clock::Clock;
use crate::config::{Config, Home};
use crate::domain::Result;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::files;
use crate::proof::exchange::{ChallengeRequest, IssuedChallenge, Submission};
use crate::protocol::Endpoint;
use crate::secrets::{ExposeSecret, Keys, Secret, masking};
use crate::store::Store;

pub struct Engine {
    home: Home,
    process: Arc<ProcessLock>,
    leftovers: Leftovers,
    runtime: Arc<Runtime>,
}

/// Starting and stopping.
impl Engine {
    /// An engine that answers requests and starts nothing.
    pub async fn open(home: Home, config: Config, if_unreachable: IfUnreachable) -> Result<Arc<Self>> {
        let store = open_store(&home, &config, if_unreachable).await?;
        Self::on_store(store, home, config, Keys::default())
    }

    /// As `open`, for `hostgate provision`. The keys stay in this engine's memory, so no other can run its job.
    pub async fn open_with_keys(home: Home, config: Config, keys: Keys) -> Result<Arc<Self>> {
        keys.iter().for_each(|key| masking::remember(key.expose_secret()));

        let store = open_store(&home, &config, IfUnreachable::Fail).await?;
        Self::on_store(store, home, config, keys)
    }

    fn on_store(store: Store, home: Home, config: Config, keys: Keys) -> Result<Arc<Self>> {
        let clock = Clock::System;
        let process = Arc::new(ProcessLock::new(&home, clock.clone())?);

        let interrupt_jobs = CancellationToken::new();
        let context = BackendContext {
            files: StateFiles::of(&store, home.state_dir()),
            scratch_dir: process.scratch_dir(),
            poll_signals: PollSignals::default(),
            interrupt: interrupt_jobs.clone(),
            supplied_secrets: keys,
        };
        let text = files::read_if_present(&home.config_file())?.unwrap_or_default();
        let config = LoadedConfig::new(config, text, None, &context);

        let processes = process.liveness_on(&store);
        let services = Services::new(store, clock, config, processes);
        let parts = Parts::new(&services, context.poll_signals.clone());
        let reloader = Reloader::new(&services, parts.jobs.clone(), home.config_file(), context);
        let leftovers = Leftovers::new(&services, process.clone(), home.state_dir());

        let runtime = Arc::new(Runtime::new(services, parts, reloader, interrupt_jobs));
        Ok(Arc::new(Self {
            home,
            process,
            leftovers,
            runtime,
        }))
    }

    /// Takes on all work, or its share as a replica. Holding the home's lock shows that no other engine serves this home.
    pub async fn serve(&self, _lock: &HomeLock) {
        self.runtime.serve().await;
        // Saved now, so that no challenge costs a write. After a failure, the first challenge tries again.
        let _ = self.runtime.parts.proofs.key().await;
        self.runtime.services.tasks.all.spawn(self.leftovers.clone().run());
    }

    /// Runs the attempts of these callbacks and nobody else's, for a command that waits while no engine leads.
    pub fn drive_only(&self, callbacks: Vec<CallbackId>) {
        self.leftovers.sweep_if_any_was_killed();

        let (home, replicas) = (self.home.clone(), self.runtime.services.replicas.clone());
        let has_leader = move || HomeLock::is_held(&home) || replicas.has_leader();
        self.runtime.drive_only(callbacks, has_leader);
    }

    /// Keeps the jobs up to date for a read-only console, and runs nothing.
    pub async fn watch_only(&self) {
        self.runtime.watch_only().await;
    }

    /// Fetches the newest few jobs at once, for a console that has just started.
    pub fn prefetch_jobs(&self) {
        self.runtime
            .services
            .tasks
            .all
            .spawn(self.runtime.parts.jobs.clone().prefetch_newest());
    }

    /// Canceled when servers should stop taking connections.
    pub fn closing(&self) -> CancellationToken {
        self.runtime.services.tasks.closing.clone()
    }

    /// Finishes launches in flight and interrupts local jobs. Jobs on the controller run on, for the next engine.
    pub async fn shut_down(&self) {
        self.runtime.shut_down().await;
        self.process.release();
    }
}

/// What the listener and the operator API need. Operators' requests go through `handle`, in `dispatch.rs`.
impl Engine {
    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn config(&self) -> Arc<LoadedConfig> {
        self.runtime.services.config.get()
    }

    /// Raises the alert on `topic`, or with `None`, clears it.
    pub fn set_alert(&self, topic: &str, alert: Option<impl Display>) {
        self.runtime.services.alerts.set(topic, alert);
    }

    pub fn set_endpoint(&self, surface: Surface, endpoint: Endpoint) {
        if matches!(surface, Surface::Listener) {
            self.runtime.parts.proofs.set_listener_address(endpoint.bound);
        }
        self.runtime.parts.queries.set_endpoint(surface, endpoint);
    }

    pub async fn authenticate(&self, secret: Secret, name: Option<&str>, from: IpAddr) -> Result<Bearer, LoginFailure> {
        self.runtime.parts.auth.authenticate(secret, name, from).await
    }

    pub async fn issue_challenge(&self, request: ChallengeRequest, bearer: &Bearer) -> Result<IssuedChallenge> {
        self.runtime.parts.proofs.issue(request, bearer.id).await
    }

    pub async fn verify_proofs(&self, submission: Submission, address: IpAddr, bearer: &Bearer) -> Result<Proved> {
        self.runtime.parts.proofs.verify(submission, address, bearer.id).await
    }

    pub async fn wait_for_turn_to_refuse_proof(&self) {
        self.runtime.parts.proofs.wait_for_turn_to_refuse().await;
    }

    pub async fn admit(&self, call: Call, bearer: Bearer) -> Result<Callback> {
        self.runtime.parts.queue.admit(call, bearer).await
    }

    pub async fn own_callback(&self, id: CallbackId, bearer: &Bearer) -> Result<Callback> {
        self.runtime.parts.queue.own_callback(id, bearer).await
    }

    pub fn count_refusal(&self, from: IpAddr, status: u16, reason: &str) {
        self.runtime.parts.queue.count_refusal(from, status, reason);
    }

    pub async fn check_ready(&self) -> Result<()> {
        self.runtime.parts.queries.check_ready().await
    }

    pub async fn totals(&self) -> Result<(BTreeMap<State, u64>, Option<Timestamp>)> {
        self.runtime.parts.queries.totals().await
    }
}
