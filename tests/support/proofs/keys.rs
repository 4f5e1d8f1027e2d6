//! A TPM and an SSH host key in memory, for calls that real programs would not make, and for benchmarks.

use aws_lc_rs::cipher::{AES_128, DecryptingKey, DecryptionContext, UnboundCipherKey};
use aws_lc_rs::digest::{SHA256, SHA512, digest};
use aws_lc_rs::encoding::{AsDer, PublicKeyX509Der};
use aws_lc_rs::rsa::{self, KeySize, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey, PrivateDecryptingKey};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use aws_lc_rs::{encoding, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::formats::{rsa_endorsement_key, rsa_numbers, ssh_string};

pub struct SoftTpm {
    /// As an expected list has it.
    pub key: String,
    public: Vec<u8>,
    private: OaepPrivateDecryptingKey,
}

impl SoftTpm {
    pub fn generate() -> Self {
        let pair = rsa::KeyPair::generate(KeySize::Rsa2048).unwrap();
        let pkcs8: encoding::Pkcs8V1Der = pair.as_der().unwrap();
        let info: PublicKeyX509Der = pair.public_key().as_der().unwrap();
        Self {
            key: hex::encode(digest(&SHA256, info.as_ref())),
            public: rsa_endorsement_key(&rsa_numbers(&pair)[0]),
            private: OaepPrivateDecryptingKey::new(PrivateDecryptingKey::from_pkcs8(pkcs8.as_ref()).unwrap()).unwrap(),
        }
    }

    /// Only its name matters of the second key, so the first one stands for it.
    pub fn offers(&self) -> Value {
        let key = BASE64_STANDARD.encode(&self.public);
        json!({"offers": {"tpm": {"ek": key, "ak": key}}})
    }

    pub fn answer(&self, issued: &Value, binding: &str) -> Value {
        let credential = BASE64_STANDARD
            .decode(issued["replies"]["tpm"].as_str().unwrap())
            .unwrap();
        let mut room = [0; 256];
        let seed = self
            .private
            .decrypt(
                &OAEP_SHA256_MGF1SHA256,
                &credential[80..],
                &mut room,
                Some(b"IDENTITY\0"),
            )
            .unwrap();

        let name = digest(&SHA256, &self.public[2..]);
        let input = [b"\0\0\0\x01STORAGE\0\0\x0b", name.as_ref(), &[0, 0, 0, 128]].concat();
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, seed), &input);
        let cipher = DecryptingKey::cfb128(UnboundCipherKey::new(&AES_128, &key.as_ref()[..16]).unwrap()).unwrap();
        let mut secret = credential[44..78].to_vec();
        cipher
            .decrypt(&mut secret, DecryptionContext::Iv128([0; 16].into()))
            .unwrap();

        let response = digest(&SHA256, &[&secret[2..], binding.as_bytes()].concat());
        json!({"ek": BASE64_STANDARD.encode(&self.public), "response": hex::encode(response)})
    }
}

pub struct HostKey(Ed25519KeyPair);

impl HostKey {
    pub fn generate() -> Self {
        Self(Ed25519KeyPair::generate().unwrap())
    }

    fn with_type(bytes: &[u8]) -> Vec<u8> {
        [ssh_string(b"ssh-ed25519"), ssh_string(bytes)].concat()
    }

    pub fn public(&self) -> String {
        format!(
            "ssh-ed25519 {}",
            BASE64_STANDARD.encode(Self::with_type(self.0.public_key().as_ref()))
        )
    }

    pub fn sign(&self, namespace: &str, message: &str) -> Value {
        let terms = [namespace, "", "sha512"]
            .map(|text| ssh_string(text.as_bytes()))
            .concat();
        let signed = [
            b"SSHSIG",
            &terms[..],
            &ssh_string(digest(&SHA512, message.as_bytes()).as_ref()),
        ]
        .concat();
        let key = ssh_string(&Self::with_type(self.0.public_key().as_ref()));
        let signature = ssh_string(&Self::with_type(self.0.sign(&signed).as_ref()));

        let whole = pem::Pem::new(
            "SSH SIGNATURE",
            [b"SSHSIG\0\0\0\x01", &key[..], &terms, &signature].concat(),
        );
        pem::encode_config(
            &whole,
            pem::EncodeConfig::new()
                .set_line_ending(pem::LineEnding::LF)
                .set_line_wrap(70),
        )
        .into()
    }
}
