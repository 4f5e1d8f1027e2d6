//! What a machine has proved about itself, as opposed to what it claims.

use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::checked::checked_text;
use super::connection::HostKey;
use super::expected::{Identifier, IdentifierKind};
use super::text::{joined, quoted};
use super::{Problem, Result, serde_as_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ProofKind {
    Tpm,
    Ssh,
    Aws,
    Gcp,
    Azure,
}

serde_as_text!(ProofKind);

impl FromStr for ProofKind {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        Self::iter()
            .find(|kind| text.trim().eq_ignore_ascii_case(kind.into()))
            .ok_or_else(|| {
                Problem::invalid(format!(
                    "that is no kind of proof; the kinds are {}",
                    joined(Self::iter(), ", ")
                ))
            })
    }
}

impl ProofKind {
    /// The column of an expected list that makes such a proof known. A cloud's proof is known by its account.
    pub fn listed_as(self) -> Option<IdentifierKind> {
        match self {
            Self::Tpm => Some(IdentifierKind::TpmKey),
            Self::Ssh => Some(IdentifierKind::SshHostKey),
            Self::Aws | Self::Gcp | Self::Azure => None,
        }
    }

    /// Whether it covers the listener, the challenge, the address and the SSH host key.
    pub fn covers_call(self) -> bool {
        self != Self::Aws
    }

    /// What a sentence calls its subject.
    pub fn label(self) -> &'static str {
        match self {
            Self::Tpm => "TPM",
            Self::Ssh => "SSH key",
            Self::Aws => "AWS instance",
            Self::Gcp => "GCP instance",
            Self::Azure => "Azure VM",
        }
    }
}

/// A proof that has been checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub kind: ProofKind,
    /// The `tpm_key`, the host key's fingerprint, or the instance.
    pub subject: String,
    /// The AWS account, the GCP project or the Azure subscription.
    pub account: Option<String>,
    /// Why it may not be the caller's own, although it is genuine.
    pub doubt: Option<String>,
    /// Whether an expected list has its key now. It is never stored: `Db::mark_listed_keys` sets it.
    #[serde(skip)]
    pub is_listed: bool,
}

impl Proof {
    pub fn of(kind: ProofKind, subject: String) -> Self {
        Self {
            kind,
            subject,
            account: None,
            doubt: None,
            is_listed: false,
        }
    }

    /// None for a cloud's proof.
    pub fn key(&self) -> Option<Identifier> {
        Some(Identifier {
            kind: self.kind.listed_as()?,
            value: self.subject.clone(),
        })
    }

    /// The same for each proof of one key or instance. It is stored, so its form never changes.
    pub fn identity(&self) -> String {
        format!(
            "{}:{}:{}",
            self.kind,
            self.account.as_deref().unwrap_or_default(),
            self.subject
        )
    }
}

checked_text!(
    /// The SHA-256, in hex, of the SubjectPublicKeyInfo of a TPM's endorsement key.
    TpmKey,
    check_tpm_key
);

fn check_tpm_key(text: &str) -> Result<String> {
    let digits = text.to_lowercase().trim_start_matches("sha256:").replace(':', "");
    if digits.len() == 64 && digits.chars().all(|c| c.is_ascii_hexdigit()) {
        return Ok(digits);
    }
    Err(Problem::invalid(format!(
        "{} is not a tpm_key, which has 64 hex digits; `hostgate identity` prints it",
        quoted(text)
    )))
}

checked_text!(
    /// `SHA256:…`, as `ssh-keygen -l` prints it. It can be parsed from the public key too.
    SshFingerprint,
    check_fingerprint
);

fn check_fingerprint(text: &str) -> Result<String> {
    if let Ok(key) = text.parse::<HostKey>() {
        return Ok(SshFingerprint::of(&key).0);
    }
    let given = text.split_whitespace().find_map(|word| word.strip_prefix("SHA256:"));
    let hash = given.and_then(|encoded| BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok());
    // The error does not quote the text, because it may be the private key.
    hash.filter(|hash| hash.len() == SHA256.output_len())
        .map(|hash| fingerprint(&hash))
        .ok_or_else(|| {
            Problem::invalid(
                "that is neither an SSH public key nor its SHA256: fingerprint; `hostgate identity` prints the key",
            )
        })
}

fn fingerprint(hash: &[u8]) -> String {
    format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(hash))
}

impl SshFingerprint {
    pub fn of(key: &HostKey) -> Self {
        let bytes = key
            .split_once(' ')
            .and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded).ok());
        Self(fingerprint(digest(&SHA256, &bytes.unwrap_or_default()).as_ref()))
    }
}
