//! Issuing tokens, and recognising whoever presents one.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;

use super::Engine;
use super::revocation::apply_revocations;
use crate::domain::access::{Role, Token, TokenId};
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::text::{is_unprintable, quoted};
use crate::domain::time::later;
use crate::domain::{Problem, Result};
use crate::net::throttle::Throttle;
use crate::protocol::{CreateToken, TokenRow};
use crate::secrets::hashing::{looks_generated, sha256, token_hash};
use crate::secrets::{ExposeSecret, Secret};

const MOST_FAILED_LOGINS: u32 = 30;
const MOST_GUESSES: u32 = 10;
const MOST_REMEMBERED_HASHES: usize = 4096;
const LONGEST_NAME: usize = 150;

#[derive(Debug, Clone)]
pub struct Bearer {
    pub id: TokenId,
    pub token: Token,
}

pub enum LoginFailure {
    Refused(Problem),
    Throttled,
}

impl From<Problem> for LoginFailure {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

#[derive(Default)]
pub struct Logins {
    failures: Throttle<MOST_FAILED_LOGINS>,
    /// The lock also keeps slow hashing to one core.
    passwords: Arc<tokio::sync::Mutex<Passwords>>,
}

#[derive(Default)]
struct Passwords {
    /// Only new wrong passwords count here, so that one machine stuck on an old one does not lock out its rack.
    guesses: Throttle<MOST_GUESSES>,
    /// By the quick hash of their secret.
    slow_hashes: HashMap<String, String>,
}

fn cut_short(error: tokio::task::JoinError) -> Problem {
    Problem::unavailable(format!("the login was cut short ({error}); try again"))
}

fn row(token: Token) -> TokenRow {
    TokenRow {
        state: token.state(Timestamp::now()).into(),
        token,
    }
}

impl Engine {
    /// The hash under which the store would know this secret.
    async fn hash_of(&self, secret: Secret, from: IpAddr) -> Result<String, LoginFailure> {
        // A generated token cannot be guessed, so it is never throttled.
        if looks_generated(&secret) {
            return Ok(token_hash(&secret, ""));
        }
        let (salt, any_adopted) = self.store.read(|db| Ok((db.salt()?, db.has_adopted_tokens()?))).await?;
        if !any_adopted {
            return Ok(String::new());
        }
        let mut passwords = self.logins.passwords.clone().lock_owned().await;
        if passwords.guesses.is_blocked(from) {
            return Err(LoginFailure::Throttled);
        }
        let quick = sha256(secret.expose_secret().as_bytes());
        if let Some(hash) = passwords.slow_hashes.get(&quick) {
            return Ok(hash.clone());
        }
        // A task of its own, so that a guesser who hangs up neither frees the lock early nor goes uncounted.
        let store = self.store.clone();
        let check = tokio::spawn(async move {
            let hash = tokio::task::spawn_blocking(move || token_hash(&secret, &salt))
                .await
                .map_err(cut_short)?;
            let sought = hash.clone();
            if store.read(move |db| db.token_with_hash(&sought)).await?.is_none() {
                passwords.guesses.count_failure(from);
            }
            if passwords.slow_hashes.len() >= MOST_REMEMBERED_HASHES {
                passwords.slow_hashes.clear();
            }
            passwords.slow_hashes.insert(quick, hash.clone());
            Ok(hash)
        });
        check.await.map_err(cut_short)?
    }

    /// Finds the token that `secret` is. With `name`, as from a user name, the token must be called that.
    pub async fn authenticate(&self, secret: Secret, name: Option<&str>, from: IpAddr) -> Result<Bearer, LoginFailure> {
        let hash = self.hash_of(secret, from).await?;
        let found = self.store.read(move |db| db.token_with_hash(&hash)).await?;
        let Some((id, token)) = found.filter(|(_, token)| name.is_none_or(|name| name == token.name)) else {
            if self.logins.failures.is_blocked(from) {
                return Err(LoginFailure::Throttled);
            }
            self.logins.failures.count_failure(from);
            let what = if name.is_some() {
                "user name and password match no token"
            } else {
                "token is not known"
            };
            return Err(Problem::unauthorized(format!(
                "the {what}; an operator makes one with `hostgate token create NAME`"
            ))
            .into());
        };
        token.check_valid(from, Timestamp::now())?;
        Ok(Bearer { id, token })
    }

    pub(super) async fn list_tokens(&self) -> Result<Vec<TokenRow>> {
        Ok(self.store.read(|db| db.tokens()).await?.into_iter().map(row).collect())
    }

    pub(super) async fn create_token(&self, by: String, CreateToken { grant, hash }: CreateToken) -> Result<TokenRow> {
        let name = grant.name;
        if name.trim().is_empty() || name.len() > LONGEST_NAME || name.contains(is_unprintable) || name.contains(':') {
            return Err(Problem::invalid(format!(
                "{} cannot name a token; use short plain text with no colon",
                quoted(&name)
            )));
        }
        if grant.role != Role::Caller && (name == ENGINE || name.starts_with(&format!("{ENGINE} ("))) {
            return Err(Problem::invalid(
                "the audit trail uses that name for the engine itself; pick another",
            ));
        }
        let for_callers = grant.server_type.is_some() || grant.max_uses.is_some() || grant.auto_approve || grant.relay;
        if grant.role != Role::Caller && for_callers {
            return Err(Problem::invalid(
                "--type, --uses, --auto-approve and --relay are for caller tokens; leave out --role",
            ));
        }
        let setup = self.setup();
        let server_type = grant
            .server_type
            .map(|name| setup.config.types.require(&name).map(|found| found.name.clone()));
        let now = Timestamp::now();
        let token = Token {
            name,
            role: grant.role,
            server_type: server_type.transpose()?,
            expires_at: grant.lifetime.map(|lifetime| later(now, lifetime)),
            max_uses: grant.max_uses,
            uses: 0,
            networks: grant.networks,
            auto_approve: grant.auto_approve,
            relay: grant.relay,
            created_at: now,
            created_by: by,
            revoked_at: None,
        };
        self.store
            .write(move |db| {
                let name = &token.name;
                if db.live_token_named(name)?.is_some() {
                    return Err(Problem::refused(format!(
                        "there is already a token named {name}; revoke it, or pick another name"
                    )));
                }
                if let Some((_, twin)) = db.token_with_hash(&hash)?.filter(|(_, twin)| twin.revoked_at.is_none()) {
                    return Err(Problem::refused(format!(
                        "token {} has that same secret; revoke it first",
                        twin.name
                    )));
                }
                db.insert_token(&token, &hash)?;
                let terms = format!(
                    "{} token{}",
                    token.role,
                    if token.auto_approve {
                        " that approves by itself"
                    } else {
                        ""
                    }
                );
                db.audit(&token.created_by, AuditAction::CreateToken, name, &terms)?;
                Ok(row(token))
            })
            .await
    }

    pub(super) async fn revoke_token(&self, by: String, name: String) -> Result<TokenRow> {
        self.store
            .write(move |db| {
                let missing = || {
                    Problem::not_found(format!(
                        "no live token is named {}; see `hostgate token list`",
                        quoted(&name)
                    ))
                };
                let (id, mut token) = db.live_token_named(&name)?.ok_or_else(missing)?;
                token.revoked_at = Some(Timestamp::now());
                db.save_token(id, &token)?;
                db.audit(&by, AuditAction::RevokeToken, &name, "")?;
                apply_revocations(db)?;
                Ok(row(token))
            })
            .await
    }
}
