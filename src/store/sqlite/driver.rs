//! Running the store's statements and transactions on a SQLite connection.

use std::cell::Cell;
use std::fs::File;
use std::sync::Arc;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::dialect::DIALECT;
use crate::store::dialect::Dialect;
use crate::store::driver::{Driver, Scope, Visit};
use crate::store::error::StoreError;
use crate::store::value::{Params, Row, Value, wrong_type};

/// More than any one callback writes.
const HEADROOM_BYTES: i64 = 256 * 1024;

pub struct Sqlite {
    pub(super) connection: Connection,
    last_batch_failed: Cell<bool>,
    /// Keeps a restore out. It comes after the connection, so that it is released after that is closed.
    _lock: Option<Arc<File>>,
}

impl Sqlite {
    pub(super) fn new(connection: Connection) -> Self {
        Self {
            connection,
            last_batch_failed: Cell::new(false),
            _lock: None,
        }
    }

    pub(super) fn holding(self, lock: Arc<File>) -> Self {
        Self {
            _lock: Some(lock),
            ..self
        }
    }

    /// Unlike dropping the connection, this reports a failure.
    pub fn close(self) -> Result<(), StoreError> {
        self.connection.close().map_err(|(_, error)| error.into())
    }

    fn run(&self, sql: &'static str) -> Result<(), StoreError> {
        self.execute(sql, &[]).map(drop)
    }

    /// On a full disk SQLite may roll the whole batch back by itself. The rest of the batch must not run outside it.
    fn require_open_batch(&self) -> Result<(), StoreError> {
        if self.connection.is_autocommit() {
            return Err(StoreError::RolledBack);
        }
        Ok(())
    }

    /// After a failure, batches also write a large row until one of them succeeds. Otherwise a nearly full disk would
    /// take the small write of the readiness check, and the store would pass for ready while it refuses every callback.
    fn begin_batch(&self) -> Result<(), StoreError> {
        self.run("BEGIN IMMEDIATE")?;

        if self.last_batch_failed.get() {
            let sql = "INSERT OR REPLACE INTO meta VALUES ('headroom', randomblob(?1))";
            self.execute(sql, &[&HEADROOM_BYTES])?;
        }
        Ok(())
    }

    fn commit_batch(&self) -> Result<(), StoreError> {
        self.require_open_batch()?;
        self.run("COMMIT")?;

        if self.last_batch_failed.replace(false) {
            // A row that is left behind only takes up room.
            let _ = self.run("DELETE FROM meta WHERE key = 'headroom'");
        }
        Ok(())
    }
}

impl Driver for Sqlite {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn execute(&self, sql: &'static str, params: Params) -> Result<usize, StoreError> {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.execute(to_sqlite(params))?)
    }

    /// `RETURNING id` would work too, but SQLite builds a temporary table for it at every insert.
    fn insert(&self, sql: &'static str, params: Params) -> Result<i64, StoreError> {
        self.execute(sql, params)?;
        Ok(self.connection.last_insert_rowid())
    }

    fn query(&self, sql: &'static str, params: Params, visit: Visit) -> Result<(), StoreError> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(to_sqlite(params))?;

        while let Some(row) = rows.next()? {
            if visit(row).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn begin(&self, scope: Scope) -> Result<(), StoreError> {
        match scope {
            Scope::Read => self.run("BEGIN"),
            Scope::Batch => self.begin_batch(),
            Scope::Write => {
                self.require_open_batch()?;
                self.run("SAVEPOINT work")
            }
        }
    }

    fn commit(&self, scope: Scope) -> Result<(), StoreError> {
        match scope {
            Scope::Read => self.run("COMMIT"),
            Scope::Batch => self.commit_batch(),
            Scope::Write => self.run("RELEASE work"),
        }
    }

    /// These statements fail if SQLite has rolled back by itself, and then there is nothing left to do.
    fn roll_back(&self, scope: Scope) {
        match scope {
            Scope::Read => {
                let _ = self.run("ROLLBACK");
            }
            Scope::Batch => {
                self.last_batch_failed.set(true);
                let _ = self.run("ROLLBACK");
            }
            Scope::Write => {
                let _ = self.run("ROLLBACK TO work");
                let _ = self.run("RELEASE work");
            }
        }
    }

    fn change_count(&self) -> u64 {
        self.connection.total_changes()
    }
}

fn to_sqlite(params: Params<'_>) -> impl rusqlite::Params {
    rusqlite::params_from_iter(params.iter().map(|param| match (**param).value() {
        Value::Null => ValueRef::Null,
        Value::Bool(flag) => ValueRef::Integer(flag.into()),
        Value::Integer(number) => ValueRef::Integer(number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
    }))
}

impl Row for rusqlite::Row<'_> {
    fn value(&self, column: usize) -> Result<Value<'_>, StoreError> {
        match self.get_ref(column)? {
            ValueRef::Null => Ok(Value::Null),
            ValueRef::Integer(number) => Ok(Value::Integer(number)),
            ValueRef::Text(bytes) => str::from_utf8(bytes).map(Value::Text).map_err(StoreError::unreadable),
            ValueRef::Blob(bytes) => Ok(Value::Bytes(bytes)),
            ValueRef::Real(_) => Err(wrong_type(column)),
        }
    }
}
