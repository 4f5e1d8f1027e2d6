//! Finds the token that a secret belongs to, and slows down whoever guesses.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinError;

use super::Auth;
use crate::domain::access::{Token, TokenId};
use crate::domain::{Code, Problem, Result};
use crate::net::throttle::Throttle;
use crate::secrets::hashing::{looks_generated, sha256, token_hash};
use crate::secrets::{ExposeSecret, Secret};
use crate::store::Store;

const MAX_FAILED_LOGINS: u32 = 30;
const MAX_GUESSES: u32 = 10;
const MAX_REMEMBERED_HASHES: usize = 4096;

/// A token whose secret has been presented.
#[derive(Debug, Clone)]
pub struct Bearer {
    pub id: TokenId,
    pub token: Token,
}

pub enum LoginFailure {
    Refused(Problem),
    /// This address has failed too often, and must wait.
    Throttled,
}

impl From<Problem> for LoginFailure {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

#[derive(Default)]
pub(super) struct LoginLimits {
    failures: Throttle<MAX_FAILED_LOGINS>,
    /// The lock also keeps slow hashing to one core.
    passwords: Arc<Mutex<Passwords>>,
}

/// For the tokens whose secret a person chose. Those can be guessed, so they have a slow hash.
#[derive(Default)]
struct Passwords {
    /// Only new wrong passwords count here, so that one machine stuck on an old one does not lock out its rack.
    guesses: Throttle<MAX_GUESSES>,
    /// By the quick hash of their secret.
    slow_hashes: HashMap<String, String>,
}

impl Auth {
    /// Finds the token whose secret this is. With `name`, as from a user name, the token must be called that.
    pub async fn authenticate(&self, secret: Secret, name: Option<&str>, from: IpAddr) -> Result<Bearer, LoginFailure> {
        let hash = self.hash_of(secret, from).await?;
        let found = self.store.read(move |db| db.token_with_hash(&hash)).await?;

        let Some((id, token)) = found.filter(|(_, token)| name.is_none_or(|name| name == token.name)) else {
            return Err(self.count_failure(name, from));
        };
        token.check_valid(from, self.clock.now())?;
        Ok(Bearer { id, token })
    }

    fn count_failure(&self, name: Option<&str>, from: IpAddr) -> LoginFailure {
        if self.limits.failures.is_blocked(from) {
            return LoginFailure::Throttled;
        }
        self.limits.failures.count_failure(from);

        let what = match name {
            Some(_) => "the user name and password match no token",
            None => "the token is not known",
        };
        let why = format!("{what}; an operator makes one with `hostgate token create NAME`");
        Problem::unauthorized(why).with_code(Code::TokenUnknown).into()
    }

    /// The hash under which the store would know this secret.
    async fn hash_of(&self, secret: Secret, from: IpAddr) -> Result<String, LoginFailure> {
        // A generated token cannot be guessed, so it is never throttled.
        if looks_generated(&secret) {
            return Ok(token_hash(&secret, ""));
        }
        let (salt, has_passwords) = self.store.read(|db| Ok((db.salt()?, db.has_adopted_tokens()?))).await?;
        if !has_passwords {
            return Ok(String::new());
        }

        let passwords = self.limits.passwords.clone().lock_owned().await;
        if passwords.guesses.is_blocked(from) {
            return Err(LoginFailure::Throttled);
        }
        if let Some(hash) = passwords.slow_hashes.get(&quick_hash(&secret)) {
            return Ok(hash.clone());
        }

        // A task of its own, so that a guesser who hangs up neither frees the lock early nor goes uncounted.
        let hashing = tokio::spawn(hash_new_password(self.store.clone(), passwords, secret, salt, from));
        Ok(hashing.await.map_err(cut_short)??)
    }
}

fn quick_hash(secret: &Secret) -> String {
    sha256(secret.expose_secret().as_bytes())
}

/// Counts the password as a guess if no token has it, and remembers its hash either way.
async fn hash_new_password(
    store: Store,
    mut passwords: OwnedMutexGuard<Passwords>,
    secret: Secret,
    salt: String,
    from: IpAddr,
) -> Result<String> {
    let quick = quick_hash(&secret);
    let hash = tokio::task::spawn_blocking(move || token_hash(&secret, &salt))
        .await
        .map_err(cut_short)?;

    let sought = hash.clone();
    if store.read(move |db| db.token_with_hash(&sought)).await?.is_none() {
        passwords.guesses.count_failure(from);
    }

    if passwords.slow_hashes.len() >= MAX_REMEMBERED_HASHES {
        passwords.slow_hashes.clear();
    }
    passwords.slow_hashes.insert(quick, hash.clone());
    Ok(hash)
}

fn cut_short(error: JoinError) -> Problem {
    Problem::unavailable(format!("the login was cut short ({error}); try again")).caused_by(error)
}
