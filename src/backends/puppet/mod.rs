//! The backend for Puppet and OpenVox: the CA's certificate requests, autosign tokens, and enrolling an agent.

mod ca;
mod doctor;
mod enrolment;
mod extensions;
mod gate;
mod playbook_settings;
mod request_review;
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
    /// The gate key of each waiting request, by its fingerprint, so that each request is fetched only once.
    keys: parking_lot::Mutex<HashMap<String, String>>,
}

/// The advice for a name that an earlier machine's certificate still holds.
fn clean_hint(name: &str) -> String {
    format!("if the machine was rebuilt, run `hostgate puppet clean {name}`")
}

/// Why the CA would not take a new request for a name that has this status.
fn obstacle(status: &ca::Status) -> String {
    let ca::Status {
        name,
        state,
        fingerprint,
        ..
    } = status;

    if *state == ca::State::Requested {
        return format!("a request for {name} already waits ({fingerprint}); if it is stale, deny it in the queue");
    }
    format!(
        "{name} already has a {state} certificate ({fingerprint}); {}",
        clean_hint(name)
    )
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
        let Some(reference) = &self.settings().token_secret else {
            return Err(Problem::invalid("tokens need a secret; set `token_secret` in [puppet]"));
        };

        let secret = reference.resolve(&self.ca.config_dir).await;
        secret.map_err(|problem| problem.about("puppet.token_secret"))
    }

    pub async fn mint(&self, name: &Certname, requester: &str, lifetime: Option<Duration>) -> Result<Token> {
        let lifetime = lifetime.unwrap_or(self.settings().token_lifetime);
        let secret = self.token_secret().await?;
        token::mint(&secret, name, requester, lifetime, jiff::Timestamp::now())
    }

    /// Why the CA would not take a new request for this name, if it would not.
    pub async fn obstacle(&self, name: &str) -> Result<Option<String>> {
        Ok(self.ca.status(name).await?.as_ref().map(obstacle))
    }
}
