//! Reads the public key of an X.509 certificate of any version.
//!
//! rustls parses only version 3, but `openssl x509 -req` without extensions writes version 1.

use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};

use super::ber;

/// How the version field starts. Version 1 has no such field.
const VERSION_TAG: u8 = 0xa0;
/// The serial number, the signature's algorithm, the issuer, the dates and the subject.
const FIELDS_BEFORE_KEY: usize = 5;

/// The two facts about a certificate that hostgate needs.
pub struct Outline {
    pub is_version_1: bool,
    pub public_key: SubjectPublicKeyInfoDer<'static>,
}

/// The members of a sequence, each still encoded.
fn members(der: &[u8]) -> Option<Vec<Vec<u8>>> {
    ber::parse_der(der, |sequence| sequence.collect_sequence_of(|member| member.read_der())).ok()
}

impl Outline {
    pub fn read(certificate: &CertificateDer<'_>) -> Option<Self> {
        let signed_part = members(members(certificate)?.first()?)?;
        let has_version = signed_part.first()?.starts_with(&[VERSION_TAG]);

        let key_position = usize::from(has_version) + FIELDS_BEFORE_KEY;
        let public_key = signed_part.into_iter().nth(key_position)?;
        Some(Self {
            is_version_1: !has_version,
            public_key: public_key.into(),
        })
    }
}
