//! The SSH settings of both hops, as files in a job's private folder. The user's own are neither read nor changed.

use std::fmt;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Agent, locate};
use crate::domain::connection::{Address, Connection};
use crate::domain::plan::Plan;
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::{Keys, Secret};

const DEFAULT_PORT: u16 = 22;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(300);
/// Whom a key or password is for when no user is named, as in Terraform.
const DEFAULT_USER: &str = "root";
const BASTION_ALIAS: &str = "hostgate-bastion";
const AGENT_SOCKET: &str = "agent";

/// ssh splits a path on spaces, and expands `%` in it.
fn quoted_path(path: &Path) -> String {
    format!("\"{}\"", path.display().to_string().replace('%', "%%"))
}

/// Writes the `pinned` keys to `file`. With none, the first key seen is trusted and recorded there.
pub fn known_hosts_options(file: &Path, alias: &str, pinned: &[String]) -> Result<Vec<String>> {
    let alias = alias.to_lowercase();
    if let (true, Some(folder)) = (pinned.is_empty(), file.parent()) {
        // Not an empty file: another job may be recording the key just now.
        std::fs::create_dir_all(folder).map_err(|error| Problem::io("write in", folder, error))?;
    } else {
        files::replace(
            file,
            pinned
                .iter()
                .map(|key| format!("{alias} {key}\n"))
                .collect::<String>()
                .as_bytes(),
        )?;
    }
    Ok(vec![
        format!("UserKnownHostsFile={}", quoted_path(file)),
        "GlobalKnownHostsFile=/dev/null".to_owned(),
        format!("HostKeyAlias={alias}"),
        format!(
            "StrictHostKeyChecking={}",
            if pinned.is_empty() { "accept-new" } else { "yes" }
        ),
        "CheckHostIP=no".to_owned(),
    ])
}

/// The bastion's address and port. As in Terraform, its port is the target's unless it has its own.
pub fn bastion_of(connection: &Connection) -> Option<(Address, u16)> {
    let port = connection
        .bastion_port
        .or(connection.port)
        .map_or(DEFAULT_PORT, NonZeroU16::get);
    Some((connection.bastion_host.clone()?, port))
}

/// The file in `folder` that holds a bastion's host key.
pub fn bastion_record(folder: &Path, address: &Address, port: u16) -> PathBuf {
    folder.join("bastions").join(format!("{address}_{port}"))
}

pub(super) struct Hop {
    role: &'static str,
    pub address: Address,
    pub port: u16,
    pub user: Option<String>,
    pub key: Option<Secret>,
    pub pinned: Vec<String>,
    pub known_hosts: PathBuf,
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {} port {}", self.role, self.address, self.port)
    }
}

impl Hop {
    fn public_key_file(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.pub", self.role))
    }

    fn options(&self, alias: &str, folder: &Path) -> Result<Vec<String>> {
        let mut options = known_hosts_options(&self.known_hosts, alias, &self.pinned)?;
        options.extend([
            format!("Port={}", self.port),
            "UpdateHostKeys=no".into(),
            "ForwardAgent=no".into(),
        ]);
        if self.key.is_some() {
            options.extend([
                format!("IdentityAgent={}", quoted_path(&folder.join(AGENT_SOCKET))),
                format!("IdentityFile={}", quoted_path(&self.public_key_file(folder))),
                // Any other key would use up the server's few tries.
                "IdentitiesOnly=yes".into(),
            ]);
        }
        Ok(options)
    }

    pub fn login_arguments(&self) -> impl Iterator<Item = &str> {
        self.user.iter().flat_map(|user| ["-l", user])
    }
}

/// The way to one job's machine.
pub struct Route {
    pub(super) target: Hop,
    pub(super) bastion: Option<Hop>,
    pub(super) patience: Duration,
    /// Whether our key is the only way in to the target.
    pub(super) key_decides: bool,
    pub(super) folder: PathBuf,
    pub(super) hidden_variables: Vec<String>,
    target_options: Vec<String>,
}

impl Route {
    /// Writes the settings in `folder`. `records` is where keys that were trusted on first use are kept.
    pub fn new(plan: &Plan, keys: &Keys, folder: &Path, records: &Path, hidden_variables: Vec<String>) -> Result<Self> {
        let connection = &plan.job_spec.connection;
        let has_login = keys.private_key.is_some() || keys.password.is_some();
        let target = Hop {
            role: "target",
            address: plan.require_address()?.clone(),
            port: connection.port.map_or(DEFAULT_PORT, NonZeroU16::get),
            user: connection
                .user
                .as_deref()
                .or(has_login.then_some(DEFAULT_USER))
                .map(str::to_owned),
            key: keys.private_key.clone(),
            pinned: plan.ssh_host_keys.clone(),
            known_hosts: records.join(&plan.host_name),
        };
        // As in Terraform, what is not said of the bastion is as for the target.
        let bastion = bastion_of(connection).map(|(address, port)| {
            let pinned: Vec<String> = connection.bastion_host_key.iter().map(ToString::to_string).collect();
            let place = if pinned.is_empty() { records } else { folder };
            Hop {
                role: "bastion",
                known_hosts: bastion_record(place, &address, port),
                user: connection
                    .bastion_user
                    .as_deref()
                    .map(str::to_owned)
                    .or(target.user.clone()),
                key: keys.bastion_private_key.clone().or(target.key.clone()),
                address,
                port,
                pinned,
            }
        });
        let mut target_options = target.options(&plan.host_name, folder)?;
        if keys.password.is_some() && target.key.is_none() {
            target_options.push("PubkeyAuthentication=no".into());
        }
        let patience = connection.timeout.unwrap_or(DEFAULT_PATIENCE);
        let key_decides = target.key.is_some() && keys.password.is_none();
        let route = Self {
            target,
            bastion,
            patience,
            key_decides,
            folder: folder.into(),
            hidden_variables,
            target_options,
        };
        let mut config = String::new();
        if let Some(bastion) = &route.bastion {
            let options = bastion.options(BASTION_ALIAS, folder)?.join("\n");
            config = format!(
                "Host {BASTION_ALIAS}\nHostName={}\nBatchMode=yes\nConnectTimeout=10\n{options}\n",
                bastion.address
            );
        }
        files::replace(&route.config_file(), config.as_bytes())?;
        Ok(route)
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

    /// ssh starts the bastion's connection through `$SHELL`, which for a service's account runs nothing.
    pub fn environment(&self) -> Option<(&'static str, &'static str)> {
        self.bastion.as_ref().map(|_| ("SHELL", "/bin/sh"))
    }

    /// Arguments for ssh, sftp or scp. They must come before any others, since the first value of an option counts.
    /// With `bastion_log`, what goes wrong at the bastion is told there and not among the target's errors.
    pub fn arguments(&self, bastion_log: Option<&Path>) -> Result<Vec<String>> {
        let (config, mut options) = (self.config_file().display().to_string(), self.target_options.clone());
        if let Some(bastion) = &self.bastion {
            let (ssh, log) = (
                locate("ssh")?.display().to_string(),
                bastion_log.map(|log| log.display().to_string()),
            );
            let words = [&ssh, "-F", &config]
                .into_iter()
                .chain(log.iter().flat_map(|log| ["-E", log]));
            let start = shell_words::join(words.chain(bastion.login_arguments())).replace('%', "%%");
            options.push(format!("ProxyCommand={start} -W '[%h]:%p' {BASTION_ALIAS}"));
        }
        let options = options.into_iter().flat_map(|option| ["-o".to_owned(), option]);
        Ok(["-F".to_owned(), config].into_iter().chain(options).collect())
    }

    /// Starts an agent that holds the hops' keys, if they have any.
    pub async fn load_keys(&self, agent: &mut Option<Agent>) -> Result<()> {
        for hop in self.bastion.iter().chain([&self.target]) {
            let Some(key) = &hop.key else { continue };
            let agent = match agent {
                Some(agent) => agent,
                None => agent.insert(Agent::start(self.folder.join(AGENT_SOCKET), &self.hidden_variables).await?),
            };
            agent
                .add(key, &hop.public_key_file(&self.folder))
                .await
                .map_err(|problem| problem.about(hop))?;
        }
        Ok(())
    }
}
