//! Making tokens, and the hashes by which the store knows them.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, pbkdf2};

use super::{ExposeSecret, Secret};
use crate::domain::attempt::Marker;
use crate::domain::{Problem, Result};

const GENERATED_PREFIX: &str = "hg_";
const GENERATED_BYTES: usize = 24;

/// Part of what is stored: adopted tokens are found by this hash, and minions' keys are encrypted under it.
const PBKDF2_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).expect("a constant above zero");

/// Asks the system directly, because the TLS library takes 50 ms to seed its own generator at every start.
pub fn random_bytes<const COUNT: usize>() -> Result<[u8; COUNT]> {
    let mut random = [0; COUNT];
    getrandom::fill(&mut random).map_err(|error| {
        Problem::unavailable(
            "the operating system gave no random bytes; check that getrandom or /dev/urandom is allowed here",
        )
        .caused_by(error)
    })?;
    Ok(random)
}

pub fn random_hex<const BYTES: usize>() -> Result<String> {
    random_bytes::<BYTES>().map(hex::encode)
}

/// A token is ASCII only, so that it survives URLs, INI files and Windows code pages.
pub fn generate_token() -> Result<Secret> {
    Ok(format!("{GENERATED_PREFIX}{}", random_hex::<GENERATED_BYTES>()?).into())
}

/// The marker that always goes with this text.
pub fn marker_for(text: &str) -> Marker {
    let hash = digest::digest(&digest::SHA256, text.as_bytes());
    let first_bytes = hash.as_ref().first_chunk().copied().unwrap_or_default();
    Marker::from_random(u64::from_be_bytes(first_bytes))
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

/// The SHA-256 with a colon between its bytes, as people are shown it.
pub fn sha256_in_pairs(bytes: &[u8]) -> String {
    let hash = digest::digest(&digest::SHA256, bytes);
    let pairs: Vec<String> = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    pairs.join(":")
}

/// Whether the secret has the form of a token that `generate_token` made.
pub fn looks_generated(secret: &Secret) -> bool {
    let Some(random) = secret.expose_secret().strip_prefix(GENERATED_PREFIX) else {
        return false;
    };
    random.len() == 2 * GENERATED_BYTES && random.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A generated token has too many bits to guess, so a quick hash is enough for it. An adopted password may be weak, so
/// its hash is salted and slow. Call this off the async threads.
pub fn token_hash(secret: &Secret, salt: &str) -> String {
    if looks_generated(secret) {
        return format!("sha256:{}", sha256(secret.expose_secret().as_bytes()));
    }
    format!("pbkdf2:{}", hex::encode(stretch(secret, salt)))
}

/// Derives a key from a secret that may be weak. It is slow on purpose.
pub fn stretch(secret: &Secret, salt: &str) -> [u8; 32] {
    let secret = secret.expose_secret().as_bytes();
    let mut key = [0; 32];
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        PBKDF2_ROUNDS,
        salt.as_bytes(),
        secret,
        &mut key,
    );
    key
}
