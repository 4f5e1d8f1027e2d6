//! Actions in other systems that were begun, and whose result is not on record yet.

use super::Db;
use super::value::{Row, from_json, to_json};
use crate::domain::Result;
use crate::domain::pending::{PendingAction, PendingActionId};

/// Reads the columns `id, data`.
fn read_action(row: &dyn Row) -> Result<(PendingActionId, PendingAction)> {
    Ok((PendingActionId(row.integer(0)?), from_json(row.text(1)?)?))
}

impl Db<'_> {
    pub fn add_pending_action(&self, action: &PendingAction) -> Result<PendingActionId> {
        let id = self.insert("INSERT INTO pending_actions (data) VALUES (?1)", &[&to_json(action)?])?;
        Ok(PendingActionId(id))
    }

    pub fn save_pending_action(&self, id: PendingActionId, action: &PendingAction) -> Result<()> {
        let sql = "UPDATE pending_actions SET data = ?1 WHERE id = ?2";
        self.execute(sql, &[&to_json(action)?, &id.0])
    }

    pub fn pending_action(&self, id: PendingActionId) -> Result<Option<PendingAction>> {
        self.record("SELECT data FROM pending_actions WHERE id = ?1", &[&id.0])
    }

    /// Oldest first.
    pub fn pending_actions(&self) -> Result<Vec<(PendingActionId, PendingAction)>> {
        self.rows("SELECT id, data FROM pending_actions ORDER BY id", &[], read_action)
    }

    pub fn drop_pending_action(&self, id: PendingActionId) -> Result<()> {
        self.execute("DELETE FROM pending_actions WHERE id = ?1", &[&id.0])
    }
}
