//! The mappings in a site's wrapper playbook, provision.yml: its `stypes` variable, and how its tasks use that.

mod jinja;
mod mapping;
mod tasks;

use std::collections::{BTreeMap, HashSet};

pub use mapping::{Mapping, as_toml};
use serde::Deserialize;
use serde_json::Value;
use tasks::Tasks;

use super::pasted;
use crate::domain::text::quoted;
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result};

/// What `stypes` holds for one type.
type Entry = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct TypeVariables {
    /// A string key keeps its text, so that a type called `8.10` or `no` stays that.
    stypes: Option<BTreeMap<String, Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TypesOfPlay {
    vars: Option<TypeVariables>,
}

pub struct Wrapper {
    pub mappings: Vec<Mapping>,
    /// One for each thing in the file that the mappings lack.
    pub warnings: Vec<String>,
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
pub fn read(text: &str) -> Result<Wrapper> {
    // The first line of content tells the two apart, so that a fault is reported for the shape that was meant.
    let mut content = text.lines().map(|line| line.trim_start_matches("---").trim());
    let first = content.find(|line| !line.is_empty() && !line.starts_with(['#', '%']));
    let (types, plays): (Vec<TypesOfPlay>, Vec<Variables>) = match first {
        Some(line) if line.starts_with(['-', '[']) => (yaml(text)?, yaml(text)?),
        Some(_) => (
            vec![TypesOfPlay {
                vars: Some(yaml(text)?),
            }],
            vec![Variables::from_iter([("vars".into(), yaml(text)?)])],
        ),
        None => Default::default(),
    };

    let mut tasks = Tasks::default();
    plays.iter().for_each(|play| tasks.read_play(play));
    let mut warnings = std::mem::take(&mut tasks.warnings);
    if tasks.launches.is_empty() {
        warnings.push("it has no job_launch or workflow_launch task, so whatever that task sets is left out".into());
    }

    let variables = plays
        .iter()
        .filter_map(|play| play.get("vars")?.as_object().cloned())
        .flatten()
        .collect();
    let mut mappings = Vec::<Mapping>::new();
    for (name, entry) in types
        .iter()
        .flat_map(|play| &play.vars)
        .flat_map(|vars| &vars.stypes)
        .flatten()
    {
        let new = mapping::build(name, entry, &variables, &tasks, &mut warnings);
        let new = new.map_err(|problem| problem.about(format!("type {}", quoted(name))))?;
        if let Some(twin) = mappings
            .iter()
            .find(|known| known.name.to_lowercase() == new.name.to_lowercase())
        {
            let (first, second) = (quoted(&twin.name), quoted(name));
            return Err(Problem::invalid(format!(
                "{first} and {second} are one type, as case is ignored; keep one"
            )));
        }
        mappings.push(new);
    }
    if mappings.is_empty() {
        return Err(Problem::invalid(format!(
            "it has no stypes under a play's vars; import the file that sets that variable{}",
            pasted::hint(text)
        )));
    }

    // A task's warnings come up again for each type.
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    Ok(Wrapper { mappings, warnings })
}
