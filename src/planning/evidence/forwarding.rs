//! Warns when a caller that is not a trusted proxy says that it forwards for another machine.

use super::EvidenceKind;
use crate::domain::callback::Callback;
use crate::domain::warning::{Warning, WarningCode};

pub struct Forwarding;

impl EvidenceKind for Forwarding {
    fn warning(&self, callback: &Callback) -> Option<Warning> {
        let observed = callback.evidence.observed_ip?;
        let header = callback.evidence.ignored_forwarding.as_ref()?;

        let message = format!(
            "{observed} says that it forwards for {header}, which was ignored; \
             if it is your proxy, add it to listener.trusted_proxies"
        );
        Some(Warning::new(WarningCode::UntrustedForwarding, message))
    }
}
