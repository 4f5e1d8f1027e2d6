//! What lets a request pass its gate with no operator: expected keys, and single-use vouchers.

use super::Db;
use super::value::to_json;
use crate::domain::Result;
use crate::domain::callback::{CallbackId, ExpectedKey, Source};

impl Db<'_> {
    pub fn expected_key(&self, source: Source, name: &str) -> Result<Option<ExpectedKey>> {
        let sql = "SELECT data FROM expected WHERE source = ?1 AND name = ?2";
        self.record(sql, &[&source.to_string(), &name])
    }

    /// With `None`, no key is expected under this name any more.
    pub fn set_expected_key(&self, source: Source, name: &str, expected: Option<&ExpectedKey>) -> Result<()> {
        let source = source.to_string();
        let Some(key) = expected else {
            return self.execute(
                "DELETE FROM expected WHERE source = ?1 AND name = ?2",
                &[&source, &name],
            );
        };

        let sql = "INSERT INTO expected (source, name, data) VALUES (?1, ?2, ?3)
                   ON CONFLICT (source, name) DO UPDATE SET data = ?3";
        self.execute(sql, &[&source, &name, &to_json(key)?])
    }

    /// Spends the voucher on `callback`. If it was spent already, returns the callback that spent it.
    pub fn spend_voucher(&self, source: Source, voucher: &str, callback: CallbackId) -> Result<Option<CallbackId>> {
        let source = source.to_string();

        let find = "SELECT callback FROM spent WHERE source = ?1 AND voucher = ?2";
        if let Some(first) = self.integer(find, &[&source, &voucher])? {
            return Ok(Some(CallbackId(first)));
        }

        let spend = "INSERT INTO spent (source, voucher, callback) VALUES (?1, ?2, ?3)";
        self.execute(spend, &[&source, &voucher, &callback])?;
        Ok(None)
    }
}
