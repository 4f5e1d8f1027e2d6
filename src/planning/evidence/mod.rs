//! The kinds of evidence about a callback. Each kind can raise a warning, speak for an automatic approval, or both.

use super::approval::Facts;
use crate::domain::callback::Callback;
use crate::domain::warning::Warning;

/// Declares each kind's module, and lists the kinds in order.
macro_rules! kinds {
    ($($module:ident::$kind:ident,)*) => {
        $(mod $module;)*

        const KINDS: &[&dyn EvidenceKind] = &[$(&$module::$kind),*];
    };
}

// The registry. Where two kinds have the same sort of finding, the earlier one is reported.
kinds! {
    claimed_address::ClaimedAddress,
    forwarding::Forwarding,
    doubtful_proof::DoubtfulProof,
    expected_key::ExpectedKey,
    voucher::Voucher,
    preapproved_token::PreapprovedToken,
    network::Network,
}

trait EvidenceKind {
    /// A doubt about a callback that has just arrived. It stops any automatic approval.
    fn warning(&self, _callback: &Callback) -> Option<Warning> {
        None
    }

    /// What this evidence says about approving the callback with no operator. `None` if it does not apply.
    fn finding(&self, _facts: &Facts) -> Option<Finding> {
        None
    }
}

/// Each variant holds the reason, as a clause such as "token rack is pre-approved".
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    /// The evidence is good enough to approve on.
    Sufficient(String),
    /// The request brought evidence, or a gate looked for some, and it is not good.
    Rejected(String),
    /// The evidence is absent. This is reported only when there is nothing else to say.
    Missing(String),
}

/// What is doubtful about a new callback, taken by itself.
pub fn warnings(callback: &Callback) -> Vec<Warning> {
    KINDS.iter().filter_map(|kind| kind.warning(callback)).collect()
}

pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    KINDS.iter().filter_map(|kind| kind.finding(facts)).collect()
}
