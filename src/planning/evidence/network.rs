//! Approves a call from within its server type's `auto_approve` networks.

use super::{EvidenceKind, Finding};
use crate::domain::address;
use crate::domain::text::joined;
use crate::planning::approval::Facts;

pub struct Network;

impl EvidenceKind for Network {
    fn finding(&self, facts: &Facts) -> Option<Finding> {
        // Only the observed address counts, since a caller can claim any.
        let observed = facts.callback.evidence.observed_ip?;
        let server_type = facts.types.proposed(facts.callback)?;

        let name = &server_type.name;
        if server_type.auto_approve.is_empty() {
            return Some(Finding::Missing(format!("{name} has no auto_approve networks")));
        }

        let networks = format!("{name}'s auto_approve ({})", joined(&server_type.auto_approve, ", "));
        if address::within(observed, &server_type.auto_approve) {
            Some(Finding::Sufficient(format!("{observed} is within {networks}")))
        } else {
            Some(Finding::Missing(format!("{observed} is outside {networks}")))
        }
    }
}
