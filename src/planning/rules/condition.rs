//! One key of a rule's `when`, and the values of a callback that it is compared with.

use std::cell::OnceCell;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use strum::EnumCount;
use wildmatch::WildMatch;

use crate::domain::address;
use crate::domain::callback::Callback;
use crate::domain::text::{joined, quoted};
use crate::planning::Types;
use crate::planning::proof::why_unknown;

/// The keys that are compared as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumCount, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Key {
    Source,
    Type,
    Token,
    Expected,
    Mac,
    Hostname,
    Serial,
    Uuid,
    Vendor,
    Model,
    Os,
    Notice,
    Proof,
    Account,
}

/// Text in which `*` stands for any text and `?` for any one character. Letter case is ignored.
#[derive(Debug, Clone, PartialEq)]
pub struct Glob {
    text: String,
    in_lower_case: WildMatch,
}

impl Glob {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.into(),
            in_lower_case: WildMatch::new(&text.to_lowercase()),
        }
    }

    pub fn matches(&self, value: &str) -> bool {
        self.in_lower_case.matches(&value.to_lowercase())
    }

    /// Whether it has any character that is not a wildcard.
    pub fn is_selective(&self) -> bool {
        !self.text.chars().all(|c| "*?".contains(c))
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// It holds if any of its values matches. Evidence that is missing matches nothing, not even `*`.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    Text(Key, Vec<Glob>),
    /// Of the observed address.
    Network(Vec<IpNet>),
}

impl Condition {
    pub fn key(&self) -> Option<Key> {
        match self {
            Self::Text(key, _) => Some(*key),
            Self::Network(_) => None,
        }
    }

    /// Whether it rests on something that a caller cannot simply claim, and shuts some callers out.
    pub fn is_safeguard(&self) -> bool {
        match self {
            Self::Text(Key::Token, globs) => globs.iter().all(Glob::is_selective),
            // Only known proofs are compared.
            Self::Text(Key::Proof | Key::Account, _) => true,
            Self::Text(..) => false,
            Self::Network(networks) => IpNet::aggregate(networks)
                .iter()
                .all(|network| network.prefix_len() > 0),
        }
    }

    pub(super) fn holds_for(&self, subject: &CallbackValues) -> bool {
        match self {
            Self::Text(key, globs) => {
                let is_matched = |value: &String| globs.iter().any(|glob| glob.in_lower_case.matches(value));
                subject.values(*key).iter().any(is_matched)
            }
            Self::Network(networks) => subject.observed().is_some_and(|ip| address::within(ip, networks)),
        }
    }

    /// What the callback has for this key, in words.
    pub(super) fn found_in(&self, subject: &CallbackValues) -> String {
        let found = match self {
            Self::Text(Key::Proof | Key::Account, _) if subject.unknown_proof().is_some() => subject.unknown_proof(),
            Self::Text(key, _) => subject.values(*key).first().map(|value| quoted(value)),
            Self::Network(_) => subject.observed().map(|ip| format!("the address {ip}")),
        };
        found.unwrap_or_else(|| "none".into())
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(key, globs) => write!(f, "{key} = {}", joined(globs, " or ")),
            Self::Network(networks) => write!(f, "network = {}", joined(networks, " or ")),
        }
    }
}

/// A callback's values in lower case, each worked out when a rule first needs it.
pub(super) struct CallbackValues<'a> {
    callback: &'a Callback,
    types: &'a Types,
    by_key: [OnceCell<Vec<String>>; Key::COUNT],
}

impl<'a> CallbackValues<'a> {
    pub fn of(callback: &'a Callback, types: &'a Types) -> Self {
        Self {
            callback,
            types,
            by_key: Default::default(),
        }
    }

    fn values(&self, key: Key) -> &[String] {
        self.by_key[key as usize].get_or_init(|| {
            let values = values_of(key, self.callback, self.types);
            values.iter().map(|value| value.to_lowercase()).collect()
        })
    }

    fn observed(&self) -> Option<IpAddr> {
        self.callback.evidence.observed_ip
    }

    /// Why its first proof that is not known does not count.
    fn unknown_proof(&self) -> Option<String> {
        let mut proofs = self.callback.evidence.proofs.iter();
        proofs
            .find(|proof| !self.types.known_accounts.is_known(proof))
            .map(why_unknown)
    }
}

fn values_of(key: Key, callback: &Callback, types: &Types) -> Vec<String> {
    fn texts<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
        values.into_iter().map(|value| value.to_string()).collect()
    }
    let is_gate = callback.source.is_gate();
    let facts = &callback.claims.facts;

    match key {
        Key::Source => texts([callback.source]),
        Key::Type if is_gate => texts(types.with_longest_matching_pattern(callback).map(|known| &known.name)),
        Key::Type => texts(callback.type_before_rules()),
        Key::Token => texts(&callback.evidence.token),
        Key::Expected => texts(callback.expected.as_ref().map(|row| &row.list)),
        Key::Mac => texts(&callback.claims.mac),
        Key::Hostname if is_gate => texts([&callback.host_name]),
        Key::Hostname => texts(callback.claims.all_facts().hostname),
        Key::Serial => texts(&facts.serial),
        Key::Uuid => texts(
            facts
                .system_uuid()
                .into_iter()
                .flat_map(|uuid| uuid.in_both_byte_orders()),
        ),
        Key::Vendor => texts(&facts.vendor),
        Key::Model => texts(&facts.model),
        Key::Os => texts(&facts.os),
        Key::Proof => texts(types.known_accounts.known_proofs(callback).map(|proof| proof.kind)),
        Key::Account => texts(
            types
                .known_accounts
                .known_proofs(callback)
                .flat_map(|proof| &proof.account),
        ),
        Key::Notice => texts(callback.notices.iter().map(|notice| <&str>::from(notice.code))),
    }
}
