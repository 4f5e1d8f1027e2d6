//! Parses the few parts of a certificate request and of a certificate that hostgate needs.
//!
//! Agents put `_` in a PrintableString, which that type forbids, so strings are taken as bytes.

use std::net::IpAddr;

use yasna::models::TaggedDerValue;
use yasna::{ASN1Result, BERReader, Tag};

use crate::domain::puppet::CHALLENGE_PASSWORD;
use crate::net::ber;
use crate::secrets::Secret;
use crate::secrets::hashing::{sha256, sha256_in_pairs};

const COMMON_NAME: &str = "2.5.4.3";
const ALTERNATIVE_NAMES: &str = "2.5.29.17";
/// The attribute that holds a request's extensions: the one from PKCS #9, and Microsoft's older one.
const EXTENSION_REQUESTS: [&str; 2] = ["1.2.840.113549.1.9.14", "1.3.6.1.4.1.311.2.1.14"];

/// The SHA-256 of a whole certificate or request, as Puppet prints it.
fn fingerprint(der: &[u8]) -> String {
    sha256_in_pairs(der).to_uppercase()
}

pub struct Request {
    pub fingerprint: String,
    /// None if the request is not laid out as we expect. It can still be denied.
    pub contents: Option<Contents>,
}

#[derive(Default)]
pub struct Contents {
    /// A hash of the public key, which the certificate will share.
    pub key: String,
    /// Each like `DNS:web1`.
    pub alternative_names: Vec<String>,
    /// OIDs and values.
    pub extensions: Vec<(String, String)>,
    /// The OIDs of custom attributes. Their values are for policies, and often secret.
    pub attributes: Vec<String>,
    pub password: Option<Secret>,
}

pub struct Certificate {
    pub fingerprint: String,
    pub name: String,
    pub key: String,
}

fn oid(reader: BERReader) -> ASN1Result<String> {
    Ok(reader.read_oid()?.to_string())
}

/// An extension's OID, and its value still encoded.
pub(super) fn extension_parts(extension: BERReader) -> ASN1Result<(String, Vec<u8>)> {
    extension.read_sequence(|fields| {
        let oid = oid(fields.next())?;
        let _is_critical = fields.read_optional(|flag| flag.read_bool())?;
        Ok((oid, fields.next().read_bytes()?))
    })
}

fn text(value: &TaggedDerValue) -> String {
    String::from_utf8_lossy(value.value()).into_owned()
}

/// An extension's value as text.
pub fn extension_text(value: &[u8]) -> String {
    match ber::parse(value, |reader| reader.read_tagged_der()) {
        Ok(string) => text(&string),
        // Old agents leave out the string's own header.
        Err(_) => String::from_utf8_lossy(value).into_owned(),
    }
}

/// The fields of the signed part, each still encoded.
fn signed_fields(der: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    let fields = |der: &[u8]| ber::parse(der, |reader| reader.collect_sequence_of(|field| field.read_der()));
    fields(fields(der)?.first().map_or(&[], Vec::as_slice))
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    if let Ok(v4) = <[u8; 4]>::try_from(bytes) {
        return Some(v4.into());
    }
    <[u8; 16]>::try_from(bytes).ok().map(IpAddr::from)
}

/// Formats a name as OpenSSL does. The tag numbers are those of X.509's GeneralName.
fn alternative_name(name: &TaggedDerValue) -> String {
    match name.tag().tag_number {
        1 => format!("email:{}", text(name)),
        2 => format!("DNS:{}", text(name)),
        6 => format!("URI:{}", text(name)),
        7 if let Some(address) = ip_address(name.value()) => format!("IP:{address}"),
        kind => format!("a name of kind {kind}"),
    }
}

impl Contents {
    fn read(der: &[u8]) -> Option<Self> {
        // The fields are the version, the subject, the public key and the attributes.
        let fields = signed_fields(der).ok()?;
        let mut contents = Self {
            key: sha256(fields.get(2)?),
            ..Self::default()
        };

        if let Some(attributes) = fields.get(3) {
            let each = |set: BERReader| set.read_set_of(|attribute| contents.read_attribute(attribute));
            ber::parse(attributes, |reader| reader.read_tagged_implicit(Tag::context(0), each)).ok()?;
        }
        Some(contents)
    }

    fn read_attribute(&mut self, attribute: BERReader) -> ASN1Result<()> {
        attribute.read_sequence(|fields| {
            let oid = oid(fields.next())?;
            fields
                .next()
                .read_set_of(|value| self.read_attribute_value(&oid, value))
        })
    }

    fn read_attribute_value(&mut self, oid: &str, value: BERReader) -> ASN1Result<()> {
        if EXTENSION_REQUESTS.contains(&oid) {
            return value.read_sequence_of(|extension| self.read_extension(extension));
        }

        if oid == CHALLENGE_PASSWORD {
            self.password = Some(text(&value.read_tagged_der()?).into());
        } else {
            value.read_der()?;
            self.attributes.push(oid.into());
        }
        Ok(())
    }

    fn read_extension(&mut self, extension: BERReader) -> ASN1Result<()> {
        let (oid, value) = extension_parts(extension)?;
        if oid == ALTERNATIVE_NAMES {
            let names = ber::parse(&value, |all| all.collect_sequence_of(|name| name.read_tagged_der()))?;
            self.alternative_names.extend(names.iter().map(alternative_name));
        } else {
            self.extensions.push((oid, extension_text(&value)));
        }
        Ok(())
    }
}

impl Request {
    pub fn from_pem(pem: &str) -> Option<Self> {
        let der = pem::parse(pem).ok()?.into_contents();
        Some(Self {
            fingerprint: fingerprint(&der),
            contents: Contents::read(&der),
        })
    }
}

fn common_name(subject: &[u8]) -> Option<String> {
    let read_pair = |pair: BERReader| pair.read_sequence(|two| Ok((oid(two.next())?, two.next().read_tagged_der()?)));
    let parts = ber::parse(subject, |reader| {
        reader.collect_sequence_of(|part| part.collect_set_of(read_pair))
    })
    .ok()?;

    let (_, name) = parts.iter().flatten().find(|(oid, _)| oid == COMMON_NAME)?;
    Some(text(name))
}

impl Certificate {
    /// Parses the first certificate in the text.
    pub fn from_pem(pem: &str) -> Option<Self> {
        const VERSION_TAG: u8 = 0xa0;
        /// The serial number, the algorithm, the issuer and the dates.
        const FIELDS_BEFORE_SUBJECT: usize = 4;

        let block = pem::parse(pem).ok().filter(|block| block.tag() == "CERTIFICATE")?;
        let fields = signed_fields(block.contents()).ok()?;

        let mut fields = fields.iter().skip_while(|field| field.first() == Some(&VERSION_TAG));
        let subject = fields.nth(FIELDS_BEFORE_SUBJECT)?;
        let key = fields.next()?;

        Some(Self {
            fingerprint: fingerprint(block.contents()),
            name: common_name(subject).unwrap_or_default(),
            key: sha256(key),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::secrets::ExposeSecret;

    const WITH_ROLE: &str = include_str!("../../../tests/fixtures/puppet/role.csr");
    const WITH_UNDERSCORE: &str = include_str!("../../../tests/fixtures/puppet/underscore.csr");

    #[test]
    fn a_real_agents_request_gives_the_fingerprint_that_its_ca_listed_and_its_extensions() {
        let request = Request::from_pem(WITH_ROLE).unwrap();
        assert_eq!(
            request.fingerprint,
            "F5:95:21:DB:BE:7E:85:20:48:B0:BA:F6:44:9C:D7:B1:9C:CC:BA:BA:B9:99:EE:EF:13:18:51:13:77:B2:BD:8B"
        );
        let wanted = [
            ("1.3.6.1.4.1.34380.1.1.13", "db"),
            ("1.3.6.1.4.1.34380.1.2.1", "private"),
        ];
        assert_eq!(
            request.contents.unwrap().extensions,
            wanted.map(|(oid, value)| (oid.into(), value.into()))
        );
    }

    #[test]
    fn a_password_that_breaks_the_rules_of_its_string_type_is_still_read() {
        let contents = Request::from_pem(WITH_UNDERSCORE).unwrap().contents.unwrap();
        assert_eq!(contents.password.unwrap().expose_secret(), "wrong_example");
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn a_damaged_request_keeps_a_fingerprint_of_its_own(at in any::<prop::sample::Index>(), flip in 1u8..) {
            let mut der = pem::parse(WITH_ROLE).unwrap().into_contents();
            *at.get_mut(&mut der) ^= flip;
            let damaged = Request::from_pem(&pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", der))).unwrap();
            prop_assert_ne!(damaged.fingerprint, Request::from_pem(WITH_ROLE).unwrap().fingerprint);
        }
    }
}
