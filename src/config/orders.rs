//! What a type accepts of an operator's order, and how the order changes its plan.

use std::str::FromStr;

use serde_json::Value;

use super::types::ServerType;
use crate::domain::connection::{Connection, Logins};
use crate::domain::job::Backend;
use crate::domain::plan::{Action, JobSpec, Plan};
use crate::domain::provision::ProvisionSpec;
use crate::domain::text::quoted;
use crate::domain::variables::{self, Variables};
use crate::domain::{Problem, ProblemKind, Result};

/// Ansible's variables for the protocol, the user and the port. Of two spellings it prefers the first.
const SPELLINGS: [(&str, &[&str]); 3] = [
    ("--connection", &["ansible_connection"]),
    ("--user", &["ansible_ssh_user", "ansible_user"]),
    ("--port", &["ansible_ssh_port", "ansible_port"]),
];

fn holds_jinja(value: &Value) -> bool {
    let is_template = |text: &str| ["{{", "{%", "{#"].iter().any(|start| text.contains(start));
    match value {
        Value::String(text) => is_template(text),
        Value::Array(items) => items.iter().any(holds_jinja),
        Value::Object(map) => map.iter().any(|(key, inner)| is_template(key) || holds_jinja(inner)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

impl ServerType {
    fn check_order(&self, provision_spec: &ProvisionSpec) -> Result<()> {
        let (name, action) = (&self.name, &self.job_spec.action);
        let on_awx = action.backend() == Backend::Awx;
        let why = if on_awx && provision_spec.has_connection() {
            format!(
                "{name} runs on AWX, which gets no keys, passwords or connection settings from here; \
                 store them in an AWX credential, and name it in the type's `credentials`"
            )
        } else if !action.is_playbook() && (provision_spec.has_connection() || !provision_spec.groups.is_empty()) {
            format!("groups and connection settings are for `playbook` types, and {name} is not one; leave them out")
        } else if let Some((variable, _)) = provision_spec
            .variables
            .iter()
            .find(|(_, value)| on_awx && holds_jinja(value))
        {
            format!("{variable} holds Jinja's braces, which AWX may be set to evaluate; leave them out")
        } else if let Some(group) = provision_spec
            .groups
            .iter()
            .find(|group| provision_spec.name.as_deref() == Some(group))
        {
            format!("{group} names both the host and a group; rename one")
        } else {
            return Ok(());
        };
        Err(Problem::invalid(why))
    }

    /// Variables, groups, users and bastions decide what runs here, and where this machine's own keys are used.
    fn check_remote_order(&self, provision_spec: &ProvisionSpec) -> Result<()> {
        let (name, own, given) = (&self.name, &self.job_spec.connection, &provision_spec.connection);
        let harmless = Connection {
            port: given.port.filter(|_| own.port.is_none()),
            host_key: given.host_key.clone().filter(|_| own.host_key.is_none()),
            timeout: given.timeout,
            ..Connection::default()
        };
        let why = if let Some(variable) = provision_spec
            .variables
            .keys()
            .find(|given| !self.allow_vars.contains(given))
        {
            format!("{name} does not allow the variable {variable}; add it to the type's `allow_vars` on the server")
        } else if let Some(group) = provision_spec
            .groups
            .iter()
            .find(|given| !self.allow_groups.contains(given))
        {
            format!("{name} does not allow the group {group}; add it to the type's `allow_groups` on the server")
        } else if *given != harmless {
            format!(
                "a server takes only a timeout, and a port or host key where its type sets none; \
                 put the rest in [types.{name}.connection] there"
            )
        } else {
            return Ok(());
        };
        Err(Problem::new(ProblemKind::Forbidden, why))
    }

    pub(super) fn apply_order(&self, provision_spec: &ProvisionSpec, plan: &mut Plan) -> Result<()> {
        self.check_order(provision_spec)?;
        if provision_spec.remote {
            self.check_remote_order(provision_spec)?;
        }
        let job_spec = &mut plan.job_spec;
        job_spec.connection = provision_spec.connection.clone().over(job_spec.connection.clone());
        let Connection {
            protocol, user, port, ..
        } = &job_spec.connection;
        let settings = [protocol.is_some(), user.is_some(), port.is_some()];
        for ((flag, names), _) in SPELLINGS.iter().zip(settings).filter(|(_, is_set)| *is_set) {
            if let Some(name) = provision_spec.variables.keys().find(|name| names.contains(&&***name)) {
                return Err(Problem::invalid(format!(
                    "the connection already sets what {name} would; use {flag}"
                )));
            }
        }
        job_spec.logins = job_spec.logins.clone().without(&provision_spec.supplied_secrets);
        job_spec.extra_vars.extend(
            provision_spec
                .variables
                .iter()
                .map(|(name, value)| (name.to_string(), value.clone())),
        );
        if let Action::Puppet { agent, .. } = &mut job_spec.action {
            agent.adopt(&job_spec.extra_vars)?;
        }
        plan.provision_spec = Some(provision_spec.clone());
        Ok(())
    }
}

/// Moves into the connection the extra variables that say the same. They outrank a host's own, so Ansible would
/// otherwise log in elsewhere than hostgate has checked.
pub(super) fn settle_connection(job_spec: &mut JobSpec, supplied_secrets: Logins<bool>) -> Result<()> {
    fn take<T: FromStr>(extra_vars: &mut Variables, names: &[&str], setting: &mut Option<T>) -> Result<()> {
        for name in names {
            let Some(text) = extra_vars.remove(*name).filter(|_| setting.is_none()) else {
                continue;
            };
            let text = variables::shown(&text);
            let unfit = |_| {
                Problem::invalid(format!(
                    "{name} {} does not suit a connection; remove it",
                    quoted(&text)
                ))
            };
            *setting = Some(text.parse().map_err(unfit)?);
        }
        Ok(())
    }
    let (
        JobSpec {
            extra_vars,
            connection,
            logins,
            ..
        },
        [(_, protocol), (_, user), (_, port)],
    ) = (job_spec, SPELLINGS);
    take(extra_vars, protocol, &mut connection.protocol)?;
    take(extra_vars, user, &mut connection.user)?;
    take(extra_vars, port, &mut connection.port)?;
    if extra_vars.contains_key("ansible_ssh_args") {
        return Err(Problem::invalid(
            "ansible_ssh_args would replace the connection's keys and pins; use ansible_ssh_common_args instead",
        ));
    }
    connection.outline(&supplied_secrets.over(logins.map(|_| true))).check()
}
