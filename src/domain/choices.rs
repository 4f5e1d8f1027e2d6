//! What an operator chooses for one machine when approving or relaunching it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::handover::GroupChanges;
use super::plan::Plan;
use super::provision::{HostName, VariableName};
use super::variables::{self, Assignment};
use super::{Problem, Result};

const MAX_VARIABLES: usize = 100;
const MAX_VALUE_BYTES: usize = 16 * 1024;
const MAX_GROUPS: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Choices {
    /// The lasting name, in place of the one from the type's pattern.
    pub name: Option<HostName>,
    pub groups: GroupChanges,
    /// Whether a lasting host that has the name already is taken over.
    pub adopt: bool,
    /// As they were typed.
    pub variables: BTreeMap<VariableName, String>,
    /// For a relaunch: whether the stages that are done run again too.
    pub from_start: bool,
}

impl Choices {
    pub fn is_about_handover(&self) -> bool {
        self.name.is_some() || self.adopt || self.groups.all().next().is_some()
    }

    pub fn check_limits(&self) -> Result<()> {
        let has_long_value = self.variables.values().any(|value| value.len() > MAX_VALUE_BYTES);
        if self.variables.len() > MAX_VARIABLES || has_long_value {
            return Err(Problem::invalid(format!(
                "a machine can be given at most {MAX_VARIABLES} variables of {MAX_VALUE_BYTES} bytes each; \
                 put the rest in its type"
            )));
        }
        if self.groups.all().count() > MAX_GROUPS {
            return Err(Problem::invalid(format!(
                "a machine can be given at most {MAX_GROUPS} groups; put the rest in its type"
            )));
        }
        Ok(())
    }
}

/// Checks the names. Of two assignments to one name, the later one counts.
pub fn variables_from(assignments: Vec<Assignment>) -> Result<BTreeMap<VariableName, String>> {
    let checked = |Assignment { name, value }| Ok((name.parse()?, value));
    assignments.into_iter().map(checked).collect()
}

/// One variable of a job, as people are shown it. A value that looks like a secret is hidden.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobVariable {
    pub name: String,
    pub value: Value,
    pub source: VariableSource,
    /// The operator who gave it with an approval or a relaunch.
    pub by: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VariableSource {
    Operator,
    Provision,
    Artifact,
    Type,
    Hostgate,
}

impl fmt::Display for JobVariable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, variables::shown(&self.value))?;

        match self.source {
            VariableSource::Operator => write!(f, " (by {})", self.by.as_deref().unwrap_or("an operator")),
            VariableSource::Provision => f.write_str(" (from `provision`)"),
            VariableSource::Artifact => f.write_str(" (from an earlier stage)"),
            VariableSource::Type => f.write_str(" (from its type)"),
            VariableSource::Hostgate => Ok(()),
        }
    }
}

impl Plan {
    /// The variables of the current stage's job, each with where it came from. An operator's come first.
    pub fn job_variables(&self) -> Vec<JobVariable> {
        let describe = |(name, value): (String, Value)| {
            let given = self.given_variables.iter().find(|(given, _)| ***given == name);
            JobVariable {
                source: given.map_or_else(|| self.source_of(&name), |_| VariableSource::Operator),
                by: given.map(|(_, given)| given.by.clone()),
                name,
                value,
            }
        };

        let mut all = Vec::from_iter(variables::redacted(self.variables()).into_iter().map(describe));
        all.sort_by_key(|variable| variable.source);
        all
    }

    fn source_of(&self, name: &str) -> VariableSource {
        let mut of_provision = self.provision_spec.iter().flat_map(|spec| spec.variables.keys());

        if of_provision.any(|given| **given == *name) {
            VariableSource::Provision
        } else if self.job_spec.extra_vars.contains_key(name) {
            VariableSource::Type
        } else if self.stages.artifacts.contains_key(name) {
            VariableSource::Artifact
        } else {
            VariableSource::Hostgate
        }
    }
}

/// The value of a variable that an operator gave to one machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GivenValue {
    pub value: Value,
    pub by: String,
}
