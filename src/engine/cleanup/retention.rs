//! Drops the records and job output that are older than the `[retention]` settings allow.

use std::time::Duration;

use super::Cleaner;
use crate::domain::Result;
use crate::domain::time::earlier;
use crate::engine::services::LoadedConfig;

impl Cleaner {
    pub async fn apply_retention(&self) -> Result<()> {
        let config = self.config.get();

        if let Some(keep_for) = config.retention.records {
            self.drop_old_records(keep_for).await?;
        }
        if let Some(keep_for) = config.retention.logs {
            self.drop_old_jobs(&config, keep_for).await?;
        }
        Ok(())
    }

    async fn drop_old_records(&self, keep_for: Duration) -> Result<()> {
        let cutoff = earlier(self.clock.now(), keep_for);

        // The store drops a few at a time, so that other writes are not held up.
        let mut dropped = 0;
        while let count @ 1.. = self.store.write(move |db| db.drop_history_before(cutoff)).await? {
            dropped += count;
        }

        if dropped > 0 {
            tracing::info!(dropped, "dropped old records");
            self.revisions.all_rows_changed();
        }
        Ok(())
    }

    async fn drop_old_jobs(&self, config: &LoadedConfig, keep_for: Duration) -> Result<()> {
        let cutoff = earlier(self.clock.now(), keep_for);

        for backend in config.backends.with_jobs() {
            if config.backends.runner(backend)?.drop_before(cutoff).await? > 0 {
                self.jobs.forget(backend);
                self.jobs.poll_soon(backend);
            }
        }
        Ok(())
    }
}
