//! One hop of an SSH connection, which is the bastion or the target, and the options that ssh needs for it.

use std::fmt;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use crate::domain::connection::{Address, Connection};
use crate::domain::plan::Plan;
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::{Keys, Secret};

const DEFAULT_PORT: u16 = 22;
/// Whom a key or password is for when no user is named, as in Terraform.
const DEFAULT_USER: &str = "root";
/// The name of the agent's socket in the job's private folder.
pub const AGENT_SOCKET: &str = "agent";

/// ssh splits a path on spaces, and expands `%` in it.
fn quoted_path(path: &Path) -> String {
    format!("\"{}\"", path.display().to_string().replace('%', "%%"))
}

/// The options that have ssh check a host's key against `file`, where the host is listed as `alias`.
///
/// The `pinned` keys are written to that file. With none, the first key that is seen is trusted and recorded there.
pub fn known_hosts_options(file: &Path, alias: &str, pinned: &[String]) -> Result<Vec<String>> {
    let alias = alias.to_lowercase();
    prepare_known_hosts(file, &alias, pinned)?;

    let checking = if pinned.is_empty() { "accept-new" } else { "yes" };
    Ok(vec![
        format!("UserKnownHostsFile={}", quoted_path(file)),
        "GlobalKnownHostsFile=/dev/null".to_owned(),
        format!("HostKeyAlias={alias}"),
        format!("StrictHostKeyChecking={checking}"),
        "CheckHostIP=no".to_owned(),
    ])
}

fn prepare_known_hosts(file: &Path, alias: &str, pinned: &[String]) -> Result<()> {
    // With nothing pinned the file is left alone, since another job may be recording the key in it just now.
    if pinned.is_empty()
        && let Some(folder) = file.parent()
    {
        return std::fs::create_dir_all(folder).map_err(|error| Problem::io("write in", folder, error));
    }

    let lines: String = pinned.iter().map(|key| format!("{alias} {key}\n")).collect();
    files::replace(file, lines.as_bytes())
}

/// The bastion's address and port. As in Terraform, its port is the target's unless it has its own.
pub fn bastion_of(connection: &Connection) -> Option<(Address, u16)> {
    let port = connection
        .bastion_port
        .or(connection.port)
        .map_or(DEFAULT_PORT, NonZeroU16::get);
    Some((connection.bastion_host.clone()?, port))
}

/// The name of the file that holds a bastion's host key.
pub fn bastion_record_name(address: &Address, port: u16) -> String {
    format!("{address}_{port}")
}

pub struct Hop {
    /// `target` or `bastion`.
    role: &'static str,
    pub address: Address,
    pub port: u16,
    pub user: Option<String>,
    pub key: Option<Secret>,
    /// The host keys that it must show. With none, the first that it shows is trusted.
    pub pinned: Vec<String>,
    pub known_hosts: PathBuf,
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {} port {}", self.role, self.address, self.port)
    }
}

impl Hop {
    /// `records` is the folder of the host keys that were trusted on first use.
    pub fn target(plan: &Plan, keys: &Keys, records: &Path) -> Result<Self> {
        let connection = &plan.job_spec.connection;
        let has_login = keys.private_key.is_some() || keys.password.is_some();
        let user = connection.user.as_deref().or(has_login.then_some(DEFAULT_USER));

        Ok(Self {
            role: "target",
            address: plan.require_address()?.clone(),
            port: connection.port.map_or(DEFAULT_PORT, NonZeroU16::get),
            user: user.map(str::to_owned),
            key: keys.private_key.clone(),
            pinned: plan.ssh_host_keys.clone(),
            known_hosts: records.join(&plan.host_name),
        })
    }

    /// The bastion in front of `target`, if there is one. As in Terraform, the target's settings are its defaults.
    pub fn bastion(connection: &Connection, keys: &Keys, target: &Self, folder: &Path, records: &Path) -> Option<Self> {
        let (address, port) = bastion_of(connection)?;
        let user = connection.bastion_user.as_deref().or(target.user.as_deref());
        let key = keys.bastion_private_key.as_ref().or(target.key.as_ref());

        // A pinned key is written to the job's own folder, so that it does not replace the recorded one.
        let pinned: Vec<String> = connection.bastion_host_key.iter().map(ToString::to_string).collect();
        let key_folder = if pinned.is_empty() { records } else { folder };

        Some(Self {
            role: "bastion",
            known_hosts: key_folder.join("bastions").join(bastion_record_name(&address, port)),
            address,
            port,
            user: user.map(str::to_owned),
            key: key.cloned(),
            pinned,
        })
    }

    pub fn public_key_file(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.pub", self.role))
    }

    pub fn options(&self, alias: &str, folder: &Path) -> Result<Vec<String>> {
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
