use std::sync::LazyLock;

use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::jwt::Jwt;
use super::signed_data::SignedData;
use super::tpm_public::{PublicKey, endorsement_key};

#[path = "../../../tests/support/proofs/formats.rs"]
#[allow(dead_code)]
mod formats;

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

fn signed_either_way(content: &[u8], as_aws: bool) -> Vec<u8> {
    if as_aws {
        formats::signed_as_aws(content, &KEY)
    } else {
        formats::signed_as_azure(content, &KEY, &[], (&[0x30, 0], &[1]))
    }
}

proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn signed_data_gives_back_its_content_and_no_change_passes_with_other_content(
        content in vec(any::<u8>(), 1..600), as_aws: bool, place: Index, change in 1..=255u8,
    ) {
        let mut encoded = signed_either_way(&content, as_aws);
        let passing = |bytes: &[u8]| {
            SignedData::read(bytes).filter(|read| read.is_signed_by(KEY.public_key().as_ref())).map(|read| read.content)
        };
        prop_assert_eq!(passing(&encoded), Some(content.clone()));
        prop_assert_eq!(SignedData::read(&encoded[..place.index(encoded.len())]), None);

        *place.get_mut(&mut encoded) ^= change;
        prop_assert!(passing(&encoded).is_none_or(|read| read == content));
    }

    #[test]
    fn a_tpm_key_is_read_whole_or_not_at_all(modulus in vec(any::<u8>(), 256), x: [u8; 32], y: [u8; 32], place: Index) {
        let rsa = (formats::rsa_endorsement_key(&modulus), PublicKey::Rsa { modulus, exponent: vec![1, 0, 1] });
        let p256 = (formats::p256_endorsement_key(&x, &y), PublicKey::P256 { x, y });

        for (encoded, key) in [rsa, p256] {
            prop_assert_eq!(endorsement_key(&encoded), Some(key));
            prop_assert_eq!(endorsement_key(&encoded[..place.index(encoded.len())]), None);
            prop_assert_eq!(endorsement_key(&[&encoded[..], &[0]].concat()), None);
        }
    }

    #[test]
    fn a_token_is_read_only_if_it_names_rs256(
        algorithm in "RS256|HS256|none|rs256", claims in vec(any::<u8>(), 0..200), signature in vec(any::<u8>(), 0..256),
    ) {
        let header = format!(r#"{{"alg":"{algorithm}","kid":"k"}}"#);
        let text = [header.as_bytes(), &claims, &signature].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
        let read = Jwt::read_rs256(&text).map(|token| (token.claims, token.signature));

        prop_assert_eq!(read, (algorithm == "RS256").then_some((claims, signature)));
    }

    #[test]
    fn an_ecdsa_signature_keeps_both_numbers(r: u64, s: u64, place: Index) {
        let encoded = [r, s].map(|number| formats::ssh_string(&number.to_be_bytes())).concat();
        let der = super::ecdsa::from_ssh(&encoded).unwrap();
        let read = yasna::parse_der(&der, |both| both.collect_sequence_of(|number| number.read_u64()));

        prop_assert_eq!(read, Ok(vec![r, s]));
        prop_assert_eq!(super::ecdsa::from_ssh(&encoded[..place.index(encoded.len())]), None);
    }
}
