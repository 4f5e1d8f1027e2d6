//! One server type, and the plan that it gives for a callback.

use ipnet::IpNet;

use super::connection::merge_connection_vars;
use super::provision;
use crate::domain::callback::{Callback, Source};
use crate::domain::connection::{Address, Logins};
use crate::domain::plan::{JobSpec, Plan};
use crate::domain::provision::{Group, VariableName};
use crate::domain::{Problem, Result};

/// A `[types.NAME]` table of the config, checked and with its defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct ServerType {
    pub name: String,
    pub aliases: Vec<String>,
    /// The networks whose calls are approved without an operator.
    pub auto_approve: Vec<IpNet>,
    pub job_spec: JobSpec,
    /// The variables that a `provision` request from over the network may set.
    pub allow_vars: Vec<VariableName>,
    /// The groups that a `provision` request from over the network may join.
    pub allow_groups: Vec<Group>,
    /// Globs for names at its gate. A request whose name matches gets this type, unless an operator chooses another.
    pub patterns: Vec<String>,
}

impl ServerType {
    /// Its name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }

    /// The gate whose machines this type is for. A type for machines that call the listener has none.
    pub fn gate(&self) -> Option<Source> {
        self.job_spec.action.backend().gate()
    }

    /// What approving `callback` as this type will do.
    pub fn plan_for(&self, callback: &Callback) -> Result<Plan> {
        self.check_source(callback.source)?;

        let mut plan = Plan {
            server_type: self.name.clone(),
            job_spec: self.job_spec.clone(),
            host_name: callback.host_name.clone(),
            address: target_address(callback),
            fingerprint: callback.claims.fingerprint.clone(),
            mac: callback.claims.mac.clone(),
            ssh_host_keys: callback.claims.ssh_host_keys.clone(),
            provision_spec: None,
            pinned_process: None,
        };
        if self.gate().is_none() {
            plan.require_address()?;
        }

        if let Some(spec) = &callback.provision_spec {
            provision::apply(self, spec, &mut plan)?;
        }

        // A host key from the config or an operator replaces the keys that the machine claimed.
        if let Some(key) = &plan.job_spec.connection.host_key {
            plan.ssh_host_keys = vec![key.to_string()];
        }

        if plan.has_connection() {
            merge_connection_vars(&mut plan.job_spec, supplied_secrets(callback))?;
        }
        Ok(plan)
    }

    /// Refuses a callback that came in by another way than this type's machines do.
    fn check_source(&self, source: Source) -> Result<()> {
        if self.gate() == source.gate() {
            return Ok(());
        }

        let name = &self.name;
        let message = match self.gate() {
            Some(gate) => format!("{name} runs only on machines that come in by {gate}; choose another type"),
            None => format!("{name} cannot run for a {source} request; leave the type out"),
        };
        Err(Problem::refused(message))
    }
}

/// The address that the job connects to.
fn target_address(callback: &Callback) -> Option<Address> {
    match &callback.provision_spec {
        Some(spec) => Some(spec.host.clone()),
        None => callback.address().map(Address::from),
    }
}

fn supplied_secrets(callback: &Callback) -> Logins<bool> {
    match &callback.provision_spec {
        Some(spec) => spec.supplied_secrets.clone(),
        None => Logins::default(),
    }
}
