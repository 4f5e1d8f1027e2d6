//! Warns when a machine claims another address than the one that it called from.

use super::EvidenceKind;
use crate::domain::callback::Callback;
use crate::domain::text::joined;
use crate::domain::warning::{Warning, WarningCode};

pub struct ClaimedAddress;

impl EvidenceKind for ClaimedAddress {
    fn warning(&self, callback: &Callback) -> Option<Warning> {
        let observed = callback.evidence.observed_ip?;

        match callback.claims.addresses.as_slice() {
            [claimed] if *claimed != observed => {
                let message = format!("claims {claimed} but called from {observed}");
                Some(Warning::new(WarningCode::AddressMismatch, message))
            }
            all @ [first, _, ..] => {
                let claimed = joined(all, ", ");
                let message = format!("claims {claimed} but called from {observed}; a job would use {first}");
                Some(Warning::new(WarningCode::AmbiguousAddress, message))
            }
            _ => None,
        }
    }
}
