//! `types`: the mappings from server types to what provisions them.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde::Serialize;

use super::lists::Filtered;
use super::session::Session;
use super::{Exit, print};
use crate::config::Config;
use crate::config::edit::Draft;
use crate::config::wrapper::{self, Mapping, Wrapper};
use crate::domain::plan::Action;
use crate::domain::{Problem, Result};
use crate::files;
use crate::protocol::{ListTypes, TypeRow};

/// List the server types, each with the health of its mapping
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate types\n  hostgate types import provision.yml")]
pub struct Types {
    #[command(flatten)]
    filtered: Filtered,
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(Subcommand)]
enum Change {
    Import(Import),
}

/// Add the `stypes` of a wrapper playbook to the config
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate types import provision.yml")]
struct Import {
    /// The playbook, or a variables file that sets stypes
    file: PathBuf,
    /// Give types that exist the playbook's template, credentials, inventory and variables
    #[arg(long)]
    replace: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Added,
    Unchanged,
    Replaced,
    Kept,
}

#[derive(Serialize)]
struct Imported {
    name: String,
    action: Outcome,
    template: String,
    credentials: Vec<String>,
    reason: String,
}

fn write(draft: &mut Draft, config: &Config, name: &str, mapping: &Mapping) -> Result<()> {
    let table = ["types", name];
    // A type that changes its kind loses the keys that only the other kind takes.
    let (key, unsuited) = if mapping.is_workflow {
        ("workflow", ["template", "credentials"])
    } else {
        ("template", ["workflow", "allow_failed_nodes"])
    };
    draft.set(&table, key, &mapping.template)?;
    unsuited.into_iter().for_each(|key| draft.remove_nested(&table, key));

    let old = config.types.find(name).map(|old| &old.job_spec);
    if !mapping.is_workflow && (old.is_some() || !mapping.credentials.is_empty()) {
        draft.set(&table, "credentials", toml_edit::Value::from_iter(&mapping.credentials))?;
    }
    let implied = old
        .and_then(|old| Some(&old.inventory.as_ref()?.name))
        .or(config.awx.as_ref().map(|awx| &awx.inventory));
    let inventory = mapping.inventory.as_ref().filter(|name| Some(*name) != implied);
    for (key, value) in [
        ("inventory", inventory),
        ("organization", mapping.organization.as_ref()),
    ] {
        value.map_or(Ok(()), |value| draft.set(&table, key, value))?;
    }

    for (variable, value) in &mapping.extra_vars {
        let variables = ["types", name, "extra_vars"];
        wrapper::as_toml(value).map_or(Ok(()), |value| draft.set(&variables, variable, value))?;
    }
    Ok(())
}

impl Import {
    fn judge(&self, config: &Config, mapping: &Mapping) -> (Outcome, String) {
        let Some(old) = config.types.find(&mapping.name) else {
            return (Outcome::Added, String::new());
        };
        let (Action::Template { template, .. } | Action::Workflow { workflow: template, .. }) = &old.job_spec.action
        else {
            return (
                Outcome::Kept,
                format!("{} exists and runs no job template; remove it to import this", old.name),
            );
        };
        let is_same = template.name == mapping.template
            && matches!(old.job_spec.action, Action::Workflow { .. }) == mapping.is_workflow
            && old.job_spec.action.credential_names() == mapping.credentials
            && mapping
                .extra_vars
                .iter()
                .all(|(name, value)| old.job_spec.extra_vars.get(name) == Some(value))
            && mapping
                .inventory
                .as_ref()
                .is_none_or(|name| old.job_spec.inventory.as_ref().is_some_and(|used| used.name == *name))
            && (mapping.organization.is_none() || mapping.organization == template.organization);
        if is_same {
            (Outcome::Unchanged, String::new())
        } else if old.name.to_lowercase() != mapping.name.to_lowercase() {
            (
                Outcome::Kept,
                format!("it is an alias of {}; remove the alias to import this", old.name),
            )
        } else if self.replace {
            (Outcome::Replaced, format!("it ran {}", template.name))
        } else {
            (
                Outcome::Kept,
                format!("{} exists and differs; --replace overwrites it", old.name),
            )
        }
    }

    async fn run(self, session: &Session) -> Result<Exit> {
        session.options.require_writable()?;
        if session.is_remote() {
            return Err(Problem::refused(
                "the types are in the server's config; run this on the server",
            ));
        }
        let path = self.file.display();
        let Wrapper { mappings, warnings } =
            wrapper::read(&files::read(&self.file)?).map_err(|problem| problem.about(&path))?;
        let mut draft = Draft::open(&session.home)?;
        let config = draft.check()?;
        if config.awx.is_none() {
            return Err(Problem::invalid(
                "these types run on a controller; run `hostgate login URL` first",
            ));
        }
        warnings
            .iter()
            .for_each(|warning| print::complain(&format!("{path}: {warning}")));

        let mut rows = Vec::new();
        for mapping in mappings {
            let (action, reason) = self.judge(&config, &mapping);
            if matches!(action, Outcome::Added | Outcome::Replaced) {
                write(&mut draft, &config, config.types.canonical(&mapping.name), &mapping)?;
            }
            let Mapping {
                name,
                template,
                credentials,
                ..
            } = mapping;
            rows.push(Imported {
                name,
                action,
                template,
                credentials,
                reason,
            });
        }
        if rows
            .iter()
            .any(|row| matches!(row.action, Outcome::Added | Outcome::Replaced))
        {
            draft.save().map_err(|problem| problem.about("nothing was imported"))?;
            session.sync_config().await;
        }
        print::list(
            &session.options,
            &rows,
            "",
            ["TYPE", "ACTION", "TEMPLATE", "CREDENTIALS", "NOTE"],
            |row| {
                let credentials = row.credentials.join(", ");
                [
                    row.name.clone(),
                    row.action.to_string(),
                    row.template.clone(),
                    credentials,
                    row.reason.clone(),
                ]
            },
        )?;
        Ok(Exit::success_if(rows.iter().all(|row| row.action != Outcome::Kept)))
    }
}

impl Types {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        if let Some(Change::Import(import)) = self.change {
            return import.run(session).await;
        }
        let rows = self
            .filtered
            .keep(print::patiently(session, "checking", ListTypes { fresh: true }).await?);
        let if_empty = match session.is_remote() {
            true => "no types yet; add a [types.NAME] table to the server's config".into(),
            false => format!(
                "no types yet; add a [types.NAME] table to {}",
                session.home.config_file().display()
            ),
        };
        print::list(
            &session.options,
            &rows,
            &self.filtered.or_else::<TypeRow>(&if_empty),
            ["TYPE", "HEALTH", "BACKEND", "RUNS", "NOTE"],
            |row| {
                [
                    row.name.clone(),
                    row.health.to_string(),
                    row.backend.to_string(),
                    row.action.clone(),
                    row.note(),
                ]
            },
        )?;
        Ok(Exit::Success)
    }
}
