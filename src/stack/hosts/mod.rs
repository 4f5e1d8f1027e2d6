//! Reads the `hosts` of a stack, which say which of its modules' outputs describe machines to onboard.

mod machine;
mod onboarded;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU16;
use std::str::FromStr;

pub use machine::{Machine, machines};
pub use onboarded::OnboardedHosts;
use serde_json::Value;

use super::document::{Checked, Node, Place};
use super::format::secret_reference;
use super::scope::{OnNearMiss, Scope};
use super::term::{Term, Terms};
use crate::domain::connection::{Address, HostKey, Outline, Protocol, User};
use crate::domain::provision::{Group, HostName, VariableName};
use crate::domain::time::parse_duration;
use crate::domain::variables::shown;
use crate::secrets::SecretRef;

const KEYS: &[&str] = &[
    "type",
    "address",
    "name",
    "id",
    "vars",
    "groups",
    "adopt",
    "connection",
    "user",
    "port",
    "password",
    "private_key",
    "host_key",
    "bastion_host",
    "bastion_port",
    "bastion_user",
    "bastion_private_key",
    "bastion_host_key",
    "timeout",
];
/// The other keys say how to connect.
const NOT_FOR_CONNECTING: &[&str] = &["type", "address", "name", "id", "vars", "groups", "adopt"];
const SECRET: &[&str] = &["private_key", "bastion_private_key", "password"];
/// Only a hash is kept of an id, and a host key is never quoted unless it is one. All else is shown and recorded.
const NEVER_SHOWN: &[&str] = &["id", "host_key", "bastion_host_key"];

/// One entry: a machine, or many if its address is a list or a map.
pub struct Hosts {
    pub server_type: String,
    pub type_place: Place,
    /// Whether it says how to connect, which only a playbook has use for.
    pub connects: bool,
    /// The settings that the tool evaluates.
    pub terms: Terms,
    /// Secrets that the tool never sees.
    pub secrets: BTreeMap<String, SecretRef>,
}

impl Hosts {
    pub(super) fn read(node: &Node, scope: &mut Scope) -> Checked<Self> {
        let fields = node.fields("an entry of hosts", KEYS)?;
        let server_type = fields.require("type")?;
        fields.require("address")?;

        let mut terms = Terms::new();
        let mut secrets = BTreeMap::new();
        let mut connects = false;
        for &key in KEYS {
            let Some(node) = fields.get(key) else { continue };
            connects |= !NOT_FOR_CONNECTING.contains(&key);

            let term = setting_term(key, node, scope)?;
            if SECRET.contains(&key) && !is_all_references(&term) {
                secrets.insert(key.into(), secret_reference(node)?);
            } else {
                check_plain_data(key, &term).map_err(|why| node.note(format!("{key}: {why}")))?;
                terms.insert(key.into(), term);
            }
        }

        Ok(Self {
            server_type: server_type.text("type")?.into(),
            type_place: server_type.place.clone(),
            connects,
            terms,
            secrets,
        })
    }

    /// The settings that are shown and kept on record in clear.
    pub fn recorded(&self) -> impl Iterator<Item = (&String, &Term)> {
        self.terms
            .iter()
            .filter(|(key, _)| !SECRET.contains(&key.as_str()) && !NEVER_SHOWN.contains(&key.as_str()))
    }

    pub fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter()
            .any(|key| self.terms.contains_key(*key) || self.secrets.contains_key(*key))
    }

    /// Which kinds of connection setting it has, on top of those of its type in `base`.
    pub fn outline(&self, base: Outline) -> Outline {
        let is_winrm = match self.terms.get("connection") {
            Some(Term::Data(kind)) => shown(kind).parse() == Ok(Protocol::Winrm),
            Some(_) => false,
            None => base.is_winrm,
        };
        let bastion_settings = [
            "bastion_port",
            "bastion_user",
            "bastion_private_key",
            "bastion_host_key",
        ];

        Outline {
            is_winrm,
            for_ssh: base.for_ssh || self.has_any(&["host_key", "private_key", "timeout"]),
            has_bastion: base.has_bastion || self.has_any(&["bastion_host"]),
            for_bastion: base.for_bastion || self.has_any(&bastion_settings),
        }
    }
}

fn setting_term(key: &str, node: &Node, scope: &mut Scope) -> Checked<Term> {
    if key != "vars" {
        return scope.term_with(node, OnNearMiss::Refuse);
    }

    match scope.term(node)? {
        Term::Data(_) | Term::List(_) => Err(node.note("vars must be a map")),
        term => Ok(term),
    }
}

/// Refuses plain data that cannot work, which would otherwise show only once the machines are made.
fn check_plain_data(key: &str, term: &Term) -> Result<(), String> {
    match term {
        Term::Map(terms) if key == "vars" => terms.keys().try_for_each(|name| parses::<VariableName>(name)),
        Term::Map(terms) => terms.values().try_for_each(|term| check_plain_data(key, term)),
        Term::List(terms) => terms.iter().try_for_each(|term| check_plain_data(key, term)),
        Term::Data(value) if is_set(value) => check_text(key, &shown(value)),
        Term::Data(_) | Term::Expression(_) => Ok(()),
    }
}

fn check_text(key: &str, text: &str) -> Result<(), String> {
    match key {
        "address" | "bastion_host" => parses::<Address>(text),
        "name" => parses::<HostName>(text),
        "groups" => parses::<Group>(text),
        "adopt" => parses::<bool>(text).map_err(|_| "give true or false".into()),
        "connection" => parses::<Protocol>(text),
        "user" | "bastion_user" => parses::<User>(text),
        "port" | "bastion_port" => parses::<NonZeroU16>(text).map_err(|_| "give a number from 1 to 65535".into()),
        "host_key" | "bastion_host_key" => parses::<HostKey>(text),
        "timeout" => parse_duration(text).map(drop).map_err(|why| why.to_string()),
        _ => Ok(()),
    }
}

fn parses<T: FromStr<Err: Display>>(text: &str) -> Result<(), String> {
    text.parse::<T>().map(drop).map_err(|why| why.to_string())
}

fn is_set(value: &Value) -> bool {
    !value.is_null() && value != ""
}

fn is_all_references(term: &Term) -> bool {
    match term {
        Term::Data(_) => false,
        Term::Expression(_) => true,
        Term::List(terms) => terms.iter().all(is_all_references),
        Term::Map(terms) => terms.values().all(is_all_references),
    }
}
