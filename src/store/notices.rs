//! Notices waiting for the webhook. They are saved with the change that they tell of, so a restart loses none.

use super::{Db, from_json, sql_int, to_json};
use crate::domain::Result;
use crate::domain::audit::Notice;

/// With the webhook down for long, the oldest notices give way.
const MOST_NOTICES: i64 = 10_000;

impl Db<'_> {
    pub fn add_notice(&self, notice: &Notice) -> Result<()> {
        self.run("INSERT INTO outbox (data) VALUES (?)", [to_json(notice)?])?;
        self.clear_notices_through(self.0.last_insert_rowid() - MOST_NOTICES)
    }

    /// The oldest notices, each with its place in the outbox.
    pub fn notices(&self, limit: usize) -> Result<Vec<(i64, Notice)>> {
        self.rows(
            "SELECT id, data FROM outbox ORDER BY id LIMIT ?",
            [sql_int(limit)],
            |row| Ok((row.get(0)?, from_json(&row.get::<_, String>(1)?)?)),
        )
    }

    pub fn clear_notices_through(&self, place: i64) -> Result<()> {
        self.run("DELETE FROM outbox WHERE id <= ?", [place]).map(drop)
    }
}
