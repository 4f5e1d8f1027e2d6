//! The plan of a callback: what approving it will do. `planning` makes it from a server type.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::callback::Source;
use super::choices::GivenValue;
use super::connection::{Address, Connection, Logins};
use super::handover::Handover;
use super::host::InventoryRef;
use super::job::Backend;
use super::mac::Mac;
use super::provision::{ProvisionSpec, VariableName};
use super::puppet::Agent;
use super::stages::Stages;
use super::variables::{self, Variables};
use super::{Problem, Result, is_default};

/// An object on the controller. Names are unique only inside an organization.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    pub organization: Option<String>,
}

/// What a job runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    Template {
        template: Named,
        credentials: Vec<Named>,
    },
    Workflow {
        workflow: Named,
        /// Whether only the workflow's own status counts, because it recovers from failed nodes on purpose.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        allow_failed_nodes: bool,
    },
    Playbook {
        path: PathBuf,
        directory: PathBuf,
        /// Whether its plays for `localhost` run too.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        allow_localhost: bool,
    },
    Command {
        argv: Vec<String>,
        directory: PathBuf,
    },
    /// An empty list stands for the highstate.
    SaltStates {
        states: Vec<String>,
    },
    Puppet {
        agent: Box<Agent>,
        directory: PathBuf,
    },
}

impl Action {
    pub fn credential_names(&self) -> Vec<String> {
        match self {
            Self::Template { credentials, .. } => {
                credentials.iter().map(|credential| credential.name.clone()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether ansible-playbook runs it here, so that it takes a connection and groups.
    pub fn is_playbook(&self) -> bool {
        matches!(self, Self::Playbook { .. } | Self::Puppet { .. })
    }

    /// The gate at which a request for the machine may arrive while the job runs. The job waits until that is approved.
    pub fn waits_at(&self) -> Option<Source> {
        match self {
            Self::Puppet { .. } => Some(Source::Puppet),
            Self::Workflow { .. } => Some(Source::AwxApproval),
            _ => None,
        }
    }

    pub fn backend(&self) -> Backend {
        match self {
            Self::Template { .. } | Self::Workflow { .. } => Backend::Awx,
            Self::Playbook { .. } | Self::Command { .. } | Self::Puppet { .. } => Backend::Local,
            Self::SaltStates { .. } => Backend::Salt,
        }
    }
}

fn file_name(path: &Path) -> impl fmt::Display + '_ {
    path.file_name().unwrap_or(path.as_os_str()).display()
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template { template, credentials } if credentials.is_empty() => f.write_str(&template.name),
            Self::Template { template, .. } => write!(f, "{} [{}]", template.name, self.credential_names().join(", ")),
            Self::Workflow { workflow, .. } => write!(f, "workflow {}", workflow.name),
            Self::Playbook { path, .. } => write!(f, "playbook {}", file_name(path)),
            Self::SaltStates { states } if states.is_empty() => f.write_str("highstate"),
            Self::SaltStates { states } => write!(f, "state {}", states.join(", ")),
            Self::Puppet { agent, .. } => write!(f, "puppet {} [{}]", agent.server, agent.environment),
            // The arguments are left out, because people put secrets in them.
            Self::Command { argv, .. } => {
                let program = argv.first().map_or("", String::as_str);
                write!(f, "command {}", file_name(Path::new(program)))
            }
        }
    }
}

/// One stage of a plan, as far as it is the same for every machine of a type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub action: Action,
    /// Where the temporary host goes, if the backend needs one.
    pub inventory: Option<InventoryRef>,
    pub extra_vars: Variables,
    pub timeout: Duration,
    /// The controller that the names belong to.
    pub controller: Option<String>,
    #[serde(default, skip_serializing_if = "Connection::is_empty")]
    pub connection: Connection,
    /// References to the type's own secrets, which are read when a job starts.
    #[serde(default, skip_serializing_if = "Logins::is_empty")]
    pub logins: Logins<String>,
}

impl JobSpec {
    pub fn require_inventory(&self) -> Result<&InventoryRef> {
        self.inventory
            .as_ref()
            .ok_or_else(|| Problem::invalid(format!("{} has no inventory", self.action)))
    }
}

/// The stages of a type, with the machine that they run on. `stages.rs` moves it from one step to the next.
///
/// Keep the order of the fields: an approval names the plan that the operator saw by a hash of its JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub server_type: String,
    /// The stage that it is at.
    #[serde(rename = "recipe")]
    pub job_spec: JobSpec,
    /// The name of the temporary host, or of the minion.
    pub host_name: String,
    /// None for a machine that its backend reaches by name.
    pub address: Option<Address>,
    /// The key that was approved under that name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    pub mac: Option<Mac>,
    pub ssh_host_keys: Vec<String>,
    #[serde(rename = "order", default, skip_serializing_if = "Option::is_none")]
    pub provision_spec: Option<ProvisionSpec>,
    /// The only process that may run it, because only that process has the supplied secrets.
    #[serde(rename = "keeper", default, skip_serializing_if = "Option::is_none")]
    pub pinned_process: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stages: Stages,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handover: Option<Box<Handover>>,
    /// From `--var` on an approval or a relaunch. Every stage has them among its `extra_vars` too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub given_variables: BTreeMap<VariableName, GivenValue>,
    /// The machine proved its one key in `ssh_host_keys`, so no setting of the site may let another in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_proved_host_key: bool,
}

impl Plan {
    /// The backend that takes the current step.
    pub fn backend(&self) -> Backend {
        match self.due_handover() {
            Some(handover) => handover.inventory.backend,
            None => self.job_spec.action.backend(),
        }
    }

    pub fn proved_host_key(&self) -> Option<&str> {
        self.ssh_host_keys
            .first()
            .filter(|_| self.has_proved_host_key)
            .map(String::as_str)
    }

    pub fn require_address(&self) -> Result<&Address> {
        self.address
            .as_ref()
            .ok_or_else(|| Problem::refused("this request has no address to provision"))
    }

    /// The name by which a local job knows its machine.
    pub fn name_in_job(&self) -> &str {
        let chosen = self.provision_spec.as_ref().and_then(|spec| spec.name.as_deref());
        chosen.unwrap_or(&self.host_name)
    }

    /// Whether it needs keys or a password that `hostgate provision` supplied, and that only its process has.
    pub fn needs_supplied_secrets(&self) -> bool {
        let spec = self.provision_spec.as_ref();
        self.due_handover().is_none() && spec.is_some_and(|spec| !spec.supplied_secrets.is_empty())
    }

    /// Whether hostgate sets up the connection. Otherwise the playbook and Ansible's own settings do.
    pub fn has_connection(&self) -> bool {
        !self.job_spec.connection.is_empty() || !self.job_spec.logins.is_empty() || self.needs_supplied_secrets()
    }

    /// The part of `variables` that is data: no string in it, at any depth, may be evaluated as a template.
    pub fn data_variables(&self) -> Variables {
        let mut data = self.variables_from_earlier_steps();
        for name in self.operator_variable_names() {
            data.extend(self.job_spec.extra_vars.get(&name).cloned().map(|value| (name, value)));
        }
        data
    }

    /// The artifacts and the lasting name. A variable that was approved keeps its value, whatever a job publishes.
    fn variables_from_earlier_steps(&self) -> Variables {
        let mut found = self.stages.artifacts.clone();
        found.retain(|name, _| !self.job_spec.extra_vars.contains_key(name));

        let handover = self.handover.as_ref();
        if let Some(name) = handover.and_then(|handover| handover.name_with(&self.stages.artifacts).ok()) {
            found.insert(variables::LASTING_NAME.into(), name.into());
        }
        found
    }

    /// The names of the variables that an operator gave. A job that would ignore one must not be launched.
    pub fn operator_variable_names(&self) -> Vec<String> {
        let of_provision = self.provision_spec.iter().flat_map(|spec| spec.variables.keys());
        let names = of_provision.chain(self.given_variables.keys());
        names.map(ToString::to_string).collect()
    }

    /// The job's variables. Each comes from the config, an operator or an earlier stage, or was checked first: none is a
    /// caller's raw text.
    pub fn variables(&self) -> Variables {
        let mut all = self.job_spec.extra_vars.clone();
        all.extend(self.variables_from_earlier_steps());

        // A backend that reaches its machine by name has its own facts about it, which these could overwrite.
        let Some(address) = &self.address else { return all };
        let mac = self.mac.as_ref().map(Mac::to_string).unwrap_or_default();

        all.insert(variables::SERVER_TYPE.into(), self.server_type.clone().into());
        all.insert(variables::IP_ADDRESS.into(), address.to_string().into());
        all.insert(variables::MAC_ADDRESS.into(), mac.into());
        all
    }
}
