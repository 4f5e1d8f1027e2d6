//! Dropping old history.

use jiff::Timestamp;

use super::Db;
use crate::domain::Result;

/// Keeps each transaction short, so that intake never waits long behind it.
const MOST_PER_PASS: i64 = 2000;

impl Db<'_> {
    /// Drops some of what closed before `cutoff`, and returns how many rows that was.
    /// A record with unfinished business stays whatever its age.
    pub fn drop_history_before(&self, cutoff: Timestamp) -> Result<usize> {
        let params = (cutoff.as_millisecond(), MOST_PER_PASS);
        let callbacks = self.run(
            "DELETE FROM callbacks WHERE id IN (SELECT id FROM callbacks c
               WHERE state IN ('done', 'failed', 'canceled', 'denied', 'expired') AND since < ?
                 AND id NOT IN (SELECT callback FROM removals)
                 AND NOT EXISTS (SELECT 1 FROM attempts WHERE callback = c.id AND step != 'finished') LIMIT ?)",
            params,
        )?;
        let entries = self.run(
            "DELETE FROM audit WHERE id IN (SELECT id FROM audit a
               WHERE at < ? AND NOT EXISTS (SELECT 1 FROM callbacks WHERE id = a.callback) LIMIT ?)",
            params,
        )?;
        self.run("DELETE FROM refusals WHERE last_seen < ?", [params.0])?;
        self.run("DELETE FROM activity WHERE quarter < ? / 900000", [params.0])?;
        Ok(callbacks + entries)
    }
}
