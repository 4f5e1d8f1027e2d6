//! An operator's order to provision a machine that they vouch for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::callback::host_name;
use super::checked::{checked_text, word};
use super::connection::{Address, Connection, Logins};
use super::text::quoted;
use super::{Problem, Result, variables};

pub const KEYS_GONE: &str = "its keys are gone: they were only in the memory of the command that brought them; \
                             run `hostgate provision` again";

/// The type that is on record for an order that names a playbook instead of a type.
pub const PLAYBOOK_TYPE: &str = "(playbook)";

fn inventory_name(text: &str, others: &str, what: &str) -> Result<String> {
    if ["all", "ungrouped", "localhost", "127.0.0.1"].contains(&text) {
        return Err(Problem::invalid(format!(
            "{text} has a meaning of its own in Ansible; choose another name"
        )));
    }
    word(text, others, what)
}

checked_text!(
    /// Safe in a limit and as a file's name.
    HostName,
    |text| inventory_name(text, ".-", "a host name")
);

checked_text!(Group, |text| inventory_name(text, "-", "a group name"));

checked_text!(VariableName, |text: &str| {
    let why = if variables::RESERVED.contains(&text) {
        "is set by hostgate for each machine; leave it out"
    } else if ["ansible_host", "ansible_ssh_host"].contains(&text) {
        "would send the job to another machine than the one on record; give the address as --host"
    } else if text.starts_with("ansible_") && variables::looks_secret(text) {
        "would be kept on record in clear; use --password or --private-key"
    } else if text.starts_with(|c: char| c.is_ascii_digit()) {
        "is not a variable's name; start it with a letter"
    } else {
        return word(text, "", "a variable's name");
    };
    Err(Problem::invalid(format!("{} {why}", quoted(text))))
});

/// A playbook on this machine that no type names. Both paths are absolute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Playbook {
    pub path: PathBuf,
    /// Where ansible-playbook starts, and so where it looks for `ansible.cfg`.
    pub directory: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProvisionSpec {
    pub server_type: String,
    /// Runs instead of a type. The engine takes it out before it stores the order, so no relaunch can run it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub playbook: Option<Playbook>,
    pub host: Address,
    /// What a local job calls the machine.
    pub name: Option<HostName>,
    #[serde(default)]
    pub groups: Vec<Group>,
    /// Plain data: a string is never a template, at any depth.
    #[serde(default)]
    pub variables: BTreeMap<VariableName, Value>,
    #[serde(default)]
    pub connection: Connection,
    /// Which secrets came with it. The engine sets this, and the next.
    #[serde(rename = "brought", default)]
    pub supplied_secrets: Logins<bool>,
    /// Whether it came over the network, from someone who may not run code on this machine.
    #[serde(default)]
    pub remote: bool,
}

impl ProvisionSpec {
    pub fn new(server_type: String, host: Address) -> Self {
        Self {
            server_type,
            playbook: None,
            host,
            name: None,
            groups: Vec::new(),
            variables: BTreeMap::new(),
            connection: Connection::default(),
            supplied_secrets: Logins::default(),
            remote: false,
        }
    }

    /// The temporary host always bears the prefix, so that no name can make hostgate replace or remove a lasting one.
    pub fn temporary_name(&self, prefix: &str) -> String {
        match (&self.name, self.host.ip()) {
            (Some(name), _) => format!("{prefix}{}", name.strip_prefix(prefix).unwrap_or(name)),
            (None, Some(ip)) => host_name(prefix, None, ip),
            (None, None) => format!("{prefix}{}", self.host),
        }
    }

    pub fn has_connection(&self) -> bool {
        !self.connection.is_empty() || !self.supplied_secrets.is_empty()
    }
}
