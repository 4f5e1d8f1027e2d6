//! The SSH settings of both hops, as files in a job's private folder. The user's own are neither read nor changed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::hop::{AGENT_SOCKET, Hop};
use super::{Agent, locate};
use crate::domain::Result;
use crate::domain::plan::Plan;
use crate::files;
use crate::secrets::Keys;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const BASTION_ALIAS: &str = "hostgate-bastion";

/// The way to one job's machine.
pub struct Route {
    pub(super) target: Hop,
    pub(super) bastion: Option<Hop>,
    /// How long to wait for SSH to come up.
    pub(super) timeout: Duration,
    /// Whether our key is the only way to log in to the target.
    pub(super) is_key_only: bool,
    pub(super) folder: PathBuf,
    pub(super) hidden_variables: Vec<String>,
    target_options: Vec<String>,
}

impl Route {
    /// Writes the settings in `folder`. `records` is where keys that were trusted on first use are kept.
    pub fn new(plan: &Plan, keys: &Keys, folder: &Path, records: &Path, hidden_variables: Vec<String>) -> Result<Self> {
        let connection = &plan.job_spec.connection;
        let target = Hop::target(plan, keys, records)?;
        let bastion = Hop::bastion(connection, keys, &target, folder, records);

        let mut target_options = target.options(&plan.host_name, folder)?;
        if keys.password.is_some() && target.key.is_none() {
            target_options.push("PubkeyAuthentication=no".into());
        }

        let route = Self {
            is_key_only: target.key.is_some() && keys.password.is_none(),
            target,
            bastion,
            timeout: connection.timeout.unwrap_or(DEFAULT_TIMEOUT),
            folder: folder.into(),
            hidden_variables,
            target_options,
        };
        files::replace(&route.config_file(), route.config()?.as_bytes())?;
        Ok(route)
    }

    /// The text of the config file, which describes only the bastion. The target's options are passed as arguments.
    fn config(&self) -> Result<String> {
        let Some(bastion) = &self.bastion else {
            return Ok(String::new());
        };

        let address = &bastion.address;
        let options = bastion.options(BASTION_ALIAS, &self.folder)?.join("\n");
        Ok(format!(
            "Host {BASTION_ALIAS}\nHostName={address}\nBatchMode=yes\nConnectTimeout=10\n{options}\n"
        ))
    }

    /// The bastion, if there is one, and then the target.
    pub(super) fn hops(&self) -> impl Iterator<Item = &Hop> {
        self.bastion.iter().chain([&self.target])
    }

    fn config_file(&self) -> PathBuf {
        self.folder.join("ssh_config")
    }

    pub fn user(&self) -> Option<&str> {
        self.target.user.as_deref()
    }

    pub fn port(&self) -> u16 {
        self.target.port
    }

    /// The variable to set for ssh. It starts the bastion's connection through `$SHELL`, which for a service's account is
    /// often `nologin`.
    pub fn environment(&self) -> Option<(&'static str, &'static str)> {
        self.bastion.as_ref().map(|_| ("SHELL", "/bin/sh"))
    }

    /// Arguments for ssh, sftp or scp. They must come before any others, since the first value of an option counts.
    ///
    /// With `bastion_log`, the bastion's errors are written to that file, apart from the target's.
    pub fn arguments(&self, bastion_log: Option<&Path>) -> Result<Vec<String>> {
        let mut options = self.target_options.clone();
        if let Some(bastion) = &self.bastion {
            options.push(self.proxy_command(bastion, bastion_log)?);
        }

        let mut arguments = vec!["-F".to_owned(), self.config_file().display().to_string()];
        for option in options {
            arguments.extend(["-o".to_owned(), option]);
        }
        Ok(arguments)
    }

    fn proxy_command(&self, bastion: &Hop, log: Option<&Path>) -> Result<String> {
        let mut words = vec![locate("ssh")?.display().to_string()];
        words.extend(["-F".to_owned(), self.config_file().display().to_string()]);
        if let Some(log) = log {
            words.extend(["-E".to_owned(), log.display().to_string()]);
        }
        words.extend(bastion.login_arguments().map(str::to_owned));

        // ssh expands `%` in this option.
        let command = shell_words::join(words).replace('%', "%%");
        Ok(format!("ProxyCommand={command} -W '[%h]:%p' {BASTION_ALIAS}"))
    }

    /// Starts an agent that holds the hops' keys, if they have any.
    pub async fn load_keys(&self, agent: &mut Option<Agent>) -> Result<()> {
        for hop in self.hops() {
            let Some(key) = &hop.key else { continue };
            let agent = match agent {
                Some(agent) => agent,
                None => agent.insert(Agent::start(self.folder.join(AGENT_SOCKET), &self.hidden_variables).await?),
            };

            let added = agent.add(key, &hop.public_key_file(&self.folder)).await;
            added.map_err(|problem| problem.about(hop))?;
        }
        Ok(())
    }
}
