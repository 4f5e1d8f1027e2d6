//! Looks for settings of the database that would break hostgate's promises.

use std::time::Duration;

use crate::domain::Result;
use crate::domain::health::{Finding, Level};
use crate::domain::time::brief;
use crate::store::Db;

const CHECK: &str = "database";
/// Replicas compare times that others of them have saved.
const LARGEST_CLOCK_DIFFERENCE: Duration = Duration::from_secs(5);

impl Db<'_> {
    fn database_setting(&self, name: &str) -> Result<String> {
        Ok(self.text("SELECT current_setting(?1)", &[&name])?.unwrap_or_default())
    }

    /// For PostgreSQL only. A pooler in transaction mode and a standby are not here, since no store opens on those.
    pub fn diagnose_database(&self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        let mut report = |level, message: &str| findings.push(Finding::new(level, CHECK, message));

        for name in ["fsync", "full_page_writes"] {
            if self.database_setting(name)? == "off" {
                let message = format!("{name} = off, so a power cut can lose or damage acknowledged calls; turn it on");
                report(Level::Error, &message);
            }
        }

        let commits = self.database_setting("synchronous_commit")?;
        if commits == "off" {
            report(
                Level::Warning,
                "synchronous_commit = off would let a crash lose acknowledged calls, so hostgate turns it on for its \
                 own writes; set it to on for hostgate's user",
            );
        }

        let waits_for_standby = commits != "local" && !self.database_setting("synchronous_standby_names")?.is_empty();
        if !waits_for_standby && self.count("SELECT count(*) FROM pg_stat_replication", &[])? > 0 {
            report(
                Level::Warning,
                "commits wait for no standby, so a failover of the database can lose acknowledged calls and run a job \
                 twice; set synchronous_standby_names, and synchronous_commit = on",
            );
        }

        let their_time = self.integer("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint", &[])?;
        let difference = Duration::from_millis(their_time.unwrap_or_default().abs_diff(self.now().as_millisecond()));
        if difference > LARGEST_CLOCK_DIFFERENCE {
            let message = format!(
                "its clock and this machine's are {} apart; run NTP on both",
                brief(difference)
            );
            report(Level::Warning, &message);
        }

        if findings.is_empty() {
            let version = self.database_setting("server_version")?;
            let message = format!("PostgreSQL {version} is a primary, and its commits are durable");
            findings.push(Finding::new(Level::Ok, CHECK, message));
        }
        Ok(findings)
    }
}
