//! Faults that need an operator. They show in the console's header, in `status` and in /metrics.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Engine;
use crate::domain::Result;
use crate::domain::job::Backend;
use crate::domain::time::{brief, elapsed};
use crate::secrets::masking::mask;
use crate::store::Db;

/// A fault that has come back this many times in a row is taken to last.
pub const LASTING: u32 = 3;
/// Every request has a time limit well under this.
const STALLED_AFTER: Duration = Duration::from_secs(15 * 60);
const INCIDENTS: &str = "incidents";
const INCIDENT_SHOWN_FOR: Duration = Duration::from_secs(24 * 3600);
const MOST_INCIDENTS: usize = 10;

#[derive(Default)]
pub struct Alerts {
    /// By topic, and then by what within the topic has the fault.
    raised: BTreeMap<&'static str, BTreeMap<String, String>>,
    /// The background work that is under way, by a number of its own: what it is, and when it began.
    under_way: BTreeMap<u64, (&'static str, Instant)>,
    last_number: u64,
}

impl Alerts {
    fn get(&self, topic: &str, subject: &str) -> Option<&String> {
        self.raised.get(topic)?.get(subject)
    }

    fn begin(&mut self, work: &'static str, now: Instant) -> u64 {
        self.last_number += 1;
        self.under_way.insert(self.last_number, (work, now));
        self.last_number
    }

    /// One line for each topic, so that two hundred attempts with one fault do not fill the screen.
    pub fn lines(&self, now: Instant) -> Vec<String> {
        let raised = self
            .raised
            .values()
            .filter_map(|alerts| match (alerts.values().next()?, alerts.len()) {
                (only, 1) => Some(only.clone()),
                (first, count) => Some(format!("{first} (and {} more)", count - 1)),
            });
        let stalled = self
            .under_way
            .values()
            .filter(|(_, began)| now.duration_since(*began) > STALLED_AFTER);
        let stalled = stalled.map(|(work, _)| {
            format!(
                "{work} has been stuck for over {}; restart hostgate",
                brief(STALLED_AFTER)
            )
        });

        let mut lines: Vec<String> = raised.chain(stalled).collect();
        lines.dedup();
        lines
    }
}

/// Saves an alert about something that happened once, and so has no end to wait for. It shows for a day.
pub fn raise_incident(db: &Db, alert: &str) -> Result<()> {
    let mut incidents: Vec<(Timestamp, String)> = db.meta(INCIDENTS)?.unwrap_or_default();
    let alert = mask(alert).into_owned();
    incidents.retain(|(_, other)| *other != alert);
    incidents.insert(0, (Timestamp::now(), alert));
    incidents.truncate(MOST_INCIDENTS);
    db.set_meta(INCIDENTS, &incidents)
}

pub fn recent_incidents(db: &Db, now: Timestamp) -> Result<Vec<String>> {
    let incidents: Vec<(Timestamp, String)> = db.meta(INCIDENTS)?.unwrap_or_default();
    let recent = incidents
        .into_iter()
        .filter(|(at, _)| elapsed(*at, now) < INCIDENT_SHOWN_FOR);
    Ok(recent.map(|(at, alert)| format!("{alert} ({at:.0})")).collect())
}

impl Engine {
    /// Raises the alert on `topic`, or with none, clears it.
    pub fn report(&self, topic: &'static str, alert: Option<impl Display>) {
        self.report_about(topic, "", alert);
    }

    /// For a topic on which several things can have a fault at once.
    pub(super) fn report_about(&self, topic: &'static str, subject: &str, alert: Option<impl Display>) {
        let alert = alert.map(|alert| mask(&alert.to_string()).into_owned());
        if self.vitals.lock().alerts.get(topic, subject) == alert.as_ref() {
            return;
        }

        self.update_vitals(|vitals| {
            let raised = vitals.alerts.raised.entry(topic).or_default();
            match alert {
                Some(alert) => {
                    tracing::error!(topic, alert);
                    raised.insert(subject.into(), alert);
                }
                None => drop(raised.remove(subject)),
            }
        });
    }

    /// Raises an alert that says what the failure means for the operator, or clears it after a success.
    pub(super) fn report_failure<T>(&self, topic: &'static str, consequence: &str, result: &Result<T>) {
        self.report(
            topic,
            result.as_ref().err().map(|problem| format!("{consequence}: {problem}")),
        );
    }

    /// While the controller is down, its own alert says all that there is to say about work that waits for it.
    pub(super) fn is_known_outage(&self, backend: Backend) -> bool {
        backend == Backend::Awx && !self.controller_is_answering()
    }

    /// Does one round of background work, which is an alert if it never ends.
    pub(super) async fn watched<T>(&self, work: &'static str, round: impl Future<Output = T>) -> T {
        let number = self.vitals.lock().alerts.begin(work, Instant::now());
        let result = round.await;
        self.vitals.lock().alerts.under_way.remove(&number);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_never_ends_becomes_an_alert() {
        let mut alerts = Alerts::default();
        let began = Instant::now();
        alerts.begin("clean-up", began);

        assert_eq!(alerts.lines(began + STALLED_AFTER / 2), [""; 0]);
        assert_eq!(
            alerts.lines(began + STALLED_AFTER * 2),
            ["clean-up has been stuck for over 15m; restart hostgate"]
        );
    }
}
