//! Counting a rule's approvals, for its `max_per_hour`.

use std::time::Duration;

use super::Db;
use crate::domain::Result;
use crate::domain::time::earlier;

const HOUR: Duration = Duration::from_secs(3600);

impl Db<'_> {
    pub fn add_rule_approval(&self, rule: &str) -> Result<()> {
        let sql = "DELETE FROM rule_approvals WHERE rule = ?1 AND at <= ?2";
        self.execute(sql, &[&rule, &earlier(self.now(), HOUR)])?;
        self.execute(
            "INSERT INTO rule_approvals (rule, at) VALUES (?1, ?2)",
            &[&rule, &self.now()],
        )
    }

    pub fn rule_approvals_in_last_hour(&self, rule: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM rule_approvals WHERE rule = ?1 AND at > ?2";
        self.count(sql, &[&rule, &earlier(self.now(), HOUR)])
    }
}
