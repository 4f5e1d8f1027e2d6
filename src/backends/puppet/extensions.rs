//! Compares the extensions that a job asks for with those of the certificate or request that a machine already has.

use std::collections::BTreeMap;

use yasna::{ASN1Result, BERReader, Tag};

use super::x509::{extension_parts, extension_text};
use crate::domain::puppet::{Attribute, extension_name};
use crate::domain::text::quoted;
use crate::net::ber;

/// An extension's OID, and its value as text.
pub type Extension = (String, String);

fn read_extension(reader: BERReader) -> ASN1Result<Extension> {
    let (oid, value) = extension_parts(reader)?;
    Ok((oid, extension_text(&value)))
}

/// Returns `None` if the text is not a certificate.
pub fn of_certificate(pem: &str) -> Option<Vec<Extension>> {
    let der = pem::parse(pem).ok()?.into_contents();
    let parts = ber::parse(&der, |all| all.collect_sequence_of(|part| part.read_der())).ok()?;
    let fields = ber::parse(parts.first()?, |all| {
        all.collect_sequence_of(|field| field.read_tagged_der())
    })
    .ok()?;

    let Some(list) = fields.iter().find(|field| field.tag() == Tag::context(3)) else {
        return Some(Vec::new());
    };
    ber::parse(list.value(), |list| list.collect_sequence_of(read_extension)).ok()
}

/// Describes the first of `wanted` that is missing or different in `existing`, as in "has pp_role `web`, not `db`".
pub fn difference(wanted: &BTreeMap<Attribute, String>, existing: &[Extension]) -> Option<String> {
    for (attribute, value) in wanted.iter().filter(|(attribute, _)| attribute.has_known_oid()) {
        let name = extension_name(attribute);

        match existing.iter().find(|(oid, _)| extension_name(oid) == name) {
            Some((_, found)) if found == value => {}
            Some((_, found)) => return Some(format!("has {name} {}, not {}", quoted(found), quoted(value))),
            None => return Some(format!("has no {name}, which should be {}", quoted(value))),
        }
    }
    None
}
