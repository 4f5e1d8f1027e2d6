//! Warnings are doubts about a callback. Any one of them stops automatic approval.

use serde::{Deserialize, Serialize};

use super::callback::{Callback, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WarningCode {
    AddressMismatch,
    AmbiguousAddress,
    UntrustedForwarding,
    DuplicateMac,
    DuplicateIp,
    SeenBefore,
    UnknownType,
    MissingType,
    /// Another key or certificate holds its name.
    NameTaken,
    /// Its gate will refuse it, or did.
    CannotPass,
    /// Its name could be mistaken for another.
    OddName,
    TokenRevoked,
    /// Its lasting inventory has a host of the name that it would get.
    HostExists,
    /// Its expected row has another caller or has been spent, it fits several rows, or it differs from its row.
    ExpectedConflict,
    /// Its cloud's document is old, or gives another address.
    DoubtfulProof,
}

impl WarningCode {
    /// A few words for a table cell.
    pub fn label(self) -> &'static str {
        match self {
            Self::AddressMismatch => "address mismatch",
            Self::AmbiguousAddress => "several addresses",
            Self::UntrustedForwarding => "untrusted proxy",
            Self::DuplicateMac => "duplicate MAC",
            Self::DuplicateIp => "duplicate address",
            Self::SeenBefore => "seen before",
            Self::UnknownType => "unknown type",
            Self::MissingType => "no type",
            Self::NameTaken => "conflict",
            Self::CannotPass => "cannot pass",
            Self::OddName => "odd name",
            Self::TokenRevoked => "token revoked",
            Self::HostExists => "host exists",
            Self::ExpectedConflict => "list conflict",
            Self::DoubtfulProof => "doubtful proof",
        }
    }

    /// Whether `--force` accepts it. A name that is taken needs another name, or an adoption.
    pub fn can_be_accepted(self) -> bool {
        self != Self::HostExists
    }

    /// Choosing a type answers these; the others must be accepted knowingly.
    pub fn is_about_type(self) -> bool {
        matches!(self, Self::UnknownType | Self::MissingType)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
}

impl Warning {
    pub fn new(code: WarningCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }
}

pub fn token_revoked(token_name: &str) -> Warning {
    Warning::new(
        WarningCode::TokenRevoked,
        format!("its token, {token_name}, was revoked after it called"),
    )
}

/// The warning that `call` gets because `other`, another callback, has the same MAC or address.
pub fn from_related(call: &Callback, other: &Callback) -> Option<Warning> {
    let same_mac = call.claims.mac.is_some() && call.claims.mac == other.claims.mac;
    let same_address = call.address().is_some() && call.address() == other.address();
    let id = other.id;

    if other.state.is_open() {
        if same_mac {
            let place = other.address().map(|ip| format!(" at {ip}")).unwrap_or_default();
            return Some(Warning::new(
                WarningCode::DuplicateMac,
                format!("callback {id}{place} has the same MAC"),
            ));
        }
        let message = || format!("callback {id} ({}) has the same address", other.host_name);
        return same_address.then(|| Warning::new(WarningCode::DuplicateIp, message()));
    }

    // Leases get reused, so an address alone identifies a machine only when a MAC is missing.
    let same_machine = same_mac || (same_address && (call.claims.mac.is_none() || other.claims.mac.is_none()));
    same_machine.then(|| seen_before(other))
}

pub fn seen_before(Callback { id, state, .. }: &Callback) -> Warning {
    let outcome = if *state == State::Done {
        "was provisioned".to_owned()
    } else {
        format!("ended {state}")
    };
    Warning::new(
        WarningCode::SeenBefore,
        format!("called before as {id}, which {outcome}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::callback::tests::sample;

    #[test]
    fn related_callbacks_warn_by_what_they_share_and_whether_they_are_open() {
        let call = sample(2, "525400abcdef", "192.0.2.10");
        let code = |mac, ip, state| {
            from_related(
                &call,
                &Callback {
                    state,
                    ..sample(1, mac, ip)
                },
            )
            .map(|w| w.code)
        };
        assert_eq!(
            code("525400abcdef", "192.0.2.11", State::Running),
            Some(WarningCode::DuplicateMac)
        );
        assert_eq!(
            code("525400000001", "192.0.2.10", State::Pending),
            Some(WarningCode::DuplicateIp)
        );
        assert_eq!(
            code("525400abcdef", "192.0.2.11", State::Done),
            Some(WarningCode::SeenBefore)
        );
        assert_eq!(
            code("525400000001", "192.0.2.10", State::Done),
            None,
            "a reused lease is no doubt"
        );
    }
}
