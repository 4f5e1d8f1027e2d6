//! The text of a challenge: `MILLISECONDS.NONCE.SEAL`.

/// A millisecond count, the nonce and the seal take 111.
const MAX_LENGTH: usize = 128;

#[derive(Debug, PartialEq)]
pub struct Sealed<'a> {
    pub expires_at_millis: i64,
    pub nonce: &'a str,
    pub seal: Vec<u8>,
}

impl<'a> Sealed<'a> {
    /// Takes only the spelling that `text` gives, so that a challenge has no second one.
    pub fn read(text: &'a str) -> Option<Self> {
        let (millis, rest) = text.split_once('.').filter(|_| text.len() <= MAX_LENGTH)?;
        let (nonce, seal) = rest.split_once('.')?;

        let sealed = Self {
            expires_at_millis: millis.parse().ok()?,
            nonce,
            seal: hex::decode(seal).ok()?,
        };
        (sealed.text() == text).then_some(sealed)
    }

    pub fn text(&self) -> String {
        format!("{}.{}.{}", self.expires_at_millis, self.nonce, hex::encode(&self.seal))
    }
}
