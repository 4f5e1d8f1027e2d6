//! Stops sending a credential that a server has refused, because trying it at every poll would lock the account.

use std::time::Instant;

use crate::domain::backoff::Backoff;
use crate::secrets::hashing::sha256;
use crate::secrets::{ExposeSecret, Secret};

/// Directories often lock an account after five wrong passwords in half an hour.
const PASSWORD_BACKOFF: Backoff = Backoff::seconds(60, 30 * 60);
/// A wrong token locks nothing, and a gateway that is starting may refuse a good one.
const TOKEN_BACKOFF: Backoff = Backoff::seconds(1, 120);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CredentialKind {
    Password,
    Token,
}

struct Refusal {
    secret_hash: String,
    /// How often the same secret was refused before this time.
    earlier_refusals: u32,
    until: Instant,
}

/// The last credential that was refused. Any other one may be tried at once.
#[derive(Default)]
pub struct RefusedLogin(Option<Refusal>);

fn hash(secret: &Secret) -> String {
    sha256(secret.expose_secret().as_bytes())
}

impl RefusedLogin {
    pub fn is_some(&self) -> bool {
        self.0.is_some()
    }

    /// Whether `secret` was refused, and it is too early to try it again.
    pub fn holds_back(&self, secret: &Secret) -> bool {
        self.0
            .as_ref()
            .is_some_and(|refusal| refusal.until > Instant::now() && refusal.secret_hash == hash(secret))
    }

    pub fn note_refusal(&mut self, secret: &Secret, kind: CredentialKind) {
        // Requests that were sent together are refused together, and count as one refusal.
        if self.holds_back(secret) {
            return;
        }

        let secret_hash = hash(secret);
        let earlier_refusals = match &self.0 {
            Some(last) if last.secret_hash == secret_hash => last.earlier_refusals + 1,
            _ => 0,
        };
        let backoff = match kind {
            CredentialKind::Token => TOKEN_BACKOFF,
            CredentialKind::Password => PASSWORD_BACKOFF,
        };

        self.0 = Some(Refusal {
            secret_hash,
            earlier_refusals,
            until: Instant::now() + backoff.delay(earlier_refusals),
        });
    }

    pub fn note_success(&mut self) {
        self.0 = None;
    }
}
