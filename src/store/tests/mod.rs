//! The behaviour that every kind of store must have.
//!
//! These tests use only `Store` and `Db`, and get their store from `Place`. That is SQLite, unless
//! `HOSTGATE_TEST_POSTGRES` names a server, as it does under `tests/live/with-postgres`.

mod attempts;
mod audit;
mod callbacks;
mod calls;
mod pending;
mod retention;
mod tokens;
mod transactions;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;

use super::driver::Connections;
use super::postgres::tests::TestDatabase;
use super::{Db, Store, postgres, sqlite};
use crate::clock::ManualClock;
use crate::domain::Result;
use crate::domain::attempt::{Attempt, Marker, Step};
use crate::domain::callback::{Callback, CallbackId, Claims, Evidence, Source, State};
use crate::domain::host::PendingRemoval;
use crate::domain::job::Backend;
use crate::domain::time::later;

const MINUTE: Duration = Duration::from_secs(60);

/// Where one test's store is kept.
enum Place {
    Sqlite(TempDir),
    Postgres(TestDatabase),
}

impl Place {
    fn new() -> Self {
        TestDatabase::if_wanted().map_or_else(|| Self::Sqlite(tempfile::tempdir().unwrap()), Self::Postgres)
    }

    fn connect(&self) -> Connections {
        match self {
            Self::Sqlite(folder) => sqlite::open(&folder.path().join("hostgate.db")).unwrap(),
            Self::Postgres(database) => postgres::connections(database.open().membership().unwrap()),
        }
    }
}

/// An empty store on a clock that the test moves.
struct Fixture {
    store: Store,
    clock: ManualClock,
    place: Place,
}

impl Fixture {
    fn new() -> Self {
        let place = Place::new();
        let clock = ManualClock::new();
        let store = Store::start(place.connect(), clock.clock(), Default::default());
        Self { store, clock, place }
    }

    /// The same store, as another process would open it.
    fn open_again(&self) -> Store {
        Store::start(self.place.connect(), self.clock.clock(), Default::default())
    }

    async fn write<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> T {
        self.store.write(work).await.unwrap()
    }

    async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> T {
        self.store.read(work).await.unwrap()
    }
}

/// Runs a test that needs only one transaction on an empty store.
async fn in_one_write(test: impl FnOnce(&Db) -> Result<()> + Send + 'static) {
    Fixture::new().write(test).await;
}

fn minutes_later(db: &Db, minutes: u32) -> Timestamp {
    later(db.now(), MINUTE * minutes)
}

/// A pending callback that arrives now. `name` is its key and its host name.
fn new_callback(db: &Db, name: &str) -> Callback {
    let evidence = Evidence::first_seen_at(db.now());
    Callback::pending(Source::Callback, name.into(), Claims::default(), evidence, name.into())
}

fn insert(db: &Db, mut callback: Callback) -> Result<Callback> {
    db.insert_callback(&mut callback)?;
    Ok(callback)
}

fn add_callback(db: &Db, name: &str) -> Result<Callback> {
    insert(db, new_callback(db, name))
}

fn close(db: &Db, callback: &Callback, state: State, at: Timestamp) -> Result<()> {
    db.save_callback(&Callback {
        state,
        closed_at: Some(at),
        ..callback.clone()
    })
}

fn names(callbacks: &[Callback]) -> Vec<&str> {
    callbacks.iter().map(|callback| callback.host_name.as_str()).collect()
}

/// A waiting attempt at a local command for a new callback. It is built from its stored form, and is not saved yet.
fn new_attempt(db: &Db, host_name: &str, server_type: &str) -> Result<Attempt> {
    let callback = add_callback(db, host_name)?;
    let stored = json!({
        "marker": Marker::from_random(callback.id.0.unsigned_abs()),
        "callback": callback.id,
        "cause": "approval",
        "step": "waiting",
        "not_before": db.now(),
        "may_have_host": false,
        "plan": {
            "server_type": server_type,
            "host_name": host_name,
            "ssh_host_keys": [],
            "recipe": {
                "action": {"kind": "command", "argv": ["true"], "directory": "."},
                "extra_vars": {},
                "timeout": {"secs": 60, "nanos": 0},
            },
        },
    });
    Ok(serde_json::from_value(stored).unwrap())
}

fn add_attempt(db: &Db, host_name: &str, server_type: &str) -> Result<Attempt> {
    let attempt = new_attempt(db, host_name, server_type)?;
    db.save_attempt(&attempt)?;
    Ok(attempt)
}

/// Saves the attempt at any step, whether or not the engine would move it there.
fn save_at(db: &Db, attempt: &Attempt, step: Step) -> Result<Attempt> {
    let mut stored = json!(attempt);
    stored["step"] = json!(step);

    let moved = serde_json::from_value(stored).unwrap();
    db.save_attempt(&moved)?;
    Ok(moved)
}

fn new_removal(db: &Db, callback: CallbackId, backend: Backend) -> PendingRemoval {
    let stored = json!({
        "marker": Marker::from_random(callback.0.unsigned_abs()),
        "callback": callback,
        "inventory": {"backend": backend, "name": "Provisioning"},
        "host_name": "host",
        "since": db.now(),
        "tries": 0,
        "next_try": db.now(),
        "reported_stuck": false,
    });
    serde_json::from_value(stored).unwrap()
}
