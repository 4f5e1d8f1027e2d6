//! Tokens, known only by their hashes.

use super::{Db, from_json, to_json};
use crate::domain::access::{Token, TokenId};
use crate::domain::{Problem, Result};

impl Db<'_> {
    fn tokens_where(&self, tail: &str, params: impl rusqlite::Params) -> Result<Vec<(TokenId, Token)>> {
        self.rows(&format!("SELECT id, data FROM tokens {tail}"), params, |row| {
            Ok((TokenId(row.get(0)?), from_json(&row.get::<_, String>(1)?)?))
        })
    }

    pub fn salt(&self) -> Result<String> {
        Ok(self
            .value("SELECT value FROM meta WHERE key = 'salt'", [])?
            .unwrap_or_default())
    }

    pub fn insert_token(&self, token: &Token, hash: &str) -> Result<()> {
        let sql = "INSERT INTO tokens (name, hash, revoked, data) VALUES (?, ?, FALSE, ?)";
        self.run(sql, (&token.name, hash, to_json(token)?)).map(drop)
    }

    pub fn save_token(&self, id: TokenId, token: &Token) -> Result<()> {
        let sql = "UPDATE tokens SET revoked = ?, data = ? WHERE id = ?";
        self.run(sql, (token.revoked_at.is_some(), to_json(token)?, id.0))
            .map(drop)
    }

    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.records("SELECT data FROM tokens ORDER BY id", [])
    }

    pub fn token(&self, id: TokenId) -> Result<Token> {
        let found = self.tokens_where("WHERE id = ?", [id.0])?.pop();
        found
            .map(|(_, token)| token)
            .ok_or_else(|| Problem::unauthorized("this token is no longer on record"))
    }

    pub fn live_token_named(&self, name: &str) -> Result<Option<(TokenId, Token)>> {
        Ok(self.tokens_where("WHERE name = ? AND NOT revoked", [name])?.pop())
    }

    /// The live token with this hash, or failing that a revoked one, so that its holder can be told.
    pub fn token_with_hash(&self, hash: &str) -> Result<Option<(TokenId, Token)>> {
        Ok(self
            .tokens_where("WHERE hash = ? ORDER BY revoked, id DESC LIMIT 1", [hash])?
            .pop())
    }

    pub fn revoked_tokens_with_open_calls(&self) -> Result<Vec<(TokenId, Token)>> {
        let tail =
            "WHERE revoked AND id IN (SELECT token FROM totals WHERE state IN ('pending', 'queued') AND count > 0)";
        self.tokens_where(tail, [])
    }

    /// The secrets that were revoked and not adopted again.
    pub(super) fn revoked_hashes(&self) -> Result<Vec<String>> {
        self.rows("SELECT hash FROM tokens GROUP BY hash HAVING min(revoked)", [], |row| {
            Ok(row.get(0)?)
        })
    }

    /// Whether any token needs the slow hash.
    pub fn has_adopted_tokens(&self) -> Result<bool> {
        Ok(self.count(
            "SELECT count(*) FROM tokens WHERE hash >= 'pbkdf2:' AND hash < 'pbkdf2;'",
            [],
        )? > 0)
    }
}
