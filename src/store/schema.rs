//! Opening the database file and bringing it to this version's schema.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::domain::{Problem, Result};
use crate::files;

/// A released migration is never edited: a change is a new file at the end.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_initial.sql"),
    include_str!("migrations/002_keeper.sql"),
    include_str!("migrations/003_vouchers.sql"),
    include_str!("migrations/004_pending_actions.sql"),
];

/// "HGAT", so that another program's database is not mistaken for ours.
const APPLICATION_ID: u32 = 0x4847_4154;

const BUSY_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a migration or a restore waits for short commands to end.
const WAIT_TO_BE_ALONE: Duration = Duration::from_secs(3);

/// The schema version, after making sure that this hostgate can work with it.
pub fn usable_version(connection: &Connection, path: &Path) -> Result<usize> {
    let (version, application, tables): (u32, u32, u32) = connection
        .query_row(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_user_version, pragma_application_id",
            [],
            |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)),
        )
        .map_err(|error| Problem::from(error).about(path.display()))?;
    if application != APPLICATION_ID && tables > 0 {
        return Err(Problem::refused(format!(
            "{} is not a hostgate store; check the path",
            path.display()
        )));
    }
    if version as usize > MIGRATIONS.len() {
        return Err(Problem::refused(format!(
            "{} was written by a newer hostgate (store version {version}; this one knows {}); \
             upgrade hostgate, or restore a backup",
            path.display(),
            MIGRATIONS.len()
        )));
    }
    Ok(version as usize)
}

/// The name of a file that goes with the store at `path`.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags).map_err(|error| Problem::io("open", path, error))?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Otherwise SQLite plans a cached statement again whenever its parameters change.
    connection.set_db_config(SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(96);
    Ok(connection)
}

/// A connection, and the version of the store that it opened.
fn connect_if_usable(path: &Path) -> Result<(Connection, usize)> {
    let connection = connect(path, OpenFlags::default())?;
    // Closing folds a leftover write-ahead log into the file, and a store that we refuse must stay as it is.
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, with_suffix(path, "-wal").exists())?;
    let version = usable_version(&connection, path)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok((connection, version))
}

/// A connection that shuts all others out until it is closed; none if another process is using the store.
///
/// SQLite's own locks tell of every process that has the store open, whatever its version.
fn connect_alone(path: &Path) -> Result<Option<Connection>> {
    if files::state::has_live_process(files::folder_of(path))? {
        return Ok(None);
    }

    let connection = connect(path, OpenFlags::default())?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    match connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT") {
        Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => Ok(None),
        // Any other fault is met again by whoever uses the connection.
        _ => Ok(Some(connection)),
    }
}

/// Asks `attempt` until it gives a value, or other processes have had their time to end.
pub fn wait_to_be_alone<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let started = Instant::now();
    loop {
        match attempt()? {
            None if started.elapsed() < WAIT_TO_BE_ALONE => {
                std::thread::sleep(Duration::from_millis(fastrand::u64(5..60)));
            }
            outcome => return Ok(outcome),
        }
    }
}

/// Whether another process has the store open. That can be told of a damaged store too.
pub fn is_in_use(path: &Path) -> Result<bool> {
    if path.exists() {
        Ok(connect_alone(path)?.is_none())
    } else {
        files::state::has_live_process(files::folder_of(path))
    }
}

/// None if the store is an older one that is in use: an older hostgate would go on writing it in the older way.
fn connect_migrated(path: &Path) -> Result<Option<Connection>> {
    let (mut connection, version) = connect_if_usable(path)?;
    if version == 0 {
        migrate(&mut connection, path)?;
    } else if version < MIGRATIONS.len() {
        drop(connection);
        let Some(mut alone) = connect_alone(path)? else {
            return Ok(None);
        };
        migrate(&mut alone, path)?;
        drop(alone);
        (connection, _) = connect_if_usable(path)?;
    }
    Ok(Some(connection))
}

pub fn open_for_writing(path: &Path) -> Result<Connection> {
    let connection = wait_to_be_alone(|| connect_migrated(path))?.ok_or_else(|| {
        Problem::refused(format!(
            "{} must be upgraded for this hostgate, but an older one is still using it; stop that service, console \
             or command, or let it end, and try again",
            path.display()
        ))
    })?;
    use_write_ahead_log(&connection)?;
    // FULL syncs at every commit: an acknowledged callback must survive a power cut.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32768",
    )?;
    Ok(connection)
}

/// Changing the journal mode ignores the busy time-out, and several first runs may start together.
fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    let started = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy)
                    && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(fastrand::u64(5..30)));
            }
            result => return Ok(result?),
        }
    }
}

pub fn open_for_reading(path: &Path) -> Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

fn migrate(connection: &mut Connection, path: &Path) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read again under the lock: another process may have migrated meanwhile.
    for migration in &MIGRATIONS[usable_version(&transaction, path)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(transaction.commit()?)
}
