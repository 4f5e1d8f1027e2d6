//! Pauses, and the count of failures in a row that leads to an automatic pause.

use super::Db;
use super::value::to_json;
use crate::domain::Result;
use crate::domain::attempt::Pause;

/// The `key` column: the type in lower case, or empty for all types.
fn key(server_type: Option<&str>) -> String {
    server_type.unwrap_or_default().to_lowercase()
}

impl Db<'_> {
    pub fn pauses(&self) -> Result<Vec<Pause>> {
        self.records("SELECT data FROM pauses ORDER BY key", &[])
    }

    /// Replaces an earlier pause of the same type.
    pub fn set_pause(&self, pause: &Pause) -> Result<()> {
        let sql = "INSERT INTO pauses (key, data) VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET data = ?2";
        self.execute(sql, &[&key(pause.server_type.as_deref()), &to_json(pause)?])
    }

    /// Lifts one type's pause, or with no type every pause, and returns what was lifted. Failures are counted afresh.
    pub fn lift_pauses(&self, server_type: Option<&str>) -> Result<Vec<Pause>> {
        let key = key(server_type);
        self.execute("DELETE FROM failure_streaks WHERE ?1 IN ('', key)", &[&key])?;
        self.records("DELETE FROM pauses WHERE ?1 IN ('', key) RETURNING data", &[&key])
    }

    /// Returns how many jobs of this type have now failed in a row.
    pub fn count_failure(&self, server_type: &str) -> Result<u64> {
        let sql = "INSERT INTO failure_streaks (key, count) VALUES (?1, 1)
                   ON CONFLICT (key) DO UPDATE SET count = failure_streaks.count + 1 RETURNING count";
        self.count(sql, &[&key(Some(server_type))])
    }

    pub fn end_failure_streak(&self, server_type: &str) -> Result<()> {
        self.execute("DELETE FROM failure_streaks WHERE key = ?1", &[&key(Some(server_type))])
    }
}
