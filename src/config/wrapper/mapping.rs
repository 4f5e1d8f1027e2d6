//! One type's settings, from its entry in `stypes` and from the task that launches its template.
//!
//! Where the two differ the task counts, since that is what ran. What cannot be carried over gets a warning, which
//! names the setting and never its value.

use serde::Serialize;
use serde_json::Value;

use super::Entry;
use super::jinja::{Scope, is_computed, is_jinja};
use super::tasks::{Launch, Tasks};
use crate::config::sections::DEFAULT_JOB_TIMEOUT;
use crate::domain::text::{nearest, quoted};
use crate::domain::variables::{RESERVED, Variables, redacted, shown};
use crate::domain::{Problem, Result};

const KEYS: [&str; 5] = ["Template", "Workflow", "Credentials", "Inventory", "Organization"];
const TEMPLATE_ARGUMENTS: [&str; 3] = ["job_template", "workflow_template", "name"];
/// Arguments for reaching the controller and waiting for it, which hostgate does in its own way.
const CONNECTION_PREFIXES: [&str; 7] = [
    "controller_",
    "tower_",
    "aap_",
    "validate_certs",
    "request_timeout",
    "wait",
    "interval",
];

#[derive(Debug, Default, PartialEq)]
pub struct Mapping {
    pub name: String,
    /// A job template, or with `is_workflow` a workflow's.
    pub template: String,
    pub is_workflow: bool,
    pub credentials: Vec<String>,
    pub inventory: Option<String>,
    pub organization: Option<String>,
    pub extra_vars: Variables,
}

fn name_in(key: &str, value: &Value) -> Result<String> {
    match value.as_str().map(str::trim) {
        Some(text) if is_jinja(text) => Err(Problem::invalid(format!(
            "{key} {} is Jinja, which is not evaluated; write the name",
            quoted(text)
        ))),
        Some(text) if !text.is_empty() => Ok(text.to_owned()),
        _ => Err(Problem::invalid(format!(
            "{key} must be a name, not {}; write it in quotes",
            quoted(&value.to_string())
        ))),
    }
}

fn names_in(key: &str, value: &Value) -> Result<Vec<String>> {
    match value {
        Value::Array(items) => items.iter().map(|item| name_in(key, item)).collect(),
        // Ansible splits a string at its commas where it wants a list.
        _ => Ok(name_in(key, value)?
            .split(',')
            .map(|item| item.trim().to_owned())
            .collect()),
    }
}

/// A value as the config would hold it. TOML has no null.
pub fn as_toml(value: &Value) -> Option<toml_edit::Value> {
    value.serialize(toml_edit::ser::ValueSerializer::new()).ok()
}

fn holds_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_null),
        Value::Object(map) => map.values().any(holds_null),
        other => other.is_null(),
    }
}

impl Launch {
    fn template(&self) -> &Value {
        TEMPLATE_ARGUMENTS
            .iter()
            .find_map(|key| self.arguments.get(*key))
            .unwrap_or(&Value::Null)
    }
}

struct Builder<'a> {
    mapping: Mapping,
    scope: Scope<'a>,
    warnings: &'a mut Vec<String>,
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
    let mut builder = Builder {
        mapping,
        scope: Scope {
            variables,
            entry,
            used_keys: Vec::new(),
        },
        warnings,
    };

    let unknown_keys = builder.read_entry()?;
    if let Some(launch) = builder.choose_launch(&tasks.launches) {
        builder.read_launch(launch)?;
    }
    if let (None, Some(inventory)) = (&builder.mapping.inventory, &tasks.host_inventory) {
        builder.mapping.inventory = name_in("inventory", &builder.resolve(inventory)).ok();
    }
    builder.finish(&unknown_keys)
}

impl Builder<'_> {
    /// With the items of a list resolved too.
    fn resolve(&mut self, value: &Value) -> Value {
        match self.scope.resolve(value) {
            Value::Array(items) => items.iter().map(|item| self.scope.resolve(item)).collect(),
            other => other,
        }
    }

    /// Takes a setting that a type has too. Returns false for any other key.
    fn set(&mut self, key: &str, value: &Value) -> Result<bool> {
        let mapping = &mut self.mapping;
        match key.to_lowercase().as_str() {
            "template" => (mapping.template, mapping.is_workflow) = (name_in(key, value)?, false),
            "workflow" if mapping.template.is_empty() => {
                (mapping.template, mapping.is_workflow) = (name_in(key, value)?, true);
            }
            "credentials" | "credential" => mapping.credentials = names_in(key, value)?,
            "inventory" => mapping.inventory = Some(name_in(key, value)?),
            "organization" => mapping.organization = Some(name_in(key, value)?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Returns the keys that mean nothing by themselves.
    fn read_entry(&mut self) -> Result<Vec<String>> {
        let mut unknown_keys = Vec::new();
        for (key, value) in self.scope.entry.iter().filter(|(_, value)| !value.is_null()) {
            let value = self.resolve(value);
            if !self.set(key, &value)? {
                unknown_keys.push(key.clone());
            }
        }
        Ok(unknown_keys)
    }

    /// The first launch of this type's own template, or else the first that applies to it at all.
    fn choose_launch<'l>(&mut self, launches: &'l [Launch]) -> Option<&'l Launch> {
        let keys_used_before = self.scope.used_keys.len();
        let applying: Vec<_> = launches
            .iter()
            .filter(|launch| !self.resolve(launch.template()).is_null())
            .collect();
        self.scope.used_keys.truncate(keys_used_before);

        let is_own = |launch: &&&Launch| shown(launch.template()).contains("stypes");
        let chosen = *applying.iter().find(is_own).or(applying.first())?;
        for other in applying.iter().filter(|other| !std::ptr::eq(**other, chosen)) {
            self.warnings.push(format!(
                "{} is left out, since a type launches one template or workflow",
                other.label
            ));
        }
        Some(chosen)
    }

    fn read_launch(&mut self, launch: &Launch) -> Result<()> {
        let label = &launch.label;
        for condition in &launch.conditions {
            self.warnings.push(format!(
                "{condition} of {label} is left out: each approved machine gets one launch"
            ));
        }

        for (key, written) in &launch.arguments {
            let value = self.resolve(written);
            let key = if TEMPLATE_ARGUMENTS.contains(&key.as_str()) {
                "template"
            } else {
                key.as_str()
            };
            let left_out = match key {
                _ if value.is_null() || CONNECTION_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) => None,
                "extra_vars" => self.read_variables(label, &value),
                // hostgate limits the job to the temporary host too.
                "limit" if is_computed(&value) => None,
                // It bounds only the wrapper's wait, and within the default it makes no difference.
                "timeout"
                    if shown(&value)
                        .parse()
                        .is_ok_and(|seconds: u64| seconds <= DEFAULT_JOB_TIMEOUT.as_secs()) =>
                {
                    None
                }
                "timeout" | "job_timeout" => Some("is left out; set timeout on the type, which is 1h by default"),
                "template" | "credentials" | "credential" | "inventory" | "organization" if is_computed(&value) => {
                    Some("is Jinja, which is not evaluated; check that setting of the imported types")
                }
                _ if self.override_with(label, key, &value)? => None,
                _ => Some("has no counterpart and is left out; set it on the template"),
            };
            self.warnings
                .extend(left_out.map(|why| format!("{key} of {label} {why}")));
        }
        self.mapping.is_workflow = launch.is_workflow;
        Ok(())
    }

    /// As `set`, for an argument of the task. The modules take an id in place of a name, and a type does not.
    fn override_with(&mut self, label: &str, key: &str, value: &Value) -> Result<bool> {
        let is_id = |value: &Value| shown(value).parse::<u64>().is_ok();
        if is_id(value) || value.as_array().is_some_and(|items| items.iter().any(is_id)) {
            let is_setting = KEYS.iter().any(|known| known.to_lowercase().starts_with(key));
            let warning = format!("{key} of {label} is an id and is left out; set it by name on the imported types");
            self.warnings.extend(is_setting.then_some(warning));
            return Ok(is_setting);
        }

        let is_setting = self.set(key, value)?;
        let own = self
            .scope
            .entry
            .iter()
            .find(|(own_key, _)| own_key.eq_ignore_ascii_case(key));
        if let Some((own_key, own_value)) = own.filter(|(_, own_value)| is_setting && !own_value.is_null())
            && names_in(key, &self.resolve(own_value)).ok() != names_in(key, value).ok()
        {
            let name = &self.mapping.name;
            self.warnings.push(format!(
                "{own_key} of type {name} is left out, since {label} launches with another"
            ));
        }
        Ok(is_setting)
    }

    /// Returns why they are all left out, if they are.
    fn read_variables(&mut self, label: &str, variables: &Value) -> Option<&'static str> {
        let Some(variables) = variables.as_object() else {
            return Some("is not a plain map and is left out; set extra_vars on the type");
        };
        for (name, written) in variables {
            let value = self.resolve(written);
            let variable = Variables::from_iter([(name.clone(), value.clone())]);
            let why = if RESERVED.contains(&name.as_str()) {
                (!is_computed(written)).then_some("hostgate sets it for each machine")
            } else if redacted(variable.clone()) != variable {
                Some("it looks like a secret; give it to the template as a credential")
            } else if is_jinja(name) || is_computed(&value) {
                Some("it is Jinja or vaulted; set it under the type's extra_vars, or on the template")
            } else if holds_null(&value) || as_toml(&value).is_none() {
                Some("it is unset, or the config cannot hold its value; set it on the template")
            } else {
                self.mapping.extra_vars.extend(variable);
                None
            };
            self.warnings
                .extend(why.map(|why| format!("{name} in extra_vars of {label} is left out: {why}")));
        }
        None
    }

    fn finish(mut self, unknown_keys: &[String]) -> Result<Mapping> {
        let name = &self.mapping.name;
        if self.mapping.template.is_empty() {
            let slip = unknown_keys.iter().find(|key| nearest(key, KEYS) == Some(KEYS[0]));
            let hint = slip.map_or("name its job template".into(), |key| {
                format!("is {} meant to be it?", quoted(key))
            });
            return Err(Problem::invalid(format!("it has no Template; {hint}")));
        }

        let unused = unknown_keys.iter().filter(|key| !self.scope.used_keys.contains(key));
        self.warnings
            .extend(unused.map(|key| format!("{key} of type {name} has no counterpart and is left out")));
        if self.mapping.is_workflow && !std::mem::take(&mut self.mapping.credentials).is_empty() {
            self.warnings.push(format!(
                "the credentials of type {name} are left out, since a workflow takes none"
            ));
        }
        Ok(self.mapping)
    }
}
