//! Checks a `provision` request against its server type, and applies it to the plan.

use super::operator::no_handover;
use super::{ServerType, variables};
use crate::domain::connection::Connection;
use crate::domain::job::Backend;
use crate::domain::plan::Plan;
use crate::domain::provision::ProvisionSpec;
use crate::domain::{Code, Problem, Result};

/// Lays the request's connection, variables, name and groups over those of the type.
pub(super) fn apply(server_type: &ServerType, spec: &ProvisionSpec, plan: &mut Plan) -> Result<()> {
    check_suits_type(server_type, spec)?;
    if spec.remote {
        check_allowed_remotely(server_type, spec)?;
    }

    for stage in plan.all_stages_mut() {
        if stage.action.is_playbook() {
            stage.connection = spec.connection.clone().over(stage.connection.clone());
            stage.logins = stage.logins.clone().without(&spec.supplied_secrets);
        }
        variables::give_to(stage, &spec.variables)?;
    }

    if let Some(handover) = &mut plan.handover {
        if let Some(name) = &spec.name {
            handover.name = name.into();
        }
        handover.group_changes.add.clone_from(&spec.groups);
        handover.may_adopt = spec.adopt;
    }

    plan.provision_spec = Some(spec.clone());
    Ok(())
}

/// Refuses settings that the type cannot use, whoever asks.
fn check_suits_type(server_type: &ServerType, spec: &ProvisionSpec) -> Result<()> {
    let name = &server_type.name;
    let has_playbook = server_type.has_playbook();

    if spec.has_connection() && !has_playbook && server_type.job_spec.action.backend() == Backend::Awx {
        return Err(Problem::invalid(format!(
            "{name} runs on AWX, which gets no keys, passwords or connection settings from here; \
             store them in an AWX credential, and name it in the type's `credentials`"
        )));
    }

    let has_unused_groups = !spec.groups.is_empty() && server_type.handover.is_none();
    if !has_playbook && (spec.has_connection() || has_unused_groups) {
        return Err(Problem::invalid(format!(
            "groups and connection settings are for `playbook` types, and {name} is not one; leave them out"
        )));
    }

    if spec.adopt && server_type.handover.is_none() {
        return Err(no_handover(server_type));
    }
    if let Some(group) = spec.groups.iter().find(|group| spec.name.as_deref() == Some(group)) {
        return Err(Problem::invalid(format!(
            "{group} names both the host and a group; rename one"
        )));
    }
    Ok(())
}

/// Users and bastions decide where the server's own keys are used, so no type allows them from over the network.
fn check_allowed_remotely(server_type: &ServerType, spec: &ProvisionSpec) -> Result<()> {
    server_type.check_remote_variables(spec.variables.keys())?;
    server_type.check_remote_groups(spec.groups.iter())?;

    let mut configured = server_type.stages().map(|stage| &stage.connection);
    if configured.any(|configured| spec.connection != allowed_part(&spec.connection, configured)) {
        let message = format!(
            "over the network, a request may set only a timeout, and a port or host key if its type sets none; \
             put the rest in [types.{}.connection] on the server",
            server_type.name
        );
        return Err(Problem::forbidden(message).with_code(Code::NotAllowedByType));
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
