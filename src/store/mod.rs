//! The database in which hostgate keeps callbacks, attempts, tokens and the audit trail.
//!
//! `Store` runs transactions, and each gets a `Db`, whose methods are the queries. The queries reach the database only
//! through the `Driver` trait, and all that is particular to one database is in `sqlite/` or `postgres/`.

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
mod lease;
mod meta;
mod notices;
mod pauses;
mod pending;
mod postgres;
mod proofs;
mod queue;
mod readers;
mod refusals;
mod removals;
mod reservations;
mod retention;
mod rule_approvals;
mod search_blocks;
mod shared_files;
mod shared_jobs;
mod sqlite;
#[cfg(test)]
mod tests;
mod tokens;
mod value;
mod vouchers;
mod write_backs;

use std::path::Path;
use std::sync::{Arc, mpsc};

pub use backup::{ConfigOutcome, Copied, Location};
use batch::{Repeatable, Write, Writer};
pub use callbacks::CallLookup;
pub use db::Db;
use driver::{Connections, Scope};
use error::StoreError;
pub use lease::Lease;
pub use postgres::{Membership, Settings as DatabaseSettings, Standing, Term};
pub use queue::Readiness;
use readers::Readers;
pub use search_blocks::{BlockVersion, SearchBlock, SearchedList, ids_of_block};
pub use shared_files::{PIECE_BYTES, read_masked_pieces};
pub use shared_jobs::JobOrder;
use tokio::sync::{oneshot, watch};

use crate::clock::Clock;
use crate::domain::Result;
use crate::files;

/// Bounds how long a read waits for those that came just before it.
const MOST_READS_PER_SNAPSHOT: usize = 64;

/// A handle on the store. Writes, reads and long reads have threads of their own, so none blocks the async runtime or another.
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
/// - **A write from a task under a `Lease` fails once that lease has ended.**
#[derive(Clone)]
pub struct Store {
    writes: mpsc::Sender<Write>,
    reads: Readers,
    scans: Readers,
    changes: watch::Receiver<()>,
    membership: Option<Arc<Membership>>,
}

impl Store {
    /// Opens the SQLite store at `path`. A missing one is created, and an older one is migrated.
    pub fn open(path: &Path, clock: Clock) -> Result<Self> {
        let connections = sqlite::open(path)?;

        let db = Db::new(connections.scanner.as_ref(), clock.now());
        backup::reserve_lost_job_numbers(&db, files::folder_of(path))?;

        Ok(Self::start(connections, clock, watch::Sender::default()))
    }

    /// Joins the store in a PostgreSQL database, whose tables are created or migrated if they need that.
    ///
    /// It goes on trying for as long as the database cannot be used. `Membership::lease` says why it cannot.
    pub async fn connect(settings: DatabaseSettings, clock: Clock) -> Result<Self> {
        let changed = watch::Sender::default();
        let membership = Arc::new(Membership::join(settings, changed.clone()).await?);

        let mut store = Self::start(postgres::connections(&membership), clock, changed);
        store.membership = Some(membership);
        Ok(store)
    }

    /// `None` for SQLite, which only the processes of one machine share.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.membership.as_ref()
    }

    /// The lease that this process holds now, or why it holds none. Work on SQLite needs none.
    pub fn lease(&self) -> Result<Option<Lease>> {
        self.membership
            .as_ref()
            .map(|membership| membership.lease())
            .transpose()
    }

    /// An empty store in a folder of its own, which is removed when the `TempDir` is dropped.
    #[cfg(test)]
    pub fn temporary(clock: Clock) -> (Self, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let store = Self::open(&folder.path().join("hostgate.db"), clock).unwrap();
        (store, folder)
    }

    /// Starts the threads. They end when the last clone of the store is dropped.
    fn start(connections: Connections, clock: Clock, changed: watch::Sender<()>) -> Self {
        let (writes, write_queue) = mpsc::channel();
        let changes = changed.subscribe();

        let writer = Writer::new(connections.writer, clock.clone(), changed);
        std::thread::spawn(move || writer.run(&write_queue));

        Self {
            writes,
            reads: Readers::start(connections.readers, &clock, MOST_READS_PER_SNAPSHOT),
            scans: Readers::start(vec![connections.scanner], &clock, 1),
            changes,
            membership: None,
        }
    }

    /// Runs `work` atomically, and returns once it is on disk. An error from `work` undoes all that it did.
    pub async fn write<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        self.start_write(work).await.map_err(|_| StoreError::Stopped)?
    }

    /// As `write`, for a caller that cannot wait. The write goes on if the receiver is dropped.
    pub fn start_write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> oneshot::Receiver<Result<T>> {
        let lease = Lease::of_this_task();
        let fenced = move |db: &Db| {
            lease.map_or(Ok(()), |lease| db.require_lease(&lease))?;
            work(db)
        };

        let (sender, receiver) = oneshot::channel();
        let write = Write::Once(Box::new(move |db| {
            let result = db.and_then(|db| db.atomically(Scope::Write, fenced));
            Box::new(move |commit| {
                // The caller may have stopped waiting.
                let _ = sender.send(commit.and(result));
            })
        }));

        // If the writer has stopped, the receiver says so.
        let _ = self.writes.send(write);
        receiver
    }

    /// As `write`, and quicker for many small writes at once. `work` may be undone and run again, so it must change
    /// nothing outside the store. It needs no lease.
    ///
    /// `lookup` says which callbacks it will look for. That only saves time, so it may be wrong.
    pub async fn write_repeatable<T: Send + 'static>(
        &self,
        lookup: impl Fn() -> Option<CallLookup> + Send + 'static,
        work: impl Fn(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let write = Write::Repeatable(Box::new(RepeatableWrite {
            lookup: Box::new(lookup),
            work,
            value: None,
            sender,
        }));

        self.writes.send(write).map_err(|_| StoreError::Stopped)?;
        receiver.await.map_err(|_| StoreError::Stopped)?
    }

    /// Runs `work` on one snapshot of what is committed.
    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        self.reads.read(work).await
    }

    /// As `read`, for work that may go through a whole table. It waits only for other scans.
    pub async fn scan<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        self.scans.read(work).await
    }

    /// Fires after a commit that may have changed something, and before the writes in that commit return.
    ///
    /// It may miss the commits of other processes, so a waiter must also poll each second.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.clone()
    }
}

struct RepeatableWrite<Work, T> {
    lookup: Box<dyn Fn() -> Option<CallLookup> + Send>,
    work: Work,
    value: Option<T>,
    sender: oneshot::Sender<Result<T>>,
}

impl<Work: Fn(&Db) -> Result<T> + Send, T: Send> Repeatable for RepeatableWrite<Work, T> {
    fn lookup(&self) -> Option<CallLookup> {
        (self.lookup)()
    }

    fn run(&mut self, db: &Db) -> Result<()> {
        self.value = Some((self.work)(db)?);
        Ok(())
    }

    fn reply(self: Box<Self>, outcome: Result<()>) {
        let value = self.value.ok_or_else(|| StoreError::Stopped.into());
        let _ = self.sender.send(outcome.and(value));
    }
}
