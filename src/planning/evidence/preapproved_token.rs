//! Approves a call that came with a token made with `--auto-approve`.

use super::{EvidenceKind, Finding};
use crate::planning::approval::Facts;

pub struct PreapprovedToken;

impl EvidenceKind for PreapprovedToken {
    fn finding(&self, facts: &Facts) -> Option<Finding> {
        let token = facts.token.filter(|token| token.auto_approve)?;
        Some(Finding::Sufficient(format!("token {} is pre-approved", token.name)))
    }
}
