//! Approves a request at a gate that is the first to carry a valid single-use token.

use super::{EvidenceKind, Finding};
use crate::planning::approval::{Facts, VoucherState};

pub struct Voucher;

impl EvidenceKind for Voucher {
    fn finding(&self, facts: &Facts) -> Option<Finding> {
        Some(match facts.voucher.clone()? {
            VoucherState::Valid(why) => Finding::Sufficient(why),
            VoucherState::UsedBy(first) => {
                Finding::Rejected(format!("its token was already used, by callback {first}"))
            }
            VoucherState::NotValid(why) => Finding::Rejected(why),
        })
    }
}
