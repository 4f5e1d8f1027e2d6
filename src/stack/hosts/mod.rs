//! The `hosts` of a stack: which outputs describe machines, and which of those machines are new.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;

use serde_json::{Map, Value, json};

use super::document::{Checked, Node, Place};
use super::folder::Folder;
use super::term::{Scope, Slips, Term, Terms};
use super::variables::secret_reference;
use crate::config::values::parse_duration;
use crate::domain::connection::{Address, HostKey, Outline, Protocol, User};
use crate::domain::provision::{Group, HostName, VariableName};
use crate::domain::variables::shown;
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::SecretRef;
use crate::secrets::hashing::sha256;

const KEYS: &[&str] = &[
    "type",
    "address",
    "name",
    "id",
    "vars",
    "groups",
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
const FOR_ANY_TYPE: &[&str] = KEYS.split_at(5).0;
/// These are the same for all the machines of an entry, whatever their shape.
const SHARED: &[&str] = &["type", "groups", "vars"];
const SECRET: &[&str] = &["private_key", "bastion_private_key", "password"];
/// Only a hash is kept of an id, and a host key is never quoted unless it is one. All else is shown and recorded.
const NEVER_SHOWN: &[&str] = &["id", "host_key", "bastion_host_key"];
/// A machine is new when one of these is.
const IDENTITY: &[&str] = &["type", "name", "address", "port", "id", "host_key"];
const LEDGER: &str = "hostgate-onboarded.json";

/// One entry: a machine, or many if its address is a list or a map.
pub struct Hosts {
    pub server_type: String,
    pub type_place: Place,
    /// Whether it says how to connect, which only a playbook has use for.
    pub connects: bool,
    /// What the tool works out.
    pub terms: Terms,
    /// Secrets that the tool never sees.
    pub secrets: BTreeMap<String, SecretRef>,
}

impl Hosts {
    pub(super) fn read(node: &Node, scope: &mut Scope) -> Checked<Self> {
        let fields = node.fields("an entry of hosts", KEYS)?;
        let (server_type, _) = (fields.require("type")?, fields.require("address")?);
        let (mut terms, mut secrets) = (Terms::new(), BTreeMap::new());
        for (key, node) in KEYS.iter().filter_map(|key| Some((*key, fields.get(key)?))) {
            match scope.term_with(node, if key == "vars" { Slips::Warned } else { Slips::Refused })? {
                Term::Data(_) | Term::List(_) if key == "vars" => return Err(node.place.note("vars must be a map")),
                term if SECRET.contains(&key) && !is_all_references(&term) => {
                    secrets.insert(key.into(), secret_reference(node)?);
                }
                term => {
                    check_written(key, &term).map_err(|why| node.place.note(format!("{key}: {why}")))?;
                    terms.insert(key.into(), term);
                }
            }
        }
        let (type_place, server_type) = (server_type.place.clone(), server_type.text("type")?.into());
        let connects = KEYS
            .iter()
            .any(|key| !FOR_ANY_TYPE.contains(key) && fields.get(key).is_some());
        Ok(Self {
            server_type,
            type_place,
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

    /// Which kinds of setting it has, on top of its type's.
    pub fn outline(&self, base: Outline) -> Outline {
        let has = |keys: &[&str]| {
            keys.iter()
                .any(|key| self.terms.contains_key(*key) || self.secrets.contains_key(*key))
        };
        Outline {
            is_winrm: match self.terms.get("connection") {
                Some(Term::Data(kind)) => shown(kind).parse() == Ok(Protocol::Winrm),
                Some(_) => false,
                None => base.is_winrm,
            },
            for_ssh: base.for_ssh || has(&["host_key", "private_key", "timeout"]),
            has_bastion: base.has_bastion || has(&["bastion_host"]),
            for_bastion: base.for_bastion
                || has(&[
                    "bastion_port",
                    "bastion_user",
                    "bastion_private_key",
                    "bastion_host_key",
                ]),
        }
    }
}

/// Refuses what is written out and cannot work, which would otherwise show only once the machines are made.
fn check_written(key: &str, term: &Term) -> Result<(), String> {
    fn parses<T: FromStr<Err: Display>>(text: &str) -> Result<(), String> {
        text.parse::<T>().map(drop).map_err(|why| why.to_string())
    }
    let text = match term {
        Term::Map(terms) if key == "vars" => return terms.keys().try_for_each(|name| parses::<VariableName>(name)),
        Term::Map(terms) => return terms.values().try_for_each(|term| check_written(key, term)),
        Term::List(terms) => return terms.iter().try_for_each(|term| check_written(key, term)),
        Term::Data(value) if is_set(value) => shown(value),
        _ => return Ok(()),
    };
    match key {
        "address" | "bastion_host" => parses::<Address>(&text),
        "name" => parses::<HostName>(&text),
        "groups" => parses::<Group>(&text),
        "connection" => parses::<Protocol>(&text),
        "user" | "bastion_user" => parses::<User>(&text),
        "port" | "bastion_port" => parses::<NonZeroU16>(&text).map_err(|_| "give a number from 1 to 65535".into()),
        "host_key" | "bastion_host_key" => parses::<HostKey>(&text),
        "timeout" => parse_duration(&text).map(drop).map_err(|why| why.to_string()),
        _ => Ok(()),
    }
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

/// It holds keys in clear, so it can be neither printed nor serialised.
pub struct Machine {
    /// Its place in `hosts`.
    pub entry: usize,
    fields: Map<String, Value>,
}

impl Machine {
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.fields.get(key).filter(|value| is_set(value))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.value(key).map(shown)
    }

    fn identity(&self) -> String {
        sha256(
            json!(Vec::from_iter(IDENTITY.iter().map(|key| self.text(key))))
                .to_string()
                .as_bytes(),
        )
    }
}

/// The machines that the tool's output describes. A list or a map beside an address of that shape is shared out.
pub fn machines(output: &Value) -> Vec<Result<Machine>> {
    let mut all = Vec::new();
    for (entry, fields) in output.as_array().into_iter().flatten().enumerate() {
        let places: Vec<Value> = match &fields["address"] {
            Value::Array(addresses) => (0..addresses.len()).map(Value::from).collect(),
            Value::Object(addresses) => addresses.keys().map(|key| json!(key)).collect(),
            // As `one()` gives for a module whose count is 0.
            Value::Null => Vec::new(),
            _ => vec![Value::Null],
        };
        all.extend(places.iter().map(|place| {
            let share = |(key, value): (&String, &Value)| {
                let own = match (value, place) {
                    _ if SHARED.contains(&key.as_str()) => Some(value),
                    (Value::Array(items), at) if items.len() == places.len() => {
                        at.as_u64().and_then(|at| items.get(at as usize))
                    }
                    (Value::Object(map), Value::String(name)) => map.get(name),
                    (Value::Array(_) | Value::Object(_), _) => None,
                    _ => Some(value),
                };
                own.map(|own| (key.clone(), own.clone())).ok_or_else(|| {
                    Problem::invalid(format!(
                        "entry {} of hosts: `{key}` must be one value, or have the same items as `address`",
                        entry + 1
                    ))
                })
            };
            let fields = fields
                .as_object()
                .into_iter()
                .flatten()
                .map(share)
                .collect::<Result<_>>()?;
            Ok(Machine { entry, fields })
        }));
    }
    all
}

/// Which machines need no onboarding.
///
/// As a rule they are those in the state before an apply, which all who share that state agree on. While any machine
/// is still owed its onboarding, the list is a file instead, so that neither a failure nor a crash forgets one.
pub struct OnboardedHosts {
    path: PathBuf,
    done: BTreeSet<String>,
}

impl OnboardedHosts {
    pub fn open(folder: &Folder, output_before: &Value) -> Result<Self> {
        let path = folder.path.join(LEDGER);
        let in_state = || {
            machines(output_before)
                .iter()
                .flatten()
                .map(Machine::identity)
                .collect()
        };
        let done = files::read_json(&path)?.unwrap_or_else(in_state);
        Ok(Self { path, done })
    }

    pub fn save(&self) -> Result<()> {
        files::write_json(&self.path, &self.done)
    }

    pub fn new_among(&self, output: &Value) -> Vec<Result<Machine>> {
        let mut all = machines(output);
        all.retain(|machine| {
            !machine
                .as_ref()
                .is_ok_and(|machine| self.done.contains(&machine.identity()))
        });
        all
    }

    /// A machine that has gone is new if it comes back.
    pub fn keep_only(&mut self, output: &Value) {
        let present: BTreeSet<String> = machines(output).iter().flatten().map(Machine::identity).collect();
        self.done.retain(|identity| present.contains(identity));
    }

    pub fn add(&mut self, machine: &Machine) -> Result<()> {
        self.done.insert(machine.identity());
        self.save()
    }

    /// Once nothing is owed.
    pub fn close(self) -> Result<()> {
        files::remove_if_present(&self.path).map(drop)
    }
}
