//! Describes a certificate request for the operator: what it asks for, and what is dangerous about that.

use super::x509::Contents;
use crate::domain::callback::Detail;
use crate::domain::puppet::{ExtensionKind, extension_kind, extension_name};
use crate::domain::text::{clipped, joined};
use crate::domain::variables;
use crate::domain::warning::{Warning, WarningCode};
use crate::secrets::ExposeSecret;

// Anyone may send a request, so what is kept of one is limited.
const MOST_DETAILS: usize = 40;
/// The other two details are the alternative names and the attributes.
const MOST_EXTENSIONS: usize = MOST_DETAILS - 2;
const LONGEST_LABEL: usize = 100;
const LONGEST_VALUE: usize = 1000;
const LONGEST_LIST_IN_WARNING: usize = 200;

fn detail(label: &str, value: &str) -> Detail {
    Detail {
        label: clipped(label, LONGEST_LABEL),
        value: clipped(value, LONGEST_VALUE),
    }
}

fn may_be_secret(contents: &Contents, oid: &str, value: &str) -> bool {
    let is_password = contents
        .password
        .as_ref()
        .is_some_and(|password| !value.is_empty() && password.expose_secret() == value);

    // A challenge password in the wrong section of csr_attributes.yaml arrives as a foreign extension.
    is_password || extension_kind(oid) == ExtensionKind::Foreign || variables::looks_secret(extension_name(oid))
}

pub fn details(contents: &Contents) -> Vec<Detail> {
    let mut details = Vec::new();

    let names = joined(&contents.alternative_names, ", ");
    if !names.is_empty() {
        details.push(detail("alt names", &names));
    }

    for (oid, value) in contents.extensions.iter().take(MOST_DETAILS) {
        let shown = if may_be_secret(contents, oid, value) {
            variables::HIDDEN
        } else {
            value
        };
        details.push(detail(extension_name(oid), shown));
    }

    let attributes = joined(contents.attributes.iter().map(|oid| extension_name(oid)), ", ");
    if !attributes.is_empty() {
        details.push(detail("attributes", &attributes));
    }

    details.truncate(MOST_DETAILS);
    details
}

/// Warns of what a CA refuses by default. If the CA was told to allow it, a token must still not get it signed.
///
/// `contents` is `None` for a request that cannot be parsed.
pub fn warning(name: &str, contents: Option<&Contents>) -> Option<Warning> {
    let objections = match contents {
        Some(contents) => objections(name, contents),
        None => vec!["cannot be read, so what it asks for is unknown; read it on the CA".into()],
    };
    if objections.is_empty() {
        return None;
    }

    Some(Warning::new(
        WarningCode::CannotPass,
        format!("it {}", objections.join("; it ")),
    ))
}

fn extensions_of_kind(contents: &Contents, kind: ExtensionKind) -> String {
    let oids = contents.extensions.iter().map(|(oid, _)| oid);
    joined(
        oids.filter(|oid| extension_kind(oid) == kind)
            .map(|oid| extension_name(oid)),
        ", ",
    )
}

fn objections(name: &str, contents: &Contents) -> Vec<String> {
    let own_name = format!("DNS:{name}");
    let other_names = contents.alternative_names.iter().filter(|other| **other != own_name);

    let mut objections = Vec::new();
    let mut object_to = |asked_for: String, why: &str| {
        if !asked_for.is_empty() {
            let asked_for = clipped(&asked_for, LONGEST_LIST_IN_WARNING);
            objections.push(format!("asks for {asked_for}, which {why}"));
        }
    };
    object_to(
        joined(other_names, ", "),
        "lets it pose as another host; the CA refuses that without allow-subject-alt-names",
    );
    object_to(
        extensions_of_kind(contents, ExtensionKind::Authorization),
        "grants access to the server; the CA refuses that without allow-authorization-extensions",
    );
    object_to(
        extensions_of_kind(contents, ExtensionKind::Foreign),
        "is not Puppet's; the CA refuses that",
    );

    if contents.extensions.len() > MOST_EXTENSIONS {
        objections.push("has too many extensions to show; read it on the CA".into());
    }
    objections
}
