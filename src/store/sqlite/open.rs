//! Opening the database file, with the settings that each kind of connection needs.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::Sqlite;
use super::guard::wait_to_be_alone;
use super::migrate::{CURRENT_VERSION, migrate, usable_version};
use crate::domain::{Problem, Result};
use crate::files;

const BUSY_TIMEOUT: Duration = Duration::from_secs(15);
/// More than the store has statements, so that none is prepared twice.
const CACHED_STATEMENTS: usize = 192;

impl Sqlite {
    /// Creates or migrates the store if it needs that.
    pub fn open_for_writing(path: &Path) -> Result<Self> {
        let Some(connection) = wait_to_be_alone(|| connect_migrated(path))? else {
            return Err(Problem::refused(format!(
                "{} must be upgraded for this hostgate, but an older one is still using it; stop that service, \
                 console or command, or let it end, and try again",
                path.display()
            )));
        };

        use_write_ahead_log(&connection)?;
        // FULL syncs at every commit, because an acknowledged callback must survive a power cut. On macOS, only
        // `fullfsync` makes a sync empty the disk's own cache.
        connection.execute_batch(
            "PRAGMA synchronous = FULL;
             PRAGMA fullfsync = ON;
             PRAGMA foreign_keys = ON;
             PRAGMA temp_store = MEMORY;
             PRAGMA wal_autocheckpoint = 4000;
             PRAGMA cache_size = -32768",
        )?;
        Ok(Self::new(connection))
    }

    pub fn open_for_reading(path: &Path) -> Result<Self> {
        connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX).map(Self::new)
    }
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags).map_err(|error| Problem::io("open", path, error))?;

    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Otherwise SQLite plans a cached statement again whenever its parameters change.
    connection.set_db_config(SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(connection)
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

/// A connection, and the version of the store that it opened.
fn connect_if_usable(path: &Path) -> Result<(Connection, usize)> {
    let connection = connect(path, OpenFlags::default())?;

    // Closing folds a leftover write-ahead log into the file, and a store that we refuse must stay as it is.
    let has_log = files::with_suffix(path, "-wal").exists();
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    let version = usable_version(&connection, path)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    Ok((connection, version))
}

/// A connection that shuts all others out until it is closed, or `None` if another process is using the store.
///
/// SQLite's own locks show every process that has the store open, whatever its version of hostgate.
pub(super) fn connect_alone(path: &Path) -> Result<Option<Connection>> {
    if files::state::has_live_process(files::folder_of(path))? {
        return Ok(None);
    }

    let connection = connect(path, OpenFlags::default())?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;

    match connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT") {
        Err(error) if is_busy(&error) => Ok(None),
        // Any other error is met again by whoever uses the connection.
        _ => Ok(Some(connection)),
    }
}

/// `None` if the store is an older one that is in use, since an older hostgate would go on writing it in the older way.
fn connect_migrated(path: &Path) -> Result<Option<Connection>> {
    let (mut connection, version) = connect_if_usable(path)?;
    if version == CURRENT_VERSION {
        return Ok(Some(connection));
    }
    if version == 0 {
        migrate(&mut connection, path)?;
        return Ok(Some(connection));
    }

    drop(connection);
    let Some(mut alone) = connect_alone(path)? else {
        return Ok(None);
    };
    migrate(&mut alone, path)?;
    drop(alone);

    let (connection, _) = connect_if_usable(path)?;
    Ok(Some(connection))
}

/// Changing the journal mode ignores the busy time-out, and several first runs may start together.
fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    let started = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if is_busy(&error) && started.elapsed() < BUSY_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(fastrand::u64(5..30)));
            }
            result => return Ok(result?),
        }
    }
}
