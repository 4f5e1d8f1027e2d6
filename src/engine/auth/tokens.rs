//! Creates, lists and revokes tokens.

use super::Auth;
use crate::config::Config;
use crate::domain::access::{Role, Token};
use crate::domain::audit::{AuditAction, ENGINE};
use crate::domain::text::{is_unprintable, quoted};
use crate::domain::time::later;
use crate::domain::{Problem, Result};
use crate::engine::attempts::hold_calls_of_revoked_tokens;
use crate::protocol::{CreateToken, Grant, TokenRow};
use crate::store::Db;

const MAX_NAME_LENGTH: usize = 150;

impl Auth {
    pub async fn list_tokens(&self) -> Result<Vec<TokenRow>> {
        self.store
            .read(|db| Ok(db.tokens()?.into_iter().map(|token| row(db, token)).collect()))
            .await
    }

    /// The salt with which a client hashes a new token.
    pub async fn token_salt(&self) -> Result<String> {
        self.store.read(|db| db.salt()).await
    }

    pub async fn create_token(&self, by: String, CreateToken { grant, hash }: CreateToken) -> Result<TokenRow> {
        check_grant(&grant)?;

        let config = self.config.get();
        let create = move |db: &Db| {
            let token = new_token(db, &config, grant, by)?;
            require_unused(db, &token.name, &hash)?;
            db.insert_token(&token, &hash)?;

            let approves = if token.auto_approve {
                " that approves by itself"
            } else {
                ""
            };
            let terms = format!("{} token{approves}", token.role);
            db.audit(&token.created_by, AuditAction::CreateToken, &token.name, &terms)?;
            Ok(row(db, token))
        };
        self.store.write(create).await
    }

    pub async fn revoke_token(&self, by: String, name: String) -> Result<TokenRow> {
        let config = self.config.get();
        let revoke = move |db: &Db| {
            let Some((id, mut token)) = db.live_token_named(&name)? else {
                let why = format!("no live token is named {}; see `hostgate token list`", quoted(&name));
                return Err(Problem::not_found(why));
            };

            token.revoked_at = Some(db.now());
            db.save_token(id, &token)?;
            db.audit(&by, AuditAction::RevokeToken, &name, "")?;

            hold_calls_of_revoked_tokens(db, &config)?;
            Ok(row(db, token))
        };
        self.store.write(revoke).await
    }
}

fn row(db: &Db, token: Token) -> TokenRow {
    TokenRow {
        state: token.state(db.now()).into(),
        token,
    }
}

fn check_grant(grant: &Grant) -> Result<()> {
    let name = &grant.name;
    if name.trim().is_empty() || name.len() > MAX_NAME_LENGTH || name.contains(is_unprintable) || name.contains(':') {
        let why = format!(
            "{} cannot name a token; use short plain text with no colon",
            quoted(name)
        );
        return Err(Problem::invalid(why));
    }
    if grant.role == Role::Caller {
        return Ok(());
    }

    if name == ENGINE || name.starts_with(&format!("{ENGINE} (")) {
        return Err(Problem::invalid(
            "the audit trail uses that name for the engine itself; pick another",
        ));
    }
    if grant.server_type.is_some() || grant.max_uses.is_some() || grant.auto_approve || grant.relay {
        let why = "--type, --uses, --auto-approve and --relay are for caller tokens; leave out --role";
        return Err(Problem::invalid(why));
    }
    Ok(())
}

fn new_token(db: &Db, config: &Config, grant: Grant, by: String) -> Result<Token> {
    let server_type = match &grant.server_type {
        Some(name) => Some(config.types.require(name)?.name.clone()),
        None => None,
    };

    Ok(Token {
        name: grant.name,
        role: grant.role,
        server_type,
        expires_at: grant.lifetime.map(|lifetime| later(db.now(), lifetime)),
        max_uses: grant.max_uses,
        uses: 0,
        networks: grant.networks,
        auto_approve: grant.auto_approve,
        relay: grant.relay,
        created_at: db.now(),
        created_by: by,
        revoked_at: None,
    })
}

fn require_unused(db: &Db, name: &str, hash: &str) -> Result<()> {
    if db.live_token_named(name)?.is_some() {
        let why = format!("there is already a token named {name}; revoke it, or pick another name");
        return Err(Problem::refused(why));
    }
    if let Some((_, other)) = db
        .token_with_hash(hash)?
        .filter(|(_, other)| other.revoked_at.is_none())
    {
        return Err(Problem::refused(format!(
            "token {} has that same secret; revoke it first",
            other.name
        )));
    }
    Ok(())
}
