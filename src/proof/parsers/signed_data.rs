//! Reads PKCS #7 signed data with one signer, as AWS and Azure write it, and checks its RSA signature.
//!
//! AWS writes BER with indefinite lengths, and signs attributes. Azure signs the content itself, and names a signature
//! algorithm where the digest belongs. So the algorithms that a document names are ignored: it is always SHA-256.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use yasna::{ASN1Error, ASN1ErrorKind, ASN1Result, BERReader, BERReaderSeq, Tag};

use crate::net::ber;

const SIGNED_DATA: [u64; 7] = [1, 2, 840, 113549, 1, 7, 2];
const MESSAGE_DIGEST: [u64; 7] = [1, 2, 840, 113549, 1, 9, 4];
/// The tags of `[0]` and of a set. Attributes are sent with the first, and signed with the second.
const CONTEXT_0: u8 = 0xa0;
const SET: u8 = 0x31;

#[derive(Debug, Default, PartialEq)]
pub struct SignedData {
    pub content: Vec<u8>,
    pub certificates: Vec<Vec<u8>>,
    /// The name in DER.
    pub signer_issuer: Vec<u8>,
    pub signer_serial: Vec<u8>,
    /// As they are signed.
    attributes: Option<Vec<u8>>,
    signature: Vec<u8>,
}

fn invalid<T>() -> ASN1Result<T> {
    Err(ASN1Error::new(ASN1ErrorKind::Invalid))
}

impl SignedData {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let content_info = |fields: &mut BERReaderSeq| {
            if fields.next().read_oid()?.components()[..] != SIGNED_DATA {
                return invalid();
            }
            fields
                .next()
                .read_tagged(Tag::context(0), |inner| inner.read_sequence(Self::read_fields))
        };
        ber::parse(bytes, |reader| reader.read_sequence(content_info)).ok()
    }

    fn read_fields(fields: &mut BERReaderSeq) -> ASN1Result<Self> {
        let _version = fields.next().read_u8()?;
        let _digest_algorithms = fields.next().read_der()?;
        let content = fields.next().read_sequence(|content| {
            let _content_type = content.next().read_oid()?;
            content.next().read_tagged(Tag::context(0), |inner| inner.read_bytes())
        })?;
        let certificates = fields.read_optional(|reader| {
            reader.read_tagged_implicit(Tag::context(0), |set| {
                set.collect_set_of(|certificate| certificate.read_der())
            })
        })?;

        let Ok([signer]) = <[Self; 1]>::try_from(fields.next().collect_set_of(Self::read_signer)?) else {
            return invalid();
        };
        Ok(Self {
            content,
            certificates: certificates.unwrap_or_default(),
            ..signer
        })
    }

    fn read_signer(reader: BERReader) -> ASN1Result<Self> {
        reader.read_sequence(|fields| {
            let _version = fields.next().read_u8()?;
            let (signer_issuer, serial) = fields
                .next()
                .read_sequence(|id| Ok((id.next().read_der()?, id.next().read_tagged_der()?)))?;
            let _digest_algorithm = fields.next().read_der()?;

            let attributes_or_algorithm = fields.next().read_der()?;
            let attributes = attributes_or_algorithm
                .strip_prefix(&[CONTEXT_0])
                .map(|rest| [&[SET], rest].concat());
            if attributes.is_some() {
                let _signature_algorithm = fields.next().read_der()?;
            }
            let signature = fields.next().read_bytes()?;
            Ok(Self {
                signer_issuer,
                signer_serial: serial.value().into(),
                attributes,
                signature,
                ..Self::default()
            })
        })
    }

    /// `rsa_key` is the modulus and the exponent in DER.
    pub fn is_signed_by(&self, rsa_key: &[u8]) -> bool {
        let covers_content = |attributes: &Vec<u8>| {
            message_digests(attributes).is_ok_and(|found| found == [digest(&SHA256, &self.content).as_ref()])
        };
        let signed = self.attributes.as_ref().unwrap_or(&self.content);

        self.attributes.as_ref().is_none_or(covers_content)
            && UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, rsa_key)
                .verify(signed, &self.signature)
                .is_ok()
    }
}

fn message_digests(attributes: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    let digests_in = |fields: &mut BERReaderSeq| {
        if fields.next().read_oid()?.components()[..] == MESSAGE_DIGEST {
            return fields.next().collect_set_of(|value| value.read_bytes());
        }
        fields.next().read_der().map(|_| Vec::new())
    };
    let found = ber::parse(attributes, |set| {
        set.collect_set_of(|attribute| attribute.read_sequence(digests_in))
    })?;
    Ok(found.concat())
}
