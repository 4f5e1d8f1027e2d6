//! Alerts are faults that need an operator. They show in the console's header, in `status` and in /metrics.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Revisions;
use crate::clock::Clock;
use crate::domain::Result;
use crate::domain::shift::AlertPeriod;
use crate::domain::time::{brief, elapsed};
use crate::secrets::masking::mask;
use crate::store::Db;

/// A fault becomes an alert when it has happened this many times in a row.
pub const FAILURES_BEFORE_ALERT: u32 = 3;
/// Every request has a time limit well under this.
const STUCK_AFTER: Duration = Duration::from_secs(15 * 60);
const INCIDENTS_KEY: &str = "incidents";
const INCIDENT_SHOWN_FOR: Duration = Duration::from_secs(24 * 3600);
const MAX_INCIDENTS: usize = 10;

/// The alerts of this process. Another process on the same store has its own.
pub struct Alerts {
    clock: Clock,
    revisions: Arc<Revisions>,
    /// By topic, and then by the subject within the topic that has the fault.
    raised: Mutex<BTreeMap<String, BTreeMap<String, String>>>,
    /// The latest period of each topic, until the leader has put its end on record.
    periods: Mutex<BTreeMap<String, AlertPeriod>>,
    rounds: Mutex<Rounds>,
}

/// The rounds of background work that are under way, each under a number of its own.
#[derive(Default)]
struct Rounds {
    under_way: BTreeMap<u64, Round>,
    last_number: u64,
}

struct Round {
    work: &'static str,
    started: Instant,
}

/// Ends a round when it is dropped, so that work that is canceled is not reported as stuck.
struct RoundGuard<'a> {
    rounds: &'a Mutex<Rounds>,
    number: u64,
}

impl Drop for RoundGuard<'_> {
    fn drop(&mut self) {
        self.rounds.lock().under_way.remove(&self.number);
    }
}

impl Alerts {
    pub(super) fn new(clock: Clock, revisions: Arc<Revisions>) -> Self {
        Self {
            clock,
            revisions,
            raised: Mutex::default(),
            periods: Mutex::default(),
            rounds: Mutex::default(),
        }
    }

    /// Raises the alert on `topic`, or with `None`, clears it.
    pub fn set(&self, topic: &str, alert: Option<impl Display>) {
        self.set_for(topic, "", alert);
    }

    pub fn clear(&self, topic: &str) {
        self.clear_for(topic, "");
    }

    /// As `set`, for a topic on which several subjects can have a fault at once.
    pub fn set_for(&self, topic: &str, subject: &str, alert: Option<impl Display>) {
        let Some(alert) = alert else {
            return self.clear_for(topic, subject);
        };
        let alert = mask(&alert.to_string()).into_owned();

        let mut raised = self.raised.lock();
        let before = raised
            .entry(topic.into())
            .or_default()
            .insert(subject.into(), alert.clone());
        // An alert that comes back before its end is on record has not ended.
        let mut periods = self.periods.lock();
        let new = || AlertPeriod {
            topic: topic.into(),
            message: alert.clone(),
            started_at: self.clock.now(),
            ended_at: None,
        };
        periods.entry(topic.into()).or_insert_with(new).ended_at = None;
        drop((raised, periods));

        if before.as_ref() != Some(&alert) {
            tracing::error!(topic, alert);
            self.revisions.status_changed();
        }
    }

    pub fn clear_for(&self, topic: &str, subject: &str) {
        let mut raised = self.raised.lock();
        let Some(subjects) = raised.get_mut(topic) else { return };
        if subjects.remove(subject).is_none() {
            return;
        }

        if subjects.is_empty()
            && let Some(period) = self.periods.lock().get_mut(topic)
        {
            period.ended_at = Some(self.clock.now());
        }
        self.revisions.status_changed();
    }

    pub fn is_raised(&self, topic: &str) -> bool {
        self.raised
            .lock()
            .get(topic)
            .is_some_and(|subjects| !subjects.is_empty())
    }

    /// For when the work that would have cleared the others has stopped.
    pub fn clear_all_but(&self, topics: &[&str]) {
        let mut raised = self.raised.lock().clone();
        raised.retain(|topic, _| !topics.contains(&topic.as_str()));

        for (topic, subjects) in &raised {
            subjects.keys().for_each(|subject| self.clear_for(topic, subject));
        }
    }

    /// For an alert that is raised only after its fault has lasted a while.
    pub fn backdate(&self, topic: &str, started_at: Timestamp) {
        if let Some(period) = self.periods.lock().get_mut(topic) {
            period.started_at = period.started_at.min(started_at);
        }
    }

    /// The alerts that are raised, and those whose end is not on record yet.
    pub fn periods(&self) -> Vec<AlertPeriod> {
        self.periods.lock().values().cloned().collect()
    }

    /// Call this once the period's end is on record.
    pub fn forget_period(&self, ended: &AlertPeriod) {
        let mut periods = self.periods.lock();
        match periods.get_mut(&ended.topic) {
            Some(period) if period == ended => drop(periods.remove(&ended.topic)),
            Some(raised_again) => raised_again.started_at = self.clock.now(),
            None => {}
        }
    }

    /// After a failure, raises an alert that starts with what it means for the operator. After a success, clears it.
    pub fn set_from<T>(&self, topic: &str, consequence: &str, result: &Result<T>) {
        self.set(
            topic,
            result.as_ref().err().map(|problem| format!("{consequence}: {problem}")),
        );
    }

    /// Runs one round of background work, and shows an alert if that never ends.
    pub async fn watch<T>(&self, work: &'static str, round: impl Future<Output = T>) -> T {
        let _guard = self.start_round(work);
        round.await
    }

    fn start_round(&self, work: &'static str) -> RoundGuard<'_> {
        let mut rounds = self.rounds.lock();
        rounds.last_number += 1;

        let number = rounds.last_number;
        rounds.under_way.insert(
            number,
            Round {
                work,
                started: self.clock.instant(),
            },
        );
        RoundGuard {
            rounds: &self.rounds,
            number,
        }
    }

    /// One line for each topic, so that two hundred attempts with one fault do not fill the screen.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.raised.lock().values().filter_map(summary).collect();

        for Round { work, started } in self.rounds.lock().under_way.values() {
            if self.clock.elapsed(*started) > STUCK_AFTER {
                lines.push(format!(
                    "{work} has been stuck for over {}; restart hostgate",
                    brief(STUCK_AFTER)
                ));
            }
        }

        lines.dedup();
        lines
    }
}

fn summary(subjects: &BTreeMap<String, String>) -> Option<String> {
    let first = subjects.values().next()?;
    Some(match subjects.len() {
        1 => first.clone(),
        count => format!("{first} (and {} more)", count - 1),
    })
}

/// When each incident happened and what it was, newest first.
type Incidents = Vec<(Timestamp, String)>;

/// Saves an alert about something that happened once, and so has no end to wait for. It shows for a day.
pub fn raise_incident(db: &Db, alert: &str) -> Result<()> {
    let alert = mask(alert).into_owned();
    let mut incidents: Incidents = db.meta(INCIDENTS_KEY)?.unwrap_or_default();

    let period = AlertPeriod {
        topic: INCIDENTS_KEY.into(),
        message: alert.clone(),
        started_at: db.now(),
        ended_at: None,
    };
    db.start_alert(&period)?;
    db.end_alert(&period.topic, db.now())?;

    incidents.retain(|(_, other)| *other != alert);
    incidents.insert(0, (db.now(), alert));
    incidents.truncate(MAX_INCIDENTS);
    db.set_meta(INCIDENTS_KEY, &incidents)
}

pub fn recent_incidents(db: &Db) -> Result<Vec<String>> {
    let mut incidents: Incidents = db.meta(INCIDENTS_KEY)?.unwrap_or_default();
    incidents.retain(|(at, _)| elapsed(*at, db.now()) < INCIDENT_SHOWN_FOR);
    Ok(incidents
        .into_iter()
        .map(|(at, alert)| format!("{alert} ({at:.0})"))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::ManualClock;

    #[test]
    fn work_is_an_alert_from_when_it_is_stuck_until_it_ends() {
        let clock = ManualClock::new();
        let alerts = Alerts::new(clock.clock(), Arc::new(Revisions::new()));
        let round = alerts.start_round("clean-up");

        clock.advance(STUCK_AFTER / 2);
        assert_eq!(alerts.lines(), [""; 0]);

        clock.advance(STUCK_AFTER);
        assert_eq!(
            alerts.lines(),
            ["clean-up has been stuck for over 15m; restart hostgate"]
        );

        drop(round);
        assert_eq!(alerts.lines(), [""; 0]);
    }
}
