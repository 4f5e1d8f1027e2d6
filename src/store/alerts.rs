//! The start and the end of each alert.

use jiff::Timestamp;

use super::Db;
use super::value::Row;
use crate::domain::Result;
use crate::domain::shift::AlertPeriod;

/// Reads the columns `topic, message, started_at, ended_at`.
fn read_period(row: &dyn Row) -> Result<AlertPeriod> {
    Ok(AlertPeriod {
        topic: row.text(0)?.to_owned(),
        message: row.text(1)?.to_owned(),
        started_at: row.timestamp(2)?,
        ended_at: row.optional_integer(3)?.map(|_| row.timestamp(3)).transpose()?,
    })
}

impl Db<'_> {
    pub fn start_alert(&self, period: &AlertPeriod) -> Result<()> {
        let sql = "INSERT INTO alerts (topic, message, started_at) VALUES (?1, ?2, ?3)";
        self.execute(sql, &[&period.topic, &period.message, &period.started_at])
    }

    pub fn end_alert(&self, topic: &str, at: Timestamp) -> Result<()> {
        self.execute(
            "UPDATE alerts SET ended_at = ?2 WHERE ended_at IS NULL AND topic = ?1",
            &[&topic, &at],
        )
    }

    pub fn open_alerts(&self) -> Result<Vec<AlertPeriod>> {
        let sql = "SELECT topic, message, started_at, ended_at FROM alerts WHERE ended_at IS NULL ORDER BY id";
        self.rows(sql, &[], read_period)
    }

    /// Those that are open or ended from `time` on, oldest first.
    pub fn alerts_since(&self, time: Timestamp) -> Result<Vec<AlertPeriod>> {
        let sql = "SELECT topic, message, started_at, ended_at FROM alerts
                   WHERE ended_at IS NULL OR ended_at >= ?1 ORDER BY id";
        self.rows(sql, &[&time], read_period)
    }
}
