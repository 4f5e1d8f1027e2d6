//! Brings a private key, however it was written and pasted, into a form that `ssh-add` reads.

use aws_lc_rs::encoding::{AsBigEndian, Curve25519SeedBin};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use memchr::memmem;
use pem::{EncodeConfig, LineEnding, Pem};
use ssh_key::private::Ed25519Keypair;

use crate::domain::connection::HostKey;
use crate::domain::{Problem, Result};
use crate::secrets::{ExposeSecret, Keys, Secret};

const OPENSSH_TAG: &str = "OPENSSH PRIVATE KEY";
/// How a key in that form starts if its cipher is `none`.
const OPENSSH_UNLOCKED: &[u8] = b"openssh-key-v1\0\0\0\0\x04none";
/// The object identifier of the curve P-224, as DER.
const P224: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x21";

/// Why a text cannot be used as a private key. Each message follows the key's name, and none quotes the text.
#[derive(Debug, thiserror::Error)]
enum KeyError {
    #[error("is a public key; give its private half")]
    Public,

    #[error("is not a whole key in PEM or OpenSSH form; give its text, from BEGIN to END")]
    Malformed,

    #[error("has a passphrase; give one without, or add it to your own ssh-agent and leave this setting out")]
    Encrypted,

    #[error("is on the curve P224, which SSH does not have; set ecdsa_curve to P256, P384 or P521")]
    UnsupportedCurve,
}

/// OpenSSH reads Ed25519 keys only in its own format. Gives `None` for any other key.
fn ed25519_as_openssh(pkcs8: &[u8]) -> Option<Secret> {
    let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(pkcs8).ok()?;
    let seed: Curve25519SeedBin = pair.seed().ok()?.as_be_bytes().ok()?;
    let private = seed.as_ref().try_into().ok()?;
    let public = pair.public_key().as_ref().try_into().ok()?;

    let key = ssh_key::PrivateKey::from(Ed25519Keypair { private, public });
    Some(key.to_openssh(ssh_key::LineEnding::LF).ok()?.as_str().into())
}

/// Undoes JSON's escapes and YAML's indentation, which a pasted key often has.
fn unescaped(text: &str) -> String {
    let text = text.replace("\\r", "").replace("\\n", "\n");
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    lines.join("\n")
}

fn find_private_key(text: &str) -> Result<Pem, KeyError> {
    // The parser's error is dropped, since it may quote the key.
    let blocks = pem::parse_many(text).unwrap_or_default();

    match blocks.into_iter().find(|block| block.tag().ends_with("PRIVATE KEY")) {
        Some(block) => Ok(block),
        None if text.parse::<HostKey>().is_ok() => Err(KeyError::Public),
        None => Err(KeyError::Malformed),
    }
}

fn is_encrypted(block: &Pem) -> bool {
    let is_locked_openssh = block.tag() == OPENSSH_TAG && !block.contents().starts_with(OPENSSH_UNLOCKED);
    is_locked_openssh || block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some()
}

fn for_agent(key: &Secret) -> Result<Secret, KeyError> {
    let block = find_private_key(&unescaped(key.expose_secret()))?;
    if is_encrypted(&block) {
        return Err(KeyError::Encrypted);
    }
    if block.tag() != OPENSSH_TAG && memmem::find(block.contents(), P224).is_some() {
        return Err(KeyError::UnsupportedCurve);
    }

    if let Some(converted) = ed25519_as_openssh(block.contents()) {
        return Ok(converted);
    }
    let with_unix_line_ends = EncodeConfig::new().set_line_ending(LineEnding::LF);
    Ok(pem::encode_config(&block, with_unix_line_ends).into())
}

fn normalise(key: Option<&Secret>, name: &str) -> Result<Option<Secret>> {
    let normalised = key.map(for_agent).transpose();
    normalised.map_err(|error| Problem::invalid(format!("{name} {error}")).caused_by(error))
}

/// The same keys in the form that `ssh-add` reads. A key that it could not use is refused.
pub fn normalised(keys: &Keys) -> Result<Keys> {
    Ok(Keys {
        password: keys.password.clone(),
        private_key: normalise(keys.private_key.as_ref(), "the private key")?,
        bastion_private_key: normalise(keys.bastion_private_key.as_ref(), "the bastion's private key")?,
    })
}
