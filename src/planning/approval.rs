//! Decides whether a callback is approved with no operator. Calls, gates and `hostgate provision` all ask here.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::Types;
use super::evidence::{self, Finding};
use crate::domain::access::Token;
use crate::domain::callback::{Callback, CallbackId, ExpectedKey};
use crate::domain::name_pattern::Placeholder;
use crate::domain::ruling::RuleAction;
use crate::domain::text::joined;
use crate::domain::warning::WarningCode;

const NAMED_BY_CLAIM: &str = "its lasting name would come from its own claims, and its hand-over has no `trust_claims`";

/// Everything that is known about a callback when it is decided.
pub struct Facts<'a> {
    pub callback: &'a Callback,
    pub types: &'a Types,
    pub now: Timestamp,
    /// The token that the machine called with.
    pub token: Option<&'a Token>,
    /// What the request carries at a gate.
    pub voucher: Option<VoucherState>,
    /// The key that is expected under the callback's name at its gate.
    pub expected_key: Option<Expectation>,
    /// The operator who asked for this machine by `hostgate provision`.
    pub operator: Option<&'a str>,
}

impl<'a> Facts<'a> {
    /// What is known about every callback, however it arrived.
    pub fn about(callback: &'a Callback, types: &'a Types, now: Timestamp) -> Self {
        Self {
            callback,
            types,
            now,
            token: None,
            voucher: None,
            expected_key: None,
            operator: None,
        }
    }
}

#[derive(Debug, Clone)]
pub enum VoucherState {
    /// It is good, for this reason.
    Valid(String),
    /// It is good, but another callback has used it.
    UsedBy(CallbackId),
    /// There is none, or it is bad, or it cannot be checked, for this reason.
    NotValid(String),
}

pub struct Expectation {
    pub key: ExpectedKey,
    /// How long a key is expected for.
    pub lifetime: Duration,
}

/// Its `Display` is the sentence that operators read in a callback's evidence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// Approved automatically, for this reason.
    Approve(String),
    /// This operator asked for it, which is an approval.
    ApprovedBy(String),
    Hold(HoldReason),
    /// Denied by a rule, for this reason.
    Deny(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HoldReason {
    Warnings(Vec<WarningCode>),
    /// No evidence is good enough, for this reason.
    Evidence(String),
    /// It was approved, and the outside system would not take the approval.
    GateRefused,
}

/// The callback's rule comes first. With none, evidence that is sufficient approves. Any warning stops an approval.
pub fn decide(facts: &Facts) -> Verdict {
    if let Some(operator) = facts.operator {
        return Verdict::ApprovedBy(operator.into());
    }

    let mut sufficient = None;
    let mut rejected = None;
    let mut missing = None;
    if let Some(ruling) = &facts.callback.ruling {
        let why = ruling.why.clone();
        match ruling.rule.as_ref().map(|rule| rule.then) {
            Some(RuleAction::Deny) => return Verdict::Deny(why),
            Some(RuleAction::Hold) => return Verdict::Hold(HoldReason::Evidence(why)),
            Some(RuleAction::Approve) => sufficient = Some(why),
            None => missing = Some(why),
        }
    }
    for finding in evidence::findings(facts) {
        match finding {
            Finding::Sufficient(why) => sufficient.get_or_insert(why),
            Finding::Rejected(why) => rejected.get_or_insert(why),
            Finding::Missing(why) => missing.get_or_insert(why),
        };
    }

    // A forged or reused token tells an operator more than the warnings that come with it.
    if let Some(why) = rejected.filter(|_| sufficient.is_none()) {
        return Verdict::Hold(HoldReason::Evidence(why));
    }

    let warnings = warning_codes(facts);
    if !warnings.is_empty() {
        return Verdict::Hold(HoldReason::Warnings(warnings));
    }

    match sufficient {
        Some(_) if is_named_by_untrusted_claim(facts) => Verdict::Hold(HoldReason::Evidence(NAMED_BY_CLAIM.into())),
        Some(why) => Verdict::Approve(why),
        None => Verdict::Hold(HoldReason::Evidence(
            missing.unwrap_or_else(|| "nothing vouches for it".into()),
        )),
    }
}

/// Such a machine would choose its own place in the lasting inventory, with nobody looking.
fn is_named_by_untrusted_claim(facts: &Facts) -> bool {
    if facts.callback.expected_machine().is_some_and(|row| row.name.is_some()) {
        return false;
    }

    let server_type = facts.types.proposed(facts.callback);
    let handover = server_type.and_then(|known| known.handover.as_ref().filter(|_| !known.trusts_claims));
    handover.is_some_and(|handover| handover.name.has(Placeholder::is_claim))
}

fn warning_codes(facts: &Facts) -> Vec<WarningCode> {
    let about_type = facts.types.warning_for(facts.callback);
    facts
        .callback
        .warnings
        .iter()
        .chain(&about_type)
        .map(|warning| warning.code)
        .collect()
}

impl Verdict {
    /// The sentence for a request at a gate, where an approval takes effect only once an engine has passed it on.
    pub fn sentence_at_gate(&self) -> String {
        match self {
            Self::Approve(why) => format!("a running engine approves it: {why}"),
            Self::Deny(why) => format!("a running engine denies it: {why}"),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Approve(why) => write!(f, "approved automatically: {why}"),
            Self::Deny(why) => write!(f, "denied automatically: {why}"),
            Self::ApprovedBy(operator) => write!(f, "{operator} vouches for it"),
            Self::Hold(HoldReason::Warnings(codes)) => {
                write!(f, "not approved automatically, because of: {}", labels(codes))
            }
            Self::Hold(reason) => write!(f, "not approved automatically: {reason}"),
        }
    }
}

impl fmt::Display for HoldReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Warnings(codes) => write!(f, "its warnings stop any automatic approval: {}", labels(codes)),
            Self::Evidence(why) => f.write_str(why),
            Self::GateRefused => f.write_str("its gate refused"),
        }
    }
}

fn labels(codes: &[WarningCode]) -> String {
    joined(codes.iter().map(|code| code.label()), ", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::attempt::tests::sample_job_spec;
    use crate::domain::callback::Source;
    use crate::domain::callback::tests::sample;
    use crate::domain::time::later;
    use crate::domain::warning::Warning;
    use crate::planning::ServerType;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn types() -> Types {
        let mut types = Types::default();
        types.push(ServerType {
            auto_approve: vec!["192.0.2.0/24".parse().unwrap()],
            ..ServerType::new("RHEL", sample_job_spec())
        });
        types
    }

    fn call() -> Callback {
        sample(1, "525400abcdef", "192.0.2.10")
    }

    fn request_at_gate() -> Callback {
        let mut request = Callback {
            source: Source::Salt,
            ..call()
        };
        request.evidence.observed_ip = None;
        request.claims.fingerprint = Some("ab:cd".into());
        request
    }

    fn sentence(callback: &Callback) -> String {
        decide(&Facts::about(callback, &types(), NOW)).to_string()
    }

    #[test]
    fn only_the_observed_address_counts_for_a_network() {
        let mut outsider = call();
        outsider.evidence.observed_ip = Some("198.51.100.7".parse().unwrap());

        assert_eq!(
            sentence(&call()),
            "approved automatically: 192.0.2.10 is within RHEL's auto_approve (192.0.2.0/24)"
        );
        assert_eq!(
            sentence(&outsider),
            "not approved automatically: 198.51.100.7 is outside RHEL's auto_approve (192.0.2.0/24)"
        );
    }

    #[test]
    fn any_warning_outweighs_sufficient_evidence() {
        let mut clone = call();
        clone
            .warnings
            .push(Warning::new(WarningCode::DuplicateMac, "callback 2 has the same MAC"));
        let mut untyped = call();
        untyped.claims.server_type = None;

        assert_eq!(
            sentence(&clone),
            "not approved automatically, because of: duplicate MAC"
        );
        assert_eq!(sentence(&untyped), "not approved automatically, because of: no type");
    }

    #[test]
    fn a_reused_voucher_is_reported_before_the_warnings() {
        let mut request = request_at_gate();
        request
            .warnings
            .push(Warning::new(WarningCode::NameTaken, "callback 2 claims the same name"));
        let types = types();
        let verdict = |voucher| {
            decide(&Facts {
                voucher: Some(voucher),
                ..Facts::about(&request, &types, NOW)
            })
        };

        let reused = HoldReason::Evidence("its token was already used, by callback 2".into());
        assert_eq!(verdict(VoucherState::UsedBy(CallbackId(2))), Verdict::Hold(reused));
        let warned = HoldReason::Warnings(vec![WarningCode::NameTaken]);
        assert_eq!(verdict(VoucherState::Valid("good".into())), Verdict::Hold(warned));
    }

    #[test]
    fn only_the_expected_key_is_approved_and_only_within_its_lifetime() {
        let request = request_at_gate();
        let types = types();
        let is_approved = |fingerprint: &str, seconds| {
            let key = ExpectedKey {
                fingerprint: fingerprint.into(),
                by: "operator".into(),
                since: NOW,
            };
            let expected_key = Some(Expectation {
                key,
                lifetime: Duration::from_secs(60),
            });
            let now = later(NOW, Duration::from_secs(seconds));
            matches!(
                decide(&Facts {
                    expected_key,
                    ..Facts::about(&request, &types, now)
                }),
                Verdict::Approve(_)
            )
        };

        assert!(is_approved("ab:cd", 59));
        assert!(!is_approved("ab:cd", 60));
        assert!(!is_approved("ef:01", 0));
    }
}
