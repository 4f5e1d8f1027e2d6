//! Carries the arguments of a wrapper's launch task over to one type's settings.

use serde_json::Value;

use super::jinja::{is_computed, is_jinja};
use super::mapping::{Builder, KEYS, as_toml, names_in};
use super::tasks::Launch;
use crate::config::sections::DEFAULT_JOB_TIMEOUT;
use crate::domain::Result;
use crate::domain::variables::{RESERVED, Variables, redacted, shown};

/// The names under which the launch modules take their template.
const TEMPLATE_ARGUMENTS: [&str; 3] = ["job_template", "workflow_template", "name"];

/// How the arguments start that are for reaching the controller and waiting for it. hostgate does both in its own way.
const CONNECTION_PREFIXES: [&str; 7] = [
    "controller_",
    "tower_",
    "aap_",
    "validate_certs",
    "request_timeout",
    "wait",
    "interval",
];

impl Launch {
    fn template(&self) -> &Value {
        TEMPLATE_ARGUMENTS
            .iter()
            .find_map(|key| self.arguments.get(*key))
            .unwrap_or(&Value::Null)
    }
}

impl Builder<'_> {
    /// The first task that launches the type's own template, or else the first that launches anything for this type.
    pub fn choose_launch<'l>(&mut self, launches: &'l [Launch]) -> Option<&'l Launch> {
        // Looking at a task does not count as using the keys that it refers to.
        let keys_used_before = self.scope.used_keys.len();
        let mut candidates: Vec<&Launch> = launches
            .iter()
            .filter(|launch| !self.scope.resolve(launch.template()).is_null())
            .collect();
        self.scope.used_keys.truncate(keys_used_before);

        if candidates.is_empty() {
            return None;
        }
        let own = candidates
            .iter()
            .position(|launch| shown(launch.template()).contains("stypes"));
        let chosen = candidates.remove(own.unwrap_or(0));

        for other in candidates {
            self.warn(format!(
                "{} is left out, since a type launches one template or workflow",
                other.label
            ));
        }
        Some(chosen)
    }

    pub fn read_launch(&mut self, launch: &Launch) -> Result<()> {
        let label = &launch.label;
        for condition in &launch.conditions {
            self.warn(format!(
                "{condition} of {label} is left out: each approved machine gets one launch"
            ));
        }

        for (key, written) in &launch.arguments {
            let key = key.as_str();
            let key = if TEMPLATE_ARGUMENTS.contains(&key) {
                "template"
            } else {
                key
            };
            let value = self.scope.resolve_with_items(written);

            if !is_needless(key, &value) {
                self.read_argument(label, key, &value)?;
            }
        }

        self.mapping.is_workflow = launch.is_workflow;
        Ok(())
    }

    fn read_argument(&mut self, label: &str, key: &str, value: &Value) -> Result<()> {
        let complaint = match key {
            "extra_vars" => match value.as_object() {
                Some(variables) => {
                    self.read_extra_vars(label, variables);
                    return Ok(());
                }
                None => "is not a plain map and is left out; set extra_vars on the type",
            },
            "timeout" | "job_timeout" => "is left out; set timeout on the type, which is 1h by default",
            "template" | "credentials" | "credential" | "inventory" | "organization" if is_computed(value) => {
                "is Jinja, which is not evaluated; check that setting of the imported types"
            }
            // The modules take an id in place of a name, and a type does not.
            _ if holds_id(value) && is_type_setting(key) => {
                "is an id and is left out; set it by name on the imported types"
            }
            _ => {
                if !holds_id(value) && self.mapping.set(key, value)? {
                    self.warn_if_entry_differs(label, key, value);
                    return Ok(());
                }
                "has no counterpart and is left out; set it on the template"
            }
        };

        self.warn(format!("{key} of {label} {complaint}"));
        Ok(())
    }

    /// Warns if the task's argument has replaced another value from the type's entry.
    fn warn_if_entry_differs(&mut self, label: &str, key: &str, value: &Value) {
        let mut entry = self.scope.entry.iter();
        let Some((entry_key, written)) = entry.find(|(entry_key, _)| entry_key.eq_ignore_ascii_case(key)) else {
            return;
        };
        if written.is_null() {
            return;
        }

        let entry_value = self.scope.resolve_with_items(written);
        if names_in(key, &entry_value).ok() != names_in(key, value).ok() {
            let name = &self.mapping.name;
            self.warn(format!(
                "{entry_key} of type {name} is left out, since {label} launches with another value"
            ));
        }
    }

    fn read_extra_vars(&mut self, label: &str, variables: &Variables) {
        for (name, written) in variables {
            let value = self.scope.resolve_with_items(written);

            // The wrapper passes on what the machine sent, and so does hostgate.
            if RESERVED.contains(&name.as_str()) && is_computed(written) {
                continue;
            }

            if let Some(reason) = reason_to_leave_out(name, &value) {
                self.warn(format!("{name} in extra_vars of {label} is left out: {reason}"));
            } else {
                self.mapping.extra_vars.insert(name.clone(), value);
            }
        }
    }
}

/// Whether an argument can be left out with no warning, because hostgate does the same without it.
fn is_needless(key: &str, value: &Value) -> bool {
    if value.is_null() || CONNECTION_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) {
        return true;
    }

    match key {
        // hostgate limits the job to the temporary host too.
        "limit" => is_computed(value),
        // It bounds only the wrapper's wait, so within hostgate's default it makes no difference.
        "timeout" => shown(value)
            .parse()
            .is_ok_and(|seconds: u64| seconds <= DEFAULT_JOB_TIMEOUT.as_secs()),
        _ => false,
    }
}

/// Whether a type has this setting. `credential` counts as `Credentials`.
fn is_type_setting(key: &str) -> bool {
    KEYS.iter().any(|known| known.to_lowercase().starts_with(key))
}

fn holds_id(value: &Value) -> bool {
    let is_id = |value: &Value| shown(value).parse::<u64>().is_ok();
    is_id(value) || value.as_array().is_some_and(|items| items.iter().any(is_id))
}

/// Why an extra variable cannot go into the config, if it cannot.
fn reason_to_leave_out(name: &str, value: &Value) -> Option<&'static str> {
    let variable = Variables::from_iter([(name.to_owned(), value.clone())]);

    if RESERVED.contains(&name) {
        Some("hostgate sets it for each machine")
    } else if redacted(variable.clone()) != variable {
        Some("it looks like a secret; give it to the template as a credential")
    } else if is_jinja(name) || is_computed(value) {
        Some("it is Jinja or vaulted; set it under the type's extra_vars, or on the template")
    } else if holds_null(value) || as_toml(value).is_none() {
        Some("it is unset, or the config cannot hold its value; set it on the template")
    } else {
        None
    }
}

fn holds_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_null),
        Value::Object(map) => map.values().any(holds_null),
        other => other.is_null(),
    }
}
