//! What lets a request pass its gate with no operator: keys that are expected, and single-use vouchers.

use super::{Db, to_json};
use crate::domain::Result;
use crate::domain::callback::{CallbackId, ExpectedKey, Source};

impl Db<'_> {
    pub fn expected_key(&self, source: Source, name: &str) -> Result<Option<ExpectedKey>> {
        Ok(self
            .records(
                "SELECT data FROM expected WHERE source = ? AND name = ?",
                (source.to_string(), name),
            )?
            .pop())
    }

    pub fn set_expected_key(&self, source: Source, name: &str, expected: Option<&ExpectedKey>) -> Result<()> {
        let source = source.to_string();
        match expected {
            Some(key) => self.run(
                "INSERT OR REPLACE INTO expected VALUES (?, ?, ?)",
                (source, name, to_json(key)?),
            ),
            None => self.run("DELETE FROM expected WHERE source = ? AND name = ?", (source, name)),
        }
        .map(drop)
    }

    /// Spends the voucher on `callback`, or gives the callback that spent it first.
    pub fn spend_voucher(&self, source: Source, voucher: &str, callback: CallbackId) -> Result<Option<CallbackId>> {
        let source = source.to_string();
        let first = self.value(
            "SELECT callback FROM spent WHERE source = ? AND voucher = ?",
            (&source, voucher),
        )?;
        self.run(
            "INSERT OR IGNORE INTO spent VALUES (?, ?, ?)",
            (&source, voucher, callback.0),
        )?;
        Ok(first.map(CallbackId))
    }
}
