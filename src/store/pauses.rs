//! Pauses, and the count of failures that sets the brake.

use super::{Db, to_json};
use crate::domain::Result;
use crate::domain::attempt::Pause;

fn key(server_type: Option<&str>) -> String {
    server_type.unwrap_or_default().to_lowercase()
}

impl Db<'_> {
    pub fn pauses(&self) -> Result<Vec<Pause>> {
        self.records("SELECT data FROM pauses ORDER BY key", [])
    }

    pub fn set_pause(&self, pause: &Pause) -> Result<()> {
        self.run(
            "INSERT OR REPLACE INTO pauses VALUES (?, ?)",
            (key(pause.server_type.as_deref()), to_json(pause)?),
        )
        .map(drop)
    }

    /// Lifts one type's pause, or with no type every pause, and returns what was lifted.
    pub fn lift_pauses(&self, server_type: Option<&str>) -> Result<Vec<Pause>> {
        self.run("DELETE FROM failure_streaks WHERE ?1 IN ('', key)", [key(server_type)])?;
        self.records(
            "DELETE FROM pauses WHERE ?1 IN ('', key) RETURNING data",
            [key(server_type)],
        )
    }

    /// Returns how many jobs of this type have now failed in a row.
    pub fn count_failure(&self, server_type: &str) -> Result<u64> {
        let sql =
            "INSERT INTO failure_streaks VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count";
        self.count(sql, [key(Some(server_type))])
    }

    pub fn end_failure_streak(&self, server_type: &str) -> Result<()> {
        self.run("DELETE FROM failure_streaks WHERE key = ?", [key(Some(server_type))])
            .map(drop)
    }
}
