//! The leader's loop of small regular jobs: recording alerts, saving refusals, expiring callbacks and applying retention.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::alert_record::AlertRecord;
use crate::clock::Clock;
use crate::config::sections::Retention;
use crate::domain::Result;
use crate::engine::cleanup::Cleaner;
use crate::engine::queue::Queue;
use crate::engine::services::{Alerts, CurrentConfig, Services};

const RETENTION_PERIOD: Duration = Duration::from_secs(3600);

/// The last time that retention was applied.
struct RetentionRun {
    at: Instant,
    settings: Retention,
    result: Result<()>,
}

pub struct Housekeeping {
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    queue: Arc<Queue>,
    cleaner: Arc<Cleaner>,
    last_retention: Option<RetentionRun>,
    alert_record: AlertRecord,
}

impl Housekeeping {
    pub fn new(services: &Services, queue: Arc<Queue>, cleaner: Arc<Cleaner>) -> Self {
        Self {
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            queue,
            cleaner,
            last_retention: None,
            alert_record: AlertRecord::new(services),
        }
    }

    pub async fn run(mut self) {
        loop {
            self.clock.next_second().await;

            // A failure here would only be one more alert that cannot be recorded.
            if let Err(problem) = self.alert_record.update().await {
                tracing::debug!(%problem, "an alert is not on record yet");
            }

            let saved = self.alerts.watch("expiry", self.queue.save_refusals()).await;
            let expired = self.alerts.watch("expiry", self.queue.handle_overdue()).await;
            let retained = self.apply_retention_if_due().await;
            self.alerts.set("housekeeping", saved.and(expired).and(retained).err());
        }
    }

    /// Returns the result of the latest run, so that a failure stays an alert until the next.
    async fn apply_retention_if_due(&mut self) -> Result<()> {
        let settings = self.config.get().retention.clone();

        // Whoever shortens the retention to free a disk should not have to wait for the hour.
        if let Some(last) = &self.last_retention
            && last.settings == settings
            && self.clock.elapsed(last.at) < RETENTION_PERIOD
        {
            return last.result.clone();
        }

        let at = self.clock.instant();
        let result = self.cleaner.apply_retention().await;
        self.last_retention = Some(RetentionRun {
            at,
            settings,
            result: result.clone(),
        });
        result
    }
}
