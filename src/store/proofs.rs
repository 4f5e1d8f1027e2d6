//! The key that seals challenges, the challenges that are spent, and the cloud instances that have called.

use jiff::Timestamp;

use super::Db;
use crate::domain::Result;
use crate::domain::callback::{Callback, CallbackId};

/// No backup has it, since whoever knows it can answer for any TPM.
pub(super) const CHALLENGE_KEY: &str = "challenge_key";

impl Db<'_> {
    /// The key that is stored, or with none, `new_key`.
    pub fn challenge_key_or(&self, new_key: String) -> Result<String> {
        match self.meta(CHALLENGE_KEY)? {
            Some(stored) => Ok(stored),
            None => self.set_meta(CHALLENGE_KEY, &new_key).map(|()| new_key),
        }
    }

    /// Returns whether it was unspent. Those that have expired are forgotten, since they no longer open.
    pub fn spend_challenge(&self, nonce: &str, expires_at: Timestamp) -> Result<bool> {
        let sql = "SELECT count(*) FROM spent_challenges WHERE expires_at = ?1 AND nonce = ?2";
        if self.count(sql, &[&expires_at, &nonce])? > 0 {
            return Ok(false);
        }
        self.execute("DELETE FROM spent_challenges WHERE expires_at < ?1", &[&self.now()])?;
        self.execute(
            "INSERT INTO spent_challenges (expires_at, nonce) VALUES (?1, ?2)",
            &[&expires_at, &nonce],
        )?;
        Ok(true)
    }

    /// Looked up at each use, so that taking a key off the lists also stops a relaunch.
    pub fn mark_listed_keys(&self, callback: &mut Callback) -> Result<()> {
        for proof in &mut callback.evidence.proofs {
            proof.is_listed = !self.rows_with(proof.key().as_slice())?.is_empty();
        }
        Ok(())
    }

    pub fn last_call_of_instance(&self, identity: &str) -> Result<Option<CallbackId>> {
        Ok(self
            .integer(
                "SELECT callback FROM proved_instances WHERE identity = ?1",
                &[&identity],
            )?
            .map(CallbackId))
    }

    pub fn set_last_call_of_instance(&self, identity: &str, callback: CallbackId) -> Result<()> {
        let sql = "INSERT INTO proved_instances (identity, callback) VALUES (?1, ?2)
                   ON CONFLICT (identity) DO UPDATE SET callback = ?2";
        self.execute(sql, &[&identity, &callback])
    }
}
