//! Builds one type's settings from its entry in `stypes`, and from the task that launches its template.
//!
//! Where the two differ, the task wins, because that is what ran. Whatever cannot be carried over gets a warning, which
//! names the setting and never its value.

use serde::Serialize;
use serde_json::Value;

use super::Entry;
use super::jinja::{Scope, is_jinja};
use super::tasks::Tasks;
use crate::domain::text::{nearest, quoted};
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result};

/// The keys of an entry in `stypes` that a type has too.
pub(super) const KEYS: [&str; 5] = ["Template", "Workflow", "Credentials", "Inventory", "Organization"];

/// The settings of one imported type.
#[derive(Debug, Default, PartialEq)]
pub struct Mapping {
    pub name: String,
    /// The name of a job template, or with `is_workflow`, of a workflow template.
    pub template: String,
    pub is_workflow: bool,
    pub credentials: Vec<String>,
    pub inventory: Option<String>,
    pub organization: Option<String>,
    pub extra_vars: Variables,
}

impl Mapping {
    /// Takes the value if a type has a setting called `key`. Returns whether it did.
    pub(super) fn set(&mut self, key: &str, value: &Value) -> Result<bool> {
        match key.to_lowercase().as_str() {
            "template" => {
                self.template = name_in(key, value)?;
                self.is_workflow = false;
            }
            "workflow" if self.template.is_empty() => {
                self.template = name_in(key, value)?;
                self.is_workflow = true;
            }
            "credentials" | "credential" => self.credentials = names_in(key, value)?,
            "inventory" => self.inventory = Some(name_in(key, value)?),
            "organization" => self.organization = Some(name_in(key, value)?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn name_in(key: &str, value: &Value) -> Result<String> {
    let text = value.as_str().unwrap_or_default().trim();

    if text.is_empty() {
        let message = format!(
            "{key} must be a name, not {}; write it in quotes",
            quoted(&value.to_string())
        );
        return Err(Problem::invalid(message));
    }
    if is_jinja(text) {
        let message = format!(
            "{key} {} is Jinja, which is not evaluated; write the name",
            quoted(text)
        );
        return Err(Problem::invalid(message));
    }
    Ok(text.to_owned())
}

pub(super) fn names_in(key: &str, value: &Value) -> Result<Vec<String>> {
    if let Value::Array(items) = value {
        return items.iter().map(|item| name_in(key, item)).collect();
    }

    // Where Ansible wants a list, it splits a string at its commas.
    let text = name_in(key, value)?;
    Ok(text.split(',').map(|name| name.trim().to_owned()).collect())
}

/// A value as the config would hold it, if TOML can hold it.
pub fn as_toml(value: &Value) -> Option<toml_edit::Value> {
    value.serialize(toml_edit::ser::ValueSerializer::new()).ok()
}

pub fn build(
    name: &str,
    entry: &Entry,
    variables: &Variables,
    tasks: &Tasks,
    warnings: &mut Vec<String>,
) -> Result<Mapping> {
    let mapping = Mapping {
        name: name.trim().into(),
        ..Mapping::default()
    };
    let scope = Scope {
        variables,
        entry,
        used_keys: Vec::new(),
    };
    let mut builder = Builder {
        mapping,
        scope,
        warnings,
    };

    let unknown_keys = builder.read_entry()?;
    if let Some(launch) = builder.choose_launch(&tasks.launches) {
        builder.read_launch(launch)?;
    }
    if let Some(inventory) = &tasks.host_inventory {
        builder.default_inventory_to(inventory);
    }
    builder.finish(&unknown_keys)
}

/// A mapping that is being built. Its methods for the launch task are in `launch.rs`.
pub(super) struct Builder<'a> {
    pub mapping: Mapping,
    pub scope: Scope<'a>,
    warnings: &'a mut Vec<String>,
}

impl Builder<'_> {
    pub fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Takes the settings of the type's entry. Returns its other keys, which a task may still refer to.
    fn read_entry(&mut self) -> Result<Vec<String>> {
        let mut unknown_keys = Vec::new();

        for (key, written) in self.scope.entry {
            if written.is_null() {
                continue;
            }
            let value = self.scope.resolve_with_items(written);
            if !self.mapping.set(key, &value)? {
                unknown_keys.push(key.clone());
            }
        }
        Ok(unknown_keys)
    }

    fn default_inventory_to(&mut self, written: &Value) {
        if self.mapping.inventory.is_none() {
            let value = self.scope.resolve_with_items(written);
            self.mapping.inventory = name_in("inventory", &value).ok();
        }
    }

    fn finish(mut self, unknown_keys: &[String]) -> Result<Mapping> {
        if self.mapping.template.is_empty() {
            return Err(missing_template(unknown_keys));
        }

        let name = self.mapping.name.clone();
        for key in unknown_keys {
            if !self.scope.used_keys.contains(key) {
                self.warn(format!("{key} of type {name} has no counterpart and is left out"));
            }
        }

        if self.mapping.is_workflow && !self.mapping.credentials.is_empty() {
            self.mapping.credentials.clear();
            self.warn(format!(
                "the credentials of type {name} are left out, since a workflow takes none"
            ));
        }
        Ok(self.mapping)
    }
}

fn missing_template(unknown_keys: &[String]) -> Problem {
    let misspelt = unknown_keys.iter().find(|key| nearest(key, KEYS) == Some("Template"));
    let hint = match misspelt {
        Some(key) => format!("is {} a misspelling of it?", quoted(key)),
        None => "name its job template".into(),
    };
    Problem::invalid(format!("it has no Template; {hint}"))
}
