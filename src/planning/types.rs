//! The configured server types, and finding the one that a callback asks for.

use std::cmp::Reverse;

use wildmatch::WildMatch;

use super::ServerType;
use super::proof::KnownAccounts;
use crate::domain::callback::Callback;
use crate::domain::host::InventoryRef;
use crate::domain::provision::PLAYBOOK_TYPE;
use crate::domain::text::{joined, nearest, quoted};
use crate::domain::warning::{Warning, WarningCode};
use crate::domain::{Code, Problem, Result};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Types {
    all: Vec<ServerType>,
    pub known_accounts: KnownAccounts,
}

impl From<Vec<ServerType>> for Types {
    fn from(types: Vec<ServerType>) -> Self {
        Self {
            all: types,
            known_accounts: KnownAccounts::default(),
        }
    }
}

impl Types {
    /// Adds a type. If two types share a name, `find` returns the earlier one.
    pub fn push(&mut self, server_type: ServerType) {
        self.all.push(server_type);
    }

    pub fn iter(&self) -> impl Iterator<Item = &ServerType> {
        self.all.iter()
    }

    /// The inventories to which the types add their temporary hosts.
    pub fn inventories(&self) -> impl Iterator<Item = &InventoryRef> {
        self.iter()
            .flat_map(ServerType::stages)
            .filter_map(|stage| stage.inventory.as_ref())
    }

    /// The type that a callback gets unless an operator chooses another.
    pub fn proposed(&self, callback: &Callback) -> Option<&ServerType> {
        let has_type_from_rule = callback.matched_rule().is_some_and(|rule| rule.server_type.is_some());
        if callback.source.is_gate() && !has_type_from_rule {
            return self.with_longest_matching_pattern(callback);
        }

        self.find(callback.requested_type()?)
    }

    /// Of two patterns that are equally long, the earlier one wins.
    pub(super) fn with_longest_matching_pattern(&self, callback: &Callback) -> Option<&ServerType> {
        let gate = callback.source.gate();
        let longest_match = |server_type: &ServerType| {
            let patterns = server_type.patterns.iter();
            let matching = patterns.filter(|glob| WildMatch::new(glob).matches(&callback.host_name));
            matching.map(String::len).max()
        };

        self.iter()
            .filter(|server_type| server_type.gate() == gate)
            .filter_map(|server_type| Some((server_type, longest_match(server_type)?)))
            .min_by_key(|&(_, length)| Reverse(length))
            .map(|(server_type, _)| server_type)
    }

    /// Finds a type by its name or an alias, whatever the letter case.
    pub fn find(&self, name: &str) -> Option<&ServerType> {
        let name = name.trim().to_lowercase();
        self.iter()
            .find(|server_type| server_type.names().any(|known| known.to_lowercase() == name))
    }

    /// Like `find`, but an unknown name is an error that suggests a known one.
    pub fn require(&self, name: &str) -> Result<&ServerType> {
        self.find(name).ok_or_else(|| {
            let message = format!("there is no type {}; {}", quoted(name), self.hint_for_unknown(name));
            Problem::refused(message).with_code(Code::UnknownType)
        })
    }

    fn hint_for_unknown(&self, name: &str) -> String {
        if name == PLAYBOOK_TYPE {
            return "it stands for `hostgate provision --playbook`, so run that again".into();
        }
        if self.all.is_empty() {
            return "the config has no [types.NAME] table yet".into();
        }

        match nearest(name, self.iter().flat_map(ServerType::names)) {
            Some(known) => format!("did you mean {known}?"),
            None => format!("the types are {}", joined(self.iter().map(|known| &known.name), ", ")),
        }
    }

    /// The configured spelling of a name, or the name itself if it is unknown.
    pub fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        self.find(name).map_or(name, |server_type| &server_type.name)
    }

    /// The warning for a call whose type is missing or unknown. It is worked out on each read and never stored, so that
    /// adding the type to the config clears it.
    pub fn warning_for(&self, callback: &Callback) -> Option<Warning> {
        if callback.source.is_gate() || callback.decision.is_some() {
            return None;
        }

        let Some(name) = callback.requested_type() else {
            let message = "the call names no type; choose one when approving";
            return Some(Warning::new(WarningCode::MissingType, message));
        };
        let problem = self.require(name).err()?;
        Some(Warning::new(WarningCode::UnknownType, problem.message))
    }
}
