//! The store as one SQLite file. No other part of hostgate uses SQLite's library or its own SQL.

mod archive;
mod copy;
mod dialect;
mod driver;
pub mod guard;
mod migrate;
mod open;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

pub use archive::{Archive, ArchiveWriter};
pub use copy::replace_store;
pub use driver::Sqlite;
use rusqlite::ErrorCode;

use super::driver::Connections;
use super::error::StoreError;
use crate::domain::{Problem, Result};

/// Opens the store at `path`. No restore can replace it until all its connections are closed.
pub fn open(path: &Path) -> Result<Connections> {
    let lock = Arc::new(guard::share(path)?);
    let writer = Sqlite::open_for_writing(path)?.holding(lock.clone());
    let reader = Sqlite::open_for_reading(path)?.holding(lock.clone());
    let scanner = Sqlite::open_for_reading(path)?.holding(lock);

    Ok(Connections {
        writer: Box::new(writer),
        readers: vec![Box::new(reader)],
        scanner: Box::new(scanner),
    })
}

/// Never `CommitUnknown`: when SQLite fails a commit, no connection sees that transaction's changes.
impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Self::Full(error.into()),
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Self::Damaged(error.into()),
            _ => Self::Failed(error.into()),
        }
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        StoreError::from(error).into()
    }
}
