//! The request that `hostgate provision` makes, in which an operator names a machine that has not called in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::callback::host_name;
use super::checked::{checked_text, word};
use super::connection::{Address, Connection, Logins};
use super::text::quoted;
use super::{Problem, Result, is_default, variables};

/// Why an attempt with supplied secrets cannot run once the command that supplied them has exited.
pub const SUPPLIED_SECRETS_GONE: &str = "its keys are gone: they were only in the memory of the command that supplied them, \
                             which has exited; run `hostgate provision` again";

/// The type that is on record for a request that names a playbook instead of a type.
pub const PLAYBOOK_TYPE: &str = "(playbook)";

/// Checks the name of a host or a group.
fn inventory_name(text: &str, others: &str, what: &str) -> Result<String> {
    if ["all", "ungrouped", "localhost", "127.0.0.1"].contains(&text) {
        return Err(Problem::invalid(format!(
            "{text} has a meaning of its own in Ansible; choose another name"
        )));
    }
    word(text, others, what)
}

checked_text!(
    /// A host's name that is safe in a limit and as a file name.
    HostName,
    |text| inventory_name(text, ".-", "a host name")
);

checked_text!(Group, |text| inventory_name(text, "-", "a group name"));

checked_text!(
    /// The name of a variable that an operator may set.
    VariableName,
    check_variable_name
);

fn check_variable_name(text: &str) -> Result<String> {
    let refuse = |reason: &str| Err(Problem::invalid(format!("{} {reason}", quoted(text))));

    if variables::RESERVED.contains(&text) {
        return refuse("is set by hostgate for each machine; leave it out");
    }
    if ["ansible_host", "ansible_ssh_host"].contains(&text) {
        return refuse(
            "would send the job to another machine than the one on record; \
             leave it out, or with `provision` give the address as --host",
        );
    }
    if text.starts_with("ansible_") && variables::looks_secret(text) {
        return refuse(
            "looks like a secret, and would be stored unencrypted; \
             leave it to a credential, or with `provision` use --password or --private-key",
        );
    }
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return refuse("is not a variable's name; start it with a letter");
    }
    word(text, "", "a variable's name")
}

/// A playbook on this machine that no type names. Both paths are absolute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Playbook {
    pub path: PathBuf,
    /// Where ansible-playbook starts, and so where it looks for `ansible.cfg`.
    pub directory: PathBuf,
}

/// The machine to provision, and the settings that the operator gave for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProvisionSpec {
    pub server_type: String,
    /// Runs instead of a type. The engine removes it before it stores the request, so that a relaunch cannot run it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub playbook: Option<Playbook>,
    pub host: Address,
    /// What a local job calls the machine. With a hand-over, this and `groups` are the lasting ones too.
    pub name: Option<HostName>,
    #[serde(default)]
    pub groups: Vec<Group>,
    /// Plain data: a string is never a template, at any depth.
    #[serde(default)]
    pub variables: BTreeMap<VariableName, Value>,
    #[serde(default)]
    pub connection: Connection,
    /// Which secrets the command supplied. The engine sets this and `remote`, whatever the client sent.
    #[serde(rename = "brought", default)]
    pub supplied_secrets: Logins<bool>,
    /// Whether it came over the network, from someone who may not run code on this machine.
    #[serde(default)]
    pub remote: bool,
    /// Whether the hand-over takes over a lasting host that has the name already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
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
            adopt: false,
        }
    }

    /// The temporary host's name. It always has the prefix, so that hostgate never replaces or removes a lasting host.
    pub fn temporary_name(&self, prefix: &str) -> String {
        if let Some(name) = &self.name {
            let without_prefix = name.strip_prefix(prefix).unwrap_or(name);
            return format!("{prefix}{without_prefix}");
        }

        match self.host.ip() {
            Some(ip) => host_name(prefix, None, ip),
            None => format!("{prefix}{}", self.host),
        }
    }

    pub fn has_connection(&self) -> bool {
        !self.connection.is_empty() || !self.supplied_secrets.is_empty()
    }
}
