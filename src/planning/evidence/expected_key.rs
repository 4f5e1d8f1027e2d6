//! Approves the key that `hostgate salt keygen` made for a machine, when it arrives at its gate in time.

use super::{EvidenceKind, Finding};
use crate::domain::time::brief;
use crate::planning::approval::Facts;

pub struct ExpectedKey;

impl EvidenceKind for ExpectedKey {
    fn finding(&self, facts: &Facts) -> Option<Finding> {
        let expected = facts.expected_key.as_ref()?;
        if !expected.key.is_for(&facts.callback.claims) {
            return None;
        }

        let made = format!("{} made this key for it", expected.key.by);
        if expected.key.has_lapsed(expected.lifetime, facts.now) {
            let lifetime = brief(expected.lifetime);
            return Some(Finding::Rejected(format!(
                "{made}, but more than {lifetime} ago (listener.expire_after)"
            )));
        }
        Some(Finding::Sufficient(made))
    }
}
