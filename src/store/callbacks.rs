//! Callback records and their totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use super::Db;
use super::value::{Row, from_json, to_json};
use crate::domain::access::TokenId;
use crate::domain::callback::{Callback, CallbackId, Source, State};
use crate::domain::{Problem, Result};

const QUARTER_HOUR_MILLIS: i64 = 15 * 60 * 1000;

/// How many callbacks with one MAC or address are looked at. A thousand clones must not cost a million reads.
pub(super) const MOST_RELATED: usize = 8;

// Every call makes these queries, so PostgreSQL's driver knows them by name.
pub(super) const BY_KEY: &str = "SELECT id, data FROM callbacks WHERE key = ?1 ORDER BY id DESC LIMIT 1";
pub(super) const BY_MAC: &str = "SELECT id, data FROM callbacks WHERE mac = ?1 ORDER BY id DESC LIMIT ?2";
pub(super) const BY_ADDRESS: &str = "SELECT id, data FROM callbacks WHERE address = ?1 ORDER BY id DESC LIMIT ?2";
/// For an `IN` of three values, SQLite would build a temporary table at each call.
pub(super) const OPEN_FOR_TOKEN: &str = "
    SELECT CAST(sum(count) FILTER (WHERE state = 'pending' OR state = 'queued' OR state = 'running') AS BIGINT)
    FROM totals WHERE token = ?1";

/// The `token` column of a callback that came with no token, as at a gate.
const NO_TOKEN: TokenId = TokenId(0);

/// The `quarter` column of the table `activity`: quarters of an hour since 1970.
pub(super) fn quarter_of(time: Timestamp) -> i64 {
    time.as_millisecond() / QUARTER_HOUR_MILLIS
}

/// The `since` column: when the callback arrived, or once it is closed, when it closed.
fn since(callback: &Callback) -> Timestamp {
    callback.closed_at.unwrap_or(callback.evidence.first_seen)
}

fn mac_column(callback: &Callback) -> Option<String> {
    callback.claims.mac.as_ref().map(ToString::to_string)
}

fn address_column(callback: &Callback) -> Option<String> {
    callback.address().map(|address| address.to_string())
}

/// The values by which a new callback looks for earlier ones.
pub struct CallLookup {
    pub(super) key: String,
    pub(super) mac: Option<String>,
    pub(super) address: Option<String>,
}

impl CallLookup {
    pub fn of(callback: &Callback) -> Self {
        Self {
            key: callback.key.clone(),
            mac: mac_column(callback),
            address: address_column(callback),
        }
    }
}

/// Reads the columns `id, data`. The id in the JSON is stale, since a callback is serialised before it gets its id.
fn read_callback(row: &dyn Row) -> Result<Callback> {
    let mut callback: Callback = from_json(row.text(1)?)?;
    callback.id = CallbackId(row.integer(0)?);
    Ok(callback)
}

impl Db<'_> {
    /// Rises with every change to any callback.
    pub fn revision(&self) -> Result<u64> {
        self.count(self.dialect().revision, &[])
    }

    pub(super) fn next_revision(&self) -> Result<u64> {
        self.execute(self.dialect().raise_revision, &[])?;
        self.revision()
    }

    /// Saves a new callback, and sets its id.
    pub fn insert_callback(&self, callback: &mut Callback) -> Result<()> {
        let id = self.insert(
            self.dialect().insert_callback,
            &[
                &self.next_revision()?,
                &callback.source.to_string(),
                &callback.key,
                &callback.state.to_string(),
                &since(callback),
                &callback.evidence.token_id.unwrap_or(NO_TOKEN),
                &mac_column(callback),
                &address_column(callback),
                &to_json(callback)?,
            ],
        )?;

        callback.id = CallbackId(id);
        Ok(())
    }

    pub fn save_callback(&self, callback: &Callback) -> Result<()> {
        self.execute(
            "UPDATE callbacks SET revision = ?1, state = ?2, since = ?3, data = ?4, is_acknowledged = ?6 WHERE id = ?5",
            &[
                &self.next_revision()?,
                &callback.state.to_string(),
                &since(callback),
                &to_json(callback)?,
                &callback.id,
                &i64::from(callback.acknowledged.is_some()),
            ],
        )
    }

    /// Setting the same reason again leaves the revision as it is.
    pub fn set_reason(&self, id: CallbackId, reason: String) -> Result<()> {
        let mut callback = self.callback(id)?;
        if callback.reason.as_ref() == Some(&reason) {
            return Ok(());
        }

        callback.reason = Some(reason);
        self.save_callback(&callback)
    }

    pub fn callback(&self, id: CallbackId) -> Result<Callback> {
        let found = self.row("SELECT id, data FROM callbacks WHERE id = ?1", &[&id], read_callback)?;
        let mut callback = found
            .ok_or_else(|| Problem::not_found(format!("there is no callback {id}; see `hostgate callbacks --all`")))?;
        self.mark_listed_keys(&mut callback)?;
        Ok(callback)
    }

    pub fn latest_with_key(&self, key: &str) -> Result<Option<Callback>> {
        self.row(BY_KEY, &[&key], read_callback)
    }

    /// The newest other callbacks with this one's MAC or address, newest first.
    pub fn related_callbacks(&self, of: &Callback) -> Result<Vec<Callback>> {
        let mut related = self.rows(BY_MAC, &[&mac_column(of), &MOST_RELATED], read_callback)?;
        related.extend(self.rows(BY_ADDRESS, &[&address_column(of), &MOST_RELATED], read_callback)?);

        related.sort_by_key(|callback| Reverse(callback.id));
        related.dedup_by_key(|callback| callback.id);
        related.retain(|callback| callback.id != of.id);
        Ok(related)
    }

    /// One page of callbacks, newest first. The cursor is the last id of the page before.
    pub fn callbacks_before(&self, cursor: Option<u64>, limit: usize) -> Result<Vec<Callback>> {
        let sql = "SELECT id, data FROM callbacks WHERE id < ?1 ORDER BY id DESC LIMIT ?2";
        self.rows(sql, &[&cursor.unwrap_or(u64::MAX), &limit], read_callback)
    }

    /// The oldest changes after `revision`, and the revision that they reach.
    pub fn callbacks_changed_after(&self, revision: u64, limit: usize) -> Result<(Vec<Callback>, u64)> {
        let sql = "SELECT id, data FROM callbacks WHERE revision > ?1 ORDER BY revision LIMIT ?2";
        let changed = self.rows(sql, &[&revision, &limit], read_callback)?;

        let reached = match changed.last() {
            Some(last) if changed.len() == limit => {
                self.count("SELECT revision FROM callbacks WHERE id = ?1", &[&last.id])?
            }
            _ => self.revision()?,
        };
        Ok((changed, reached))
    }

    /// The oldest of the pending callbacks, then of the running ones, and then of the queued ones.
    pub fn open_callbacks(&self, limit_per_state: usize) -> Result<Vec<Callback>> {
        let mut callbacks = Vec::new();
        for state in [State::Pending, State::Running, State::Queued] {
            callbacks.extend(self.callbacks_in(state, Timestamp::MIN..Timestamp::MAX, limit_per_state)?);
        }
        Ok(callbacks)
    }

    /// The callbacks in `state` that arrived in the period, or for a closed state, that closed in it. Oldest first.
    pub fn callbacks_in(&self, state: State, period: Range<Timestamp>, limit: usize) -> Result<Vec<Callback>> {
        let sql = "SELECT id, data FROM callbacks
                   WHERE state = ?1 AND since >= ?2 AND since < ?3 ORDER BY since, id LIMIT ?4";
        self.rows(
            sql,
            &[&state.to_string(), &period.start, &period.end, &limit],
            read_callback,
        )
    }

    /// The oldest callbacks that have been pending since before `cutoff`, except those from the sources in `other_than`.
    pub fn pending_before(&self, cutoff: Timestamp, other_than: &[Source], limit: usize) -> Result<Vec<Callback>> {
        let sql = self.dialect().pending_callbacks_before;
        self.rows(sql, &[&cutoff, &to_json(&other_than)?, &limit], read_callback)
    }

    /// Oldest first.
    pub fn open_callback_ids(&self) -> Result<Vec<CallbackId>> {
        let sql = "SELECT id FROM callbacks WHERE state IN ('pending', 'queued', 'running') ORDER BY id";
        self.rows(sql, &[], |row| Ok(CallbackId(row.integer(0)?)))
    }

    /// The ids of the pending callbacks that came after `after`, oldest first.
    pub fn pending_ids_after(&self, after: CallbackId) -> Result<Vec<CallbackId>> {
        let sql = "SELECT id FROM callbacks WHERE state = 'pending' AND id > ?1 ORDER BY id";
        self.rows(sql, &[&after], |row| Ok(CallbackId(row.integer(0)?)))
    }

    pub fn pending_at_gate(&self, source: Source) -> Result<Vec<Callback>> {
        let sql = "SELECT id, data FROM callbacks WHERE token = 0 AND state = 'pending' AND source = ?1";
        self.rows(sql, &[&source.to_string()], read_callback)
    }

    pub fn unlaunched_calls_of(&self, token: TokenId) -> Result<Vec<Callback>> {
        let sql = "SELECT id, data FROM callbacks WHERE state IN ('pending', 'queued') AND token = ?1";
        self.rows(sql, &[&token], read_callback)
    }

    /// When the callback that has been pending for longest arrived.
    pub fn oldest_pending(&self) -> Result<Option<Timestamp>> {
        let oldest = self.integer("SELECT min(since) FROM callbacks WHERE state = 'pending'", &[])?;
        Ok(oldest.and_then(|millis| Timestamp::from_millisecond(millis).ok()))
    }

    /// How many callbacks are in each state.
    pub fn totals(&self) -> Result<BTreeMap<State, u64>> {
        let sql = "SELECT state, CAST(sum(count) AS BIGINT) FROM totals GROUP BY state";
        let totals = self.rows(sql, &[], |row| {
            let state = row.text(0)?.parse::<State>().ok();
            let count = row.integer(1)?.unsigned_abs();
            Ok(state.map(|state| (state, count)))
        })?;
        Ok(totals.into_iter().flatten().collect())
    }

    /// Failures that someone has acknowledged do not count.
    pub fn failed_since(&self, time: Timestamp) -> Result<u64> {
        let sql = "SELECT count(*) FROM callbacks WHERE state = 'failed' AND is_acknowledged = 0 AND since >= ?1";
        self.count(sql, &[&time])
    }

    /// The newest of those that `failed_since` counts.
    pub fn unseen_failures(&self, time: Timestamp, limit: usize) -> Result<Vec<Callback>> {
        let sql = "SELECT id, data FROM callbacks WHERE state = 'failed' AND is_acknowledged = 0 AND since >= ?1
                   ORDER BY since DESC, id DESC LIMIT ?2";
        self.rows(sql, &[&time, &limit], read_callback)
    }

    /// 0 if there is none.
    pub fn last_callback_id(&self) -> Result<u64> {
        self.count("SELECT max(id) FROM callbacks", &[])
    }

    /// The pending callback that arrived last.
    pub fn newest_pending(&self) -> Result<Option<CallbackId>> {
        let sql = "SELECT id FROM callbacks WHERE state = 'pending' ORDER BY since DESC, id DESC LIMIT 1";
        Ok(self.integer(sql, &[])?.map(CallbackId))
    }

    /// The first callbacks in `state`, each with when it arrived or closed. Open ones come oldest first, others newest first.
    pub fn first_ids_in(&self, state: State, limit: usize) -> Result<Vec<(Timestamp, CallbackId)>> {
        let sql = if state.is_open() {
            "SELECT since, id FROM callbacks WHERE state = ?1 ORDER BY since, id LIMIT ?2"
        } else {
            "SELECT since, id FROM callbacks WHERE state = ?1 ORDER BY since DESC, id DESC LIMIT ?2"
        };
        self.rows(sql, &[&state.to_string(), &limit], |row| {
            Ok((row.timestamp(0)?, CallbackId(row.integer(1)?)))
        })
    }

    pub fn callbacks_with_ids(&self, ids: Range<u64>) -> Result<Vec<Callback>> {
        let sql = "SELECT id, data FROM callbacks WHERE id >= ?1 AND id < ?2 ORDER BY id";
        self.rows(sql, &[&ids.start, &ids.end], read_callback)
    }

    pub fn open_for_token(&self, token: TokenId) -> Result<u64> {
        self.count(OPEN_FOR_TOKEN, &[&token])
    }

    /// How often `event` (`arrived`, `done` or `failed`) happened in each of the last quarters of an hour, oldest first.
    pub fn activity(&self, event: &str, now: Timestamp, quarters: usize) -> Result<Vec<u64>> {
        let first = quarter_of(now) - i64::try_from(quarters).unwrap_or(i64::MAX) + 1;

        let sql = "SELECT quarter, count FROM activity WHERE quarter >= ?1 AND event = ?2";
        let rows = self.rows(sql, &[&first, &event], |row| {
            Ok((row.integer(0)?, row.integer(1)?.unsigned_abs()))
        })?;
        let by_quarter = BTreeMap::from_iter(rows);

        let count_in = |quarter| by_quarter.get(&quarter).copied().unwrap_or_default();
        Ok((first..).take(quarters).map(count_in).collect())
    }
}
