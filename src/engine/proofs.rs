//! Gives out challenges, checks the proofs that answer them, and spends a challenge as its call is saved.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use network_interface::{NetworkInterface, NetworkInterfaceConfig};
use tokio::sync::{Mutex, OnceCell};

use super::services::{CurrentConfig, Services};
use crate::clock::Clock;
use crate::config::Config;
use crate::config::values::BaseUrl;
use crate::domain::access::TokenId;
use crate::domain::callback::Callback;
use crate::domain::connection::HostKey;
use crate::domain::proof::{Proof, ProofKind};
use crate::domain::time::later;
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Code, Problem, Result, address};
use crate::proof::Context;
use crate::proof::challenge::{Challenge, SealingKey};
use crate::proof::exchange::{ChallengeRequest, IssuedChallenge, Submission};
use crate::secrets::hashing::random_hex;
use crate::store::{Db, Store};

/// Bad proofs are answered one at a time, this far apart. A flood of them then waits, and leaves the processor to others.
const BETWEEN_REFUSALS: Duration = Duration::from_millis(2);

pub struct Proofs {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,
    key: OnceCell<SealingKey>,
    listener_address: OnceLock<SocketAddr>,
    refusing: Mutex<()>,
}

/// A call's proofs, which have all been checked. Its challenge is not spent yet.
#[derive(Clone)]
pub struct Proved {
    challenge: Challenge,
    pub proofs: Vec<Proof>,
    pub host_key: Option<HostKey>,
}

impl Proofs {
    pub fn new(services: &Services) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            key: OnceCell::new(),
            listener_address: OnceLock::new(),
            refusing: Mutex::default(),
        }
    }

    pub fn set_listener_address(&self, bound: SocketAddr) {
        let _ = self.listener_address.set(bound);
    }

    /// The first use in a home writes the key.
    pub async fn key(&self) -> Result<&SealingKey> {
        let load = async || {
            let new_key = random_hex::<32>()?;
            Ok(SealingKey::new(
                &self.store.write(|db| db.challenge_key_or(new_key)).await?,
            ))
        };
        self.key.get_or_try_init(load).await
    }

    pub async fn issue(&self, request: ChallengeRequest, token: TokenId) -> Result<IssuedChallenge> {
        let config = self.config.get();
        let expires_at = later(self.clock.now(), config.proof.challenge_lifetime);
        let challenge = Challenge::new(self.key().await?, token, expires_at)?;

        let mut replies = BTreeMap::new();
        for (kind, offer) in request.offers {
            let reply = config
                .verifiers
                .get(kind)
                .and_then(|verifier| verifier.reply_to(offer, &challenge));
            replies.insert(kind, reply.map_err(|problem| about_kind(kind, problem))?);
        }
        Ok(IssuedChallenge {
            challenge: challenge.sealed(),
            expires_at,
            replies,
        })
    }

    /// `address` is where the job would connect. One bad proof refuses the whole call.
    pub async fn verify(&self, submission: Submission, address: IpAddr, token: TokenId) -> Result<Proved> {
        let (config, now) = (self.config.get(), self.clock.now());
        let challenge = Challenge::open(&submission.challenge, self.key().await?, token, now)?;
        if !self.is_own_url(&submission.listener, &config) {
            let message =
                "the proof was made for another listener; if that URL is this one's, add it to proof.listener_urls";
            return Err(Problem::forbidden(message).with_code(Code::ProofInvalid));
        }

        let binding = submission.binding(address);
        let host_key = submission.ssh_host_key;
        let context = Context {
            challenge: &challenge,
            binding: &binding,
            address,
            host_key: host_key.as_ref(),
            now,
        };
        let mut proofs = Vec::new();
        for (kind, answer) in submission.answers {
            let verified = async { config.verifiers.get(kind)?.verify(answer, &context).await };
            proofs.push(verified.await.map_err(|problem| about_kind(kind, problem))?);
        }
        Ok(Proved {
            challenge,
            proofs,
            host_key,
        })
    }

    pub async fn wait_for_turn_to_refuse(&self) {
        let _turn = self.refusing.lock().await;
        self.clock.sleep(BETWEEN_REFUSALS).await;
    }

    /// The Host header cannot decide this: whoever passes on another listener's proof also writes that.
    fn is_own_url(&self, url: &BaseUrl, config: &Config) -> bool {
        let mut configured = config.listener.public_url.iter().chain(&config.proof.listener_urls);
        configured.any(|own| own == url)
            || self
                .listener_address
                .get()
                .is_some_and(|bound| names_socket(url, *bound))
    }
}

fn about_kind(kind: ProofKind, problem: Problem) -> Problem {
    problem.about(format!("the {kind} proof"))
}

fn names_socket(url: &BaseUrl, bound: SocketAddr) -> bool {
    let host = url.url().host_str().unwrap_or_default();
    let is_on_all = bound.ip().is_unspecified();
    let is_of_interface = |ip| {
        let interfaces = NetworkInterface::show().unwrap_or_default();
        interfaces
            .iter()
            .flat_map(|interface| &interface.addr)
            .any(|own| own.ip() == ip)
    };

    url.url().port_or_known_default() == Some(bound.port())
        && match address::parse(host) {
            Some(ip) => ip == bound.ip() || (is_on_all && (ip.is_loopback() || is_of_interface(ip))),
            None if host == "localhost" => is_on_all || bound.ip().is_loopback(),
            None => gethostname::gethostname().eq_ignore_ascii_case(host),
        }
}

impl Proved {
    /// In the transaction that saves the call, so that of two calls with one challenge only one is saved.
    pub fn spend_challenge(&self, db: &Db) -> Result<()> {
        // A spent challenge is forgotten when it expires, which may have happened while the proofs were checked.
        self.challenge.require_unexpired(db.now())?;
        if db.spend_challenge(&self.challenge.nonce, self.challenge.expires_at)? {
            return Ok(());
        }
        let message = "the challenge has been used, so this is a replay; ask for a new one";
        Err(Problem::forbidden(message).with_code(Code::ProofReplayed))
    }
}

fn instances(callback: &Callback) -> impl Iterator<Item = &Proof> {
    callback.evidence.proofs.iter().filter(|proof| proof.account.is_some())
}

/// Any process on an instance can fetch its proof, so only the first call with it can be approved automatically.
pub fn warn_if_instance_was_seen(db: &Db, callback: &mut Callback) -> Result<()> {
    let mut warnings = Vec::new();
    for proof in instances(callback) {
        if let Some(earlier) = db.last_call_of_instance(&proof.identity())? {
            let message = format!("{} {} called before as {earlier}", proof.kind.label(), proof.subject);
            warnings.push(Warning::new(WarningCode::SeenBefore, message));
        }
    }
    for warning in warnings {
        callback.add_warning(warning);
    }
    Ok(())
}

pub fn remember_instances(db: &Db, callback: &Callback) -> Result<()> {
    instances(callback).try_for_each(|proof| db.set_last_call_of_instance(&proof.identity(), callback.id))
}
