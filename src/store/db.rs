//! One transaction's view of the store, and the few ways of running a statement that all queries are built from.

use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::dialect::Dialect;
use super::driver::{Driver, Scope, Visit};
use super::error::StoreError;
use super::value::{Params, Row, from_json};
use crate::domain::Result;

/// Its public methods are the store's queries. They are in the files beside this one, a file for each kind of record.
pub struct Db<'a> {
    driver: &'a dyn Driver,
    now: Timestamp,
}

impl<'a> Db<'a> {
    pub(super) fn new(driver: &'a dyn Driver, now: Timestamp) -> Self {
        Self { driver, now }
    }

    /// The time of this transaction. It stays the same from the transaction's start to its end.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub(super) fn dialect(&self) -> &'static Dialect {
        self.driver.dialect()
    }

    /// Commits all that `work` did, or rolls all of it back.
    pub(super) fn atomically<T>(&self, scope: Scope, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.driver.begin(scope)?;

        let result = work(self).and_then(|value| {
            self.driver.commit(scope)?;
            Ok(value)
        });
        if result.is_err() {
            self.driver.roll_back(scope);
        }
        result
    }

    pub(super) fn execute(&self, sql: &'static str, params: Params) -> Result<()> {
        Ok(self.driver.send(sql, params)?)
    }

    /// Returns how many rows changed.
    pub(super) fn execute_counting(&self, sql: &'static str, params: Params) -> Result<usize> {
        Ok(self.driver.execute(sql, params)?)
    }

    /// Returns the new row's id.
    pub(super) fn insert(&self, sql: &'static str, params: Params) -> Result<i64> {
        Ok(self.driver.insert(sql, params)?)
    }

    /// For any number of rows. Stops at the first for which `visit` breaks or fails.
    pub(super) fn for_each_row(
        &self,
        sql: &'static str,
        params: Params,
        visit: impl FnMut(&dyn Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        until_failure(visit, |visit| self.driver.stream(sql, params, visit))
    }

    pub(super) fn rows<T>(
        &self,
        sql: &'static str,
        params: Params,
        read: impl Fn(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        let keep = |row: &dyn Row| {
            rows.push(read(row)?);
            Ok(ControlFlow::Continue(()))
        };
        until_failure(keep, |visit| self.driver.query(sql, params, visit))?;
        Ok(rows)
    }

    /// For a query that gives one row at most.
    pub(super) fn row<T>(
        &self,
        sql: &'static str,
        params: Params,
        read: impl Fn(&dyn Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut found = None;
        // A statement with RETURNING can still fail after its last row, so this reads on to the end.
        let keep = |row: &dyn Row| {
            found = Some(read(row)?);
            Ok(ControlFlow::Continue(()))
        };
        until_failure(keep, |visit| self.driver.query(sql, params, visit))?;
        Ok(found)
    }

    /// For a query whose one column is `data`.
    pub(super) fn records<T: DeserializeOwned>(&self, sql: &'static str, params: Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| from_json(row.text(0)?))
    }

    /// As `records`, for a query that gives one row at most.
    pub(super) fn record<T: DeserializeOwned>(&self, sql: &'static str, params: Params) -> Result<Option<T>> {
        self.row(sql, params, |row| from_json(row.text(0)?))
    }

    /// The one value of a query. No row and a null both give `None`.
    pub(super) fn integer(&self, sql: &'static str, params: Params) -> Result<Option<i64>> {
        let found = self.row(sql, params, |row| Ok(row.optional_integer(0)?))?;
        Ok(found.flatten())
    }

    /// The one value of a query. No row and a null both give `None`.
    pub(super) fn text(&self, sql: &'static str, params: Params) -> Result<Option<String>> {
        let found = self.row(sql, params, |row| Ok(row.optional_text(0)?.map(str::to_owned)))?;
        Ok(found.flatten())
    }

    /// The one value of a query. No row and a null both give 0.
    pub(super) fn count(&self, sql: &'static str, params: Params) -> Result<u64> {
        Ok(self.integer(sql, params)?.unwrap_or_default().unsigned_abs())
    }
}

/// Lets a driver run a `visit` that can fail.
fn until_failure(
    mut visit: impl FnMut(&dyn Row) -> Result<ControlFlow<()>>,
    run: impl FnOnce(Visit) -> Result<(), StoreError>,
) -> Result<()> {
    let mut outcome = Ok(());
    run(&mut |row| {
        visit(row).unwrap_or_else(|problem| {
            outcome = Err(problem);
            ControlFlow::Break(())
        })
    })?;
    outcome
}
