//! Puppet and OpenVox: the CA's queue of certificate requests, autosign tokens, and enrolling an agent.

mod ca;
mod doctor;
mod enrolment;
mod extensions;
mod gate;
mod token;
mod x509;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

pub use enrolment::Enrolment;
pub use token::Token;

use crate::config::puppet;
use crate::domain::puppet::Certname;
use crate::domain::{Problem, Result};
use crate::secrets::Secret;

pub struct Puppet {
    ca: ca::Ca,
    /// The key of each request that waits, by the fingerprint that the CA lists, so that each is fetched once.
    keys: parking_lot::Mutex<HashMap<String, String>>,
}

/// What to do about a name that a rebuilt machine cannot have.
fn clean_hint(name: &str) -> String {
    format!("if the machine was rebuilt, run `hostgate puppet clean {name}`")
}

/// Why a new request for that name would not get in.
fn obstacle(
    ca::Status {
        name,
        state,
        fingerprint,
        ..
    }: &ca::Status,
) -> String {
    match state {
        ca::State::Requested => {
            format!("a request for {name} already waits ({fingerprint}); if it is stale, deny it in the queue")
        }
        _ => format!(
            "{name} already has a {state} certificate ({fingerprint}); {}",
            clean_hint(name)
        ),
    }
}

impl Puppet {
    /// Makes no request and reads no secret until one is needed.
    pub fn new(settings: puppet::Puppet, config_dir: PathBuf) -> Self {
        Self {
            ca: ca::Ca::new(settings, config_dir),
            keys: Default::default(),
        }
    }

    pub fn settings(&self) -> &puppet::Puppet {
        &self.ca.settings
    }

    async fn token_secret(&self) -> Result<Secret> {
        let unset = || Problem::invalid("tokens need a secret; set `token_secret` in [puppet]");
        let secret = self
            .settings()
            .token_secret
            .as_ref()
            .ok_or_else(unset)?
            .resolve(&self.ca.config_dir)
            .await;
        secret.map_err(|problem| problem.about("puppet.token_secret"))
    }

    pub async fn mint(&self, name: &Certname, requester: &str, lifetime: Option<Duration>) -> Result<Token> {
        let lifetime = lifetime.unwrap_or(self.settings().token_lifetime);
        token::mint(
            &self.token_secret().await?,
            name,
            requester,
            lifetime,
            jiff::Timestamp::now(),
        )
    }

    /// Why a new request for this name would not get in, if it would not.
    pub async fn obstacle(&self, name: &str) -> Result<Option<String>> {
        Ok(self.ca.status(name).await?.as_ref().map(obstacle))
    }
}
