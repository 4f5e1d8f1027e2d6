//! Actions whose result is not on record yet.

use super::{Db, from_json, to_json};
use crate::domain::Result;
use crate::domain::pending::{PendingAction, PendingActionId};

impl Db<'_> {
    pub fn add_pending_action(&self, action: &PendingAction) -> Result<PendingActionId> {
        self.run("INSERT INTO pending_actions (data) VALUES (?)", [to_json(action)?])?;
        Ok(PendingActionId(self.0.last_insert_rowid()))
    }

    pub fn save_pending_action(&self, id: PendingActionId, action: &PendingAction) -> Result<()> {
        self.run(
            "UPDATE pending_actions SET data = ? WHERE id = ?",
            (to_json(action)?, id.0),
        )
        .map(drop)
    }

    pub fn pending_action(&self, id: PendingActionId) -> Result<Option<PendingAction>> {
        Ok(self
            .records("SELECT data FROM pending_actions WHERE id = ?", [id.0])?
            .pop())
    }

    fn pending_actions_where(&self, condition: &str) -> Result<Vec<(PendingActionId, PendingAction)>> {
        self.rows(
            &format!("SELECT id, data FROM pending_actions WHERE {condition} ORDER BY id"),
            [],
            |row| Ok((PendingActionId(row.get(0)?), from_json(&row.get::<_, String>(1)?)?)),
        )
    }

    /// Oldest first.
    pub fn pending_actions(&self) -> Result<Vec<(PendingActionId, PendingAction)>> {
        self.pending_actions_where("TRUE")
    }

    pub fn ownerless_pending_actions(&self) -> Result<Vec<(PendingActionId, PendingAction)>> {
        self.pending_actions_where("data ->> 'owner' IS NULL")
    }

    pub fn drop_pending_action(&self, id: PendingActionId) -> Result<()> {
        self.run("DELETE FROM pending_actions WHERE id = ?", [id.0]).map(drop)
    }
}
