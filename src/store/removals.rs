//! Pending removals: the temporary hosts that are still to be removed.

use super::Db;
use super::value::to_json;
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::callback::CallbackId;
use crate::domain::host::PendingRemoval;
use crate::domain::job::Backend;

impl Db<'_> {
    /// Replaces a pending removal with the same marker.
    pub fn add_removal(&self, removal: &PendingRemoval) -> Result<()> {
        let sql = "INSERT INTO removals (marker, callback, data) VALUES (?1, ?2, ?3)
                   ON CONFLICT (marker) DO UPDATE SET callback = ?2, data = ?3";
        self.execute(sql, &[&removal.marker, &removal.callback, &to_json(removal)?])
    }

    /// Does nothing if the removal has been dropped meanwhile.
    pub fn update_removal(&self, removal: &PendingRemoval) -> Result<()> {
        let sql = "UPDATE removals SET data = ?1 WHERE marker = ?2";
        self.execute(sql, &[&to_json(removal)?, &removal.marker])
    }

    /// A row that names no backend is damaged. It is read all the same, so that the damage is reported.
    pub fn removals_on(&self, backend: Backend) -> Result<Vec<PendingRemoval>> {
        self.records(self.dialect().removals_on_backend, &[&backend.to_string()])
    }

    pub fn removal_count(&self) -> Result<u64> {
        self.count("SELECT count(*) FROM removals", &[])
    }

    pub fn removals_of(&self, callback: CallbackId) -> Result<Vec<PendingRemoval>> {
        self.records("SELECT data FROM removals WHERE callback = ?1", &[&callback])
    }

    pub fn drop_removal(&self, marker: &Marker) -> Result<()> {
        self.execute("DELETE FROM removals WHERE marker = ?1", &[marker])
    }
}
