//! The rules and their dry runs, as replies carry them and `--json` prints them.

use serde::{Deserialize, Serialize};

use super::filter::Searchable;
use super::searchable::text_or_empty;
use crate::domain::callback::CallbackId;
use crate::domain::ruling::RuleAction;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RuleRow {
    /// Its place among the rules, from 1.
    pub number: u32,
    pub name: String,
    /// Its conditions in words.
    pub when: String,
    pub then: RuleAction,
    pub server_type: Option<String>,
    pub max_per_hour: Option<u32>,
    /// Counted only for a rule with a `max_per_hour`.
    pub last_hour: Option<u64>,
}

impl RuleRow {
    /// Such as `approve as web, 3 of 40 this hour`.
    pub fn action(&self) -> String {
        let mut text = self.then.to_string();

        if let Some(name) = &self.server_type {
            text += &format!(" as {name}");
        }
        if let Some((count, limit)) = self.last_hour.zip(self.max_per_hour) {
            text += &format!(", {count} of {limit} this hour");
        }
        text
    }
}

impl Searchable for RuleRow {
    const FIELDS: &[&str] = &["name", "then", "when"];

    fn values(&self) -> Vec<String> {
        vec![self.name.clone(), self.action(), self.when.clone()]
    }
}

/// What today's rules would make of one callback.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RuleTest {
    pub id: CallbackId,
    pub host_name: String,
    /// The first rule that matches.
    pub rule: Option<String>,
    /// What that rule says.
    pub then: Option<RuleAction>,
    /// What would happen, with its warnings and any other automatic approval taken into account.
    pub outcome: RuleAction,
    pub why: String,
}

impl Searchable for RuleTest {
    const FIELDS: &[&str] = &["id", "host", "rule", "outcome", "note"];

    fn values(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.host_name.clone(),
            text_or_empty(&self.rule),
            self.outcome.to_string(),
            self.why.clone(),
        ]
    }
}
