//! What is known about a machine that waits for approval: what it claims, and what hostgate saw for itself.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::access::TokenId;
use super::attempt::Marker;
use super::facts::{FactName, MachineFacts};
use super::is_default;
use super::mac::Mac;
use super::proof::Proof;
use super::variables::Variables;

/// What the machine says of itself. A callback's claims never change: other claims make another callback.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    pub server_type: Option<String>,
    pub mac: Option<Mac>,
    /// A job connects to the first. There are several only if none of them is the observed address.
    pub addresses: Vec<IpAddr>,
    pub hostname: Option<String>,
    pub instance_id: Option<String>,
    pub ssh_host_keys: Vec<String>,
    /// A workflow's variables, for the operator to read. They are never passed on.
    pub variables: Variables,
    /// The fingerprint of the key or request that waits at a gate, as the machine itself prints it.
    // Left out when empty, because a call's key is a hash of its claims as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Detail>,
    #[serde(skip_serializing_if = "is_default")]
    pub facts: MachineFacts,
}

impl Claims {
    /// The name that the machine gives for itself, in its facts or in the way of its dialect.
    pub fn own_name(&self) -> Option<&str> {
        self.hostname.as_deref().or(self.facts.hostname.as_deref())
    }

    /// The facts, with the name that cloud-init or a gate reports.
    pub fn all_facts(&self) -> MachineFacts {
        let mut facts = self.facts.clone();
        facts.add(FactName::Hostname, self.hostname.as_deref().unwrap_or_default());
        facts
    }
}

/// Something more that a request at a gate asks for, such as another name in its certificate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detail {
    pub label: String,
    pub value: String,
}

/// A key that has not arrived at its gate yet, and is to be approved when it does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExpectedKey {
    pub fingerprint: String,
    pub by: String,
    pub since: Timestamp,
}

impl ExpectedKey {
    pub fn has_lapsed(&self, lifetime: std::time::Duration, now: Timestamp) -> bool {
        self.since <= super::time::earlier(now, lifetime)
    }

    pub fn is_for(&self, claims: &Claims) -> bool {
        claims.fingerprint.as_ref() == Some(&self.fingerprint)
    }
}

/// What hostgate saw for itself, and so does not rest on the machine's word.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The address that the call came from.
    pub observed_ip: Option<IpAddr>,
    /// The trusted proxy or relay that carried the call.
    pub via: Option<IpAddr>,
    /// What a peer that is not a trusted proxy wrote in a forwarding header.
    pub ignored_forwarding: Option<String>,
    pub token: Option<String>,
    pub token_id: Option<TokenId>,
    /// How often the same call was made.
    pub calls: u64,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// In words, why it was or was not approved automatically.
    pub auto_approval: String,
    /// At a gate: the single-use token in the request, with which it is approved automatically.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voucher: Option<String>,
    /// The attempt whose job gave the machine its voucher.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vouched_by: Option<Marker>,
    /// The request has a voucher that its gate could not check when it arrived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub voucher_unchecked: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proofs: Vec<Proof>,
}

impl Evidence {
    pub fn first_seen_at(now: Timestamp) -> Self {
        Self {
            observed_ip: None,
            via: None,
            ignored_forwarding: None,
            token: None,
            token_id: None,
            calls: 1,
            first_seen: now,
            last_seen: now,
            auto_approval: String::new(),
            voucher: None,
            vouched_by: None,
            voucher_unchecked: false,
            proofs: Vec::new(),
        }
    }
}
