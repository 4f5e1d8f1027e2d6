//! Tells the webhook about callbacks that have waited too long for a decision, and in the end expires them.

use std::time::Duration;

use jiff::Timestamp;

use super::Queue;
use crate::config::Config;
use crate::domain::Result;
use crate::domain::audit::NoticeKind;
use crate::domain::callback::{Callback, Source, State};
use crate::domain::time::{age, brief, earlier, later};
use crate::engine::callbacks::expire;
use crate::engine::notify::queue_notice;
use crate::engine::services::LoadedConfig;
use crate::store::Db;

const MAX_PER_ROUND: usize = 500;
const NOTIFIED_UP_TO_KEY: &str = "waiting_notified_up_to";

/// Pending callbacks that no notice has told of yet.
struct Unreported {
    callbacks: Vec<Callback>,
    /// With these, every callback that arrived before this time has been told of.
    up_to: Timestamp,
}

impl Queue {
    pub async fn handle_overdue(&self) -> Result<()> {
        // A read comes first, so that an idle engine writes nothing.
        let config = self.config.get();
        let is_any_due = move |db: &Db| {
            Ok(!due_to_expire(db, &config)?.is_empty() || !unreported(db, &config, 1)?.callbacks.is_empty())
        };
        if !self.store.read(is_any_due).await? {
            return Ok(());
        }

        let config = self.config.get();
        let save = move |db: &Db| {
            report_waiting(db, &config)?;
            expire_overdue(db, &config)
        };
        self.store.write(save).await
    }
}

/// A request at a gate expires there and not here, for as long as that gate is set up.
fn due_to_expire(db: &Db, config: &LoadedConfig) -> Result<Vec<Callback>> {
    let cutoff = earlier(db.now(), config.listener.expire_after);
    let gates: Vec<Source> = config.backends.gates().iter().map(|gate| gate.source()).collect();
    db.pending_before(cutoff, &gates, MAX_PER_ROUND)
}

fn expire_overdue(db: &Db, config: &LoadedConfig) -> Result<()> {
    let why = format!("nobody decided within {}", brief(config.listener.expire_after));
    for callback in due_to_expire(db, config)? {
        expire(db, callback, why.clone())?;
    }
    Ok(())
}

/// About `limit` of the callbacks that have waited for longer than `notify.waiting_after`.
fn unreported(db: &Db, config: &Config, limit: usize) -> Result<Unreported> {
    let mut up_to = earlier(db.now(), config.notify.waiting_after);
    if config.notify.webhook.is_none() {
        return Ok(Unreported {
            callbacks: Vec::new(),
            up_to,
        });
    }

    let from = db.meta(NOTIFIED_UP_TO_KEY)?.unwrap_or(Timestamp::MIN);
    if let Some(last) = db.callbacks_in(State::Pending, from..up_to, limit)?.last() {
        // The store counts in milliseconds, so all that arrived in the last one go together.
        up_to = later(last.evidence.first_seen, Duration::from_millis(1));
    }
    Ok(Unreported {
        callbacks: db.callbacks_in(State::Pending, from..up_to, usize::MAX)?,
        up_to,
    })
}

fn report_waiting(db: &Db, config: &Config) -> Result<()> {
    let Unreported { callbacks, up_to } = unreported(db, config, MAX_PER_ROUND)?;
    if callbacks.is_empty() {
        return Ok(());
    }

    for callback in &callbacks {
        let message = format!(
            "has waited {} for a decision",
            age(callback.evidence.first_seen, db.now())
        );
        queue_notice(
            db,
            config,
            NoticeKind::HostWaiting,
            Some(callback.id),
            &callback.host_name,
            &message,
        )?;
    }
    db.set_meta(NOTIFIED_UP_TO_KEY, &up_to)
}
