//! Builds a type's stages from its own keys and from its `then` list.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::job_spec::job_spec;
use super::puppet::AgentTable;
use super::salt::States;
use super::type_table::{ConnectionTable, TypeTable};
use super::{Config, Mistake, values};
use crate::domain::plan::JobSpec;
use crate::domain::variables::Variables;

const MAX_STAGES: usize = 20;

/// An entry of `then`. Its keys mean what they mean in a type's own table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StageTable {
    template: Option<String>,
    workflow: Option<String>,
    allow_failed_nodes: bool,
    playbook: Option<PathBuf>,
    allow_localhost: bool,
    command: Option<Vec<String>>,
    state: Option<States>,
    pub puppet: Option<AgentTable>,
    credentials: Vec<String>,
    organization: Option<String>,
    inventory: Option<String>,
    extra_vars: Variables,
    #[serde(deserialize_with = "values::some_duration")]
    timeout: Option<Duration>,
    pub connection: Option<ConnectionTable>,
}

impl StageTable {
    fn runs_playbook(&self) -> bool {
        self.playbook.is_some() || self.puppet.is_some()
    }

    /// The stage as a type's table, with those of its type's settings that it can use and does not set itself.
    fn as_type_table(&self, of_type: &TypeTable) -> TypeTable {
        let stage = self.clone();
        let runs_on_awx = stage.template.is_some() || stage.workflow.is_some();
        let for_awx = |setting: &Option<String>| setting.clone().filter(|_| runs_on_awx);
        let type_connection = self.runs_playbook().then(|| of_type.connection.clone());

        let mut extra_vars = of_type.extra_vars.clone();
        extra_vars.extend(stage.extra_vars);

        TypeTable {
            template: stage.template,
            workflow: stage.workflow,
            allow_failed_nodes: stage.allow_failed_nodes,
            playbook: stage.playbook,
            allow_localhost: stage.allow_localhost,
            command: stage.command,
            state: stage.state,
            puppet: stage.puppet,
            credentials: stage.credentials,
            organization: stage.organization.or(for_awx(&of_type.organization)),
            inventory: stage.inventory.or(for_awx(&of_type.inventory)),
            extra_vars,
            timeout: stage.timeout.or(of_type.timeout),
            connection: stage.connection.or(type_connection).unwrap_or_default(),
            ..TypeTable::default()
        }
    }
}

pub(super) fn first_stage(name: &str, table: &TypeTable, config: &Config) -> Result<JobSpec, Mistake> {
    let runs_playbook = table.playbook.is_some() || table.puppet.is_some();
    if runs_playbook || !table.then.iter().any(StageTable::runs_playbook) {
        return job_spec(name, table, config);
    }

    // The type's connection is for its later stages alone.
    let without_connection = TypeTable {
        connection: ConnectionTable::default(),
        ..table.clone()
    };
    job_spec(name, &without_connection, config)
}

pub(super) fn later_stages(name: &str, table: &TypeTable, config: &Config) -> Result<Vec<JobSpec>, Mistake> {
    let mistake = |message: String| Mistake::at(&["types", name, "then"], message);
    if table.then.len() >= MAX_STAGES {
        return Err(mistake(format!("a type can have at most {MAX_STAGES} stages")));
    }

    let mut stages = Vec::new();
    for (stage, number) in table.then.iter().zip(2..) {
        if stage.state.is_some() != table.state.is_some() {
            return Err(mistake(format!(
                "stage {number}: Salt reaches a machine by its minion id and every other backend by its address, \
                 so either all stages are a `state` or none is"
            )));
        }

        let built = job_spec(name, &stage.as_type_table(table), config);
        stages.push(built.map_err(|inner| mistake(format!("stage {number}: {}", inner.message)))?);
    }
    Ok(stages)
}
