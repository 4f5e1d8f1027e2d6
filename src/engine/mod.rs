//! The engine: it owns the store, talks to every outside system, and drives attempts.
//!
//! Any process can run one on the same store. The one that holds the home's lock also does the standing duties.

mod admission;
mod alerts;
mod attempt;
mod board;
mod cache;
mod callbacks;
mod cancel;
mod catalog;
mod command_action;
mod conclusion;
mod decisions;
mod door;
mod gate_decisions;
mod gates;
mod host_removals;
mod housekeeping;
mod jobs;
mod launch;
mod locks;
mod logs;
mod lost_launches;
mod orders;
mod pending;
mod purge;
mod removal;
mod revocation;
mod schedule;
mod setup;
mod status;
mod steering;
mod tokens;
mod vouching;
mod watch;
mod webhook;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use admission::Call;
pub use command_action::CommandAction;
pub use locks::HomeLock;
use parking_lot::{Mutex, RwLock};
pub use status::Surface;
use strum::{EnumCount, IntoEnumIterator};
pub use tokens::{Bearer, LoginFailure};
use tokio::sync::{Notify, watch as channel};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{Config, Home};
use crate::domain::callback::{CallbackId, Source};
use crate::domain::job::{Backend, JobId};
use crate::domain::time::{backoff, until_next_second};
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::{ExposeSecret, Keys, masking};
use crate::store::{Db, Store};

/// Beyond this, a launch in flight is left to recovery.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(60);
const LONGEST_INTERRUPTION: Duration = Duration::from_secs(6);
const STORE_RETRY: Duration = Duration::from_secs(1);

/// Whose work an engine advances.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Charge {
    /// It only answers requests.
    Nothing,
    /// A command that waits for these callbacks.
    Only(Arc<BTreeSet<CallbackId>>),
    /// It holds the home's lock.
    Everything,
}

/// Ways to tell a background loop that there may be work.
#[derive(Default)]
struct Wakers {
    scheduler: Notify,
    removers: removal::Removers,
    watchers: [Arc<Notify>; Backend::COUNT],
}

impl Wakers {
    fn watcher(&self, backend: Backend) -> &Arc<Notify> {
        &self.watchers[backend as usize]
    }
}

pub struct Engine {
    home: Home,
    store: Store,
    owner: locks::Owner,
    charge: Mutex<Charge>,
    setup: RwLock<Arc<setup::Setup>>,
    board: Mutex<board::Board>,
    vitals: Mutex<status::Vitals>,
    /// Changes with the board and the vitals, which live outside the store.
    changes: channel::Sender<()>,
    logins: tokens::Logins,
    refusals: admission::Tally,
    /// One lock for each source, so that a gate that hangs delays no other.
    gate_decisions: [tokio::sync::Mutex<()>; Source::COUNT],
    /// The jobs whose cancel the store has had no room for. A job's end is saved after its cancel.
    unsaved_cancels: Mutex<BTreeSet<JobId>>,
    /// The text of the config file when it was last loaded, whether or not it was good.
    last_config_text: Mutex<Option<Result<String>>>,
    wake: Wakers,
    /// Launches and operators' actions, which a shutdown lets finish.
    in_flight: TaskTracker,
    /// Shutdown goes through these in order: take no more work, interrupt local jobs, end every task.
    closing: CancellationToken,
    interrupt: CancellationToken,
    halt: CancellationToken,
}

impl Engine {
    /// An engine that answers requests and starts nothing.
    pub fn open(home: Home, config: Config) -> Result<Arc<Self>> {
        Self::open_with_keys(home, config, Keys::default())
    }

    /// As `open`, for one order. The keys stay in this engine's memory, so no other can run that order.
    pub fn open_with_keys(home: Home, config: Config, keys: Keys) -> Result<Arc<Self>> {
        home.prepare()?;
        let store = Store::open(&home.store_file(), crate::clock::Clock::System)?;
        let owner = locks::Owner::new(&home)?;
        let (wake, interrupt) = (Wakers::default(), CancellationToken::new());
        let mut setup = setup::Setup::new(config, None, &home, &owner, &wake, &interrupt);
        setup.text = files::read_if_present(&home.config_file())?.unwrap_or_default();
        keys.iter().for_each(|key| masking::remember(key.expose_secret()));
        Arc::make_mut(&mut setup.local).hold(keys);
        Ok(Arc::new(Self {
            home,
            store,
            owner,
            charge: Mutex::new(Charge::Nothing),
            setup: RwLock::new(Arc::new(setup)),
            board: Mutex::default(),
            vitals: Mutex::new(status::Vitals::new()),
            changes: channel::Sender::new(()),
            logins: Default::default(),
            refusals: Default::default(),
            gate_decisions: Default::default(),
            unsaved_cancels: Mutex::default(),
            last_config_text: Mutex::default(),
            wake,
            in_flight: TaskTracker::new(),
            closing: CancellationToken::new(),
            interrupt,
            halt: CancellationToken::new(),
        }))
    }

    /// Takes on all work, recovery and the standing duties. The lock shows that no other engine has them.
    pub async fn become_leader(self: &Arc<Self>, _lock: &HomeLock) {
        self.show_saved_jobs().await;
        // A restore, or a release that did not do this, may have revoked tokens. A launch checks its token anyway.
        if let Err(problem) = self.store.write(revocation::warn_calls_of_revoked_tokens).await {
            tracing::warn!(%problem, "the calls of revoked tokens were not marked");
        }
        self.start_driving(Charge::Everything);
        Source::iter()
            .filter_map(Source::gate)
            .for_each(|gate| self.spawn(self.clone().watch_gate(gate)));
        self.spawn(self.clone().watch_config());
        self.spawn(self.clone().keep_house());
        self.spawn(self.clone().sweep_on_schedule());
        self.spawn(self.clone().send_notices());
        self.spawn(self.clone().finish_pending_actions_forever());
    }

    /// Keeps the jobs live for a console, and advances nothing.
    pub async fn watch_only(self: &Arc<Self>) {
        self.show_saved_jobs().await;
        Backend::iter().for_each(|backend| self.spawn(self.clone().watch_jobs(backend)));
    }

    /// Sees these callbacks through, and nobody else's.
    pub fn drive_only(self: &Arc<Self>, callbacks: Vec<CallbackId>) {
        self.start_driving(Charge::Only(Arc::new(callbacks.into_iter().collect())));
        self.spawn(self.clone().watch_own_requests());
    }

    fn start_driving(self: &Arc<Self>, charge: Charge) {
        *self.charge.lock() = charge;
        self.spawn(self.clone().schedule());
        self.spawn(self.clone().search_for_lost_launches());
        for backend in Backend::iter() {
            self.spawn(self.clone().remove_hosts(backend));
            self.spawn(self.clone().watch_jobs(backend));
        }
    }

    fn is_in_charge(&self) -> bool {
        *self.charge.lock() == Charge::Everything
    }

    fn drives(&self, callback: CallbackId) -> bool {
        match &*self.charge.lock() {
            Charge::Nothing => false,
            Charge::Only(callbacks) => callbacks.contains(&callback),
            Charge::Everything => true,
        }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Cancelled when servers should stop taking connections.
    pub fn closing(&self) -> CancellationToken {
        self.closing.clone()
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.halt.clone().run_until_cancelled_owned(task));
    }

    /// For a write that records what has already happened: on a full disk it waits for space.
    async fn persist<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        loop {
            match self.store.write(work.clone()).await {
                Err(problem) if problem.is_retryable() && !self.closing.is_cancelled() => {
                    self.report("store", Some(&problem));
                    tokio::time::sleep(STORE_RETRY).await;
                }
                result => {
                    self.report("store", None::<&Problem>);
                    return result;
                }
            }
        }
    }

    /// Finishes launches in flight and interrupts local jobs. Jobs on the controller run on, for the next engine.
    pub async fn shut_down(&self) {
        self.closing.cancel();
        self.in_flight.close();
        let _ = tokio::time::timeout(LONGEST_SHUTDOWN, self.in_flight.wait()).await;
        self.interrupt.cancel();
        let recorded = async {
            while self.own_local_jobs().await.is_ok_and(|count| count > 0) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let _ = tokio::time::timeout(LONGEST_INTERRUPTION, recorded).await;
        let _ = self.save_refusals().await;
        self.halt.cancel();
        self.owner.leave();
    }
}

/// The pace of the standing duties. They all wake on the clock's whole seconds, so that an idle engine wakes once.
async fn next_second() {
    tokio::time::sleep(until_next_second(jiff::Timestamp::now())).await;
}

/// Sleeps until woken, or at most this long.
async fn doze(waker: &Notify, longest: Duration) {
    let _ = tokio::time::timeout(longest, waker.notified()).await;
}
