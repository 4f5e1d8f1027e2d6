//! The values by which a callback and an expected row are matched.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ExpectedMachine;
use crate::domain::callback::Callback;
use crate::domain::mac::Mac;
use crate::domain::proof::Proof;
use crate::domain::system_uuid::SystemUuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IdentifierKind {
    Mac,
    Serial,
    Uuid,
    TpmKey,
    SshHostKey,
}

impl IdentifierKind {
    /// What a sentence calls it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Mac => "MAC",
            Self::Serial => "serial",
            Self::Uuid => "UUID",
            Self::TpmKey => "TPM key",
            Self::SshHostKey => "SSH host key",
        }
    }

    /// Whether a caller has it only by proving it. The others are claims.
    pub fn is_key(self) -> bool {
        matches!(self, Self::TpmKey | Self::SshHostKey)
    }
}

/// Two are equal if they mean the same, however each was spelled.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identifier {
    pub kind: IdentifierKind,
    pub value: String,
}

/// The form in which the store looks it up, which therefore never changes.
impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.value)
    }
}

fn identifiers(macs: &[Mac], serial: Option<&str>, uuid: Option<SystemUuid>) -> Vec<Identifier> {
    let mut found = Vec::new();
    let mut add = |kind, value| found.push(Identifier { kind, value });

    for mac in macs {
        add(IdentifierKind::Mac, mac.hex());
    }
    if let Some(serial) = serial {
        add(IdentifierKind::Serial, serial.to_lowercase());
    }
    if let Some(uuid) = uuid.or_else(|| SystemUuid::in_vmware_serial(serial?)) {
        add(IdentifierKind::Uuid, uuid.comparable().to_string());
    }
    found
}

impl ExpectedMachine {
    pub fn identifiers(&self) -> Vec<Identifier> {
        let mut found = identifiers(&self.macs, self.serial.as_deref(), self.uuid);
        found.extend(self.keys());
        found
    }

    /// The stronger one comes first.
    pub fn keys(&self) -> impl Iterator<Item = Identifier> {
        let keys = [
            (IdentifierKind::TpmKey, self.tpm_key.as_deref()),
            (IdentifierKind::SshHostKey, self.ssh_host_key.as_deref()),
        ];
        keys.into_iter().filter_map(|(kind, value)| {
            Some(Identifier {
                kind,
                value: value?.into(),
            })
        })
    }
}

impl Callback {
    pub fn identifiers(&self) -> Vec<Identifier> {
        let facts = &self.claims.facts;
        let mut found = identifiers(self.claims.mac.as_slice(), facts.serial.as_deref(), facts.system_uuid());
        found.extend(self.evidence.proofs.iter().filter_map(Proof::key));
        found
    }
}
