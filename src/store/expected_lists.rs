//! The expected lists, with the counts of their rows.

use std::collections::BTreeMap;

use super::Db;
use super::error::StoreError;
use super::value::to_json;
use crate::domain::Result;
use crate::domain::expected::{ExpectedList, ListName, RowState};

const REVISION_KEY: &str = "expected_revision";

impl Db<'_> {
    /// Rises whenever a list gains, loses or changes rows. A row's state has the revision of the callbacks.
    pub fn expected_revision(&self) -> Result<u64> {
        Ok(self.meta(REVISION_KEY)?.unwrap_or_default())
    }

    pub fn raise_expected_revision(&self) -> Result<()> {
        self.set_meta(REVISION_KEY, &(self.expected_revision()? + 1))
    }

    /// By name.
    pub fn expected_lists(&self) -> Result<Vec<ExpectedList>> {
        self.records("SELECT data FROM expected_lists ORDER BY name", &[])
    }

    pub fn has_expected_lists(&self) -> Result<bool> {
        Ok(self.text("SELECT name FROM expected_lists LIMIT 1", &[])?.is_some())
    }

    pub fn expected_list(&self, name: &ListName) -> Result<Option<ExpectedList>> {
        self.record("SELECT data FROM expected_lists WHERE name = ?1", &[name])
    }

    pub fn save_expected_list(&self, list: &ExpectedList) -> Result<()> {
        let sql = "INSERT INTO expected_lists (name, data) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET data = ?2";
        self.execute(sql, &[&list.name, &to_json(list)?])
    }

    /// With its rows and its write-backs.
    pub fn drop_expected_list(&self, name: &ListName) -> Result<()> {
        for sql in [
            "DELETE FROM expected_identifiers WHERE row_id IN (SELECT id FROM expected_rows WHERE list = ?1)",
            "DELETE FROM expected_callers WHERE row_id IN (SELECT id FROM expected_rows WHERE list = ?1)",
            "DELETE FROM expected_rows WHERE list = ?1",
            "DELETE FROM write_backs WHERE list = ?1",
            "DELETE FROM expected_lists WHERE name = ?1",
        ] {
            self.execute(sql, &[name])?;
        }
        Ok(())
    }

    pub fn expected_counts(&self, list: &ListName) -> Result<BTreeMap<RowState, u64>> {
        // Joining the list's name to nothing keeps the planner on the index of callbacks, which has all that this reads.
        let sql =
            "SELECT state, count(*) FROM expected_rows WHERE callback IS NOT NULL AND list || '' = ?1 GROUP BY state";
        let of_state = self.rows(sql, &[list], |row| {
            let state: RowState = row.text(0)?.parse().map_err(StoreError::unreadable)?;
            Ok((state, row.integer(1)?.unsigned_abs()))
        })?;

        let mut counts = BTreeMap::from_iter(of_state);
        let all = self.count("SELECT count(*) FROM expected_rows WHERE list = ?1", &[list])?;
        counts.insert(RowState::Awaited, all.saturating_sub(counts.values().sum()));
        Ok(counts)
    }
}
