//! Holding back a credential that a server has refused. Trying it at every poll would lock the account.

use std::time::{Duration, Instant};

use crate::domain::time::backoff;
use crate::secrets::hashing::sha256;
use crate::secrets::{ExposeSecret, Secret};

/// Directories often lock an account after five wrong passwords in half an hour.
const FIRST_PASSWORD_PAUSE: u32 = 60;
const LONGEST_PASSWORD_PAUSE: Duration = Duration::from_secs(30 * 60);
/// A wrong token locks nothing, and a gateway that is starting may refuse a good one.
const LONGEST_TOKEN_PAUSE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CredentialKind {
    Password,
    Token,
}

struct Refusal {
    secret_hash: String,
    count: u32,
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
        let count = self
            .0
            .take()
            .filter(|last| last.secret_hash == secret_hash)
            .map_or(0, |last| last.count + 1);
        let pause = match kind {
            CredentialKind::Token => backoff(count, LONGEST_TOKEN_PAUSE),
            CredentialKind::Password => {
                LONGEST_PASSWORD_PAUSE.min(backoff(count, Duration::MAX) * FIRST_PASSWORD_PAUSE)
            }
        };
        self.0 = Some(Refusal {
            secret_hash,
            count,
            until: Instant::now() + pause,
        });
    }

    pub fn note_success(&mut self) {
        self.0 = None;
    }
}
