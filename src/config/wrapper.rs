//! The mappings in a site's wrapper playbook, provision.yml: its `stypes` variable, and the inventory that it uses.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::pasted;
use crate::domain::text::{nearest, quoted};
use crate::domain::{Problem, Result};

const KEYS: [&str; 4] = ["Template", "Credentials", "Inventory", "Organization"];

#[derive(Debug, Default, PartialEq)]
pub struct Mapping {
    pub name: String,
    pub template: String,
    pub credentials: Vec<String>,
    pub inventory: Option<String>,
    pub organization: Option<String>,
    /// Keys that the site added, which mean nothing here.
    pub ignored: Vec<String>,
}

/// A string key keeps its text, so that a type called `8.10` or `no` stays that.
type Table = BTreeMap<String, BTreeMap<String, Value>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variables {
    stypes: Option<Table>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Play {
    vars: Option<Variables>,
    tasks: Value,
}

fn is_jinja(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// The inventory that a `job_launch` task names, at any depth of blocks.
fn launch_inventory(tasks: &Value) -> Option<&str> {
    let of_task = |(key, value): (&String, _)| match value {
        arguments if key.ends_with("job_launch") => Value::get(arguments, "inventory")?.as_str(),
        block => launch_inventory(block),
    };
    tasks.as_array()?.iter().filter_map(Value::as_object).flatten().find_map(of_task)
}

fn name_in(key: &str, value: &Value) -> Result<String> {
    match value.as_str().map(str::trim) {
        Some(text) if is_jinja(text) => {
            Err(Problem::invalid(format!("{key} {} is Jinja, which is not evaluated; write the name", quoted(text))))
        }
        Some(text) if !text.is_empty() => Ok(text.to_owned()),
        _ => Err(Problem::invalid(format!(
            "{key} must be a name, not {}; write it in quotes",
            quoted(&value.to_string())
        ))),
    }
}

fn mapping(name: &str, entry: &BTreeMap<String, Value>, inventory: Option<&str>) -> Result<Mapping> {
    let mut found = Mapping { name: name.trim().into(), inventory: inventory.map(Into::into), ..Mapping::default() };
    for (key, value) in entry.iter().filter(|(_, value)| !value.is_null()) {
        match (key.to_lowercase().as_str(), value) {
            ("template", _) => found.template = name_in(key, value)?,
            ("credentials" | "credential", Value::Array(items)) => {
                found.credentials = items.iter().map(|item| name_in(key, item)).collect::<Result<_>>()?;
            }
            // Ansible splits a string at its commas where it wants a list.
            ("credentials" | "credential", _) => {
                found.credentials = name_in(key, value)?.split(',').map(|item| item.trim().to_owned()).collect();
            }
            ("inventory", _) => found.inventory = Some(name_in(key, value)?),
            ("organization", _) => found.organization = Some(name_in(key, value)?),
            _ => found.ignored.push(key.clone()),
        }
    }
    if found.template.is_empty() {
        let slip = found.ignored.iter().find(|key| nearest(key, KEYS) == Some(KEYS[0]));
        let hint = slip.map_or("name its job template".into(), |key| format!("is {} meant to be it?", quoted(key)));
        return Err(Problem::invalid(format!("it has no Template; {hint}")));
    }
    Ok(found)
}

fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    // A snippet of the file could show a password.
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        Problem::invalid(format!(
            "{error}; it must be a playbook or variables file in which stypes maps types to a Template{}",
            pasted::hint(text)
        ))
    })
}

/// Reads the playbook, or a variables file that holds `stypes`.
pub fn mappings(text: &str) -> Result<Vec<Mapping>> {
    // The first line of content tells the two apart, so that a fault is reported for the shape that was meant.
    let mut content = text.lines().map(|line| line.trim_start_matches("---").trim());
    let first = content.find(|line| !line.is_empty() && !line.starts_with(['#', '%']));
    let plays: Vec<Play> = match first {
        Some(line) if line.starts_with(['-', '[']) => yaml(text)?,
        Some(_) => vec![Play { vars: Some(yaml(text)?), tasks: Value::Null }],
        None => Vec::new(),
    };
    let mut found = Vec::<Mapping>::new();
    for play in &plays {
        let inventory = launch_inventory(&play.tasks).filter(|name| !is_jinja(name));
        for (name, entry) in play.vars.iter().flat_map(|vars| &vars.stypes).flatten() {
            let new =
                mapping(name, entry, inventory).map_err(|problem| problem.about(format!("type {}", quoted(name))))?;
            if let Some(twin) = found.iter().find(|known| known.name.to_lowercase() == new.name.to_lowercase()) {
                let (first, second) = (quoted(&twin.name), quoted(name));
                return Err(Problem::invalid(format!(
                    "{first} and {second} are one type, as case is ignored; keep one"
                )));
            }
            found.push(new);
        }
    }
    if found.is_empty() {
        return Err(Problem::invalid(format!(
            "it has no stypes under a play's vars; import the file that sets that variable{}",
            pasted::hint(text)
        )));
    }
    Ok(found)
}
