//! Reads server types from a site's wrapper playbook, provision.yml, for `hostgate types import`.
//!
//! The playbook has a variable `stypes` that maps each type to a template, and a task that launches that template.

mod jinja;
mod launch;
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
    /// The keys are read as strings, so that YAML does not turn a type called `8.10` or `no` into 8.1 or false.
    stypes: Option<BTreeMap<String, Entry>>,
}

/// A play, of which only `vars.stypes` is read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TypesOfPlay {
    vars: Option<TypeVariables>,
}

pub struct Wrapper {
    pub mappings: Vec<Mapping>,
    /// One for each thing in the file that the mappings do not carry over.
    pub warnings: Vec<String>,
}

/// The file's plays, parsed in two ways. A variables file counts as one play that has only `vars`.
#[derive(Default)]
struct Plays {
    types: Vec<TypesOfPlay>,
    whole: Vec<Variables>,
}

impl Plays {
    fn parse(text: &str) -> Result<Self> {
        // The first line of content tells a playbook from a variables file, so that an error is about the right one.
        let mut lines = text.lines().map(|line| line.trim_start_matches("---").trim());
        let Some(first) = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '%'])) else {
            return Ok(Self::default());
        };

        if first.starts_with(['-', '[']) {
            return Ok(Self {
                types: parse_yaml(text)?,
                whole: parse_yaml(text)?,
            });
        }

        let types = TypesOfPlay {
            vars: Some(parse_yaml(text)?),
        };
        let play = Variables::from_iter([("vars".into(), parse_yaml(text)?)]);
        Ok(Self {
            types: vec![types],
            whole: vec![play],
        })
    }

    /// Each type's name with its entry in `stypes`.
    fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.types
            .iter()
            .filter_map(|play| play.vars.as_ref()?.stypes.as_ref())
            .flatten()
    }

    /// The `vars` of all plays.
    fn variables(&self) -> Variables {
        self.whole
            .iter()
            .filter_map(|play| play.get("vars")?.as_object().cloned())
            .flatten()
            .collect()
    }
}

fn parse_yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    // A snippet of the file in the error could show a password.
    let options = serde_saphyr::options! { with_snippet: false };

    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let message = format!(
            "{error}; it must be a playbook or variables file in which stypes maps types to a Template{}",
            pasted::hint(text)
        );
        Problem::invalid(message).caused_by(error)
    })
}

/// Reads the playbook, or a variables file that holds `stypes`.
pub fn read(text: &str) -> Result<Wrapper> {
    let plays = Plays::parse(text)?;
    let variables = plays.variables();

    let mut tasks = Tasks::default();
    for play in &plays.whole {
        tasks.read_play(play);
    }
    let mut warnings = std::mem::take(&mut tasks.warnings);
    if tasks.launches.is_empty() {
        warnings.push("it has no job_launch or workflow_launch task, so whatever that task sets is left out".into());
    }

    let mut mappings = Vec::new();
    for (name, entry) in plays.entries() {
        let mapping = mapping::build(name, entry, &variables, &tasks, &mut warnings)
            .map_err(|problem| problem.about(format!("type {}", quoted(name))))?;
        check_name_is_new(name, &mappings)?;
        mappings.push(mapping);
    }
    if mappings.is_empty() {
        return Err(Problem::invalid(format!(
            "it has no stypes under a play's vars; import the file that sets that variable{}",
            pasted::hint(text)
        )));
    }

    // A warning about a task comes up once for each type, and is wanted only once.
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    Ok(Wrapper { mappings, warnings })
}

fn check_name_is_new(name: &str, earlier: &[Mapping]) -> Result<()> {
    let lowercase = name.trim().to_lowercase();
    let Some(same) = earlier.iter().find(|mapping| mapping.name.to_lowercase() == lowercase) else {
        return Ok(());
    };

    Err(Problem::invalid(format!(
        "{} and {} name the same type, because letter case is ignored; keep one",
        quoted(&same.name),
        quoted(name)
    )))
}
