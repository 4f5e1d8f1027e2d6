//! The temporary hosts that sweeps and purges leave alone.

use jiff::Timestamp;

use super::Db;
use super::value::to_json;
use crate::domain::Result;
use crate::domain::shift::KeptHost;

impl Db<'_> {
    pub fn keep_host(&self, host: &KeptHost) -> Result<()> {
        let sql = "INSERT INTO kept_hosts (name, until, data) VALUES (?1, ?2, ?3)
                   ON CONFLICT (name) DO UPDATE SET until = ?2, data = ?3";
        self.execute(
            sql,
            &[&host.name, &host.until.unwrap_or(Timestamp::MAX), &to_json(host)?],
        )
    }

    pub fn stop_keeping_host(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM kept_hosts WHERE name = ?1", &[&name])
    }

    /// None once its time is over.
    pub fn kept_host(&self, name: &str) -> Result<Option<KeptHost>> {
        self.record(
            "SELECT data FROM kept_hosts WHERE name = ?1 AND until > ?2",
            &[&name, &self.now()],
        )
    }

    pub fn kept_hosts(&self) -> Result<Vec<KeptHost>> {
        self.records(
            "SELECT data FROM kept_hosts WHERE until > ?1 ORDER BY name",
            &[&self.now()],
        )
    }
}
