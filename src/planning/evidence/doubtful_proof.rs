//! A proof can be genuine and still be a copy that another machine has sent.

use super::EvidenceKind;
use crate::domain::callback::Callback;
use crate::domain::warning::{Warning, WarningCode};

pub struct DoubtfulProof;

impl EvidenceKind for DoubtfulProof {
    fn warning(&self, callback: &Callback) -> Option<Warning> {
        let doubt = callback.evidence.proofs.iter().find_map(|proof| proof.doubt.as_ref())?;
        Some(Warning::new(WarningCode::DoubtfulProof, doubt))
    }
}
