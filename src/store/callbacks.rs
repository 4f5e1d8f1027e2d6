//! Callback records and their totals.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Db, from_json, sql_int, to_json};
use crate::domain::access::TokenId;
use crate::domain::callback::{Callback, CallbackId, Source, State};
use crate::domain::{Problem, Result};

const QUARTER_MILLIS: i64 = 15 * 60 * 1000;

/// How many records of one MAC or address are looked at. A thousand clones must not cost a million reads.
const MOST_NEIGHBOURS: i64 = 8;

fn since(callback: &Callback) -> i64 {
    callback
        .closed_at
        .unwrap_or(callback.evidence.first_seen)
        .as_millisecond()
}

impl Db<'_> {
    /// `tail` follows `FROM callbacks`.
    fn callbacks(&self, tail: &str, params: impl rusqlite::Params) -> Result<Vec<Callback>> {
        self.rows(&format!("SELECT id, data FROM callbacks {tail}"), params, |row| {
            Ok(Callback {
                id: CallbackId(row.get(0)?),
                ..from_json(&row.get::<_, String>(1)?)?
            })
        })
    }

    /// Rises with every change to any callback.
    pub fn revision(&self) -> Result<u64> {
        self.count("SELECT value FROM meta WHERE key = 'revision'", [])
    }

    fn next_revision(&self) -> Result<i64> {
        self.run("UPDATE meta SET value = value + 1 WHERE key = 'revision'", [])?;
        self.revision().map(sql_int)
    }

    pub fn insert_callback(&self, callback: &mut Callback) -> Result<()> {
        self.run(
            "INSERT INTO callbacks (revision, source, key, state, since, token, mac, address, data)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                self.next_revision()?,
                callback.source.to_string(),
                &callback.key,
                callback.state.to_string(),
                since(callback),
                callback.evidence.token_id.map_or(0, |token| token.0),
                callback.claims.mac.as_ref().map(ToString::to_string),
                callback.address().map(|address| address.to_string()),
                to_json(callback)?,
            ),
        )?;
        callback.id = CallbackId(self.0.last_insert_rowid());
        Ok(())
    }

    pub fn save_callback(&self, callback: &Callback) -> Result<()> {
        let sql = "UPDATE callbacks SET revision = ?, state = ?, since = ?, data = ? WHERE id = ?";
        let state = callback.state.to_string();
        self.run(
            sql,
            (
                self.next_revision()?,
                state,
                since(callback),
                to_json(callback)?,
                callback.id.0,
            ),
        )
        .map(drop)
    }

    pub fn set_reason(&self, id: CallbackId, reason: String) -> Result<()> {
        let callback = self.callback(id)?;
        if callback.reason.as_ref() == Some(&reason) {
            return Ok(());
        }
        self.save_callback(&Callback {
            reason: Some(reason),
            ..callback
        })
    }

    pub fn callback(&self, id: CallbackId) -> Result<Callback> {
        let found = self.callbacks("WHERE id = ?", [id.0])?.pop();
        found.ok_or_else(|| Problem::not_found(format!("there is no callback {id}; see `hostgate callbacks --all`")))
    }

    pub fn latest_with_key(&self, key: &str) -> Result<Option<Callback>> {
        Ok(self.callbacks("WHERE key = ? ORDER BY id DESC LIMIT 1", [key])?.pop())
    }

    /// The newest other records with this one's MAC or address.
    pub fn related_callbacks(&self, of: &Callback) -> Result<Vec<Callback>> {
        let (mac, address) = (
            of.claims.mac.as_ref().map(ToString::to_string),
            of.address().map(|ip| ip.to_string()),
        );
        let mut all = self.callbacks("WHERE mac = ? ORDER BY id DESC LIMIT ?", (mac, MOST_NEIGHBOURS))?;
        all.extend(self.callbacks("WHERE address = ? ORDER BY id DESC LIMIT ?", (address, MOST_NEIGHBOURS))?);
        all.sort_by_key(|callback| std::cmp::Reverse(callback.id));
        all.dedup_by_key(|callback| callback.id);
        all.retain(|callback| callback.id != of.id);
        Ok(all)
    }

    /// Newest first.
    pub fn callbacks_before(&self, cursor: Option<u64>, limit: usize) -> Result<Vec<Callback>> {
        self.callbacks(
            "WHERE id < ? ORDER BY id DESC LIMIT ?",
            (cursor.map_or(i64::MAX, sql_int), sql_int(limit)),
        )
    }

    /// The oldest changes after `revision`, and the revision that they reach.
    pub fn callbacks_changed_after(&self, revision: u64, limit: usize) -> Result<(Vec<Callback>, u64)> {
        let rows = self.callbacks(
            "WHERE revision > ? ORDER BY revision LIMIT ?",
            (sql_int(revision), sql_int(limit)),
        )?;
        let reached = match rows.last() {
            Some(last) if rows.len() == limit => {
                self.count("SELECT revision FROM callbacks WHERE id = ?", [last.id.0])?
            }
            _ => self.revision()?,
        };
        Ok((rows, reached))
    }

    /// Those that arrived, or for a closed state closed, in the period. Oldest first.
    pub fn callbacks_in(
        &self,
        state: State,
        period: std::ops::Range<Timestamp>,
        limit: usize,
    ) -> Result<Vec<Callback>> {
        let params = (
            state.to_string(),
            period.start.as_millisecond(),
            period.end.as_millisecond(),
            sql_int(limit),
        );
        self.callbacks(
            "WHERE state = ? AND since >= ? AND since < ? ORDER BY since LIMIT ?",
            params,
        )
    }

    /// The oldest that have waited since before `cutoff`, but for those from `other_than`.
    pub fn pending_before(&self, cutoff: Timestamp, other_than: &[Source], limit: usize) -> Result<Vec<Callback>> {
        let tail = "WHERE state = 'pending' AND since < ? AND source NOT IN (SELECT value FROM json_each(?))
                    ORDER BY since LIMIT ?";
        self.callbacks(tail, (cutoff.as_millisecond(), to_json(&other_than)?, sql_int(limit)))
    }

    pub fn pending_at_gate(&self, source: Source) -> Result<Vec<Callback>> {
        self.callbacks(
            "WHERE token = 0 AND state = 'pending' AND source = ?",
            [source.to_string()],
        )
    }

    pub fn unlaunched_calls_of(&self, token: TokenId) -> Result<Vec<Callback>> {
        self.callbacks("WHERE state IN ('pending', 'queued') AND token = ?", [token.0])
    }

    pub fn oldest_pending(&self) -> Result<Option<Timestamp>> {
        let oldest = self.value("SELECT min(since) FROM callbacks WHERE state = 'pending'", [])?;
        Ok(oldest.and_then(|millis| Timestamp::from_millisecond(millis).ok()))
    }

    pub fn totals(&self) -> Result<BTreeMap<State, u64>> {
        let read = |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?, row.get::<_, i64>(1)?.unsigned_abs()));
        let totals = self.rows("SELECT state, sum(count) FROM totals GROUP BY state", [], read)?;
        Ok(totals
            .into_iter()
            .filter_map(|(state, count)| Some((state.parse().ok()?, count)))
            .collect())
    }

    pub fn failed_since(&self, time: Timestamp) -> Result<u64> {
        self.count(
            "SELECT count(*) FROM callbacks WHERE state = 'failed' AND since >= ?",
            [time.as_millisecond()],
        )
    }

    pub fn open_for_token(&self, token: TokenId) -> Result<u64> {
        self.count(
            "SELECT sum(count) FROM totals WHERE token = ? AND state IN ('pending', 'queued', 'running')",
            [token.0],
        )
    }

    /// How often `event` (`arrived`, `done` or `failed`) happened in each of the last quarters of an hour.
    pub fn activity(&self, event: &str, now: Timestamp, quarters: usize) -> Result<Vec<u64>> {
        let first = now.as_millisecond() / QUARTER_MILLIS - sql_int(quarters) + 1;
        let read = |row: &rusqlite::Row| Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?.unsigned_abs()));
        let found = self.rows(
            "SELECT quarter, count FROM activity WHERE quarter >= ? AND event = ?",
            (first, event),
            read,
        )?;
        let found: BTreeMap<i64, u64> = found.into_iter().collect();
        Ok((first..)
            .take(quarters)
            .map(|quarter| found.get(&quarter).copied().unwrap_or_default())
            .collect())
    }
}
