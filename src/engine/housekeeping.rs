//! Small standing duties: expiry, notices about callbacks that wait, and retention.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Engine;
use super::setup::Setup;
use super::webhook::post;
use crate::config::Config;
use crate::domain::Result;
use crate::domain::audit::{AuditAction, ENGINE, NoticeKind};
use crate::domain::callback::{Callback, Source, State};
use crate::domain::time::{brief, earlier, elapsed, later};
use crate::store::Db;

const RETENTION_EVERY: Duration = Duration::from_secs(3600);
const MOST_PER_PASS: usize = 500;
const NOTIFIED_UP_TO: &str = "waiting_notified_up_to";

pub(super) fn expire(db: &Db, mut callback: Callback, why: String) -> Result<()> {
    db.audit_callback(ENGINE, AuditAction::Expire, &callback, &why)?;
    callback.move_to(State::Expired, Some(why), Timestamp::now())?;
    db.save_callback(&callback)
}

/// What waits at a gate expires there, for as long as that gate is set up.
fn overdue_for_expiry(db: &Db, setup: &Setup) -> Result<Vec<Callback>> {
    let cutoff = earlier(Timestamp::now(), setup.config.listener.expire_after);
    let gates: Vec<Source> = setup.gates().iter().map(|gate| gate.source()).collect();
    db.pending_before(cutoff, &gates, MOST_PER_PASS)
}

/// About `most` of those that have waited too long since the last notice, and the time up to which that is then known.
fn waiting_too_long(db: &Db, config: &Config, most: usize) -> Result<(Vec<Callback>, Timestamp)> {
    let mut to = earlier(Timestamp::now(), config.notify.waiting_after);
    if config.notify.webhook.is_none() {
        return Ok((Vec::new(), to));
    }
    let from = db.meta(NOTIFIED_UP_TO)?.unwrap_or(Timestamp::MIN);
    if let Some(last) = db.callbacks_in(State::Pending, from..to, most)?.last() {
        // The store counts in milliseconds, so all that arrived in the last one go together.
        to = later(last.evidence.first_seen, Duration::from_millis(1));
    }
    Ok((db.callbacks_in(State::Pending, from..to, usize::MAX)?, to))
}

fn tend_pending(db: &Db, setup: &Setup) -> Result<()> {
    let config = &setup.config;
    let (waiting, up_to) = waiting_too_long(db, config, MOST_PER_PASS)?;
    for callback in &waiting {
        let message = format!(
            "has waited {} for a decision",
            brief(elapsed(callback.evidence.first_seen, Timestamp::now()))
        );
        post(
            db,
            config,
            NoticeKind::HostWaiting,
            Some(callback.id),
            &callback.host_name,
            &message,
        )?;
    }
    if !waiting.is_empty() {
        db.set_meta(NOTIFIED_UP_TO, &up_to)?;
    }
    let why = format!("nobody decided within {}", brief(config.listener.expire_after));
    overdue_for_expiry(db, setup)?
        .into_iter()
        .try_for_each(|callback| expire(db, callback, why.clone()))
}

/// Says when something that should happen every so often is due, starting now.
struct Every(Duration, Option<Instant>);

impl Every {
    fn is_due(&mut self) -> bool {
        let due = self.1.is_none_or(|last| last.elapsed() >= self.0);
        if due {
            self.1 = Some(Instant::now());
        }
        due
    }
}

impl Engine {
    pub(super) async fn keep_house(self: Arc<Self>) {
        self.owner.sweep();
        let mut retention = Every(RETENTION_EVERY, None);
        let (mut applied, mut retained) = (self.setup().config.retention.clone(), Ok(()));
        loop {
            super::next_second().await;
            let results = self
                .watched("expiry", async {
                    [self.save_refusals().await, self.tend_pending().await]
                })
                .await;
            // Whoever shortens it to free a disk should not have to wait for the hour.
            let wanted = self.setup().config.retention.clone();
            if retention.is_due() || wanted != applied {
                (applied, retained) = (wanted, self.apply_retention().await);
            }
            self.report(
                "housekeeping",
                results.into_iter().chain([retained.clone()]).find_map(Result::err),
            );
        }
    }

    async fn tend_pending(&self) -> Result<()> {
        let (setup, again) = (self.setup(), self.setup());
        let any_due = move |db: &Db| {
            Ok(!overdue_for_expiry(db, &setup)?.is_empty() || !waiting_too_long(db, &setup.config, 1)?.0.is_empty())
        };
        if self.store.read(any_due).await? {
            self.store.write(move |db| tend_pending(db, &again)).await?;
        }
        Ok(())
    }

    async fn apply_retention(&self) -> Result<()> {
        let (setup, now, mut dropped) = (self.setup(), Timestamp::now(), 0);
        if let Some(cutoff) = setup.config.retention.records.map(|keep| earlier(now, keep)) {
            while let count @ 1.. = self.store.write(move |db| db.drop_history_before(cutoff)).await? {
                dropped += count;
            }
        }
        for backend in setup.backends() {
            if let Some(keep) = setup.config.retention.logs
                && setup.runner(backend)?.drop_before(earlier(now, keep)).await? > 0
            {
                self.update_board(|board| board.forget(backend));
                self.wake.watcher(backend).notify_one();
            }
        }
        if dropped > 0 {
            tracing::info!(dropped, "dropped old records");
            self.new_epoch();
        }
        Ok(())
    }
}
