//! A callback's proof of identity, as replies carry it, and in words.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::CallbackRow;
use crate::domain::proof::ProofKind;
use crate::domain::text::{clipped, joined};

const SHORT_SUBJECT_CHARS: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProofRow {
    pub kind: ProofKind,
    /// The `tpm_key`, the host key's fingerprint, or the instance.
    pub subject: String,
    pub account: Option<String>,
    /// Whether the key is in an expected list, or the account is in the config.
    pub known: bool,
}

impl ProofRow {
    fn describe(&self, subject: &str) -> String {
        let standing = match (&self.account, self.known) {
            (Some(account), true) => format!("in our account {account}"),
            (Some(account), false) => format!("in the unlisted account {account}"),
            (None, true) => "on its list".into(),
            (None, false) => "on no list".into(),
        };
        format!("{} {subject}, {standing}", self.kind.label())
    }

    /// What it does not show. `has_host_key` is whether the call sent an SSH host key.
    pub(super) fn limits(&self, has_host_key: bool) -> &'static str {
        match (self.kind.covers_call(), has_host_key) {
            (false, _) => "it does not cover the listener, the challenge or a host key, so it could be a copy",
            (true, false) => "it covers this call, but no SSH host key, so the job cannot tell who answers",
            (true, true) => "it covers this call and its SSH host key, but not its MAC or facts",
        }
    }
}

impl fmt::Display for ProofRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&self.subject))
    }
}

impl CallbackRow {
    pub fn is_proved(&self) -> bool {
        self.proofs.iter().any(|proof| proof.known)
    }

    /// `proved` with a known proof, `unlisted` with only others, and None for a machine that has only claims.
    pub fn proof_word(&self) -> Option<&'static str> {
        (!self.proofs.is_empty()).then(|| if self.is_proved() { "proved" } else { "unlisted" })
    }

    /// All that it proved, as one labelled line.
    pub fn proved(&self) -> Option<(&'static str, String)> {
        let briefly = |proof: &ProofRow| proof.describe(&clipped(&proof.subject, SHORT_SUBJECT_CHARS));
        (!self.proofs.is_empty()).then(|| ("Proved", joined(self.proofs.iter().map(briefly), " · ")))
    }
}
