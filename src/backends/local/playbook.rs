//! The command line, inventory and SSH settings with which ansible-playbook is aimed at one host.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use super::ansible_config::AnsibleConfig;
use super::process::locate;
use super::{Local, events};
use crate::domain::plan::{Action, Plan};
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result};
use crate::files::write_json;
use crate::secrets::{ExposeSecret, Keys};
use crate::ssh::{self, Route};

pub const PROGRAM: &str = "ansible-playbook";
const PASSWORD_VARIABLE: &str = "HOSTGATE_CONNECTION_PASSWORD";
/// Ansible's own way of sharing a connection between tasks, but one that does not linger for long after the job.
const SHARED_CONNECTION: &str = "-C -o ControlMaster=auto -o ControlPersist=10s";

/// Ansible evaluates no template in a string of this form. Numbers, booleans, lists and maps keep their types.
fn mark_text(value: &mut Value) {
    match value {
        Value::String(_) => *value = json!({"__ansible_unsafe": value}),
        Value::Array(items) => items.iter_mut().for_each(mark_text),
        Value::Object(fields) => fields.values_mut().for_each(mark_text),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// The text in an order's values stays text.
fn with_text_marked(variables: &Variables, plan: &Plan) -> Variables {
    let given = plan
        .provision_spec
        .iter()
        .flat_map(|provision_spec| provision_spec.variables.keys());
    let mut variables = variables.clone();
    for name in given {
        if let Some(value) = variables.get_mut(&**name) {
            mark_text(value);
        }
    }
    variables
}

impl Local {
    /// Adds the arguments. `private` is a folder that lasts as long as the job.
    /// Returns the route that must be up before the playbook starts, if hostgate has set one.
    pub(super) fn aim_playbook(
        &self,
        command: &mut Command,
        playbook: &Path,
        plan: &Plan,
        variables: &Variables,
        keys: &Keys,
        private: &Path,
    ) -> Result<Option<Route>> {
        let (stored, host) = (&plan.host_name, plan.name_in_job());
        let gone = || Problem::refused(format!("{stored} is no longer in the local inventory"));
        let mut host_vars = self.hosts.get(stored)?.ok_or_else(gone)?.variables;
        let route = self.connect(plan, keys, private, &mut host_vars)?;
        command.envs(route.as_ref().and_then(Route::environment));
        if let Some(password) = &keys.password {
            // The environment is no file and no argument, and what a lookup gives is never evaluated.
            command.env(PASSWORD_VARIABLE, password.expose_secret());
            let lookup = format!("{{{{ lookup('ansible.builtin.env', '{PASSWORD_VARIABLE}') }}}}");
            host_vars.insert("ansible_password".into(), lookup.into());
        }

        // The job's inventory holds this host alone, so not even a wrong limit could reach another.
        let (inventory, extra_vars) = (private.join("inventory.json"), private.join("variables.json"));
        let groups = plan
            .provision_spec
            .iter()
            .flat_map(|provision_spec| &provision_spec.groups);
        let groups: Variables = groups
            .map(|group| (group.to_string(), json!({"hosts": {host: null}})))
            .collect();
        write_json(
            &inventory,
            &json!({"all": {"hosts": {host: host_vars}, "children": groups}}),
        )?;
        write_json(&extra_vars, &with_text_marked(variables, plan))?;
        let allows_localhost = matches!(
            plan.job_spec.action,
            Action::Playbook {
                allow_localhost: true,
                ..
            }
        );
        let limit = if allows_localhost {
            format!("{host},localhost")
        } else {
            host.to_owned()
        };
        command.arg("--inventory").arg(inventory).args(["--limit", &limit]);
        command
            .arg("--extra-vars")
            .arg(format!("@{}", extra_vars.display()))
            .arg(playbook);
        command.envs([
            ("ANSIBLE_FORCE_COLOR", "1"),
            ("ANSIBLE_NOCOWS", "1"),
            ("ANSIBLE_INVENTORY_UNPARSED_FAILED", "1"),
            ("PYTHONUNBUFFERED", "1"),
        ]);
        // A shared connection left by another run would skip the host key check.
        command.env("ANSIBLE_SSH_CONTROL_PATH_DIR", private);
        Ok(route)
    }

    /// Adds our callback plugin to the site's own. Returns remarks on what the job misses of the site's settings.
    pub(super) async fn add_plugin(
        &self,
        command: &mut Command,
        plan: &Plan,
        private: &Path,
        say: impl Fn(&str),
    ) -> Result<Vec<String>> {
        let (program, directory) = locate(&plan.job_spec)?;
        let config = self
            .ansible_config(&program, directory)
            .await
            .unwrap_or_else(|problem| {
                say(&problem.message);
                AnsibleConfig::from_environment()
            });

        events::install_plugin(command, private, &config.callback_folders)?;
        if !config.sets_local_temp {
            // Ansible leaves its scratch files behind when it is ended, and some hold what it has decrypted.
            command.env("ANSIBLE_LOCAL_TEMP", private);
        }

        let Action::Playbook { path, .. } = &plan.job_spec.action else {
            return Ok(Vec::new());
        };
        let groups: Vec<&str> = plan
            .provision_spec
            .iter()
            .flat_map(|provision_spec| &provision_spec.groups)
            .map(|group| &**group)
            .collect();
        Ok(config.unloaded_variables(path, &groups, Some(plan.name_in_job())))
    }

    /// Adds the host's connection variables. The user's own known_hosts is neither read nor changed.
    fn connect(&self, plan: &Plan, keys: &Keys, private: &Path, host_vars: &mut Variables) -> Result<Option<Route>> {
        let mut set = |name: &str, value: Value| {
            host_vars.extend((!value.is_null()).then(|| (format!("ansible_{name}"), value)));
        };
        let connection = &plan.job_spec.connection;
        if connection.is_winrm() {
            set("connection", "winrm".into());
            set("user", json!(connection.user));
            set("port", json!(connection.port));
            return Ok(None);
        }
        // Otherwise a site-wide `host_key_checking = False` would undo the pin.
        set("ssh_host_key_checking", true.into());
        if !plan.has_connection() {
            let host = &plan.host_name;
            let options = ssh::known_hosts_options(&self.known_hosts.join(host), host, &plan.ssh_host_keys)?;
            let arguments = shell_words::join(options.iter().flat_map(|option| ["-o", option]));
            for program in ["ssh", "sftp", "scp"] {
                set(&format!("{program}_extra_args"), arguments.clone().into());
            }
            return Ok(None);
        }
        let route = Route::new(plan, keys, private, &self.known_hosts, self.hidden_variables.clone())?;
        // Only when asked for, since the variable outranks a task's own `connection: local`.
        set("connection", json!(connection.protocol));
        set("user", json!(route.user()));
        set("port", route.port().into());
        // Ansible puts these before all others, and they replace the `ssh_args` of any ansible.cfg.
        set(
            "ssh_args",
            format!("{} {SHARED_CONNECTION}", shell_words::join(route.arguments(None)?)).into(),
        );
        Ok(Some(route))
    }
}
