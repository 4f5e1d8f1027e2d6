//! Removes the files that killed processes have left in the state folder.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::Clock;
use crate::engine::locks::ProcessLock;
use crate::engine::services::{Alerts, Services};
use crate::files::{self, state};

const SWEEP_PERIOD: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Leftovers {
    clock: Clock,
    alerts: Arc<Alerts>,
    process: Arc<ProcessLock>,
    state_dir: PathBuf,
}

impl Leftovers {
    pub fn new(services: &Services, process: Arc<ProcessLock>, state_dir: PathBuf) -> Self {
        Self {
            clock: services.clock.clone(),
            alerts: services.alerts.clone(),
            process,
            state_dir,
        }
    }

    /// Sweeps now and every hour, and meanwhile reports any process's lock that cannot be checked.
    pub async fn run(self) {
        loop {
            let sweeper = self.clone();
            let swept = files::blocking(move || {
                sweeper.process.sweep();
                state::sweep_drafts(&sweeper.state_dir)
            });
            self.alerts.set("leftover files", swept.await.err());

            let swept_at = self.clock.instant();
            while self.clock.elapsed(swept_at) < SWEEP_PERIOD {
                self.clock.next_second().await;
                self.alerts.set("process locks", self.process.recent_fault());
            }
        }
    }

    /// For a home that only commands use. It costs nothing unless one of them was killed.
    pub fn sweep_if_any_was_killed(&self) {
        if self.process.sweep() {
            // What stays is tried again after the next kill, and is no reason to fail this command.
            let _ = state::sweep_drafts(&self.state_dir);
        }
    }
}
