//! The database in which hostgate keeps callbacks, attempts, tokens and the audit trail.
//!
//! `Store` runs transactions, and each gets a `Db`, whose methods are the queries. The queries reach the database only
//! through the `Driver` trait, and all that is particular to SQLite is in `sqlite/`.

mod alerts;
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
mod kept_hosts;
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
mod search_blocks;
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
use batch::{Repeatable, Write, Writer};
pub use db::Db;
use driver::{Connections, Driver, Scope};
use error::StoreError;
pub use queue::Readiness;
pub use search_blocks::{BlockVersion, SearchBlock, SearchedList, ids_of_block};
use tokio::sync::{oneshot, watch};

use crate::clock::Clock;
use crate::domain::Result;
use crate::files;

type Read = Box<dyn FnOnce(&Db) + Send>;

/// A handle on the store. Writes, reads and long reads each have a thread, so none blocks the async runtime or another.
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
    scans: mpsc::Sender<Read>,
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

    /// Starts the threads. They end when the last clone of the store is dropped.
    fn start(connections: Connections, clock: Clock) -> Self {
        let (writes, write_queue) = mpsc::channel();
        let (changed, changes) = watch::channel(());

        let writer = Writer::new(connections.writer, clock.clone(), changed);
        std::thread::spawn(move || writer.run(&write_queue));

        let reads = start_reader(connections.reader, clock.clone());
        let scans = start_reader(connections.scanner, clock);

        Self {
            writes,
            reads,
            scans,
            changes,
        }
    }

    /// Runs `work` atomically, and returns once it is on disk. An error from `work` undoes all that it did.
    pub async fn write<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let write = Write::Once(Box::new(move |db| {
            let result = db.and_then(|db| db.atomically(Scope::Write, work));
            Box::new(move |commit| {
                // The caller may have stopped waiting.
                let _ = sender.send(commit.and(result));
            })
        }));

        self.writes.send(write).map_err(|_| StoreError::Stopped)?;
        receiver.await.map_err(|_| StoreError::Stopped)?
    }

    /// As `write`, and quicker for many small writes at once. `work` may be undone and run again, so it must change
    /// nothing outside the store.
    pub async fn write_repeatable<T: Send + 'static>(
        &self,
        work: impl Fn(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let write = Write::Repeatable(Box::new(RepeatableWrite {
            work,
            value: None,
            sender,
        }));

        self.writes.send(write).map_err(|_| StoreError::Stopped)?;
        receiver.await.map_err(|_| StoreError::Stopped)?
    }

    /// Runs `work` on one snapshot of what is committed.
    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        read_on(&self.reads, work).await
    }

    /// As `read`, for work that may go through a whole table. It waits only for other scans.
    pub async fn scan<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        read_on(&self.scans, work).await
    }

    /// Fires after a commit that may have changed something, and before the writes in that commit return.
    ///
    /// It may miss the commits of other processes, so a waiter must also poll each second.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.clone()
    }
}

struct RepeatableWrite<Work, T> {
    work: Work,
    value: Option<T>,
    sender: oneshot::Sender<Result<T>>,
}

impl<Work: Fn(&Db) -> Result<T> + Send, T: Send> Repeatable for RepeatableWrite<Work, T> {
    fn run(&mut self, db: &Db) -> Result<()> {
        self.value = Some((self.work)(db)?);
        Ok(())
    }

    fn reply(self: Box<Self>, outcome: Result<()>) {
        let value = self.value.ok_or_else(|| StoreError::Stopped.into());
        let _ = self.sender.send(outcome.and(value));
    }
}

fn start_reader(driver: Box<dyn Driver>, clock: Clock) -> mpsc::Sender<Read> {
    let (sender, queue) = mpsc::channel::<Read>();
    std::thread::spawn(move || {
        for read in queue {
            read(&Db::new(driver.as_ref(), clock.now()));
        }
    });
    sender
}

async fn read_on<T: Send + 'static>(
    queue: &mpsc::Sender<Read>,
    work: impl FnOnce(&Db) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    let read: Read = Box::new(move |db| {
        // Nobody waits for the result any more, as when a console has closed.
        if !sender.is_closed() {
            let _ = sender.send(db.atomically(Scope::Read, work));
        }
    });

    queue.send(read).map_err(|_| StoreError::Stopped)?;
    receiver.await.map_err(|_| StoreError::Stopped)?
}
