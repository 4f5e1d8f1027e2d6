//! The audit trail: who did what, when and why.

use super::Db;
use super::error::StoreError;
use super::value::Row;
use crate::domain::Result;
use crate::domain::audit::{AuditAction, AuditEntry};
use crate::domain::callback::{Callback, CallbackId};

pub(super) const ADD_ENTRY: &str =
    "INSERT INTO audit (at, actor, action, target, callback, reason) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";

/// Reads the columns `id, at, actor, action, target, callback, reason`.
fn read_entry(row: &dyn Row) -> Result<AuditEntry> {
    Ok(AuditEntry {
        id: row.integer(0)?.to_string(),
        at: row.timestamp(1)?,
        actor: row.text(2)?.to_owned(),
        action: row.text(3)?.parse::<AuditAction>().map_err(StoreError::unreadable)?,
        target: row.text(4)?.to_owned(),
        callback: row.optional_integer(5)?.map(CallbackId),
        reason: row.text(6)?.to_owned(),
    })
}

impl Db<'_> {
    pub fn audit(&self, actor: &str, action: AuditAction, target: &str, reason: &str) -> Result<()> {
        self.add_entry(actor, action, target, None, reason)
    }

    /// Adds an audit entry that is also part of a callback's timeline.
    pub fn audit_callback(&self, actor: &str, action: AuditAction, callback: &Callback, reason: &str) -> Result<()> {
        self.add_entry(actor, action, &callback.host_name, Some(callback.id), reason)
    }

    fn add_entry(
        &self,
        actor: &str,
        action: AuditAction,
        target: &str,
        callback: Option<CallbackId>,
        reason: &str,
    ) -> Result<()> {
        self.execute(
            ADD_ENTRY,
            &[&self.now(), &actor, &action.to_string(), &target, &callback, &reason],
        )
    }

    /// 0 if the trail is empty.
    pub fn last_audit_id(&self) -> Result<u64> {
        self.count("SELECT max(id) FROM audit", &[])
    }

    /// One page of entries, newest first. The cursor is the last id of the page before.
    pub fn audit_before(&self, cursor: Option<u64>, limit: usize) -> Result<Vec<AuditEntry>> {
        let sql = "SELECT id, at, actor, action, target, callback, reason FROM audit
                   WHERE id < ?1 ORDER BY id DESC LIMIT ?2";
        self.rows(sql, &[&cursor.unwrap_or(u64::MAX), &limit], read_entry)
    }

    /// Oldest first.
    pub fn audit_after(&self, id: u64, limit: usize) -> Result<Vec<AuditEntry>> {
        let sql = "SELECT id, at, actor, action, target, callback, reason FROM audit
                   WHERE id > ?1 ORDER BY id LIMIT ?2";
        self.rows(sql, &[&id, &limit], read_entry)
    }

    pub fn audit_with_ids(&self, ids: std::ops::Range<u64>) -> Result<Vec<AuditEntry>> {
        let sql = "SELECT id, at, actor, action, target, callback, reason FROM audit
                   WHERE id >= ?1 AND id < ?2 ORDER BY id";
        self.rows(sql, &[&ids.start, &ids.end], read_entry)
    }

    /// The entries of one callback, oldest first.
    pub fn timeline(&self, callback: CallbackId) -> Result<Vec<AuditEntry>> {
        let sql = "SELECT id, at, actor, action, target, callback, reason FROM audit
                   WHERE callback = ?1 ORDER BY id";
        self.rows(sql, &[&callback], read_entry)
    }

    /// The entries after `id` that belong in the log too. Calls are left out, since there are too many of them.
    pub(super) fn entries_to_log_after(&self, id: u64) -> Result<Vec<AuditEntry>> {
        let sql = "SELECT id, at, actor, action, target, callback, reason FROM audit
                   WHERE id > ?1 AND action != ?2 ORDER BY id";
        self.rows(sql, &[&id, &AuditAction::Call.to_string()], read_entry)
    }
}
