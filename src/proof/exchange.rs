//! What a machine and the listener send each other, and the hash that ties a proof to one call.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{malformed, shaped};
use crate::config::values::BaseUrl;
use crate::domain::Result;
use crate::domain::connection::HostKey;
use crate::domain::proof::ProofKind;
use crate::secrets::hashing::sha256;

/// The field of a call that holds its [`Submission`].
pub const FIELD: &str = "hostgate_proof";
/// Azure's answer, with its certificate, is about 4 KiB.
const MAX_ANSWER_BYTES: usize = 16 * 1024;

/// The body of `POST /v1/challenges`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ChallengeRequest {
    #[serde(default)]
    pub offers: BTreeMap<ProofKind, Value>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct IssuedChallenge {
    pub challenge: String,
    pub expires_at: Timestamp,
    pub replies: BTreeMap<ProofKind, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub challenge: String,
    /// The URL that the machine called.
    pub listener: BaseUrl,
    pub ssh_host_key: Option<HostKey>,
    pub answers: BTreeMap<ProofKind, Value>,
}

impl ChallengeRequest {
    pub fn with_offers(offers: Value) -> Result<Self> {
        let offers = shaped(offers, "an object with an offer for each kind of proof")?;
        Ok(Self { offers })
    }
}

impl Submission {
    /// In a form, the field holds the JSON as text.
    pub fn read(field: &Value) -> Result<Self> {
        let parsed = field.as_str().and_then(|text| serde_json::from_str(text).ok());
        let shape = "an object with challenge, listener, ssh_host_key and answers, as `hostgate call --prove` sends it";
        let submission: Self = shaped(parsed.unwrap_or_else(|| field.clone()), shape)?;

        if submission.answers.is_empty() {
            return Err(malformed("it has no answers; add one, or leave the field out"));
        }
        if submission
            .answers
            .values()
            .any(|answer| answer.to_string().len() > MAX_ANSWER_BYTES)
        {
            return Err(malformed(format!(
                "an answer is over the limit of {} KiB",
                MAX_ANSWER_BYTES / 1024
            )));
        }
        Ok(submission)
    }

    pub fn binding(&self, address: IpAddr) -> Binding {
        let host_key = self.ssh_host_key.as_deref().unwrap_or_default();
        // None of the parts can hold a line end.
        let text = format!(
            "hostgate-proof-v1\n{}\n{}\n{address}\n{host_key}\n",
            self.listener, self.challenge
        );
        Binding(sha256(text.as_bytes()))
    }
}

/// A hash of the listener's URL, the challenge, the machine's address and its SSH host key. The machine works it out
/// itself, so a listener cannot have it prove anything for another listener or address.
pub struct Binding(String);

impl Binding {
    /// 64 hex digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
