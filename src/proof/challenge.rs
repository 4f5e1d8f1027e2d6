//! A challenge carries its own end and a seal, so that the listener stores nothing until it is answered.

use aws_lc_rs::hmac;
use jiff::Timestamp;

use super::parsers::sealed::Sealed;
use super::{expired, malformed, not_valid};
use crate::domain::Result;
use crate::domain::access::TokenId;
use crate::secrets::hashing::random_hex;

const NONCE_BYTES: usize = 16;

#[derive(Clone)]
pub struct SealingKey(hmac::Key);

impl SealingKey {
    pub fn new(secret: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
    }
}

#[derive(Clone)]
pub struct Challenge {
    pub nonce: String,
    pub expires_at: Timestamp,
    token: TokenId,
    key: SealingKey,
}

impl Challenge {
    pub fn new(key: &SealingKey, token: TokenId, expires_at: Timestamp) -> Result<Self> {
        Ok(Self {
            nonce: random_hex::<NONCE_BYTES>()?,
            expires_at,
            token,
            key: key.clone(),
        })
    }

    /// To the machine it is only text.
    pub fn sealed(&self) -> String {
        let seal = hmac::sign(&self.key.0, self.labelled("seal").as_bytes());
        let sealed = Sealed {
            expires_at_millis: self.expires_at.as_millisecond(),
            nonce: &self.nonce,
            seal: seal.as_ref().into(),
        };
        sealed.text()
    }

    /// Accepts only a challenge that was sealed with this key for this token, and that has not expired.
    pub fn open(text: &str, key: &SealingKey, token: TokenId, now: Timestamp) -> Result<Self> {
        let unreadable = || malformed("the challenge is not one from POST /v1/challenges");
        let Sealed {
            expires_at_millis,
            nonce,
            seal,
        } = Sealed::read(text).ok_or_else(unreadable)?;
        let challenge = Self {
            nonce: nonce.into(),
            expires_at: Timestamp::from_millisecond(expires_at_millis).map_err(|_| unreadable())?,
            token,
            key: key.clone(),
        };

        hmac::verify(&key.0, challenge.labelled("seal").as_bytes(), &seal)
            .map_err(|_| not_valid("this listener did not give that challenge to this token; ask for a new one"))?;
        challenge.require_unexpired(now)?;
        Ok(challenge)
    }

    pub fn require_unexpired(&self, now: Timestamp) -> Result<()> {
        if now < self.expires_at {
            return Ok(());
        }
        Err(expired(
            "the challenge has expired; ask for a new one, or raise proof.challenge_lifetime",
        ))
    }

    /// A secret that only the listener can work out, and that differs for each challenge and each recipient.
    pub(super) fn secret_for(&self, recipient: &str) -> hmac::Tag {
        hmac::sign(
            &self.key.0,
            self.labelled(&format!("secret for {recipient}")).as_bytes(),
        )
    }

    fn labelled(&self, purpose: &str) -> String {
        format!(
            "{purpose}\n{}\n{}\n{}",
            self.token.0,
            self.expires_at.as_millisecond(),
            self.nonce
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::Code;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn refusal(text: &str, key: &str, token: i64, second: i64) -> Option<Code> {
        let opened = Challenge::open(text, &SealingKey::new(key), TokenId(token), at(second));
        opened.err().map(|problem| problem.code)
    }

    fn sealed() -> String {
        Challenge::new(&SealingKey::new("key"), TokenId(1), at(120))
            .unwrap()
            .sealed()
    }

    #[test]
    fn a_challenge_opens_only_with_its_key_for_its_token_and_until_its_end() {
        let text = sealed();

        assert_eq!(refusal(&text, "key", 1, 119), None);
        assert_eq!(refusal(&text, "key", 1, 120), Some(Code::ProofExpired));
        assert_eq!(refusal(&text, "key", 2, 0), Some(Code::ProofInvalid));
        assert_eq!(refusal(&text, "other", 1, 0), Some(Code::ProofInvalid));
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn no_changed_challenge_opens(place in 0..111usize, digit in "[0-9a-f.]") {
            let mut text = sealed();
            let is_same = text[place..=place] == digit;
            text.replace_range(place..=place, &digit);

            prop_assert_eq!(refusal(&text, "key", 1, 0).is_none(), is_same);
        }
    }
}
