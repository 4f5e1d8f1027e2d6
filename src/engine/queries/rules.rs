//! Lists the rules, and tries them on callbacks.

use super::Queries;
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::engine::rules;
use crate::protocol::{RuleRow, RuleTest};

impl Queries {
    pub async fn list_rules(&self) -> Result<Vec<RuleRow>> {
        let config = self.config.get();
        self.store.read(move |db| rules::list(db, &config)).await
    }

    pub async fn test_rules(&self, ids: Vec<CallbackId>) -> Result<Vec<RuleTest>> {
        let config = self.config.get();
        self.store.read(move |db| rules::test(db, &config, ids)).await
    }
}
