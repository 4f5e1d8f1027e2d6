//! Keeps a job's connection settings and its Ansible variables from contradicting each other.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_json::Value;

use crate::domain::connection::{Connection, Logins};
use crate::domain::plan::JobSpec;
use crate::domain::provision::VariableName;
use crate::domain::text::quoted;
use crate::domain::variables::{self, Variables};
use crate::domain::{Problem, Result};

/// A connection setting that Ansible also takes as a variable.
struct Setting {
    /// The flag of `hostgate provision` that sets it.
    flag: &'static str,
    /// Ansible's names for it. If several are given, Ansible prefers the first.
    variables: &'static [&'static str],
}

const PROTOCOL: Setting = Setting {
    flag: "--connection",
    variables: &["ansible_connection"],
};

const USER: Setting = Setting {
    flag: "--user",
    variables: &["ansible_ssh_user", "ansible_user"],
};

const PORT: Setting = Setting {
    flag: "--port",
    variables: &["ansible_ssh_port", "ansible_port"],
};

impl Setting {
    /// Removes this setting's variables. If `value` is not set yet, the first of them sets it.
    fn take_from<T: FromStr>(&self, extra_vars: &mut Variables, value: &mut Option<T>) -> Result<()> {
        for name in self.variables {
            let Some(given) = extra_vars.remove(*name) else {
                continue;
            };
            if value.is_some() {
                continue;
            }

            let text = variables::shown(&given);
            let Ok(parsed) = text.parse() else {
                let message = format!(
                    "{name} {} is not a value that hostgate's connection supports; correct or remove it",
                    quoted(&text)
                );
                return Err(Problem::invalid(message));
            };
            *value = Some(parsed);
        }
        Ok(())
    }

    fn refuse_variables_in(&self, given: &BTreeMap<VariableName, Value>) -> Result<()> {
        let Some(name) = given.keys().find(|name| self.variables.contains(&name.as_ref())) else {
            return Ok(());
        };

        let message = format!(
            "the variable {name} conflicts with a setting of the connection; use {} with `provision`, or else change \
             the type's connection",
            self.flag
        );
        Err(Problem::invalid(message))
    }
}

/// Refuses an operator's variable that sets something which the connection has already set.
pub(super) fn refuse_conflicting_variables(
    connection: &Connection,
    given: &BTreeMap<VariableName, Value>,
) -> Result<()> {
    if connection.protocol.is_some() {
        PROTOCOL.refuse_variables_in(given)?;
    }
    if connection.user.is_some() {
        USER.refuse_variables_in(given)?;
    }
    if connection.port.is_some() {
        PORT.refuse_variables_in(given)?;
    }
    Ok(())
}

/// Moves extra variables such as `ansible_user` into the connection, and then checks the connection.
///
/// Extra variables outrank a host's own. If they stayed, Ansible could log in somewhere that hostgate has not checked.
pub fn merge_connection_vars(job_spec: &mut JobSpec, supplied_secrets: Logins<bool>) -> Result<()> {
    let extra_vars = &mut job_spec.extra_vars;
    let connection = &mut job_spec.connection;

    PROTOCOL.take_from(extra_vars, &mut connection.protocol)?;
    USER.take_from(extra_vars, &mut connection.user)?;
    PORT.take_from(extra_vars, &mut connection.port)?;

    if extra_vars.contains_key("ansible_ssh_args") {
        return Err(Problem::invalid(
            "ansible_ssh_args would replace the connection's private keys and pinned host keys; \
             use ansible_ssh_common_args instead",
        ));
    }

    let configured_secrets = job_spec.logins.map(|_| true);
    connection.outline(&supplied_secrets.over(configured_secrets)).check()
}
