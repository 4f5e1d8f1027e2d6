//! Who asked for each launch of a template. A record is kept under the launch's marker, and again under its job.

use jiff::Timestamp;

use super::Db;
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::job::JobId;
use crate::domain::launch::LaunchRecord;

/// Every key starts with this, and sorts before `AFTER_ALL_KEYS`.
const KEY_PREFIX: &str = "launch/";
const AFTER_ALL_KEYS: &str = "launch0";

fn key(name: impl std::fmt::Display) -> String {
    format!("{KEY_PREFIX}{name}")
}

impl Db<'_> {
    pub fn launch(&self, marker: &Marker) -> Result<Option<LaunchRecord>> {
        self.meta(&key(marker))
    }

    /// A job of another controller may have had the same number, and does not count.
    pub fn launch_of_job(&self, job: JobId, controller: Option<&str>) -> Result<Option<LaunchRecord>> {
        let record: Option<LaunchRecord> = self.meta(&key(job))?;
        Ok(record.filter(|record| record.controller.as_deref() == controller))
    }

    pub fn save_launch(&self, marker: &Marker, record: &LaunchRecord) -> Result<()> {
        if let Some(job) = record.job {
            self.set_meta(&key(job), record)?;
        }
        self.set_meta(&key(marker), record)
    }

    pub fn drop_launch(&self, marker: &Marker) -> Result<()> {
        self.execute("DELETE FROM meta WHERE key = ?1", &[&key(marker)])
    }

    pub(super) fn drop_launches_before(&self, cutoff: Timestamp) -> Result<()> {
        let sql = "SELECT key, value FROM meta WHERE key > ?1 AND key < ?2";
        let old_keys = self.rows(sql, &[&KEY_PREFIX, &AFTER_ALL_KEYS], |row| {
            let record = serde_json::from_str::<LaunchRecord>(row.text(1)?);
            let is_recent = record.is_ok_and(|record| record.at >= cutoff);
            Ok(Some(row.text(0)?.to_owned()).filter(|_| !is_recent))
        })?;

        for key in old_keys.into_iter().flatten() {
            self.execute("DELETE FROM meta WHERE key = ?1", &[&key])?;
        }
        Ok(())
    }
}
