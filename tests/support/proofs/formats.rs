//! Writes the binary forms that proofs come in, laid out as the real ones are.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::{rand, signature};

const SIGNED_DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02";
const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
const MESSAGE_DIGEST: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x09\x04";
const SHA256_WITH_RSA: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b\x05\x00";
const VERSION_1: &[u8] = &[2, 1, 1];

pub fn rsa_signature(message: &[u8], key: &KeyPair) -> Vec<u8> {
    let mut bytes = vec![0; key.public_modulus_len()];
    key.sign(
        &signature::RSA_PKCS1_SHA256,
        &rand::SystemRandom::new(),
        message,
        &mut bytes,
    )
    .unwrap();
    bytes
}

/// The modulus and the exponent, with no leading zero.
pub fn rsa_numbers(key: &KeyPair) -> [Vec<u8>; 2] {
    let public = signature::KeyPair::public_key(key).as_ref();
    let numbers = yasna::parse_der(public, |both| {
        both.collect_sequence_of(|number| number.read_bigint_bytes())
    })
    .unwrap();
    [0, 1].map(|index| Vec::from_iter(numbers[index].0.iter().copied().skip_while(|byte| *byte == 0)))
}

pub fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut encoded = yasna::construct_der(|writer| writer.write_bytes(&parts.concat()));
    encoded[0] = tag;
    encoded
}

fn indefinite(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[tag, 0x80], &parts.concat()[..], &[0, 0]].concat()
}

fn signer((issuer, serial): (&[u8], &[u8]), attributes: &[u8], signature: &[u8]) -> Vec<u8> {
    let id = der(0x30, &[issuer, &der(2, &[serial])]);
    let fields = [
        VERSION_1,
        &id,
        SHA256_WITH_RSA,
        attributes,
        SHA256_WITH_RSA,
        &der(4, &[signature]),
    ];
    der(0x31, &[&der(0x30, &fields)])
}

/// With indefinite lengths, the content in pieces, signed attributes, and no certificate.
pub fn signed_as_aws(content: &[u8], key: &KeyPair) -> Vec<u8> {
    let attribute = der(
        0x30,
        &[
            MESSAGE_DIGEST,
            &der(0x31, &[&der(4, &[digest(&SHA256, content).as_ref()])]),
        ],
    );
    let signature = rsa_signature(&der(0x31, &[&attribute]), key);
    let signers = signer((&[0x30, 0], &[1]), &der(0xa0, &[&attribute]), &signature);

    let pieces = Vec::from_iter(content.chunks(200).map(|piece| der(4, &[piece]))).concat();
    let content = indefinite(0x30, &[DATA, &indefinite(0xa0, &[&indefinite(0x24, &[&pieces])])]);
    let fields = [VERSION_1, &der(0x31, &[SHA256_WITH_RSA]), &content, &signers];
    indefinite(0x30, &[SIGNED_DATA, &indefinite(0xa0, &[&indefinite(0x30, &fields)])])
}

/// In DER, with no attributes. `signer_id` is the issuer and the serial of the signer's certificate.
pub fn signed_as_azure(content: &[u8], key: &KeyPair, certificates: &[&[u8]], signer_id: (&[u8], &[u8])) -> Vec<u8> {
    let signers = signer(signer_id, &[], &rsa_signature(content, key));
    let content = der(0x30, &[DATA, &der(0xa0, &[&der(4, &[content])])]);
    let fields = [
        VERSION_1,
        &der(0x31, &[SHA256_WITH_RSA]),
        &content,
        &der(0xa0, certificates),
        &signers,
    ];
    der(0x30, &[SIGNED_DATA, &der(0xa0, &[&der(0x30, &fields)])])
}

pub fn tpm2b(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

fn endorsement_key(key_type: u8, rest: &[&[u8]]) -> Vec<u8> {
    let start = [0, key_type, 0, 0x0b, 0, 3, 0, 0xb2];
    tpm2b(
        &[
            &start[..],
            &tpm2b(&[0x83; 32]),
            &[0, 6, 0, 0x80, 0, 0x43, 0, 0x10],
            &rest.concat(),
        ]
        .concat(),
    )
}

pub fn rsa_endorsement_key(modulus: &[u8]) -> Vec<u8> {
    endorsement_key(1, &[&[8, 0, 0, 0, 0, 0], &tpm2b(modulus)])
}

pub fn p256_endorsement_key(x: &[u8], y: &[u8]) -> Vec<u8> {
    endorsement_key(0x23, &[&[0, 3, 0, 0x10], &tpm2b(x), &tpm2b(y)])
}

pub fn ssh_string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
