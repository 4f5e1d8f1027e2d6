//! Puts the start and the end of each of the leader's alerts on record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::clock::Clock;
use crate::domain::Result;
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::shift::{AlertPeriod, CONTROLLER_TOPIC};
use crate::domain::time::age;
use crate::engine::services::{Alerts, ControllerLink, CurrentConfig, Services};
use crate::store::{Db, Store};

/// An alert that the last leader left open has ended if it is not raised again within this time.
const RAISED_AGAIN_WITHIN: Duration = Duration::from_secs(20);

pub struct AlertRecord {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,
    alerts: Arc<Alerts>,
    controller: Arc<ControllerLink>,
    started: Instant,
    /// The open periods that are on record.
    recorded: Vec<AlertPeriod>,
    has_ended_leftovers: bool,
}

impl AlertRecord {
    pub fn new(services: &Services) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            alerts: services.alerts.clone(),
            controller: services.controller.clone(),
            started: services.clock.instant(),
            recorded: Vec::new(),
            has_ended_leftovers: false,
        }
    }

    /// What cannot be saved now, as with a full disk, is saved by a later call with its true times.
    pub async fn update(&mut self) -> Result<()> {
        let periods = self.alerts.periods();
        let ends_leftovers = !self.has_ended_leftovers && self.knows_what_still_fails();
        if periods == self.recorded && !ends_leftovers {
            return Ok(());
        }

        let current = periods.clone();
        self.store.write(move |db| save(db, &current, ends_leftovers)).await?;
        self.has_ended_leftovers |= ends_leftovers;

        let (open, ended): (Vec<_>, Vec<_>) = periods.into_iter().partition(|period| period.ended_at.is_none());
        ended.iter().for_each(|period| self.alerts.forget_period(period));
        self.recorded = open;
        Ok(())
    }

    fn knows_what_still_fails(&self) -> bool {
        let has_controller = self.config.get().backends.controller().is_some();
        self.clock.elapsed(self.started) > RAISED_AGAIN_WITHIN
            && (!has_controller || self.controller.has_answered_last_poll())
    }
}

fn actions_for(period: &AlertPeriod) -> (AuditAction, AuditAction) {
    match period.topic.as_str() {
        CONTROLLER_TOPIC => (AuditAction::Outage, AuditAction::OutageEnd),
        _ => (AuditAction::Alert, AuditAction::AlertEnd),
    }
}

fn save(db: &Db, periods: &[AlertPeriod], ends_leftovers: bool) -> Result<()> {
    let mut on_record = db.open_alerts()?;

    for period in periods {
        let (start, end) = actions_for(period);
        let known = on_record.extract_if(.., |open| open.topic == period.topic).next();
        if known.is_none() {
            db.start_alert(period)?;
            db.audit(
                ENGINE,
                start,
                &period.topic,
                &format!("since {:.0}: {}", period.started_at, period.message),
            )?;
        }

        if let Some(ended_at) = period.ended_at {
            let started_at = known.as_ref().unwrap_or(period).started_at;
            db.end_alert(&period.topic, ended_at)?;
            db.audit(
                ENGINE,
                end,
                &period.topic,
                &format!("at {ended_at:.0}, after {}", age(started_at, ended_at)),
            )?;
        }
    }

    for leftover in on_record.iter().filter(|_| ends_leftovers) {
        db.end_alert(&leftover.topic, db.now())?;
        db.audit(
            ENGINE,
            actions_for(leftover).1,
            &leftover.topic,
            "it ended while no engine was running",
        )?;
    }
    Ok(())
}
