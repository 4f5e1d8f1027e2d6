//! Making tokens, and the hashes by which the store knows them.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, pbkdf2};

use super::{ExposeSecret, Secret};
use crate::domain::{Problem, Result};

const GENERATED_PREFIX: &str = "hg_";
const GENERATED_BYTES: usize = 24;

/// Part of what is stored: adopted tokens are found by this hash, and minions' keys are encrypted under it.
const PBKDF2_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).expect("a constant above zero");

pub fn random_bytes<const COUNT: usize>() -> Result<[u8; COUNT]> {
    let mut random = [0; COUNT];
    // Straight from the system: the TLS library takes 50 ms to seed its own generator, at every start.
    getrandom::fill(&mut random).map_err(|_| Problem::unavailable("the system gave no random bytes"))?;
    Ok(random)
}

pub fn random_hex<const BYTES: usize>() -> Result<String> {
    random_bytes::<BYTES>().map(hex::encode)
}

/// ASCII only, so that it survives URLs, INI files and Windows code pages.
pub fn generate_token() -> Result<Secret> {
    Ok(format!("{GENERATED_PREFIX}{}", random_hex::<GENERATED_BYTES>()?).into())
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

/// The SHA-256 with a colon between its bytes, as people are shown it.
pub fn sha256_in_pairs(bytes: &[u8]) -> String {
    digest::digest(&digest::SHA256, bytes)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<Vec<_>>()
        .join(":")
}

/// A generated token has too many bits to guess, so a quick hash is enough for it.
pub fn looks_generated(secret: &Secret) -> bool {
    let random = secret
        .expose_secret()
        .strip_prefix(GENERATED_PREFIX)
        .unwrap_or_default();
    random.len() == 2 * GENERATED_BYTES && random.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// An adopted password may be weak, so its hash is salted and slow. Call this off the async threads.
pub fn token_hash(secret: &Secret, salt: &str) -> String {
    if looks_generated(secret) {
        return format!("sha256:{}", sha256(secret.expose_secret().as_bytes()));
    }
    format!("pbkdf2:{}", hex::encode(stretch(secret, salt)))
}

/// A key from a secret that may be weak.
pub fn stretch(secret: &Secret, salt: &str) -> [u8; 32] {
    let (mut key, bytes) = ([0; 32], secret.expose_secret().as_bytes());
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        PBKDF2_ROUNDS,
        salt.as_bytes(),
        bytes,
        &mut key,
    );
    key
}
