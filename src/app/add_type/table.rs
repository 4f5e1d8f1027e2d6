//! Writes a new type into a draft of the config, as its `[types.NAME]` table.

use std::fmt::Display;

use toml_edit::Value;

use crate::config::Config;
use crate::config::edit::Draft;
use crate::config::wrapper::as_toml;
use crate::domain::job::Backend;
use crate::domain::new_type::{NewHandover, NewType, Runs};
use crate::domain::text::quoted;
use crate::domain::variables::Variables;
use crate::domain::{Code, Problem, Result};

/// The keys that say what a type runs, each with those that suit only that action.
const ACTION_KEYS: [(&str, &[&str]); 6] = [
    ("template", &[]),
    ("workflow", &["allow_failed_nodes"]),
    ("playbook", &["allow_localhost", "connection"]),
    ("command", &[]),
    ("state", &["minions"]),
    ("puppet", &["connection"]),
];

/// The configured spelling of the type that `new_type` would overwrite. It fails if that is not allowed.
pub fn replaced_type(config: &Config, new_type: &NewType) -> Result<Option<String>> {
    let Some(existing) = config.types.find(&new_type.name) else {
        return Ok(None);
    };
    let name = &existing.name;

    let message = if name.to_lowercase() != new_type.name.to_lowercase() {
        format!(
            "{} is an alias of the type {name}; choose another name",
            quoted(&new_type.name)
        )
    } else if !new_type.replace {
        format!("the type {name} exists already; choose another name, or overwrite it with --replace")
    } else {
        return Ok(Some(name.clone()));
    };
    Err(Problem::refused(message).with_code(Code::TypeExists))
}

/// Returns whether a type was overwritten. It fails if the config would then not load.
pub fn write(draft: &mut Draft, new_type: &NewType) -> Result<bool> {
    let config = draft.check()?;
    let replaced = replaced_type(&config, new_type)?;
    let name = replaced.as_ref().unwrap_or(&new_type.name);
    if config.awx.is_none() && (new_type.runs.is_on_controller() || new_type.handover_to_controller().is_some()) {
        let message = "this type needs a controller; run `hostgate login URL` first, \
                       or use --playbook and a hand-over to local:NAME";
        return Err(Problem::invalid(message).with_code(Code::BackendNotSetUp));
    }

    draft.append_table("types", name)?;
    let mut table = Table {
        draft,
        keys: vec!["types", name],
    };
    write_action(&mut table, &new_type.runs)?;
    write_settings(&mut table, new_type)?;
    match &new_type.handover {
        Some(handover) => write_handover(&mut table.inner("handover"), handover)?,
        None => table.put("handover", None::<Value>)?,
    }

    draft
        .check()
        .map_err(|problem| problem.about("the config would not load with this type, so nothing was written"))?;
    Ok(replaced.is_some())
}

/// Makes the first type's provisioning inventory that of `[awx]`, unless the config names one there. Otherwise `doctor`
/// and every purge would look for an inventory with the built-in name, which nobody chose.
pub fn replace_unused_default_inventory(draft: &mut Draft, new_type: &NewType) -> Result<()> {
    let config = draft.check()?;
    let is_first = config.types.inventories().all(|used| used.backend != Backend::Awx);

    match &new_type.inventory {
        Some(inventory) if is_first && new_type.runs.is_on_controller() && draft.text("awx", "inventory").is_none() => {
            draft.set(&["awx"], "inventory", inventory)
        }
        _ => Ok(()),
    }
}

/// One table of a draft.
struct Table<'d, 'h, 'k> {
    draft: &'d mut Draft<'h>,
    keys: Vec<&'k str>,
}

impl<'h, 'k> Table<'_, 'h, 'k> {
    fn inner(&mut self, key: &'k str) -> Table<'_, 'h, 'k> {
        Table {
            keys: [&self.keys[..], &[key]].concat(),
            draft: self.draft,
        }
    }

    /// Sets the key, or with no value removes it.
    fn put(&mut self, key: &str, value: Option<impl Into<Value>>) -> Result<()> {
        if value.is_none() {
            self.draft.remove_nested(&self.keys, key);
        }
        self.put_if_given(key, value)
    }

    /// With no value, an overwritten type keeps what it has.
    fn put_if_given(&mut self, key: &str, value: Option<impl Into<Value>>) -> Result<()> {
        value.map_or(Ok(()), |value| self.draft.set(&self.keys, key, value))
    }

    fn put_variables(&mut self, key: &'k str, variables: &Variables) -> Result<()> {
        let mut table = self.inner(key);
        for (name, value) in variables {
            let value = as_toml(value).ok_or_else(|| {
                Problem::invalid(format!(
                    "TOML cannot hold the value of {name}; leave any null out of it"
                ))
            })?;
            table.put(name, Some(value))?;
        }
        Ok(())
    }
}

fn list(items: &[impl Display]) -> Option<Value> {
    (!items.is_empty()).then(|| items.iter().map(ToString::to_string).collect())
}

fn write_action(table: &mut Table, runs: &Runs) -> Result<()> {
    let (key, value): (&str, Value) = match runs {
        Runs::Template(name) => ("template", name.into()),
        Runs::Workflow(name) => ("workflow", name.into()),
        Runs::Playbook(path) => ("playbook", path.display().to_string().into()),
        Runs::Command(argv) => ("command", argv.iter().collect()),
    };

    // A type that changes its action loses the keys that only the old one takes.
    let suits = |other: &str| {
        let mut own = ACTION_KEYS.iter().filter(|(action, _)| *action == key);
        other == key || own.any(|(_, keys)| keys.contains(&other))
    };
    for (action, keys) in ACTION_KEYS {
        for other in keys.iter().chain([&action]).filter(|other| !suits(other)) {
            table.put(other, None::<Value>)?;
        }
    }
    table.put(key, Some(value))
}

fn write_settings(table: &mut Table, new_type: &NewType) -> Result<()> {
    table.put("credentials", list(&new_type.credentials))?;
    table.put("inventory", new_type.inventory.as_ref())?;
    table.put("organization", new_type.organization.as_ref())?;

    table.put_if_given("aliases", list(&new_type.aliases))?;
    table.put_if_given("auto_approve", list(&new_type.auto_approve))?;
    let timeout = new_type.timeout.map(humantime::format_duration);
    table.put_if_given("timeout", timeout.map(|timeout| timeout.to_string()))?;
    table.put_variables("extra_vars", &new_type.extra_vars)?;

    let mut connection = table.inner("connection");
    connection.put_if_given("user", new_type.user.as_deref())?;
    connection.put_if_given("private_key", new_type.private_key.as_ref())
}

fn write_handover(table: &mut Table, handover: &NewHandover) -> Result<()> {
    table.put("inventory", Some(&handover.inventory))?;
    table.put("groups", list(&handover.groups))?;
    table.put("create_groups", handover.create_groups.then_some(true))?;
    table.put("name", Some(&handover.name_pattern))?;
    table.put("trust_claims", handover.trust_claims.then_some(true))?;
    table.put_variables("vars", &handover.vars)
}
