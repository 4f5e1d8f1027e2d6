//! Whether the certificate or request that a machine already has holds the extensions that its job asks for.

use std::collections::BTreeMap;

use yasna::{ASN1Result, BERReader, Tag};

use crate::domain::puppet::{Attribute, extension_name};
use crate::domain::text::quoted;

/// An extension's OID, and its value as text.
type Extension = (String, String);

fn extension(reader: BERReader) -> ASN1Result<Extension> {
    reader.read_sequence(|parts| {
        let oid = parts.next().read_oid()?.to_string();
        parts.read_optional(|is_critical| is_critical.read_bool())?;
        let value = parts.next().read_bytes()?;
        // Old agents leave out the string's own header.
        let string = yasna::parse_ber(&value, |string| string.read_tagged_der());
        Ok((
            oid,
            String::from_utf8_lossy(string.as_ref().map_or(&value, |string| string.value())).into_owned(),
        ))
    })
}

/// None if the text is no certificate.
pub fn of_certificate(pem: &str) -> Option<Vec<Extension>> {
    let parts = yasna::parse_ber(pem::parse(pem).ok()?.contents(), |all| {
        all.collect_sequence_of(|one| one.read_der())
    });
    let signed = parts.ok()?.into_iter().next()?;
    let fields = yasna::parse_ber(&signed, |all| all.collect_sequence_of(|one| one.read_tagged_der())).ok()?;
    match fields.iter().find(|field| field.tag() == Tag::context(3)) {
        Some(list) => yasna::parse_ber(list.value(), |list| list.collect_sequence_of(extension)).ok(),
        None => Some(Vec::new()),
    }
}

/// The first of the `wanted` that `held` lacks or has with another value, as in "has pp_role `web`, not `db`".
pub fn difference(wanted: &BTreeMap<Attribute, String>, held: &[Extension]) -> Option<String> {
    wanted
        .iter()
        .filter(|(name, _)| name.has_known_oid())
        .find_map(|(name, value)| {
            let name = extension_name(name);
            match held.iter().find(|(oid, _)| extension_name(oid) == name) {
                Some((_, held)) if held == value => None,
                Some((_, held)) => Some(format!("has {name} {}, not {}", quoted(held), quoted(value))),
                None => Some(format!("has no {name}, which should be {}", quoted(value))),
            }
        })
}
