//! Tokens, whose secrets the store knows only by their hashes.

use super::Db;
use super::value::{Row, from_json, to_json};
use crate::domain::access::{Token, TokenId};
use crate::domain::{Code, Problem, Result};

pub(super) const TOKEN: &str = "SELECT data FROM tokens WHERE id = ?1";
pub(super) const SAVE_TOKEN_USE: &str = "UPDATE tokens SET data = ?1 WHERE id = ?2";

/// Reads the columns `id, data`.
fn read_token(row: &dyn Row) -> Result<(TokenId, Token)> {
    Ok((TokenId(row.integer(0)?), from_json(row.text(1)?)?))
}

impl Db<'_> {
    /// The salt of the slow hash. It is drawn once, when the store is created.
    pub fn salt(&self) -> Result<String> {
        let salt = self.text("SELECT value FROM meta WHERE key = 'salt'", &[])?;
        Ok(salt.unwrap_or_default())
    }

    pub fn insert_token(&self, token: &Token, hash: &str) -> Result<()> {
        let sql = "INSERT INTO tokens (name, hash, revoked, data) VALUES (?1, ?2, FALSE, ?3)";
        self.execute(sql, &[&token.name, &hash, &to_json(token)?])
    }

    pub fn save_token(&self, id: TokenId, token: &Token) -> Result<()> {
        let sql = "UPDATE tokens SET revoked = ?1, data = ?2 WHERE id = ?3";
        self.execute(sql, &[&token.revoked_at.is_some(), &to_json(token)?, &id])
    }

    /// As `save_token` for one that has only been used, which leaves the table's indexes alone.
    pub fn save_token_use(&self, id: TokenId, token: &Token) -> Result<()> {
        self.execute(SAVE_TOKEN_USE, &[&to_json(token)?, &id])
    }

    /// Oldest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.records("SELECT data FROM tokens ORDER BY id", &[])
    }

    pub fn token(&self, id: TokenId) -> Result<Token> {
        let found = self.record(TOKEN, &[&id])?;
        found.ok_or_else(|| {
            Problem::unauthorized("this token is no longer on record; ask an operator for a new one")
                .with_code(Code::TokenUnknown)
        })
    }

    /// The token of this name that has not been revoked.
    pub fn live_token_named(&self, name: &str) -> Result<Option<(TokenId, Token)>> {
        let sql = "SELECT id, data FROM tokens WHERE name = ?1 AND NOT revoked";
        self.row(sql, &[&name], read_token)
    }

    /// The live token with this hash. If there is none, the latest revoked one, so that its holder can be told why.
    pub fn token_with_hash(&self, hash: &str) -> Result<Option<(TokenId, Token)>> {
        let sql = "SELECT id, data FROM tokens WHERE hash = ?1 ORDER BY revoked, id DESC LIMIT 1";
        self.row(sql, &[&hash], read_token)
    }

    pub fn revoked_tokens_with_open_calls(&self) -> Result<Vec<(TokenId, Token)>> {
        let sql = "SELECT id, data FROM tokens
                   WHERE revoked AND id IN (SELECT token FROM totals WHERE state IN ('pending', 'queued') AND count > 0)";
        self.rows(sql, &[], read_token)
    }

    /// The hashes of the secrets that were revoked and not adopted again.
    pub(super) fn revoked_hashes(&self) -> Result<Vec<String>> {
        let sql = "SELECT hash FROM tokens GROUP BY hash HAVING count(*) FILTER (WHERE NOT revoked) = 0";
        self.rows(sql, &[], |row| Ok(row.text(0)?.to_owned()))
    }

    /// Whether any token needs the slow hash.
    pub fn has_adopted_tokens(&self) -> Result<bool> {
        Ok(self.count(self.dialect().count_adopted_tokens, &[])? > 0)
    }
}
