//! The database in which hostgate keeps callbacks, attempts, tokens and the audit trail.
//!
//! `Store` runs transactions, and each gets a `Db`, whose methods are the queries. The queries reach the database only
//! through the `Driver` trait, and all that is particular to SQLite is in `sqlite/`.

mod attempts;
mod audit;
mod backup;
mod batch;
mod callbacks;
mod db;
mod dialect;
mod driver;
mod error;
mod expected_lists;
mod expected_rows;
mod lasting_names;
mod launches;
mod meta;
mod notices;
mod pauses;
mod pending;
mod proofs;
mod queue;
mod refusals;
mod removals;
mod reservations;
mod retention;
mod rule_approvals;
mod sqlite;
#[cfg(test)]
mod tests;
mod tokens;
mod value;
mod vouchers;
mod write_backs;

use std::path::Path;
use std::sync::mpsc;

pub use backup::{ConfigOutcome, back_up, restore};
use batch::{Write, Writer};
pub use db::Db;
use driver::{Connections, Driver, Scope};
use error::StoreError;
pub use queue::Readiness;
use tokio::sync::{oneshot, watch};

use crate::clock::Clock;
use crate::domain::Result;
use crate::files;

type Read = Box<dyn FnOnce(&Db) + Send>;

/// A handle on the store. One thread writes and another reads, so neither blocks the async runtime or the other.
///
/// Every kind of store keeps this contract, and the tests in `tests/` hold it to that.
///
/// - **One writer at a time.** No other write, of this process or of another, runs between the start of a write and its
///   end. So a write may read a record, change it and save it whole, and ids and revisions rise in commit order.
/// - **A read sees one snapshot.** It holds every write that returned before the read began, and no part of a write that
///   is committed after the read's first query.
/// - **A write that returns `Ok` is on disk. A write that fails has changed nothing,** so it is safe to repeat. The one
///   exception is `Code::CommitUnknown`: all of that write was saved or none of it, and the caller must read to tell.
/// - **A transaction has one time.** `Db::now` is read from the clock when the transaction's turn comes.
#[derive(Clone)]
pub struct Store {
    writes: mpsc::Sender<Write>,
    reads: mpsc::Sender<Read>,
    changes: watch::Receiver<()>,
}

impl Store {
    /// Opens the SQLite store at `path`. A missing one is created, and an older one is migrated.
    pub fn open(path: &Path, clock: Clock) -> Result<Self> {
        let connections = sqlite::open(path)?;

        let db = Db::new(connections.reader.as_ref(), clock.now());
        backup::reserve_lost_job_numbers(&db, files::folder_of(path))?;

        Ok(Self::start(connections, clock))
    }

    /// An empty store in a folder of its own, which is removed when the `TempDir` is dropped.
    #[cfg(test)]
    pub fn temporary(clock: Clock) -> (Self, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let store = Self::open(&folder.path().join("hostgate.db"), clock).unwrap();
        (store, folder)
    }

    /// Starts the two threads. They end when the last clone of the store is dropped.
    fn start(connections: Connections, clock: Clock) -> Self {
        let (writes, write_queue) = mpsc::channel();
        let (reads, read_queue) = mpsc::channel();
        let (changed, changes) = watch::channel(());

        let writer = Writer::new(connections.writer, clock.clone(), changed);
        std::thread::spawn(move || writer.run(&write_queue));

        let reader = connections.reader;
        std::thread::spawn(move || run_reads(reader.as_ref(), &clock, &read_queue));

        Self { writes, reads, changes }
    }

    /// Runs `work` atomically, and returns once it is on disk. An error from `work` undoes all that it did.
    pub async fn write<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let write: Write = Box::new(move |db| {
            let result = db.and_then(|db| db.atomically(Scope::Write, work));
            Box::new(move |commit| {
                // The caller may have stopped waiting.
                let _ = sender.send(commit.and(result));
            })
        });

        self.writes.send(write).map_err(|_| StoreError::Stopped)?;
        receiver.await.map_err(|_| StoreError::Stopped)?
    }

    /// Runs `work` on one snapshot of what is committed.
    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let read: Read = Box::new(move |db| {
            let _ = sender.send(db.atomically(Scope::Read, work));
        });

        self.reads.send(read).map_err(|_| StoreError::Stopped)?;
        receiver.await.map_err(|_| StoreError::Stopped)?
    }

    /// Fires after a commit that may have changed something, and before the writes in that commit return.
    ///
    /// It may miss the commits of other processes, so a waiter must also poll each second.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.clone()
    }
}

fn run_reads(driver: &dyn Driver, clock: &Clock, queue: &mpsc::Receiver<Read>) {
    for read in queue {
        read(&Db::new(driver, clock.now()));
    }
}
