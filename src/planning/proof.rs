//! Which of a callback's proofs are known, and what a type that requires one does without it.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::domain::callback::Callback;
use crate::domain::plan::Plan;
use crate::domain::proof::{Proof, ProofKind};
use crate::domain::text::joined;
use crate::domain::{Code, Problem, Result};

/// The accounts of every `[proof.KIND]` table.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct KnownAccounts(Arc<BTreeSet<(ProofKind, String)>>);

impl FromIterator<(ProofKind, String)> for KnownAccounts {
    fn from_iter<I: IntoIterator<Item = (ProofKind, String)>>(accounts: I) -> Self {
        Self(Arc::new(
            accounts
                .into_iter()
                .map(|(kind, account)| (kind, account.to_lowercase()))
                .collect(),
        ))
    }
}

impl KnownAccounts {
    /// Anyone can buy a TPM or rent a VM, so a proof counts only if its key is listed or its account is ours.
    pub fn is_known(&self, proof: &Proof) -> bool {
        let is_ours = |account: &String| self.0.contains(&(proof.kind, account.to_lowercase()));
        proof.is_listed || proof.account.as_ref().is_some_and(is_ours)
    }

    pub fn known_proofs<'a>(&'a self, callback: &'a Callback) -> impl Iterator<Item = &'a Proof> {
        callback.evidence.proofs.iter().filter(|proof| self.is_known(proof))
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, account)| account.as_str())
    }

    /// Whether any proof of this kind could be known.
    pub fn could_know(&self, kind: ProofKind) -> bool {
        kind.listed_as().is_some() || self.0.iter().any(|(known, _)| *known == kind)
    }
}

/// Why a proof that is not known is not.
pub(super) fn why_unknown(proof: &Proof) -> String {
    match &proof.account {
        Some(account) => format!("a proof from {account}, which is not in proof.{}.accounts", proof.kind),
        None => format!(
            "a proof of {} {}, which is in no expected list",
            proof.kind.label(),
            proof.subject
        ),
    }
}

/// A type's `require_proof`: a known proof of any one of these kinds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RequiredProof {
    pub kinds: Vec<ProofKind>,
    pub accounts: KnownAccounts,
}

impl RequiredProof {
    pub(super) fn check(&self, server_type: &str, callback: &Callback) -> Result<()> {
        let mut of_kinds = callback
            .evidence
            .proofs
            .iter()
            .filter(|proof| self.kinds.contains(&proof.kind));
        if self.kinds.is_empty() || of_kinds.clone().any(|proof| self.accounts.is_known(proof)) {
            return Ok(());
        }

        let kinds = joined(&self.kinds, " or ");
        let found = of_kinds
            .next()
            .map_or_else(|| "none; have it call with --prove".into(), why_unknown);
        let message = format!("type {server_type} requires a known {kinds} proof, and this machine has {found}");
        Err(Problem::refused(message).with_code(Code::ProofRequired))
    }
}

/// Makes a host key that a proof covers the only one that the job accepts.
pub(super) fn pin_host_key(plan: &mut Plan, callback: &Callback) -> Result<()> {
    let is_covered = callback.evidence.proofs.iter().any(|proof| proof.kind.covers_call());
    let Some(proved) = callback.claims.ssh_host_keys.first().filter(|_| is_covered) else {
        return Ok(());
    };

    for stage in plan.all_stages() {
        let why = if stage.connection.host_key.as_ref().is_some_and(|key| **key != **proved) {
            "the type's connection.host_key is another; remove that"
        } else if stage.extra_vars.contains_key("ansible_ssh_args") {
            "the variable ansible_ssh_args would undo that; use ansible_ssh_common_args"
        } else {
            continue;
        };
        return Err(Problem::refused(format!(
            "the job must accept only the host key that the machine proved, and {why}"
        )));
    }
    plan.has_proved_host_key = true;
    Ok(())
}
