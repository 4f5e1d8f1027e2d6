//! Bringing a private key, however it was written and pasted, into a form that `ssh-add` reads.

use aws_lc_rs::encoding::{AsBigEndian, Curve25519SeedBin};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use memchr::memmem;
use pem::{EncodeConfig, LineEnding};
use ssh_key::private::Ed25519Keypair;

use crate::domain::connection::HostKey;
use crate::domain::{Problem, Result};
use crate::secrets::{ExposeSecret, Keys, Secret};

const OPENSSH_TAG: &str = "OPENSSH PRIVATE KEY";
/// How a key in that form starts if its cipher is `none`.
const OPENSSH_UNLOCKED: &[u8] = b"openssh-key-v1\0\0\0\0\x04none";
/// The object identifier of the curve P-224, as DER.
const P224: &[u8] = b"\x06\x05\x2b\x81\x04\x00\x21";

/// OpenSSH reads Ed25519 keys only in its own format. None for any other key.
fn ed25519_as_openssh(pkcs8: &[u8]) -> Option<Secret> {
    let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(pkcs8).ok()?;
    let seed: Curve25519SeedBin = pair.seed().ok()?.as_be_bytes().ok()?;
    let (private, public) = (
        seed.as_ref().try_into().ok()?,
        pair.public_key().as_ref().try_into().ok()?,
    );
    let key = ssh_key::PrivateKey::from(Ed25519Keypair { private, public });
    Some(key.to_openssh(ssh_key::LineEnding::LF).ok()?.as_str().into())
}

/// No error quotes the text.
fn for_agent(key: &Secret) -> Result<Secret, &'static str> {
    // JSON's escapes and YAML's indentation often come along.
    let text = key.expose_secret().replace("\\r", "").replace("\\n", "\n");
    let text = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let blocks = pem::parse_many(&text).unwrap_or_default();
    let Some(block) = blocks.into_iter().find(|block| block.tag().ends_with("PRIVATE KEY")) else {
        return Err(match text.parse::<HostKey>() {
            Ok(_) => "is a public key; give its private half",
            Err(_) => "is not a whole key in PEM or OpenSSH form; give its text, from BEGIN to END",
        });
    };
    let is_openssh = block.tag() == OPENSSH_TAG;
    if block.tag().starts_with("ENCRYPTED")
        || block.headers().get("DEK-Info").is_some()
        || (is_openssh && !block.contents().starts_with(OPENSSH_UNLOCKED))
    {
        return Err("has a passphrase; give one without, or add it to your own ssh-agent and leave this setting out");
    }
    if !is_openssh && memmem::find(block.contents(), P224).is_some() {
        return Err("is on the curve P224, which SSH does not have; set ecdsa_curve to P256, P384 or P521");
    }
    let as_it_is = || pem::encode_config(&block, EncodeConfig::new().set_line_ending(LineEnding::LF)).into();
    Ok(ed25519_as_openssh(block.contents()).unwrap_or_else(as_it_is))
}

pub fn normalised(keys: &Keys) -> Result<Keys> {
    let one = |key: &Option<Secret>, name: &str| {
        key.as_ref()
            .map(for_agent)
            .transpose()
            .map_err(|why| Problem::invalid(format!("{name} {why}")))
    };
    Ok(Keys {
        password: keys.password.clone(),
        private_key: one(&keys.private_key, "the private key")?,
        bastion_private_key: one(&keys.bastion_private_key, "the bastion's private key")?,
    })
}
