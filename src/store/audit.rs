//! The audit trail, and the tally of refused calls.

use jiff::Timestamp;

use super::{Db, sql_int, to_json};
use crate::domain::audit::{AuditAction, AuditEntry, Refusal};
use crate::domain::callback::{Callback, CallbackId};
use crate::domain::{Problem, Result};

/// Anyone who can reach the listener can add refusals, so only the latest are kept.
const MOST_REFUSALS: i64 = 1000;

impl Db<'_> {
    fn append(
        &self,
        actor: &str,
        deed: AuditAction,
        target: &str,
        callback: Option<CallbackId>,
        reason: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO audit (at, actor, action, target, callback, reason) VALUES (?, ?, ?, ?, ?, ?)";
        let at = self.now().as_millisecond();
        self.run(
            sql,
            (at, actor, deed.to_string(), target, callback.map(|id| id.0), reason),
        )
        .map(drop)
    }

    /// The entries after `id` that belong in the log too. Calls are too many for it.
    pub(super) fn worth_logging_after(&self, id: u64) -> Result<Vec<AuditEntry>> {
        self.entries(
            "WHERE id > ? AND action != ? ORDER BY id",
            (sql_int(id), AuditAction::Call.to_string()),
        )
    }

    pub fn audit(&self, actor: &str, deed: AuditAction, target: &str, reason: &str) -> Result<()> {
        self.append(actor, deed, target, None, reason)
    }

    /// An audit entry that is also part of a callback's timeline.
    pub fn audit_callback(&self, actor: &str, deed: AuditAction, callback: &Callback, reason: &str) -> Result<()> {
        self.append(actor, deed, &callback.host_name, Some(callback.id), reason)
    }

    fn entries(&self, tail: &str, params: impl rusqlite::Params) -> Result<Vec<AuditEntry>> {
        let unreadable = || Problem::unavailable("an audit entry is unreadable; bring back a backup");
        self.rows(
            &format!("SELECT id, at, actor, action, target, callback, reason FROM audit {tail}"),
            params,
            |row| {
                Ok(AuditEntry {
                    id: row.get::<_, i64>(0)?.to_string(),
                    at: Timestamp::from_millisecond(row.get(1)?).map_err(|_| unreadable())?,
                    actor: row.get(2)?,
                    action: row.get::<_, String>(3)?.parse().map_err(|_| unreadable())?,
                    target: row.get(4)?,
                    callback: row.get::<_, Option<i64>>(5)?.map(CallbackId),
                    reason: row.get(6)?,
                })
            },
        )
    }

    pub fn last_audit_id(&self) -> Result<u64> {
        self.count("SELECT max(id) FROM audit", [])
    }

    /// Newest first.
    pub fn audit_before(&self, cursor: Option<u64>, limit: usize) -> Result<Vec<AuditEntry>> {
        self.entries(
            "WHERE id < ? ORDER BY id DESC LIMIT ?",
            (cursor.map_or(i64::MAX, sql_int), sql_int(limit)),
        )
    }

    /// Oldest first.
    pub fn audit_after(&self, id: u64, limit: usize) -> Result<Vec<AuditEntry>> {
        self.entries("WHERE id > ? ORDER BY id LIMIT ?", (sql_int(id), sql_int(limit)))
    }

    pub fn timeline(&self, callback: CallbackId) -> Result<Vec<AuditEntry>> {
        self.entries("WHERE callback = ? ORDER BY id", [callback.0])
    }

    pub fn add_refusals(&self, refusals: Vec<Refusal>) -> Result<()> {
        for mut refusal in refusals {
            let address = refusal.observed_ip.to_string();
            let sql = "SELECT data FROM refusals WHERE address = ? AND reason = ?";
            if let Some(known) = self.records::<Refusal>(sql, (&address, &refusal.reason))?.pop() {
                refusal.count += known.count;
                refusal.first_seen = known.first_seen;
            }
            let params = (
                &address,
                &refusal.reason,
                refusal.last_seen.as_millisecond(),
                to_json(&refusal)?,
            );
            self.run("INSERT OR REPLACE INTO refusals VALUES (?, ?, ?, ?)", params)?;
        }
        let sql = "DELETE FROM refusals WHERE (address, reason) IN
                   (SELECT address, reason FROM refusals ORDER BY last_seen DESC LIMIT -1 OFFSET ?)";
        self.run(sql, [MOST_REFUSALS]).map(drop)
    }

    /// Newest first.
    pub fn refusals(&self) -> Result<Vec<Refusal>> {
        self.records("SELECT data FROM refusals ORDER BY last_seen DESC", [])
    }

    /// How many calls were refused from the addresses, and for the causes, that were last seen after `time`.
    pub fn refused_since(&self, time: Timestamp) -> Result<u64> {
        self.count(
            "SELECT sum(data ->> 'count') FROM refusals WHERE last_seen >= ?",
            [time.as_millisecond()],
        )
    }
}
