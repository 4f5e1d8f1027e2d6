//! Adds the server types of a wrapper playbook to the config.

use std::path::Path;

use serde::Serialize;

use super::Session;
use crate::config::Config;
use crate::config::edit::Draft;
use crate::config::wrapper::{self, Mapping};
use crate::domain::access::local_only;
use crate::domain::plan::Action;
use crate::domain::{Problem, Result};
use crate::files;

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Added,
    /// The config already has the same type.
    Unchanged,
    Replaced,
    /// The config has a different type of that name, which was left as it is.
    Kept,
}

impl Outcome {
    fn changes_config(self) -> bool {
        matches!(self, Self::Added | Self::Replaced)
    }
}

/// What became of one of the playbook's types.
#[derive(Serialize)]
pub struct Imported {
    pub name: String,
    pub action: Outcome,
    pub template: String,
    pub credentials: Vec<String>,
    pub reason: String,
}

/// With `replace`, a type that exists and differs is overwritten.
pub async fn import(session: &Session, file: &Path, replace: bool) -> Result<Vec<Imported>> {
    session.context.require_writable()?;
    if session.is_remote() {
        return Err(local_only());
    }

    let path = file.display();
    let playbook = wrapper::read(&files::read(file)?).map_err(|problem| problem.about(&path))?;
    let mut draft = Draft::open(&session.home)?;
    let config = draft.check()?;
    if config.awx.is_none() {
        return Err(Problem::invalid(
            "these types run on a controller; run `hostgate login URL` first",
        ));
    }
    for warning in &playbook.warnings {
        session.context.warn(&format!("{path}: {warning}"));
    }

    let mut rows = Vec::new();
    for mapping in playbook.mappings {
        let (action, reason) = decide(&config, &mapping, replace);
        if action.changes_config() {
            write_type(&mut draft, &config, &mapping)?;
        }
        rows.push(Imported {
            name: mapping.name,
            action,
            template: mapping.template,
            credentials: mapping.credentials,
            reason,
        });
    }

    if rows.iter().any(|row| row.action.changes_config()) {
        draft.save().map_err(|problem| problem.about("nothing was imported"))?;
        session.sync_config().await;
    }
    Ok(rows)
}

/// Returns what to do with a mapping, and the reason if that needs one.
fn decide(config: &Config, mapping: &Mapping, replace: bool) -> (Outcome, String) {
    let Some(existing) = config.types.find(&mapping.name) else {
        return (Outcome::Added, String::new());
    };
    let name = &existing.name;
    let spec = &existing.job_spec;
    let (Action::Template { template, .. } | Action::Workflow { workflow: template, .. }) = &spec.action else {
        let reason = format!("{name} exists and runs no job template; remove it to import this");
        return (Outcome::Kept, reason);
    };

    let is_workflow = matches!(spec.action, Action::Workflow { .. });
    let same_template = template.name == mapping.template && is_workflow == mapping.is_workflow;
    let same_organization = mapping.organization.is_none() || mapping.organization == template.organization;
    let same_credentials = spec.action.credential_names() == mapping.credentials;
    let inventory = spec.inventory.as_ref().map(|inventory| &inventory.name);
    let same_inventory = mapping.inventory.is_none() || mapping.inventory.as_ref() == inventory;
    let mut variables = mapping.extra_vars.iter();
    let same_variables = variables.all(|(variable, value)| spec.extra_vars.get(variable) == Some(value));
    if same_template && same_organization && same_credentials && same_inventory && same_variables {
        return (Outcome::Unchanged, String::new());
    }

    if name.to_lowercase() != mapping.name.to_lowercase() {
        let reason = format!("it is an alias of {name}; remove the alias to import this");
        return (Outcome::Kept, reason);
    }
    if !replace {
        let reason = format!("{name} exists and differs; --replace overwrites it");
        return (Outcome::Kept, reason);
    }
    (Outcome::Replaced, format!("it ran {}", template.name))
}

fn write_type(draft: &mut Draft, config: &Config, mapping: &Mapping) -> Result<()> {
    let name = config.types.canonical(&mapping.name);
    let table = ["types", name];
    let existing = config.types.find(name).map(|existing| &existing.job_spec);

    // A type that changes its kind loses the keys that only the other kind takes.
    if mapping.is_workflow {
        draft.set(&table, "workflow", &mapping.template)?;
        draft.remove_nested(&table, "template");
        draft.remove_nested(&table, "credentials");
    } else {
        draft.set(&table, "template", &mapping.template)?;
        draft.remove_nested(&table, "workflow");
        draft.remove_nested(&table, "allow_failed_nodes");
        if existing.is_some() || !mapping.credentials.is_empty() {
            draft.set(&table, "credentials", toml_edit::Value::from_iter(&mapping.credentials))?;
        }
    }

    let own_inventory = existing.and_then(|spec| Some(&spec.inventory.as_ref()?.name));
    let default_inventory = config.awx.as_ref().map(|awx| &awx.inventory);
    if let Some(inventory) = &mapping.inventory
        && Some(inventory) != own_inventory.or(default_inventory)
    {
        draft.set(&table, "inventory", inventory)?;
    }
    if let Some(organization) = &mapping.organization {
        draft.set(&table, "organization", organization)?;
    }

    for (variable, value) in &mapping.extra_vars {
        if let Some(value) = wrapper::as_toml(value) {
            draft.set(&["types", name, "extra_vars"], variable, value)?;
        }
    }
    Ok(())
}
