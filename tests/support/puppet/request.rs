//! Certificate requests as an agent would make them, without the wait for one.

use aws_lc_rs::digest::{SHA256, digest};
use rcgen::{Attribute, CertificateParams, CustomExtension, DistinguishedName, DnType, KeyPair};
use yasna::models::TaggedDerValue;

pub const ROLE: &[u64] = &[1, 3, 6, 1, 4, 1, 34380, 1, 1, 13];
pub const PRESHARED_KEY: &[u64] = &[1, 3, 6, 1, 4, 1, 34380, 1, 1, 4];
pub const CLI_AUTH: &[u64] = &[1, 3, 6, 1, 4, 1, 34380, 1, 3, 39];
pub const CHALLENGE_PASSWORD: &[u64] = &[1, 2, 840, 113549, 1, 9, 7];

/// As Puppet prints it.
pub fn fingerprint(pem: &str) -> String {
    let hash = digest(&SHA256, pem::parse(pem).unwrap().contents());
    hash.as_ref()
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect::<Vec<_>>()
        .join(":")
}

pub fn subject(name: &str, alternative_names: &[&str]) -> CertificateParams {
    let names: Vec<String> = alternative_names.iter().map(|name| name.to_string()).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

#[derive(Default)]
pub struct Asks<'a> {
    pub password: Option<&'a str>,
    pub alternative_names: &'a [&'a str],
    pub extensions: &'a [(&'a [u64], &'a str)],
}

#[derive(Clone)]
pub struct Request {
    pub name: String,
    pub pem: String,
    pub key_pem: String,
}

impl Request {
    /// Each has a key of its own.
    pub fn new(name: &str, asks: Asks) -> Self {
        let (mut params, key) = (subject(name, asks.alternative_names), KeyPair::generate().unwrap());
        for (oid, value) in asks.extensions {
            let value = yasna::construct_der(|writer| writer.write_utf8_string(value));
            params
                .custom_extensions
                .push(CustomExtension::from_oid_content(oid, value));
        }
        let attribute = |password: &str| {
            let text = TaggedDerValue::from_tag_and_bytes(yasna::tags::TAG_PRINTABLESTRING, password.into());
            let values = yasna::construct_der(|writer| writer.write_set(|set| set.next().write_tagged_der(&text)));
            Attribute {
                oid: CHALLENGE_PASSWORD,
                values,
            }
        };
        let request =
            params.serialize_request_with_attributes(&key, asks.password.map(attribute).into_iter().collect());
        Self {
            name: name.into(),
            pem: request.unwrap().pem().unwrap(),
            key_pem: key.serialize_pem(),
        }
    }

    pub fn plain(name: &str) -> Self {
        Self::new(name, Asks::default())
    }

    pub fn with_password(name: &str, password: &str) -> Self {
        Self::new(
            name,
            Asks {
                password: Some(password),
                ..Asks::default()
            },
        )
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(&self.pem)
    }
}
