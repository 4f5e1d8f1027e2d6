//! Puppet's names, and the settings with which a `puppet` type enrols a machine's agent.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checked::{checked_text, word};
use super::connection::Address;
use super::text::{nearest, quoted};
use super::variables::{self, Variables};
use super::{Problem, Result};

/// The OID of a certificate request's challenge password.
pub const CHALLENGE_PASSWORD: &str = "1.2.840.113549.1.9.7";
/// How the OID of each of Puppet's extensions starts.
const PUPPET_ARC: &str = "1.3.6.1.4.1.34380.1.";
/// Puppet's registered extensions, which are numbered from 1 in this order.
const REGISTERED: &str = "pp_uuid pp_instance_id pp_image_name pp_preshared_key pp_cost_center pp_product pp_project \
    pp_application pp_service pp_employee pp_created_by pp_environment pp_role pp_software_version pp_department \
    pp_cluster pp_provisioner pp_region pp_datacenter pp_zone pp_network pp_securitypolicy pp_cloudplatform \
    pp_apptier pp_hostname pp_owner";
/// The extensions that grant access to the server, each with the rest of its OID.
const AUTHORIZING: [(&str, &str); 3] = [
    ("pp_authorization", "3.1"),
    ("pp_auth_role", "3.13"),
    ("pp_cli_auth", "3.39"),
];

/// Each short name, with its OID after Puppet's own arc.
fn short_names() -> impl Iterator<Item = (&'static str, String)> {
    let registered = REGISTERED
        .split(' ')
        .zip(1..)
        .map(|(name, number)| (name, format!("1.{number}")));
    registered.chain(AUTHORIZING.map(|(name, rest)| (name, rest.to_owned())))
}

/// An extension's short name, or its OID if it has none.
pub fn extension_name(oid: &str) -> &str {
    let rest = oid.strip_prefix(PUPPET_ARC);
    short_names()
        .find(|(_, known)| rest == Some(known))
        .map_or(oid, |(name, _)| name)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExtensionKind {
    /// A trusted fact, which any CA signs.
    Fact,
    /// It grants access to the server's own API.
    Authorization,
    /// Not Puppet's, so no CA signs it.
    Foreign,
}

pub fn extension_kind(oid: &str) -> ExtensionKind {
    match oid.strip_prefix(PUPPET_ARC).and_then(|rest| rest.split_once('.')) {
        Some(("1" | "2", _)) => ExtensionKind::Fact,
        Some(("3", _)) => ExtensionKind::Authorization,
        _ => ExtensionKind::Foreign,
    }
}

checked_text!(
    /// The CA knows only lower-case names. With no `/`, it is never a pattern to the autosign gem.
    Certname,
    |text: &str| word(&text.to_lowercase(), ".-", "a certname")
);

checked_text!(Environment, |text| word(text, "", "an environment's name"));

checked_text!(Package, |text| word(text, ".+-=:~", "a package's name"));

fn is_oid(text: &str) -> bool {
    let is_number = |arc: &str| !arc.is_empty() && arc.bytes().all(|byte| byte.is_ascii_digit());
    text.contains('.') && text.split('.').all(is_number)
}

fn is_short_name(text: &str) -> bool {
    short_names().any(|(name, _)| name == text)
}

checked_text!(
    /// A key of csr_attributes.yaml: an OID, or a short name for one.
    Attribute,
    check_attribute
);

fn check_attribute(text: &str) -> Result<String> {
    let refuse = |reason: &str| Err(Problem::invalid(format!("{} {reason}", quoted(text))));

    if text == CHALLENGE_PASSWORD || text.to_lowercase().replace('_', "") == "challengepassword" {
        return refuse(
            "is a secret, so it cannot be set here; hostgate sets it from `autosign` or `challenge_password`",
        );
    }
    if extension_name(text) == "pp_preshared_key" {
        return refuse(
            "is a secret, and would be stored unencrypted and put in the certificate; use `challenge_password`",
        );
    }
    if text.starts_with("pp_") && !is_short_name(text) {
        let suggestion = nearest(text, short_names().map(|(name, _)| name)).unwrap_or("pp_role");
        return refuse(&format!(
            "is not one of Puppet's extensions; did you mean {suggestion}?"
        ));
    }
    if !is_oid(text) && !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return refuse("is not an OID or a short name like pp_role; write an OID in quotes");
    }
    word(text, ".", "an OID or its short name")
}

impl Attribute {
    /// Whether it can be found in a certificate without the agent's own mapping of short names.
    pub fn has_known_oid(&self) -> bool {
        is_oid(self) || is_short_name(self)
    }

    /// Whether it is an OID outside Puppet's own. An unknown short name is not foreign, because the agent's own mapping
    /// may turn it into a private extension.
    pub fn is_foreign(&self) -> bool {
        is_oid(self) && extension_kind(self) == ExtensionKind::Foreign
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OsType {
    #[serde(alias = "Linux")]
    Linux,
    #[serde(alias = "Windows")]
    Windows,
}

/// How a machine's Puppet agent is installed and enrolled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// The CA that this was approved for.
    pub ca_url: String,
    pub server: Address,
    pub port: NonZeroU16,
    pub ca_server: Option<Address>,
    /// Without one, it follows from the connection.
    pub os_type: Option<OsType>,
    pub use_sudo: bool,
    pub autosign: bool,
    /// A reference to the secret that goes in the place of a token.
    pub challenge_password: Option<String>,
    pub open_source: bool,
    pub package: Package,
    pub package_url: Option<String>,
    /// Without one, the agent chooses its own.
    pub certname: Option<Certname>,
    /// Patterns, one of which the certname must fit if there are any.
    pub allow_certnames: Vec<String>,
    pub environment: Environment,
    /// Whether someone chose the environment. Otherwise the server may put the machine in another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub environment_is_chosen: bool,
    pub custom_attributes: BTreeMap<Attribute, String>,
    pub extension_requests: BTreeMap<Attribute, String>,
    /// For the install, and again for the wait for a certificate.
    pub timeout: Duration,
}

impl Agent {
    /// Reads the settings that differ from machine to machine from a job's variables.
    pub fn adopt(&mut self, given: &Variables) -> Result<()> {
        for (name, value) in given {
            self.adopt_variable(name, variables::shown(value))?;
        }

        match &self.certname {
            Some(certname) => self.allow(certname),
            None => Ok(()),
        }
    }

    fn adopt_variable(&mut self, name: &str, text: String) -> Result<()> {
        let about_variable = |problem: Problem| problem.about(name);

        if name == "puppet_certname" {
            self.certname = Some(text.parse().map_err(about_variable)?);
        } else if name == "puppet_environment" {
            self.environment = text.parse().map_err(about_variable)?;
            self.environment_is_chosen = true;
        } else if name.starts_with("pp_") {
            self.extension_requests.insert(name.parse()?, text);
        }
        Ok(())
    }

    /// Refuses a certname that the type's `allow_certnames` does not match.
    pub fn allow(&self, name: &Certname) -> Result<()> {
        let fits = |pattern: &String| wildmatch::WildMatch::new(&pattern.to_lowercase()).matches(name);
        if self.allow_certnames.is_empty() || self.allow_certnames.iter().any(fits) {
            return Ok(());
        }

        let patterns = self.allow_certnames.join(", ");
        Err(Problem::invalid(format!(
            "the certname {name} fits none of the type's `allow_certnames` ({patterns})"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extensions_are_named_and_classed_as_puppet_does() {
        for (oid, name, kind) in [
            ("1.3.6.1.4.1.34380.1.1.13", "pp_role", ExtensionKind::Fact),
            ("1.3.6.1.4.1.34380.1.1.26", "pp_owner", ExtensionKind::Fact),
            (
                "1.3.6.1.4.1.34380.1.2.1",
                "1.3.6.1.4.1.34380.1.2.1",
                ExtensionKind::Fact,
            ),
            ("1.3.6.1.4.1.34380.1.3.39", "pp_cli_auth", ExtensionKind::Authorization),
            (
                "1.3.6.1.4.1.34380.1.11.1",
                "1.3.6.1.4.1.34380.1.11.1",
                ExtensionKind::Foreign,
            ),
            ("2.5.29.19", "2.5.29.19", ExtensionKind::Foreign),
        ] {
            assert_eq!((extension_name(oid), extension_kind(oid)), (name, kind));
        }
    }

    #[test]
    fn a_certname_is_one_lower_case_name_and_never_a_pattern_a_path_or_a_flag() {
        assert_eq!(&*" Web1.Test ".parse::<Certname>().unwrap(), "web1.test");
        for text in ["", "/web/", "web*", "..", "a/b", "a b", "--help", "a?b", "{{x}}"] {
            assert!(text.parse::<Certname>().is_err(), "{text}");
        }
    }
}
