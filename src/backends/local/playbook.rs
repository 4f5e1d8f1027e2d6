//! Builds the arguments, the inventory and the SSH settings that make ansible-playbook run on one host.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use super::ansible_config::AnsibleConfig;
use super::command::{Launch, Program};
use super::{Local, events};
use crate::domain::plan::{Action, Plan};
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result};
use crate::files::write_json;
use crate::secrets::{ExposeSecret, Keys};
use crate::ssh::{self, Route};

pub const PROGRAM: &str = "ansible-playbook";
const PASSWORD_VARIABLE: &str = "HOSTGATE_CONNECTION_PASSWORD";
/// Ansible's own options for sharing a connection between tasks, but with a shorter life after the job.
const SHARED_CONNECTION: &str = "-C -o ControlMaster=auto -o ControlPersist=10s";
const ANSIBLE_SETTINGS: [(&str, &str); 4] = [
    ("ANSIBLE_FORCE_COLOR", "1"),
    ("ANSIBLE_NOCOWS", "1"),
    ("ANSIBLE_INVENTORY_UNPARSED_FAILED", "1"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Marks each string so that Ansible evaluates no template in it. Other values keep their types.
fn mark_unsafe(value: &mut Value) {
    match value {
        Value::String(_) => *value = json!({"__ansible_unsafe": value}),
        Value::Array(items) => items.iter_mut().for_each(mark_unsafe),
        Value::Object(fields) => fields.values_mut().for_each(mark_unsafe),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// The job's extra variables. Only those from the config may be evaluated as templates.
fn extra_vars(launch: &Launch) -> Variables {
    let mut variables = launch.inputs.variables.clone();

    for name in launch.plan.data_variables().keys() {
        if let Some(value) = variables.get_mut(name) {
            mark_unsafe(value);
        }
    }
    variables
}

/// The groups that `provision` puts the host in.
fn groups_of(plan: &Plan) -> Vec<&str> {
    match &plan.provision_spec {
        Some(provision_spec) => provision_spec.groups.iter().map(|group| &**group).collect(),
        None => Vec::new(),
    }
}

/// The job's inventory has only this host, so that not even a wrong limit could reach another.
fn one_host_inventory(plan: &Plan, host_vars: &Variables) -> Value {
    let host = plan.name_in_job();
    let with_host = |group: &str| (group.to_owned(), json!({"hosts": {host: null}}));
    let groups: Variables = groups_of(plan).into_iter().map(with_host).collect();

    json!({"all": {"hosts": {host: host_vars}, "children": groups}})
}

fn limit_of(plan: &Plan) -> String {
    let host = plan.name_in_job();
    match plan.job_spec.action {
        Action::Playbook {
            allow_localhost: true, ..
        } => format!("{host},localhost"),
        _ => host.to_owned(),
    }
}

/// Sets a host variable, unless the value is null.
fn set(host_vars: &mut Variables, name: &str, value: impl serde::Serialize) {
    let value = json!(value);
    if !value.is_null() {
        host_vars.insert(name.into(), value);
    }
}

impl Local {
    /// Adds the arguments and the environment. `private` is a folder that lasts as long as the job.
    ///
    /// Returns the SSH route that must be up before the playbook starts, if hostgate manages the connection.
    pub(super) fn set_up_playbook(
        &self,
        command: &mut Command,
        playbook: &Path,
        launch: &Launch,
        private: &Path,
    ) -> Result<Option<Route>> {
        let plan = &launch.plan;
        let Some(host_variables) = launch.host_variables.clone() else {
            return Err(Problem::refused(format!(
                "{} is no longer in the local inventory; relaunch to add it again",
                plan.host_name
            )));
        };

        let mut host_vars = host_variables;
        let route = self.add_connection_variables(&mut host_vars, plan, &launch.keys, private)?;
        command.envs(route.as_ref().and_then(Route::environment));

        if let Some(password) = &launch.keys.password {
            // This keeps the password out of files and arguments, and Ansible never evaluates what a lookup gives.
            command.env(PASSWORD_VARIABLE, password.expose_secret());
            let lookup = format!("{{{{ lookup('ansible.builtin.env', '{PASSWORD_VARIABLE}') }}}}");
            set(&mut host_vars, "ansible_password", lookup);
        }

        let inventory_file = private.join("inventory.json");
        let variables_file = private.join("variables.json");
        write_json(&inventory_file, &one_host_inventory(plan, &host_vars))?;
        write_json(&variables_file, &extra_vars(launch))?;

        command.arg("--inventory").arg(inventory_file);
        command.arg("--limit").arg(limit_of(plan));
        command
            .arg("--extra-vars")
            .arg(format!("@{}", variables_file.display()));
        command.arg(playbook);

        command.envs(ANSIBLE_SETTINGS);
        // A shared connection that another run has left open would skip the check of the host key.
        command.env("ANSIBLE_SSH_CONTROL_PATH_DIR", private);
        Ok(route)
    }

    /// Adds our callback plugin to the site's own. Returns remarks on the site's settings that the job does not get.
    pub(super) async fn add_plugin(
        &self,
        command: &mut Command,
        plan: &Plan,
        private: &Path,
        notice: impl Fn(&str),
    ) -> Result<Vec<String>> {
        let config = match self.ansible_config(&Program::of(&plan.job_spec)?).await {
            Ok(config) => config,
            Err(problem) => {
                notice(&problem.message);
                AnsibleConfig::from_environment()
            }
        };

        events::install_plugin(command, private, &config.callback_folders)?;
        if !config.sets_local_temp {
            // Ansible leaves its scratch files behind when it is killed, and some hold what it has decrypted.
            command.env("ANSIBLE_LOCAL_TEMP", private);
        }

        let Action::Playbook { path, .. } = &plan.job_spec.action else {
            return Ok(Vec::new());
        };
        Ok(config.unloaded_variables(path, &groups_of(plan), Some(plan.name_in_job())))
    }

    /// Sets how Ansible connects to the host. The user's own known_hosts is neither read nor changed.
    fn add_connection_variables(
        &self,
        host_vars: &mut Variables,
        plan: &Plan,
        keys: &Keys,
        private: &Path,
    ) -> Result<Option<Route>> {
        let connection = &plan.job_spec.connection;
        if connection.is_winrm() {
            set(host_vars, "ansible_connection", "winrm");
            set(host_vars, "ansible_user", &connection.user);
            set(host_vars, "ansible_port", connection.port);
            return Ok(None);
        }

        // Without this, a site-wide `host_key_checking = False` would accept any host key.
        set(host_vars, "ansible_ssh_host_key_checking", true);
        if plan.has_proved_host_key {
            // A site's own `control_path` may lead out of the job's folder, to a connection that nobody checked.
            set(host_vars, "ansible_control_path", "%(directory)s/%%r");
        }
        if !plan.has_connection() {
            self.add_known_hosts_variables(host_vars, plan)?;
            return Ok(None);
        }

        let route = Route::new(plan, keys, private, &self.known_hosts, self.hidden_variables.clone())?;
        // This is set only if the type names a protocol, because it overrides a task's own `connection: local`.
        set(host_vars, "ansible_connection", connection.protocol);
        set(host_vars, "ansible_user", route.user());
        set(host_vars, "ansible_port", route.port());

        // Ansible puts these before all other arguments, and they replace the `ssh_args` of any ansible.cfg.
        let arguments = shell_words::join(route.arguments(None)?);
        set(
            host_vars,
            "ansible_ssh_args",
            format!("{arguments} {SHARED_CONNECTION}"),
        );
        Ok(Some(route))
    }

    /// Leaves the connection to the site's settings, and only has its host key checked against hostgate's file.
    fn add_known_hosts_variables(&self, host_vars: &mut Variables, plan: &Plan) -> Result<()> {
        let host = &plan.host_name;
        let options = ssh::known_hosts_options(&self.known_hosts.join(host), host, &plan.ssh_host_keys)?;
        let arguments = shell_words::join(options.iter().flat_map(|option| ["-o", option]));

        if plan.has_proved_host_key {
            // The first value of an option counts, so the site's `ssh_args` could otherwise turn the check off.
            set(
                host_vars,
                "ansible_ssh_args",
                format!("{arguments} {SHARED_CONNECTION}"),
            );
        }
        for program in ["ssh", "sftp", "scp"] {
            set(host_vars, &format!("ansible_{program}_extra_args"), &arguments);
        }
        Ok(())
    }
}
