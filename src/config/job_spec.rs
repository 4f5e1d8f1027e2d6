//! From a type's table to its recipe: which action it names, and whether its other keys suit that action.

use super::sections::{DEFAULT_JOB_TIMEOUT, TypeTable};
use super::{Config, Mistake};
use crate::domain::connection::Logins;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::domain::plan::{Action, JobSpec, Named};
use crate::domain::variables;
use crate::planning::settle_connection;

fn action(name: &str, table: &TypeTable, config: &Config, organization: &Option<String>) -> Result<Action, Mistake> {
    let directory = config.directory.as_path();
    let named = |name: &String| Named {
        name: name.clone(),
        organization: organization.clone(),
    };
    let credentials = table.credentials.iter().map(named).collect();
    let playbook = |path| Action::Playbook {
        path: directory.join(path),
        directory: directory.into(),
        allow_localhost: table.allow_localhost,
    };
    let agent = table
        .puppet
        .as_ref()
        .map(|agent| agent.resolve(name, config.puppet.as_ref(), &table.extra_vars));
    let actions = [
        table.template.as_ref().map(|template| Action::Template {
            template: named(template),
            credentials,
        }),
        table.workflow.as_ref().map(|workflow| Action::Workflow {
            workflow: named(workflow),
            allow_failed_nodes: table.allow_failed_nodes,
        }),
        table.playbook.as_ref().map(playbook),
        table.command.clone().map(|argv| Action::Command {
            argv,
            directory: directory.into(),
        }),
        table
            .state
            .clone()
            .map(|states| Action::SaltStates { states: states.0 }),
        agent.transpose()?.map(|agent| Action::Puppet {
            agent: agent.into(),
            directory: directory.into(),
        }),
    ];
    let Ok([action]) = <[Action; 1]>::try_from(Vec::from_iter(actions.into_iter().flatten())) else {
        let why = "give exactly one of template, workflow, playbook, command, state and puppet";
        return Err(Mistake::at(&["types", name], why));
    };
    Ok(action)
}

pub(super) fn job_spec(name: &str, table: &TypeTable, config: &Config) -> Result<JobSpec, Mistake> {
    let awx = config.awx.as_ref();
    let wrong = |key: &str, why: &str| Mistake::at(&["types", name, key], why);
    let organization = table
        .organization
        .clone()
        .or_else(|| awx.and_then(|awx| awx.organization.clone()));
    let action = action(name, table, config, &organization)?;
    if table
        .command
        .as_ref()
        .is_some_and(|argv| argv.first().is_none_or(String::is_empty))
    {
        return Err(wrong(
            "command",
            "name a program and its arguments, as [\"./register.sh\"]",
        ));
    }
    if !table.minions.is_empty() && table.state.is_none() {
        return Err(wrong("minions", "only a `state` type is for minions; remove it"));
    }
    if !table.auto_approve.is_empty() && table.state.is_some() {
        return Err(wrong(
            "auto_approve",
            "Salt does not say where a key came from; use `hostgate salt keygen`",
        ));
    }
    if table.allow_failed_nodes && table.workflow.is_none() {
        return Err(wrong(
            "allow_failed_nodes",
            "only a `workflow` type has nodes; remove it",
        ));
    }
    if table.allow_localhost && table.playbook.is_none() {
        return Err(wrong(
            "allow_localhost",
            "only a `playbook` type runs plays on this machine; remove it",
        ));
    }
    if !table.credentials.is_empty() && table.template.is_none() {
        return Err(wrong(
            "credentials",
            "only a `template` type takes credentials; remove them",
        ));
    }
    if let Some(reserved) = variables::RESERVED
        .iter()
        .find(|reserved| table.extra_vars.contains_key(**reserved))
    {
        return Err(wrong(
            "extra_vars",
            &format!("{reserved} is set by hostgate for each machine; remove it"),
        ));
    }
    let (inventory, controller) = match (action.backend(), awx) {
        (Backend::Awx, Some(awx)) => {
            let name = table.inventory.clone().unwrap_or_else(|| awx.inventory.clone());
            (
                Some(InventoryRef {
                    backend: Backend::Awx,
                    name,
                    organization,
                }),
                Some(awx.url.to_string()),
            )
        }
        (Backend::Awx, None) => {
            return Err(Mistake::at(
                &["types", name],
                "this type needs an [awx] table; run `hostgate login URL`",
            ));
        }
        _ if table.inventory.is_some() || table.organization.is_some() => {
            return Err(Mistake::at(
                &["types", name],
                "inventory and organization are for AWX types; remove them",
            ));
        }
        (Backend::Local, _) => (Some(InventoryRef::local()), None),
        (Backend::Salt, _) if config.salt.is_none() => {
            return Err(wrong(
                "state",
                "this type needs a [salt] table, with the url of salt-api",
            ));
        }
        (Backend::Salt, _) => (None, None),
    };
    let (connection, logins) = table.connection.split();
    let has_connection = !connection.is_empty() || !logins.is_empty();
    if has_connection && !action.is_playbook() {
        return Err(wrong(
            "connection",
            "only a `playbook` or `puppet` type takes a connection; on AWX, use `credentials`",
        ));
    }
    let (logins, timeout) = (
        logins.map(ToString::to_string),
        table.timeout.unwrap_or(DEFAULT_JOB_TIMEOUT),
    );
    let job_spec = JobSpec {
        action,
        inventory,
        extra_vars: table.extra_vars.clone(),
        timeout,
        controller,
        connection,
        logins,
    };
    if has_connection {
        settle_connection(&mut job_spec.clone(), Logins::default()).map_err(|why| wrong("connection", &why.message))?;
    }
    Ok(job_spec)
}
