//! The saved duty to remove a temporary host.

use super::{Db, to_json};
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::callback::CallbackId;
use crate::domain::host::PendingRemoval;
use crate::domain::job::Backend;

impl Db<'_> {
    pub fn add_removal(&self, duty: &PendingRemoval) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO removals VALUES (?, ?, ?)";
        self.run(sql, (duty.marker.as_str(), duty.callback.0, to_json(duty)?))
            .map(drop)
    }

    pub fn update_removal(&self, duty: &PendingRemoval) -> Result<()> {
        self.run(
            "UPDATE removals SET data = ? WHERE marker = ?",
            (to_json(duty)?, duty.marker.as_str()),
        )
        .map(drop)
    }

    pub fn removals_on(&self, backend: Backend) -> Result<Vec<PendingRemoval>> {
        // A row that names no backend is damaged. It is read all the same, so that the damage is reported.
        let sql = "SELECT data FROM removals WHERE coalesce(data ->> '$.inventory.backend', ?1) = ?1 ORDER BY callback";
        self.records(sql, [backend.to_string()])
    }

    pub fn removal_count(&self) -> Result<u64> {
        self.count("SELECT count(*) FROM removals", [])
    }

    pub fn removals_of(&self, callback: CallbackId) -> Result<Vec<PendingRemoval>> {
        self.records("SELECT data FROM removals WHERE callback = ?", [callback.0])
    }

    pub fn drop_removal(&self, marker: &Marker) -> Result<()> {
        self.run("DELETE FROM removals WHERE marker = ?", [marker.as_str()])
            .map(drop)
    }
}
