//! Dropping old history.

use jiff::Timestamp;

use super::Db;
use super::callbacks::quarter_of;
use crate::domain::Result;

/// Keeps each transaction short, so that intake never waits long behind it.
const MOST_PER_PASS: usize = 2000;

impl Db<'_> {
    /// Drops some of what closed before `cutoff`, and returns how many callbacks and audit entries that was.
    pub fn drop_history_before(&self, cutoff: Timestamp) -> Result<usize> {
        let callbacks = self.drop_closed_callbacks(cutoff)?;
        let entries = self.drop_audit_entries(cutoff)?;
        self.execute("DELETE FROM refusals WHERE last_seen < ?1", &[&cutoff])?;
        self.execute("DELETE FROM activity WHERE quarter < ?1", &[&quarter_of(cutoff)])?;
        self.execute("DELETE FROM launches WHERE at < ?1", &[&cutoff])?;
        self.execute("DELETE FROM alerts WHERE ended_at < ?1", &[&cutoff])?;
        self.execute("DELETE FROM kept_hosts WHERE until < ?1", &[&cutoff])?;

        Ok(callbacks + entries)
    }

    /// A callback with a pending removal or an unfinished attempt stays, whatever its age.
    fn drop_closed_callbacks(&self, cutoff: Timestamp) -> Result<usize> {
        let sql = "DELETE FROM callbacks WHERE id IN (
                     SELECT id FROM callbacks c
                     WHERE state IN ('done', 'failed', 'canceled', 'denied', 'expired') AND since < ?1
                       AND id NOT IN (SELECT callback FROM removals)
                       AND NOT EXISTS (SELECT 1 FROM attempts WHERE callback = c.id AND step != 'finished')
                     LIMIT ?2)";
        self.execute_counting(sql, &[&cutoff, &MOST_PER_PASS])
    }

    /// An entry stays for as long as its callback does, so that no timeline has gaps.
    fn drop_audit_entries(&self, cutoff: Timestamp) -> Result<usize> {
        let sql = "DELETE FROM audit WHERE id IN (
                     SELECT id FROM audit a
                     WHERE at < ?1 AND NOT EXISTS (SELECT 1 FROM callbacks WHERE id = a.callback)
                     LIMIT ?2)";
        self.execute_counting(sql, &[&cutoff, &MOST_PER_PASS])
    }
}
