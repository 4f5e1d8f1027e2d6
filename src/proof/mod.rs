//! Proof of identity: how a machine shows who it is, and how the listener checks that.
//!
//! Each kind is one file, with a [`Prover`] for the machine and a [`Verifier`] for the listener. `exchange.rs` has what
//! the two send each other.

mod anchors;
mod aws;
mod azure;
pub mod challenge;
pub mod exchange;
mod gcp;
mod machine;
mod parsers;
#[cfg(test)]
mod samples;
mod ssh;
mod tpm;
mod vendor_site;

use std::collections::BTreeMap;
use std::net::IpAddr;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::challenge::Challenge;
use self::exchange::Binding;
pub use self::machine::Machine;
pub use self::tpm::{EndorsementKeyType, key_of_this_machine as tpm_key_of};
use crate::config::Config;
use crate::domain::connection::HostKey;
use crate::domain::health::Finding;
use crate::domain::proof::{Proof, ProofKind};
use crate::domain::{Code, Problem, Result};

/// The machine's side of one kind of proof.
#[async_trait]
pub trait Prover: Send + Sync {
    /// What the listener needs in order to make a challenge for this kind.
    async fn offer(&mut self, _machine: &Machine) -> Result<Option<Value>> {
        Ok(None)
    }

    /// `reply` is what the listener made of the offer.
    async fn answer(&self, machine: &Machine, binding: &Binding, reply: Option<&str>) -> Result<Value>;
}

pub fn prover(kind: ProofKind) -> Box<dyn Prover> {
    match kind {
        ProofKind::Tpm => Box::<tpm::Activation>::default(),
        ProofKind::Ssh => Box::new(ssh::Ssh),
        ProofKind::Aws => Box::new(aws::Instance),
        ProofKind::Gcp => Box::new(gcp::Instance),
        ProofKind::Azure => Box::new(azure::Instance),
    }
}

/// The call that an answer is checked against.
pub struct Context<'a> {
    pub challenge: &'a Challenge,
    pub binding: &'a Binding,
    /// Where the job will connect.
    pub address: IpAddr,
    pub host_key: Option<&'a HostKey>,
    pub now: Timestamp,
}

/// The listener's side of one kind of proof.
#[async_trait]
pub trait Verifier: Send + Sync {
    /// What goes back to the machine with its challenge.
    fn reply_to(&self, _offer: Value, _challenge: &Challenge) -> Result<String> {
        Err(malformed("this kind needs no offer; leave it out"))
    }

    async fn verify(&self, answer: Value, context: &Context) -> Result<Proof>;

    /// Checks the trust anchors, for `doctor`.
    async fn diagnose(&self, _now: Timestamp) -> Vec<Finding> {
        Vec::new()
    }
}

/// The kinds that a config accepts. A cloud needs its table, so that no caller can make hostgate contact a vendor unasked.
pub struct Verifiers(BTreeMap<ProofKind, Box<dyn Verifier>>);

impl Verifiers {
    pub fn new(Config { proof, directory, .. }: &Config) -> Self {
        let mut all = BTreeMap::<ProofKind, Box<dyn Verifier>>::new();
        all.insert(ProofKind::Tpm, Box::new(tpm::Tpm::new(&proof.tpm, directory)));
        all.insert(ProofKind::Ssh, Box::new(ssh::Ssh));
        if let Some(table) = &proof.aws {
            all.insert(ProofKind::Aws, Box::new(aws::Aws::new(table, directory)));
        }
        if let Some(table) = &proof.gcp {
            all.insert(ProofKind::Gcp, Box::new(gcp::Gcp::new(table, directory)));
        }
        if let Some(table) = &proof.azure {
            all.insert(ProofKind::Azure, Box::new(azure::Azure::new(table, directory)));
        }
        Self(all)
    }

    pub fn get(&self, kind: ProofKind) -> Result<&dyn Verifier> {
        self.0.get(&kind).map(Box::as_ref).ok_or_else(|| {
            let message = format!("this listener does not take that kind; add [proof.{kind}] to its config");
            Problem::forbidden(message).with_code(Code::ProofNotSetUp)
        })
    }

    pub async fn diagnose(&self, now: Timestamp) -> Vec<Finding> {
        let mut findings = Vec::new();
        for verifier in self.0.values() {
            findings.extend(verifier.diagnose(now).await);
        }
        findings
    }
}

// No message quotes a part of a proof that is not yet verified: refusals are counted by their text.

fn malformed(why: impl Into<String>) -> Problem {
    Problem::invalid(why).with_code(Code::ProofMalformed)
}

fn not_valid(why: impl Into<String>) -> Problem {
    Problem::forbidden(why).with_code(Code::ProofInvalid)
}

fn expired(why: impl Into<String>) -> Problem {
    Problem::forbidden(why).with_code(Code::ProofExpired)
}

fn made_for_another_call() -> Problem {
    not_valid("it was not made for this call's listener, challenge, address and SSH host key; make a new one")
}

/// `shape` says what was expected.
fn shaped<T: DeserializeOwned>(value: Value, shape: &str) -> Result<T> {
    serde_json::from_value(value).map_err(|_| malformed(format!("it is not {shape}")))
}

fn from_base64(text: &str, what: &str) -> Result<Vec<u8>> {
    let joined: String = text.split_ascii_whitespace().collect();
    BASE64_STANDARD
        .decode(joined)
        .map_err(|_| malformed(format!("{what} is not base64")))
}
