//! What the store needs from a database. Each kind of store implements this trait and fills in a `Dialect`.

use std::ops::ControlFlow;

use super::callbacks::CallLookup;
use super::dialect::Dialect;
use super::error::StoreError;
use super::value::{Params, Row};

/// The kinds of transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Every query sees the same snapshot.
    Read,
    /// Shuts out all other writers, in every process, from its start to its end. Its commit returns once it is on disk.
    Batch,
    /// One caller's work inside a `Batch`. It can be rolled back alone.
    Write,
}

/// Is shown each row of a query, until the rows end or it breaks.
pub type Visit<'a> = &'a mut dyn FnMut(&dyn Row) -> ControlFlow<()>;

/// One connection to a database, which one thread uses.
///
/// Statements are constants, so a driver can prepare each one once. Their parameters are written `?1`, `?2` and so on.
///
/// The driver's schema has the tables of `sqlite/migrations`. It must sort text by bytes, never give a callback's or an
/// audit entry's id twice, and keep the tables `totals` and `activity` up to date as callbacks change.
pub trait Driver: Send {
    fn dialect(&self) -> &'static Dialect;

    /// Runs a statement that returns no rows, and returns how many rows it changed.
    fn execute(&self, sql: &'static str, params: Params) -> Result<usize, StoreError>;

    /// As `execute`, for a caller that needs no count. A failure may show only in a later statement of the same scope,
    /// or in its commit.
    fn send(&self, sql: &'static str, params: Params) -> Result<(), StoreError> {
        self.execute(sql, params).map(drop)
    }

    /// Runs an `INSERT` of one row, and returns the `id` that the row was given.
    fn insert(&self, sql: &'static str, params: Params) -> Result<i64, StoreError>;

    /// Runs a statement whose rows fit in memory.
    fn query(&self, sql: &'static str, params: Params, visit: Visit) -> Result<(), StoreError>;

    /// Runs a `SELECT` with any number of rows, of which `visit` may want only the first few.
    fn stream(&self, sql: &'static str, params: Params, visit: Visit) -> Result<(), StoreError> {
        self.query(sql, params, visit)
    }

    /// Says what the next writes will look for, to a driver for which each query costs a round trip.
    fn prefetch(&self, _lookups: &mut dyn Iterator<Item = CallLookup>) -> Result<(), StoreError> {
        Ok(())
    }

    fn begin(&self, scope: Scope) -> Result<(), StoreError>;

    /// Fails with `StoreError::CommitUnknown` if it cannot tell whether the database committed.
    fn commit(&self, scope: Scope) -> Result<(), StoreError>;

    /// Also follows a failed commit, and a `Batch` that failed to begin, so there may be nothing left to roll back.
    fn roll_back(&self, scope: Scope);

    /// A number that rises whenever this connection changes a row.
    fn change_count(&self) -> u64;
}

/// The connections of an open store.
pub struct Connections {
    pub writer: Box<dyn Driver>,
    pub readers: Vec<Box<dyn Driver>>,
    /// One more reader, for long reads.
    pub scanner: Box<dyn Driver>,
}
