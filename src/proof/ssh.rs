//! Proof by SSH host key: the machine signs the binding with `ssh-keygen -Y sign`.

use async_trait::async_trait;
use aws_lc_rs::digest;
use aws_lc_rs::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;
use ssh_key::public::KeyData;
use ssh_key::{Algorithm, EcdsaCurve, HashAlg, PublicKey, SshSig};
use tokio::process::Command;

use super::exchange::Binding;
use super::machine::{Requirements, run, scratch_folder};
use super::parsers::ecdsa;
use super::{Context, Machine, Prover, Verifier, made_for_another_call, malformed, not_valid, shaped};
use crate::domain::proof::{Proof, ProofKind, SshFingerprint};
use crate::domain::{Problem, Result};
use crate::files;

/// A signature for another purpose, such as a git commit, has another.
const NAMESPACE: &str = "hostgate-join-v1";
const SSH_KEYGEN: Requirements = Requirements {
    package: "OpenSSH 8.1 or later",
    machine_has: "that private host key",
};

pub(super) struct Ssh;

#[async_trait]
impl Prover for Ssh {
    async fn answer(&self, machine: &Machine, binding: &Binding, _: Option<&str>) -> Result<Value> {
        let key = machine
            .private_host_key_file()
            .and_then(|path| std::path::absolute(path).ok());
        let key = key.ok_or_else(|| Problem::refused("this machine has no SSH host key; give one with --host-key"))?;
        let folder = scratch_folder()?;
        files::replace(&folder.path().join("binding"), binding.as_str().as_bytes())?;

        let mut command = Command::new("ssh-keygen");
        command
            .args(["-Y", "sign", "-n", NAMESPACE, "-f"])
            .arg(key)
            .arg("binding");
        run(&mut command, folder.path(), &SSH_KEYGEN).await?;
        Ok(files::read(&folder.path().join("binding.sig"))?.into())
    }
}

#[async_trait]
impl Verifier for Ssh {
    async fn verify(&self, answer: Value, context: &Context) -> Result<Proof> {
        let text: String = shaped(answer, "the text of an SSH signature")?;
        let signature = SshSig::from_pem(text.trim()).map_err(|_| malformed("it is not an SSH signature"))?;
        let host_key = context
            .host_key
            .ok_or_else(|| malformed("it needs ssh_host_key beside it"))?;

        if !PublicKey::from_openssh(host_key).is_ok_and(|key| key.key_data() == signature.public_key()) {
            return Err(not_valid("it was made with another key than ssh_host_key"));
        }
        if signature.namespace() != NAMESPACE {
            return Err(not_valid(format!("its namespace is not {NAMESPACE}")));
        }
        if !is_signature_of(&signature, context.binding.as_str().as_bytes()).ok_or_else(unsupported)? {
            return Err(made_for_another_call());
        }
        Ok(Proof::of(ProofKind::Ssh, SshFingerprint::of(host_key).to_string()))
    }
}

fn unsupported() -> Problem {
    malformed("hostgate checks only Ed25519, ECDSA and RSA signatures with SHA-2")
}

/// None if the key or the signature is of a kind that cannot be checked.
fn is_signature_of(signature: &SshSig, message: &[u8]) -> Option<bool> {
    let hash = match signature.hash_alg() {
        HashAlg::Sha256 => digest::digest(&digest::SHA256, message),
        HashAlg::Sha512 => digest::digest(&digest::SHA512, message),
        _ => return None,
    };
    let signed = SshSig::signed_data_for_prehash(NAMESPACE, signature.hash_alg(), hash.as_ref()).ok()?;
    let bytes = signature.signature_bytes();

    let checked = match (signature.public_key(), signature.algorithm()) {
        (KeyData::Ed25519(key), Algorithm::Ed25519) => {
            UnparsedPublicKey::new(&signature::ED25519, key.as_ref()).verify(&signed, bytes)
        }
        (KeyData::Ecdsa(key), Algorithm::Ecdsa { curve }) => {
            let algorithm = match curve {
                EcdsaCurve::NistP256 => &signature::ECDSA_P256_SHA256_ASN1,
                EcdsaCurve::NistP384 => &signature::ECDSA_P384_SHA384_ASN1,
                EcdsaCurve::NistP521 => &signature::ECDSA_P521_SHA512_ASN1,
            };
            UnparsedPublicKey::new(algorithm, key.as_sec1_bytes()).verify(&signed, &ecdsa::from_ssh(bytes)?)
        }
        (KeyData::Rsa(key), Algorithm::Rsa { hash: Some(hash) }) => {
            let algorithm = match hash {
                HashAlg::Sha256 => &signature::RSA_PKCS1_2048_8192_SHA256,
                _ => &signature::RSA_PKCS1_2048_8192_SHA512,
            };
            let (n, e) = (key.n().as_bytes(), key.e().as_bytes());
            RsaPublicKeyComponents { n, e }.verify(algorithm, &signed, bytes)
        }
        _ => return None,
    };
    Some(checked.is_ok())
}
