//! Who may do what: operators' roles, and the tokens that callers and operators hold.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::text::joined;
use super::{Code, Problem, Result, address};

/// Each role may do all that the ones before it may.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// A machine. It may only make a callback, and read the state of its own callbacks.
    Caller,
    Viewer,
    Operator,
    Admin,
}

/// The person or program that makes an operator request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    pub name: String,
    pub role: Role,
    pub read_only: bool,
    /// Whether the request came over the network. It is never sent, because only the server can know.
    #[serde(skip)]
    pub remote: bool,
}

impl Actor {
    /// Refuses an actor who may not make a request that needs this role.
    pub fn require(&self, needed: Role) -> Result<()> {
        if self.role < needed {
            let message = format!(
                "{} has the {} role, and this needs {needed}; ask an admin for a token with that role",
                self.name, self.role
            );
            return Err(Problem::forbidden(message).with_code(Code::TokenWrongRole));
        }

        if self.read_only && needed > Role::Viewer {
            let message = "this session is read-only; start hostgate without --read-only to act";
            return Err(Problem::forbidden(message).with_code(Code::ReadOnly));
        }
        Ok(())
    }
}

/// The refusal of a change to the server types that comes over the network. They say what code runs, so no role will do.
pub fn local_only() -> Problem {
    Problem::refused("the types are in the server's config; run this on the server").with_code(Code::LocalOnly)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TokenId(pub i64);

/// What a token allows. The secret itself is kept only as a hash, and never in this value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Token {
    /// Unique only among the tokens that are not revoked.
    pub name: String,
    pub role: Role,
    /// The only type that it may ask for, and the type of a call that names none.
    pub server_type: Option<String>,
    pub expires_at: Option<Timestamp>,
    pub max_uses: Option<u32>,
    pub uses: u32,
    /// The networks from which it works. With none, it works from anywhere.
    pub networks: Vec<IpNet>,
    pub auto_approve: bool,
    /// Its holder forwards other machines' calls, so the claimed address stands in for the observed one.
    pub relay: bool,
    pub created_at: Timestamp,
    pub created_by: String,
    pub revoked_at: Option<Timestamp>,
}

impl Token {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    pub fn is_spent(&self) -> bool {
        self.max_uses.is_some_and(|max_uses| self.uses >= max_uses)
    }

    /// Refuses a token that is revoked, has expired, or is used from outside its networks. A spent token passes,
    /// because it may still repeat its call and read its callback's state.
    pub fn check_valid(&self, from: IpAddr, now: Timestamp) -> Result<()> {
        let name = &self.name;

        let issuer = if self.role == Role::Caller {
            "an operator"
        } else {
            "an admin"
        };
        if self.revoked_at.is_some() {
            let message = format!("token {name} was revoked; ask {issuer} for a new one");
            return Err(Problem::unauthorized(message).with_code(Code::TokenRevoked));
        }

        if self.is_expired(now) {
            let message = format!("token {name} has expired; ask {issuer} for a new one");
            return Err(Problem::unauthorized(message).with_code(Code::TokenExpired));
        }

        if !self.networks.is_empty() && !address::within(from, &self.networks) {
            let networks = joined(&self.networks, ", ");
            let message =
                format!("token {name} works only from {networks}, not from {from}; use a token for this network");
            return Err(Problem::forbidden(message).with_code(Code::TokenWrongNetwork));
        }
        Ok(())
    }

    /// The word that `hostgate token list` shows.
    pub fn state(&self, now: Timestamp) -> &'static str {
        if self.revoked_at.is_some() {
            "revoked"
        } else if self.is_expired(now) {
            "expired"
        } else if self.is_spent() {
            "spent"
        } else {
            "active"
        }
    }
}
