//! Keeps the whole queue from trying a backend that is down, one attempt after another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::domain::Problem;
use crate::domain::backoff::Backoff;
use crate::domain::job::Backend;
use crate::engine::services::{Alerts, ControllerLink, FAILURES_BEFORE_ALERT, Revisions, Services};

const BACKOFF: Backoff = Backoff::seconds(1, 15);
/// The alert goes when no launch has been tried for this long after a wait, as when the queue was canceled.
const ALERT_KEPT_FOR: Duration = Duration::from_secs(30);
const ALERT_TOPIC: &str = "launches";

/// It stays until a launch works, which may be long after its cause has passed.
struct Wait {
    until: Instant,
    failures: u32,
    reason: String,
}

/// Each process has its own.
pub struct BackendBackoff {
    clock: Clock,
    alerts: Arc<Alerts>,
    revisions: Arc<Revisions>,
    controller: Arc<ControllerLink>,
    waits: Mutex<BTreeMap<Backend, Wait>>,
}

impl BackendBackoff {
    pub fn new(services: &Services) -> Self {
        Self {
            clock: services.clock.clone(),
            alerts: services.alerts.clone(),
            revisions: services.revisions.clone(),
            controller: services.controller.clone(),
            waits: Mutex::default(),
        }
    }

    pub fn launch_failed(&self, backend: Backend, problem: &Problem) {
        let now = self.clock.instant();
        let mut waits = self.waits.lock();

        let earlier_failures = match waits.get(&backend) {
            // Launches that were already under way fail together, and count as one.
            Some(wait) if wait.until > now => return,
            Some(wait) => wait.failures,
            None => 0,
        };
        let failures = earlier_failures + 1;
        let until = now + BACKOFF.delay(earlier_failures);
        waits.insert(
            backend,
            Wait {
                until,
                failures,
                reason: format!("waiting: {problem}"),
            },
        );
        drop(waits);

        let needs_alert = failures >= FAILURES_BEFORE_ALERT && !self.controller.is_known_outage(backend);
        let alert = needs_alert.then(|| format!("{backend} launches are waiting: {problem}"));
        self.alerts.set_for(ALERT_TOPIC, &backend.to_string(), alert);
    }

    pub fn launch_worked(&self, backend: Backend) {
        if self.waits.lock().remove(&backend).is_some() {
            self.alerts.clear_for(ALERT_TOPIC, &backend.to_string());
            self.revisions.all_rows_changed();
        }
    }

    /// The backends that must not be tried now.
    pub fn held(&self) -> Vec<Backend> {
        let now = self.clock.instant();
        self.waits
            .lock()
            .iter()
            .filter(|(_, wait)| wait.until > now)
            .map(|(backend, _)| *backend)
            .collect()
    }

    /// Why launches wait for each backend that they wait for.
    pub fn reasons(&self) -> Vec<(Backend, String)> {
        let now = self.clock.instant();
        self.waits
            .lock()
            .iter()
            .filter(|(backend, wait)| wait.until > now || self.controller.is_known_outage(**backend))
            .map(|(backend, wait)| (*backend, wait.reason.clone()))
            .collect()
    }

    pub fn clear_old_alerts(&self) {
        for (backend, wait) in self.waits.lock().iter() {
            if self.clock.elapsed(wait.until) > ALERT_KEPT_FOR {
                self.alerts.clear_for(ALERT_TOPIC, &backend.to_string());
            }
        }
    }
}
