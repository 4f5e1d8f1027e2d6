//! What the config's rules made of a callback.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RuleAction {
    Approve,
    Hold,
    Deny,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    /// The first rule that matched.
    pub rule: Option<MatchedRule>,
    /// Which rule matched and on what, or why none did.
    pub why: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MatchedRule {
    pub name: String,
    /// A rule that has approved its `max_per_hour` holds.
    pub then: RuleAction,
    /// The type that it gives the machine.
    pub server_type: Option<String>,
}
