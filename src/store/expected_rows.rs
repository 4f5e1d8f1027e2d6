//! The rows of the expected lists, the identifiers that lead to them, and the callbacks that fit them.

use std::ops::ControlFlow;

use super::Db;
use super::error::StoreError;
use super::value::{Row, from_json, to_json};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::domain::expected::{ExpectedMachine, ExpectedRow, Identifier, ListName, RowId};
use crate::domain::name_pattern::Counter;

/// A value that many rows share is a conflict whichever of them are named.
const MOST_ROWS_PER_IDENTIFIER: usize = 4;

pub(super) const ADD_ROW: &str =
    "INSERT INTO expected_rows (list, name, state, is_spent, revision, data) VALUES (?1, ?2, 'awaited', 0, 0, ?3)";
pub(super) const ADD_IDENTIFIER: &str =
    "INSERT INTO expected_identifiers (identifier, row_id) VALUES (?1, ?2) ON CONFLICT DO NOTHING";

/// A query for whole rows, in the columns that `read_row` reads.
macro_rules! select_rows {
    ($rest:literal) => {
        concat!(
            "SELECT id, list, state, callback, is_spent, data FROM expected_rows ",
            $rest
        )
    };
}

fn read_row(row: &dyn Row) -> Result<ExpectedRow> {
    Ok(ExpectedRow {
        id: RowId(row.integer(0)?),
        list: row.text(1)?.parse()?,
        state: row.text(2)?.parse().map_err(StoreError::unreadable)?,
        callback: row.optional_integer(3)?.map(CallbackId),
        is_spent: row.integer(4)? != 0,
        machine: from_json(row.text(5)?)?,
    })
}

fn name_column(machine: &ExpectedMachine) -> Option<String> {
    machine.name.as_deref().map(str::to_lowercase)
}

/// Changes to a list.
impl Db<'_> {
    pub fn add_expected_rows(&self, list: &ListName, machines: impl Iterator<Item = ExpectedMachine>) -> Result<()> {
        let mut identifiers = Vec::new();

        for machine in machines {
            let id = RowId(self.insert(ADD_ROW, &[list, &name_column(&machine), &to_json(&machine)?])?);
            identifiers.extend(
                machine
                    .identifiers()
                    .iter()
                    .map(|identifier| (identifier.to_string(), id)),
            );
        }

        // In order, each page of the index is written once.
        identifiers.sort_unstable();
        identifiers
            .iter()
            .try_for_each(|(identifier, id)| self.add_identifier(identifier, *id))
    }

    fn add_identifier(&self, identifier: &str, id: RowId) -> Result<()> {
        self.execute(ADD_IDENTIFIER, &[&identifier, &id])
    }

    fn drop_identifiers(&self, row: &ExpectedRow) -> Result<()> {
        let sql = "DELETE FROM expected_identifiers WHERE identifier = ?1 AND row_id = ?2";
        let drop_one = |identifier: &Identifier| self.execute(sql, &[&identifier.to_string(), &row.id]);
        row.machine.identifiers().iter().try_for_each(drop_one)
    }

    /// The row keeps its state.
    pub fn change_expected_machine(&self, row: &ExpectedRow, machine: &ExpectedMachine) -> Result<()> {
        self.drop_identifiers(row)?;
        for identifier in machine.identifiers() {
            self.add_identifier(&identifier.to_string(), row.id)?;
        }

        let sql = "UPDATE expected_rows SET name = ?1, data = ?2 WHERE id = ?3";
        self.execute(sql, &[&name_column(machine), &to_json(machine)?, &row.id])
    }

    pub fn drop_expected_row(&self, row: &ExpectedRow) -> Result<()> {
        self.drop_identifiers(row)?;
        self.execute("DELETE FROM expected_callers WHERE row_id = ?1", &[&row.id])?;
        self.execute("DELETE FROM expected_rows WHERE id = ?1", &[&row.id])
    }

    pub fn save_row_state(&self, row: &ExpectedRow) -> Result<()> {
        let sql = "UPDATE expected_rows SET state = ?1, callback = ?2, is_spent = ?3, revision = ?4 WHERE id = ?5";
        let (state, is_spent) = (row.state.to_string(), i64::from(row.is_spent));
        let keep_first_caller = "INSERT INTO expected_callers (row_id, callback) SELECT id, callback FROM expected_rows
                                 WHERE id = ?1 AND is_spent = 0 AND callback IS NOT NULL ON CONFLICT DO NOTHING";
        self.execute(keep_first_caller, &[&row.id])?;
        self.execute(
            sql,
            &[&state, &row.callback, &is_spent, &self.next_revision()?, &row.id],
        )
    }
}

/// Finding rows.
impl Db<'_> {
    pub fn expected_row(&self, id: RowId) -> Result<Option<ExpectedRow>> {
        self.row(select_rows!("WHERE id = ?1"), &[&id], read_row)
    }

    /// Calls `visit` with each identifier, in the form of its `Display`, and a row that has it.
    pub fn for_each_identifier(&self, mut visit: impl FnMut(&str, RowId) -> ControlFlow<()>) -> Result<()> {
        self.for_each_row("SELECT identifier, row_id FROM expected_identifiers", &[], |row| {
            Ok(visit(row.text(0)?, RowId(row.integer(1)?)))
        })
    }

    /// The rows that have any of these identifiers, oldest first.
    pub fn rows_with(&self, identifiers: &[Identifier]) -> Result<Vec<ExpectedRow>> {
        let sql = "SELECT row_id FROM expected_identifiers WHERE identifier = ?1 ORDER BY row_id LIMIT ?2";
        let read_id = |row: &dyn Row| Ok(RowId(row.integer(0)?));

        let mut ids = Vec::new();
        for identifier in identifiers {
            ids.extend(self.rows(sql, &[&identifier.to_string(), &MOST_ROWS_PER_IDENTIFIER], read_id)?);
        }
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter()
            .filter_map(|id| self.expected_row(id).transpose())
            .collect()
    }

    /// In any list, and whatever the letter case.
    pub fn rows_named(&self, name: &str) -> Result<Vec<ExpectedRow>> {
        self.rows(
            select_rows!("WHERE name = ?1 ORDER BY id"),
            &[&name.to_lowercase()],
            read_row,
        )
    }

    pub fn row_spent_by(&self, callback: CallbackId) -> Result<Option<ExpectedRow>> {
        self.row(
            select_rows!("WHERE callback = ?1 AND is_spent = 1"),
            &[&callback],
            read_row,
        )
    }

    /// The highest number of `counter` among the names of the rows that are not spent.
    pub fn highest_awaited_number(&self, counter: &Counter) -> Result<Option<u64>> {
        let sql = "SELECT name FROM expected_rows WHERE name >= ?1 AND name < ?2 AND is_spent = 0";
        let [first, last] = counter.bounds();
        let mut highest = None;

        self.for_each_row(sql, &[&first, &last], |row| {
            highest = highest.max(counter.number_in(row.text(0)?));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(highest)
    }

    /// One page of a list, or of all lists, newest first. The cursor is the last id of the page before.
    pub fn expected_rows_before(
        &self,
        list: Option<&ListName>,
        cursor: Option<u64>,
        limit: usize,
    ) -> Result<Vec<ExpectedRow>> {
        let cursor = cursor.unwrap_or(u64::MAX);
        match list {
            Some(list) => {
                let sql = select_rows!("WHERE list = ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3");
                self.rows(sql, &[list, &cursor, &limit], read_row)
            }
            None => self.rows(
                select_rows!("WHERE id < ?1 ORDER BY id DESC LIMIT ?2"),
                &[&cursor, &limit],
                read_row,
            ),
        }
    }

    pub fn expected_rows_with_ids(&self, list: &ListName, ids: std::ops::Range<u64>) -> Result<Vec<ExpectedRow>> {
        let sql = select_rows!("WHERE list = ?1 AND id >= ?2 AND id < ?3 ORDER BY id");
        self.rows(sql, &[list, &ids.start, &ids.end], read_row)
    }

    /// Oldest first.
    pub fn awaited_rows(&self, list: &ListName, limit: usize) -> Result<Vec<ExpectedRow>> {
        let sql = select_rows!("WHERE list = ?1 AND state = 'awaited' ORDER BY id LIMIT ?2");
        self.rows(sql, &[list, &limit], read_row)
    }

    /// The rows of any list whose state changed soonest after `revision`, and the revision that they reach.
    pub fn expected_rows_changed_after(&self, revision: u64, limit: usize) -> Result<(Vec<ExpectedRow>, u64)> {
        let sql = select_rows!("WHERE revision > 0 AND revision > ?1 ORDER BY revision LIMIT ?2");
        let changed = self.rows(sql, &[&revision, &limit], read_row)?;

        let reached = match changed.last() {
            Some(last) if changed.len() == limit => {
                self.count("SELECT revision FROM expected_rows WHERE id = ?1", &[&last.id])?
            }
            _ => self.revision()?,
        };
        Ok((changed, reached))
    }
}

/// The pending callbacks that fit a row. They are those in `expected_callers`, and the `callback` of a row that is not
/// spent. Most rows only ever have that one, and a call then writes to one table less.
impl Db<'_> {
    /// Oldest first.
    pub fn callers_of(&self, row: RowId, limit: usize) -> Result<Vec<CallbackId>> {
        let sql = "SELECT callback FROM expected_callers WHERE row_id = ?1
                   UNION SELECT callback FROM expected_rows WHERE id = ?1 AND is_spent = 0 AND callback IS NOT NULL
                   ORDER BY callback LIMIT ?2";
        self.rows(sql, &[&row, &limit], |found| Ok(CallbackId(found.integer(0)?)))
    }

    pub fn rows_of_caller(&self, callback: CallbackId) -> Result<Vec<RowId>> {
        let sql = "SELECT row_id FROM expected_callers WHERE callback = ?1
                   UNION SELECT id FROM expected_rows WHERE callback = ?1 AND is_spent = 0";
        self.rows(sql, &[&callback], |found| Ok(RowId(found.integer(0)?)))
    }

    pub fn add_caller(&self, row: RowId, callback: CallbackId) -> Result<()> {
        self.execute(
            "INSERT INTO expected_callers (row_id, callback) VALUES (?1, ?2)",
            &[&row, &callback],
        )
    }

    /// For a row that was awaited. It shares the revision of the callback, which must have just been saved.
    pub fn add_first_caller(&self, row: RowId, callback: CallbackId) -> Result<()> {
        let sql = "UPDATE expected_rows SET state = 'arrived', callback = ?2,
                   revision = (SELECT revision FROM callbacks WHERE id = ?2) WHERE id = ?1";
        self.execute(sql, &[&row, &callback])
    }

    pub fn drop_caller(&self, row: RowId, callback: CallbackId) -> Result<()> {
        let sql = "UPDATE expected_rows SET state = 'awaited', callback = NULL, revision = ?3
                   WHERE id = ?1 AND callback = ?2 AND is_spent = 0";
        self.execute(sql, &[&row, &callback, &self.next_revision()?])?;
        self.execute(
            "DELETE FROM expected_callers WHERE row_id = ?1 AND callback = ?2",
            &[&row, &callback],
        )
    }
}
