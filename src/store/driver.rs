//! What the store needs from a database. A second kind of store implements this trait and fills in a `Dialect`.

use std::ops::ControlFlow;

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

    /// Runs an `INSERT` of one row, and returns the `id` that the row was given.
    fn insert(&self, sql: &'static str, params: Params) -> Result<i64, StoreError>;

    /// Shows each row to `visit`, until the rows end or `visit` breaks.
    fn query(
        &self,
        sql: &'static str,
        params: Params,
        visit: &mut dyn FnMut(&dyn Row) -> ControlFlow<()>,
    ) -> Result<(), StoreError>;

    fn begin(&self, scope: Scope) -> Result<(), StoreError>;

    /// Fails with `StoreError::CommitUnknown` if it cannot tell whether the database committed.
    fn commit(&self, scope: Scope) -> Result<(), StoreError>;

    /// Also follows a failed commit, and a `Batch` that failed to begin, so there may be nothing left to roll back.
    fn roll_back(&self, scope: Scope);

    /// A number that rises whenever this connection changes a row.
    fn change_count(&self) -> u64;
}

/// The two connections of an open store.
pub struct Connections {
    pub writer: Box<dyn Driver>,
    pub reader: Box<dyn Driver>,
    /// A second reader, for long reads.
    pub scanner: Box<dyn Driver>,
}
