//! Notices that wait for the webhook. Each is saved with the change that it reports, so a restart loses none.

use super::Db;
use super::value::{from_json, to_json};
use crate::domain::Result;
use crate::domain::audit::Notice;

/// If the webhook is down for long, the oldest notices beyond this many are dropped.
const MOST_NOTICES: i64 = 10_000;

impl Db<'_> {
    pub fn add_notice(&self, notice: &Notice) -> Result<()> {
        let id = self.insert("INSERT INTO outbox (data) VALUES (?1)", &[&to_json(notice)?])?;
        self.clear_notices_through(id - MOST_NOTICES)
    }

    /// The oldest notices, each with its id in the outbox.
    pub fn notices(&self, limit: usize) -> Result<Vec<(i64, Notice)>> {
        let sql = "SELECT id, data FROM outbox ORDER BY id LIMIT ?1";
        self.rows(sql, &[&limit], |row| Ok((row.integer(0)?, from_json(row.text(1)?)?)))
    }

    pub fn clear_notices_through(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE id <= ?1", &[&id])
    }
}
