//! Checks a `provision` request against its server type, and applies it to the plan.

use serde_json::Value;

use super::ServerType;
use super::connection::refuse_conflicting_variables;
use crate::domain::connection::Connection;
use crate::domain::job::Backend;
use crate::domain::plan::{Action, Plan};
use crate::domain::provision::ProvisionSpec;
use crate::domain::{Code, Problem, Result};

/// Lays the request's connection and variables over those of the type.
pub(super) fn apply(server_type: &ServerType, spec: &ProvisionSpec, plan: &mut Plan) -> Result<()> {
    check_suits_type(server_type, spec)?;
    if spec.remote {
        check_allowed_remotely(server_type, spec)?;
    }

    let job_spec = &mut plan.job_spec;
    job_spec.connection = spec.connection.clone().over(job_spec.connection.clone());
    refuse_conflicting_variables(&job_spec.connection, spec)?;

    job_spec.logins = job_spec.logins.clone().without(&spec.supplied_secrets);
    for (name, value) in &spec.variables {
        job_spec.extra_vars.insert(name.to_string(), value.clone());
    }
    if let Action::Puppet { agent, .. } = &mut job_spec.action {
        agent.adopt(&job_spec.extra_vars)?;
    }

    plan.provision_spec = Some(spec.clone());
    Ok(())
}

/// Refuses settings that the type's action cannot use, whoever asks.
fn check_suits_type(server_type: &ServerType, spec: &ProvisionSpec) -> Result<()> {
    let name = &server_type.name;
    let action = &server_type.job_spec.action;
    let runs_on_awx = action.backend() == Backend::Awx;

    if runs_on_awx && spec.has_connection() {
        return Err(Problem::invalid(format!(
            "{name} runs on AWX, which gets no keys, passwords or connection settings from here; \
             store them in an AWX credential, and name it in the type's `credentials`"
        )));
    }

    if !action.is_playbook() && (spec.has_connection() || !spec.groups.is_empty()) {
        return Err(Problem::invalid(format!(
            "groups and connection settings are for `playbook` types, and {name} is not one; leave them out"
        )));
    }

    if runs_on_awx && let Some((variable, _)) = spec.variables.iter().find(|(_, value)| holds_jinja(value)) {
        return Err(Problem::invalid(format!(
            "{variable} holds Jinja's braces, which AWX may be set to evaluate; leave them out"
        )));
    }

    if let Some(group) = spec.groups.iter().find(|group| spec.name.as_deref() == Some(group)) {
        return Err(Problem::invalid(format!(
            "{group} names both the host and a group; rename one"
        )));
    }
    Ok(())
}

/// Refuses what the type does not allow to a request from over the network. Variables, groups, users and bastions
/// decide what code runs on the server, and where the server's own keys are used.
fn check_allowed_remotely(server_type: &ServerType, spec: &ProvisionSpec) -> Result<()> {
    let name = &server_type.name;
    let not_allowed = |message: String| Err(Problem::forbidden(message).with_code(Code::NotAllowedByType));

    let mut variables = spec.variables.keys();
    if let Some(variable) = variables.find(|variable| !server_type.allow_vars.contains(variable)) {
        return not_allowed(format!(
            "{name} does not allow the variable {variable}; add it to the type's `allow_vars` on the server"
        ));
    }

    let mut groups = spec.groups.iter();
    if let Some(group) = groups.find(|group| !server_type.allow_groups.contains(group)) {
        return not_allowed(format!(
            "{name} does not allow the group {group}; add it to the type's `allow_groups` on the server"
        ));
    }

    if spec.connection != allowed_part(&spec.connection, &server_type.job_spec.connection) {
        return not_allowed(format!(
            "over the network, a request may set only a timeout, and a port or host key if its type sets none; \
             put the rest in [types.{name}.connection] on the server"
        ));
    }
    Ok(())
}

/// The part of a connection that a request from over the network may set.
fn allowed_part(requested: &Connection, configured: &Connection) -> Connection {
    Connection {
        port: requested.port.filter(|_| configured.port.is_none()),
        host_key: requested.host_key.clone().filter(|_| configured.host_key.is_none()),
        timeout: requested.timeout,
        ..Connection::default()
    }
}

fn holds_jinja(value: &Value) -> bool {
    let is_template = |text: &str| ["{{", "{%", "{#"].iter().any(|start| text.contains(start));

    match value {
        Value::String(text) => is_template(text),
        Value::Array(items) => items.iter().any(holds_jinja),
        Value::Object(map) => map.iter().any(|(key, inner)| is_template(key) || holds_jinja(inner)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
