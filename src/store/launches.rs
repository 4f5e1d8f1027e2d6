//! Who asked for each launch of a template.

use super::Db;
use super::value::to_json;
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::job::JobId;
use crate::domain::launch::LaunchRecord;

impl Db<'_> {
    pub fn launch(&self, marker: &Marker) -> Result<Option<LaunchRecord>> {
        self.record("SELECT data FROM launches WHERE marker = ?1", &[&marker.as_str()])
    }

    /// A job of another controller may have had the same number, and does not count.
    pub fn launch_of_job(&self, job: JobId, controller: Option<&str>) -> Result<Option<LaunchRecord>> {
        let sql = "SELECT data FROM launches WHERE job = ?1 ORDER BY at";
        let records: Vec<LaunchRecord> = self.records(sql, &[&job.to_string()])?;
        Ok(records
            .into_iter()
            .rfind(|record| record.controller.as_deref() == controller))
    }

    pub fn save_launch(&self, marker: &Marker, record: &LaunchRecord) -> Result<()> {
        let sql = "INSERT INTO launches (marker, job, at, data) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (marker) DO UPDATE SET job = ?2, data = ?4";
        let job = record.job.map(|job| job.to_string());
        self.execute(sql, &[&marker.as_str(), &job, &record.at, &to_json(record)?])
    }

    pub fn drop_launch(&self, marker: &Marker) -> Result<()> {
        self.execute("DELETE FROM launches WHERE marker = ?1", &[&marker.as_str()])
    }
}
