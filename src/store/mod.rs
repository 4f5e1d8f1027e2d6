//! All SQL. One thread writes and one reads, so neither blocks the async runtime or the other.

mod attempts;
mod audit;
mod backup;
mod callbacks;
mod guard;
mod notices;
mod pauses;
mod pending;
mod removals;
mod retention;
mod schema;
mod tokens;
mod vouchers;

use std::path::Path;
use std::sync::{Arc, mpsc};

pub use attempts::Readiness;
pub use backup::{ConfigOutcome, back_up, restore};
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, Params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{oneshot, watch};

use crate::clock::Clock;
use crate::domain::audit::AuditEntry;
use crate::domain::{Code, Problem, Result};

/// Bounds how long the first write of a batch waits for the rest.
const MOST_WRITES_PER_COMMIT: usize = 256;
/// More than any one callback writes.
const HEADROOM_BYTES: i64 = 256 * 1024;

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => (
                Code::StoreFull,
                format!("the store cannot be written ({error}); free some space on its disk"),
            ),
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => (
                Code::StoreDamaged,
                format!("the store is damaged ({error}); bring back a backup with `hostgate restore FILE`"),
            ),
            _ => (Code::StoreFailed, format!("the store failed: {error}")),
        };
        Self::unavailable(message).with_code(code).caused_by(error)
    }
}

/// One transaction's view of the store. Its methods are spread over this folder's files.
pub struct Db<'a>(&'a Connection, Timestamp);

/// Told whether the batch was committed.
type Answer = Box<dyn FnOnce(Result<()>) + Send>;
/// Does its work inside the batch, or is told why it cannot.
type Write = Box<dyn FnOnce(Result<&Db>) -> Answer + Send>;
type Read = Box<dyn FnOnce(&Db) + Send>;

#[derive(Clone)]
pub struct Store {
    writes: mpsc::Sender<Write>,
    reads: mpsc::Sender<Read>,
    commits: watch::Receiver<()>,
    /// Keeps a restore out.
    _guard: Arc<std::fs::File>,
}

impl Store {
    pub fn open(path: &Path, clock: Clock) -> Result<Self> {
        let guard = Arc::new(guard::share(path)?);
        let writer = schema::open_for_writing(path)?;
        let reader = schema::open_for_reading(path)?;
        backup::reserve_lost_job_numbers(&Db(&reader, clock.now()), crate::files::folder_of(path))?;

        let (writes, write_queue) = mpsc::channel();
        let (reads, read_queue) = mpsc::channel::<Read>();
        let (committed, commits) = watch::channel(());
        let writer_clock = clock.clone();
        std::thread::spawn(move || write_in_batches(&writer, &writer_clock, &write_queue, &committed));
        std::thread::spawn(move || read_queue.iter().for_each(|read| read(&Db(&reader, clock.now()))));
        Ok(Self {
            writes,
            reads,
            commits,
            _guard: guard,
        })
    }

    /// Runs `work` atomically, and returns once it is on disk. An error undoes all that it did.
    pub async fn write<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let write: Write = Box::new(move |db| {
            let result = db.and_then(|db| db.atomically(work));
            Box::new(move |commit| drop(reply.send(commit.and(result))))
        });
        self.writes.send(write).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    /// Runs `work` on one snapshot of what is committed.
    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.reads
            .send(Box::new(move |db| drop(reply.send(db.atomically(work)))))
            .map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    /// Fires after a commit that changed something. It may miss the commits of other processes, so a waiter also polls
    /// each second.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.commits.clone()
    }

    /// An empty store in a folder of its own, which is removed when the `TempDir` is dropped.
    #[cfg(test)]
    pub fn temporary(clock: Clock) -> (Self, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let store = Self::open(&folder.path().join("hostgate.db"), clock).unwrap();
        (store, folder)
    }
}

fn stopped() -> Problem {
    Problem::unavailable("the store has stopped; restart hostgate")
}

/// Group commit: writes that queued up during one sync share the next.
fn write_in_batches(
    connection: &Connection,
    clock: &Clock,
    queue: &mpsc::Receiver<Write>,
    committed: &watch::Sender<()>,
) {
    let (db, mut has_failed) = (Db(connection, clock.now()), false);
    while let Ok(first) = queue.recv() {
        let changes_before = connection.total_changes();
        let begun = db.run("BEGIN IMMEDIATE", []).and_then(|_| {
            // A nearly full disk still takes small writes, and would pass for ready while it refuses every callback.
            if has_failed {
                db.run(
                    "INSERT OR REPLACE INTO meta VALUES ('headroom', randomblob(?))",
                    [HEADROOM_BYTES],
                )?;
            }
            db.last_audit_id()
        });
        // On a full disk SQLite may roll the whole batch back by itself. What follows must not run outside it.
        let intact = || {
            begun.clone().and_then(|last| {
                if connection.is_autocommit() {
                    Err(rolled_back())
                } else {
                    Ok(last)
                }
            })
        };
        let batch = std::iter::once(first).chain(queue.try_iter().take(MOST_WRITES_PER_COMMIT - 1));
        let answers: Vec<Answer> = batch
            .map(|write| {
                let db = Db(connection, clock.now());
                write(intact().map(|_| &db))
            })
            .collect();
        let deeds = intact().and_then(|last| db.worth_logging_after(last));
        // Logged only once committed, so that the log tells of nothing that did not happen.
        let outcome = deeds.and_then(|deeds| db.run("COMMIT", []).map(|_| deeds.into_iter().for_each(log)));
        if outcome.is_err() {
            let _ = db.run("ROLLBACK", []);
        } else if connection.total_changes() != changes_before {
            committed.send_replace(());
        }
        if std::mem::replace(&mut has_failed, outcome.is_err()) && outcome.is_ok() {
            let _ = db.run("DELETE FROM meta WHERE key = 'headroom'", []);
        }
        answers.into_iter().for_each(|answer| answer(outcome.clone()));
    }
}

fn log(
    AuditEntry {
        actor,
        action,
        target,
        callback,
        reason,
        ..
    }: AuditEntry,
) {
    tracing::info!(actor, %action, target, callback = callback.map(|id| id.0), reason);
}

fn rolled_back() -> Problem {
    Problem::unavailable("the store cannot be written; free some space on its disk")
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Problem::invalid(format!("this cannot be stored: {error}")))
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Problem::unavailable(format!(
            "a stored record is unreadable ({error}); bring back a backup with `hostgate restore`"
        ))
    })
}

/// A count or cursor as SQLite takes it.
fn sql_int(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Db<'_> {
    /// The time of this transaction. It stays the same from the transaction's start to its end.
    pub fn now(&self) -> Timestamp {
        self.1
    }

    fn atomically<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.run("SAVEPOINT work", [])?;
        let result = work(self);
        if result.is_err() {
            let _ = self.run("ROLLBACK TO work", []);
        }
        let released = self.run("RELEASE work", []);
        result.and_then(|value| released.map(|_| value))
    }

    /// Returns how many rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn rows<T>(&self, sql: &str, params: impl Params, read: impl Fn(&rusqlite::Row) -> Result<T>) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    /// For a query whose one column is `data`.
    fn records<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| from_json(&row.get::<_, String>(0)?))
    }

    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self
            .rows(sql, params, |row| Ok(row.get::<_, Option<T>>(0)?))?
            .pop()
            .flatten())
    }

    fn count(&self, sql: &str, params: impl Params) -> Result<u64> {
        Ok(self.value::<i64>(sql, params)?.unwrap_or_default().unsigned_abs())
    }

    /// A small value kept under `key`. One that no longer parses counts as absent.
    pub fn meta<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let text: Option<String> = self.value("SELECT value FROM meta WHERE key = ?", [key])?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub fn set_meta(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let sql = "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
        self.run(sql, (key, to_json(value)?)).map(drop)
    }
}
