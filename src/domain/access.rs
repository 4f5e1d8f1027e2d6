//! Who may do what: operators' roles, and the tokens that callers and operators hold.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::text::joined;
use super::{Problem, ProblemKind, Result, address};

/// Each role may do all that the ones before it may.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// A machine: it may ask to be let in and read its own state, and nothing else.
    Caller,
    Viewer,
    Operator,
    Admin,
}

/// Whoever is behind an operator request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    pub name: String,
    pub role: Role,
    pub read_only: bool,
    /// Whether the request came over the network. Only the server that took it can say.
    #[serde(skip)]
    pub remote: bool,
}

impl Actor {
    pub fn require(&self, needed: Role) -> Result<()> {
        let why = if self.role < needed {
            format!(
                "{} has the {} role, and this needs {needed}; ask an admin for such a token",
                self.name, self.role
            )
        } else if self.read_only && needed > Role::Viewer {
            "this session is read-only; start hostgate without --read-only to act".to_owned()
        } else {
            return Ok(());
        };
        Err(Problem::new(ProblemKind::Forbidden, why))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TokenId(pub i64);

/// What a token allows. The secret itself is kept only as a hash, and never in this value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub role: Role,
    /// The only type that it may ask for, and the type of a call that names none.
    pub server_type: Option<String>,
    pub expires_at: Option<Timestamp>,
    pub max_uses: Option<u32>,
    pub uses: u32,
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
        self.max_uses.is_some_and(|most| self.uses >= most)
    }

    /// A spent token stays valid here: it may still repeat its call and read its state.
    pub fn check_valid(&self, from: IpAddr, now: Timestamp) -> Result<()> {
        let name = &self.name;
        if self.revoked_at.is_some() {
            Err(Problem::unauthorized(format!(
                "token {name} was revoked; ask an operator for a new one"
            )))
        } else if self.is_expired(now) {
            Err(Problem::unauthorized(format!(
                "token {name} has expired; ask an operator for a new one"
            )))
        } else if !self.networks.is_empty() && !address::within(from, &self.networks) {
            let networks = joined(&self.networks, ", ");
            let why = format!("token {name} works only from {networks}, not from {from}; use a token for this network");
            Err(Problem::new(ProblemKind::Forbidden, why))
        } else {
            Ok(())
        }
    }

    pub fn state(&self, now: Timestamp) -> &'static str {
        match self.revoked_at {
            Some(_) => "revoked",
            None if self.is_expired(now) => "expired",
            None if self.is_spent() => "spent",
            None => "active",
        }
    }
}
