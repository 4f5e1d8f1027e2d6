//! What approving a callback will do, resolved from its server type.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::callback::Source;
use super::connection::{Address, Connection, Logins};
use super::host::InventoryRef;
use super::job::Backend;
use super::mac::Mac;
use super::provision::ProvisionSpec;
use super::puppet::Agent;
use super::variables::{self, Variables};
use super::{Problem, Result};

/// An object on the controller. Names are unique only inside an organization.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    pub organization: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    Template {
        template: Named,
        credentials: Vec<Named>,
    },
    Workflow {
        workflow: Named,
        /// The workflow recovers on purpose, so its own status decides.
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
    /// With no states, the highstate.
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

    /// The gate to which the job has its machine send a request, and then waits.
    pub fn waits_at(&self) -> Option<Source> {
        matches!(self, Self::Puppet { .. }).then_some(Source::Puppet)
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
            // Arguments are left out: they are where people put secrets.
            Self::Command { argv, .. } => write!(f, "command {}", file_name(Path::new(argv.first().map_or("", |p| p)))),
        }
    }
}

/// The part of a plan that is the same for every machine of a type.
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

impl fmt::Display for JobSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&steps(self.inventory.as_ref(), &self.action))
    }
}

/// What a recipe does, in order. With no inventory there is no temporary host.
pub fn steps(inventory: Option<impl fmt::Display>, action: impl fmt::Display) -> String {
    inventory.map_or_else(
        || action.to_string(),
        |inventory| format!("add to {inventory} → {action} → remove"),
    )
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub server_type: String,
    #[serde(rename = "recipe")]
    pub job_spec: JobSpec,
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
    /// The only process that may run it.
    #[serde(rename = "keeper", default, skip_serializing_if = "Option::is_none")]
    pub pinned_process: Option<String>,
}

impl Plan {
    pub fn backend(&self) -> Backend {
        self.job_spec.action.backend()
    }

    pub fn require_address(&self) -> Result<&Address> {
        self.address
            .as_ref()
            .ok_or_else(|| Problem::refused("this request has no address to provision"))
    }

    /// What a local job calls its machine.
    pub fn name_in_job(&self) -> &str {
        self.provision_spec
            .as_ref()
            .and_then(|provision_spec| provision_spec.name.as_deref())
            .unwrap_or(&self.host_name)
    }

    pub fn needs_brought_keys(&self) -> bool {
        self.provision_spec
            .as_ref()
            .is_some_and(|provision_spec| !provision_spec.supplied_secrets.is_empty())
    }

    /// Whether hostgate sets up the connection. Otherwise the playbook and Ansible's own settings do.
    pub fn has_connection(&self) -> bool {
        !self.job_spec.connection.is_empty() || !self.job_spec.logins.is_empty() || self.needs_brought_keys()
    }

    /// The job's variables. Each comes from the config or an operator, or was parsed and printed again: none is a
    /// caller's text.
    pub fn variables(&self) -> Variables {
        let mut all = self.job_spec.extra_vars.clone();
        // A backend that reaches its machine by name knows it already, and ours could overwrite what it knows.
        let Some(address) = &self.address else { return all };
        all.insert(variables::SERVER_TYPE.into(), self.server_type.clone().into());
        all.insert(variables::IP_ADDRESS.into(), address.to_string().into());
        all.insert(
            variables::MAC_ADDRESS.into(),
            self.mac.as_ref().map(Mac::to_string).unwrap_or_default().into(),
        );
        all
    }
}
