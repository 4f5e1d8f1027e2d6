//! Splits a JSON Web Token into its parts. It checks no signature.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;

#[derive(Debug, PartialEq)]
pub struct Jwt<'a> {
    pub key_id: String,
    /// JSON.
    pub claims: Vec<u8>,
    pub signed_part: &'a str,
    pub signature: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: String,
}

impl<'a> Jwt<'a> {
    /// A token never chooses its algorithm: any other is refused.
    pub fn read_rs256(text: &'a str) -> Option<Self> {
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let (signed_part, signature) = text.rsplit_once('.')?;
        let (header, claims) = signed_part.split_once('.')?;
        let header: Header = serde_json::from_slice(&decode(header)?).ok()?;

        let token = Self {
            key_id: header.kid,
            claims: decode(claims)?,
            signed_part,
            signature: decode(signature)?,
        };
        (header.alg == "RS256").then_some(token)
    }
}
