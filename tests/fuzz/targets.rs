//! One target for each parser, chosen by `FUZZ_TARGET`. None may panic, hang or accept what it must not.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/net/ber.rs"]
pub mod ber;
#[path = "../support/proofs/formats.rs"]
mod formats;
#[path = "../../src/proof/parsers/mod.rs"]
mod parsers;

mod net {
    pub use crate::ber;
}

use std::sync::LazyLock;

use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use parsers::{ecdsa, jwt, sealed, signed_data, tpm_public};

const CONTENT: &[u8] = b"the one document that the key has signed";

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());
static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());

/// Valid inputs, which the fuzzer then changes.
fn write_seeds() {
    let seeds = match TARGET.as_str() {
        "signed_data" => vec![
            formats::signed_as_aws(CONTENT, &KEY),
            formats::signed_as_azure(CONTENT, &KEY, &[&[0x30, 0]], (&[0x30, 0], &[1])),
        ],
        "tpm_public" => vec![
            formats::rsa_endorsement_key(&[0x80; 256]),
            formats::p256_endorsement_key(&[1; 32], &[2; 32]),
        ],
        "jwt" => vec![b"eyJhbGciOiJSUzI1NiIsImtpZCI6ImsifQ.e30.AAAA".into()],
        "ecdsa" => vec![formats::ssh_string(&[1; 32]).repeat(2)],
        "challenge" => vec![format!("1798700000000.{}.{}", "0a".repeat(16), "1b".repeat(32)).into()],
        other => panic!("there is no target {other}"),
    };
    let corpus = std::env::var("FUZZ_CORPUS").unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| match TARGET.as_str() {
    "signed_data" => {
        let passed = signed_data::SignedData::read(input).filter(|read| read.is_signed_by(KEY.public_key().as_ref()));
        // Without attributes, the signature of the attributes also passes for their own bytes, which are no JSON.
        assert!(passed.is_none_or(|read| read.content == CONTENT || read.content[0] == 0x31));
    }
    "tpm_public" => assert!(tpm_public::endorsement_key(input).is_none() || tpm_public::area_named_by_sha256(input) == input.get(2..)),
    "jwt" => {
        let text = String::from_utf8_lossy(input);
        assert!(jwt::Jwt::read_rs256(&text).is_none_or(|token| text.starts_with(token.signed_part) && text.matches('.').count() == 2));
    }
    "challenge" => {
        let text = String::from_utf8_lossy(input);
        assert!(sealed::Sealed::read(&text).is_none_or(|read| text.len() <= 128 && !read.nonce.contains('.') && text.ends_with(&hex::encode(read.seal))));
    }
    _ => assert!(ecdsa::from_ssh(input).is_none_or(|der| yasna::parse_der(&der, |whole| whole.read_der()).is_ok())),
});
