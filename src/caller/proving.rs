//! Takes this machine's provers through one exchange with the listener.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::config::values::BaseUrl;
use crate::domain::Result;
use crate::domain::proof::ProofKind;
use crate::proof::exchange::{ChallengeRequest, IssuedChallenge, Submission};
use crate::proof::{Machine, Prover, prover};

pub(super) struct Proving<'a> {
    machine: &'a Machine,
    provers: BTreeMap<ProofKind, Box<dyn Prover>>,
}

impl<'a> Proving<'a> {
    /// Does the slow work, such as making a TPM's keys, before the challenge's time starts.
    pub async fn prepare(machine: &'a Machine, kinds: &[ProofKind]) -> Result<(Self, ChallengeRequest)> {
        let mut provers = BTreeMap::from_iter(kinds.iter().map(|kind| (*kind, prover(*kind))));
        let mut request = ChallengeRequest::default();
        for (kind, prover) in &mut provers {
            let offer = prover
                .offer(machine)
                .await
                .map_err(|problem| problem.about(format!("--prove {kind}")))?;
            request.offers.extend(offer.map(|offer| (*kind, offer)));
        }
        Ok((Self { machine, provers }, request))
    }

    pub async fn answer(self, issued: IssuedChallenge, listener: &BaseUrl, address: IpAddr) -> Result<Submission> {
        let mut submission = Submission {
            challenge: issued.challenge,
            listener: listener.clone(),
            ssh_host_key: self.machine.host_key()?,
            answers: BTreeMap::new(),
        };
        let binding = submission.binding(address);

        for (kind, prover) in &self.provers {
            let answer = prover
                .answer(self.machine, &binding, issued.replies.get(kind).map(String::as_str))
                .await;
            submission.answers.insert(
                *kind,
                answer.map_err(|problem| problem.about(format!("--prove {kind}")))?,
            );
        }
        Ok(submission)
    }
}
