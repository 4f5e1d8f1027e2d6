//! The command line, inventory and SSH settings with which ansible-playbook is aimed at one host.

use std::path::Path;

use serde_json::json;
use tokio::process::Command;

use super::{Local, write_json};
use crate::config::file;
use crate::domain::plan::Plan;
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result};

pub const PROGRAM: &str = "ansible-playbook";

impl Local {
    /// Adds the arguments. `private` is a folder that lasts as long as the job.
    pub(super) fn aim_playbook(
        &self,
        command: &mut Command,
        playbook: &Path,
        plan: &Plan,
        variables: &Variables,
        private: &Path,
    ) -> Result<()> {
        let host = &plan.host_name;
        let stored = self.hosts.get(host)?;
        let mut host_vars =
            stored.ok_or_else(|| Problem::refused(format!("{host} is no longer in the local inventory")))?.variables;
        let ssh_options = self.ssh_options(plan)?;
        for program in ["ssh", "sftp", "scp"] {
            host_vars.insert(format!("ansible_{program}_extra_args"), ssh_options.clone().into());
        }
        // Otherwise a site-wide `host_key_checking = False` would undo the pin.
        host_vars.insert("ansible_ssh_host_key_checking".into(), true.into());

        // The job's inventory holds this host alone, so not even a wrong limit could reach another.
        let (inventory, extra_vars) = (private.join("inventory.json"), private.join("variables.json"));
        write_json(&inventory, &json!({"all": {"hosts": {host: host_vars}}}))?;
        write_json(&extra_vars, variables)?;
        command.arg("--inventory").arg(inventory).args(["--limit", host]);
        command.arg("--extra-vars").arg(format!("@{}", extra_vars.display())).arg(playbook);
        command.envs([
            // The result is read from the default callback's recap.
            ("ANSIBLE_STDOUT_CALLBACK", "default"),
            ("ANSIBLE_FORCE_COLOR", "1"),
            ("ANSIBLE_NOCOWS", "1"),
            ("ANSIBLE_INVENTORY_UNPARSED_FAILED", "1"),
            ("PYTHONUNBUFFERED", "1"),
        ]);
        // A shared connection left by another run would skip the host key check.
        command.env("ANSIBLE_SSH_CONTROL_PATH_DIR", private);
        Ok(())
    }

    /// Pins the keys that the machine sent. With none, the first key seen is trusted and recorded.
    /// The user's own known_hosts is neither read nor changed.
    fn ssh_options(&self, plan: &Plan) -> Result<String> {
        let (host, known_hosts) = (&plan.host_name, self.known_hosts.join(&plan.host_name));
        let pinned: String = plan.ssh_host_keys.iter().map(|key| format!("{host} {key}\n")).collect();
        if !pinned.is_empty() || !known_hosts.exists() {
            file::replace(&known_hosts, pinned.as_bytes())?;
        }
        let options = [
            // ssh splits this option on spaces and expands `%` in it.
            format!("UserKnownHostsFile=\"{}\"", known_hosts.display().to_string().replace('%', "%%")),
            "GlobalKnownHostsFile=/dev/null".to_owned(),
            format!("HostKeyAlias={}", host.to_lowercase()),
            format!("StrictHostKeyChecking={}", if pinned.is_empty() { "accept-new" } else { "yes" }),
            "CheckHostIP=no".to_owned(),
        ];
        Ok(shell_words::join(options.iter().flat_map(|option| ["-o", option])))
    }
}
