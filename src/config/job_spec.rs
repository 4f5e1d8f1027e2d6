//! Builds a type's `JobSpec` from its table: finds the action that it names, and checks that its other keys suit it.

use super::sections::DEFAULT_JOB_TIMEOUT;
use super::type_table::TypeTable;
use super::{Config, Mistake};
use crate::domain::connection::Logins;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::domain::plan::{Action, JobSpec, Named};
use crate::domain::variables;
use crate::planning::merge_connection_vars;

pub(super) fn job_spec(name: &str, table: &TypeTable, config: &Config) -> Result<JobSpec, Mistake> {
    let builder = Builder { name, table, config };

    let action = builder.action()?;
    builder.check_command()?;
    builder.check_keys_suit_action()?;
    builder.check_extra_vars()?;

    let job_spec = JobSpec {
        inventory: builder.inventory(action.backend())?,
        controller: builder.controller(action.backend()),
        action,
        extra_vars: table.extra_vars.clone(),
        timeout: table.timeout.unwrap_or(DEFAULT_JOB_TIMEOUT),
        connection: table.connection.settings(),
        logins: table.connection.secrets().map(|reference| reference.to_string()),
    };
    builder.check_connection(&job_spec)?;
    Ok(job_spec)
}

/// One type's table, with the rest of the config that it may refer to.
struct Builder<'a> {
    name: &'a str,
    table: &'a TypeTable,
    config: &'a Config,
}

impl Builder<'_> {
    fn mistake(&self, message: &str) -> Mistake {
        Mistake::at(&["types", self.name], message)
    }

    fn mistake_in(&self, key: &str, message: &str) -> Mistake {
        Mistake::at(&["types", self.name, key], message)
    }

    /// The type's own organization, or else that of the `[awx]` table.
    fn organization(&self) -> Option<String> {
        let default = || self.config.awx.as_ref()?.organization.clone();
        self.table.organization.clone().or_else(default)
    }

    fn named(&self, name: &str) -> Named {
        Named {
            name: name.into(),
            organization: self.organization(),
        }
    }

    fn action(&self) -> Result<Action, Mistake> {
        let mut actions = self.named_actions()?;
        match actions.pop() {
            Some(action) if actions.is_empty() => Ok(action),
            _ => Err(self.mistake("give exactly one of template, workflow, playbook, command, state and puppet")),
        }
    }

    /// Every action that the table has a key for.
    fn named_actions(&self) -> Result<Vec<Action>, Mistake> {
        let table = self.table;
        let directory = &self.config.directory;
        let mut actions = Vec::new();

        if let Some(template) = &table.template {
            actions.push(Action::Template {
                template: self.named(template),
                credentials: table.credentials.iter().map(|name| self.named(name)).collect(),
            });
        }
        if let Some(workflow) = &table.workflow {
            actions.push(Action::Workflow {
                workflow: self.named(workflow),
                allow_failed_nodes: table.allow_failed_nodes,
            });
        }
        if let Some(path) = &table.playbook {
            actions.push(Action::Playbook {
                path: directory.join(path),
                directory: directory.clone(),
                allow_localhost: table.allow_localhost,
            });
        }
        if let Some(argv) = &table.command {
            actions.push(Action::Command {
                argv: argv.clone(),
                directory: directory.clone(),
            });
        }
        if let Some(states) = &table.state {
            actions.push(Action::SaltStates {
                states: states.0.clone(),
            });
        }
        if let Some(agent) = &table.puppet {
            let agent = agent.resolve(self.name, self.config.puppet.as_ref(), &table.extra_vars)?;
            actions.push(Action::Puppet {
                agent: Box::new(agent),
                directory: directory.clone(),
            });
        }
        Ok(actions)
    }

    fn check_command(&self) -> Result<(), Mistake> {
        let Some(argv) = &self.table.command else {
            return Ok(());
        };
        if argv.first().is_none_or(String::is_empty) {
            return Err(self.mistake_in("command", "name a program and its arguments, as [\"./register.sh\"]"));
        }
        Ok(())
    }

    /// Refuses a key that the type's action would ignore.
    fn check_keys_suit_action(&self) -> Result<(), Mistake> {
        let table = self.table;

        if !table.minions.is_empty() && table.state.is_none() {
            return Err(self.mistake_in("minions", "only a `state` type runs on Salt minions; remove this key"));
        }
        if !table.auto_approve.is_empty() && table.state.is_some() {
            let message = "Salt does not say where a key came from, so no network can match; \
                           remove this key, and use `hostgate salt keygen`";
            return Err(self.mistake_in("auto_approve", message));
        }
        if table.allow_failed_nodes && table.workflow.is_none() {
            return Err(self.mistake_in(
                "allow_failed_nodes",
                "only a `workflow` type has nodes; remove this key",
            ));
        }
        if table.allow_localhost && table.playbook.is_none() {
            let message = "only a `playbook` type runs plays on this machine; remove this key";
            return Err(self.mistake_in("allow_localhost", message));
        }
        if !table.credentials.is_empty() && table.template.is_none() {
            return Err(self.mistake_in(
                "credentials",
                "only a `template` type takes credentials; remove this key",
            ));
        }
        Ok(())
    }

    fn check_extra_vars(&self) -> Result<(), Mistake> {
        for reserved in variables::RESERVED {
            if self.table.extra_vars.contains_key(reserved) {
                let message = format!("{reserved} is set by hostgate for each machine; remove it");
                return Err(self.mistake_in("extra_vars", &message));
            }
        }
        Ok(())
    }

    /// Where the temporary host goes. Salt reaches a minion by its id, and needs none.
    fn inventory(&self, backend: Backend) -> Result<Option<InventoryRef>, Mistake> {
        let has_awx_keys = self.table.inventory.is_some() || self.table.organization.is_some();
        if backend != Backend::Awx && has_awx_keys {
            return Err(self.mistake("inventory and organization are for AWX types; remove them"));
        }

        match backend {
            Backend::Awx => self.awx_inventory().map(Some),
            Backend::Local => Ok(Some(InventoryRef::local())),
            Backend::Salt if self.config.salt.is_some() => Ok(None),
            Backend::Salt => Err(self.mistake_in("state", "this type needs a [salt] table, with the url of salt-api")),
        }
    }

    fn awx_inventory(&self) -> Result<InventoryRef, Mistake> {
        let Some(awx) = &self.config.awx else {
            return Err(self.mistake("this type needs an [awx] table; run `hostgate login URL`"));
        };

        Ok(InventoryRef {
            backend: Backend::Awx,
            name: self.table.inventory.as_ref().unwrap_or(&awx.inventory).clone(),
            organization: self.organization(),
        })
    }

    /// The URL of the controller, for a type that runs on one.
    fn controller(&self, backend: Backend) -> Option<String> {
        let awx = self.config.awx.as_ref()?;
        (backend == Backend::Awx).then(|| awx.url.to_string())
    }

    fn check_connection(&self, job_spec: &JobSpec) -> Result<(), Mistake> {
        if job_spec.connection.is_empty() && job_spec.logins.is_empty() {
            return Ok(());
        }
        if !job_spec.action.is_playbook() {
            let message = "only a `playbook` or `puppet` type takes a connection; on AWX, use `credentials`";
            return Err(self.mistake_in("connection", message));
        }

        // Each plan settles its own copy, after a `provision` request has had its say. This is a trial run.
        merge_connection_vars(&mut job_spec.clone(), Logins::default())
            .map_err(|problem| self.mistake_in("connection", &problem.message))
    }
}
