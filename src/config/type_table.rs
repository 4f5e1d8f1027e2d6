//! A `[types.NAME]` table as it is written, before any check of how its keys fit together.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

use super::handover::HandoverTable;
use super::puppet::AgentTable;
use super::salt::States;
use super::stages::StageTable;
use super::values;
use crate::domain::connection::{Address, Connection, HostKey, Logins, Protocol, User};
use crate::domain::proof::ProofKind;
use crate::domain::variables::Variables;
use crate::planning::NameGlob;
use crate::secrets::SecretRef;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TypeTable {
    pub template: Option<String>,
    pub workflow: Option<String>,
    pub allow_failed_nodes: bool,
    pub playbook: Option<PathBuf>,
    pub allow_localhost: bool,
    pub command: Option<Vec<String>>,
    pub state: Option<States>,
    pub minions: Vec<String>,
    pub puppet: Option<AgentTable>,
    pub credentials: Vec<String>,
    pub organization: Option<String>,
    pub inventory: Option<String>,
    pub extra_vars: Variables,
    #[serde(deserialize_with = "values::some_duration")]
    pub timeout: Option<Duration>,
    #[serde(deserialize_with = "values::networks")]
    pub auto_approve: Vec<IpNet>,
    pub approvers: Option<u32>,
    pub require_proof: Vec<ProofKind>,
    pub aliases: Vec<String>,
    pub allow_vars: Vec<NameGlob>,
    pub allow_groups: Vec<NameGlob>,
    pub allow_adopt: Vec<NameGlob>,
    pub connection: ConnectionTable,
    pub then: Vec<StageTable>,
    pub handover: Option<HandoverTable>,
}

impl TypeTable {
    /// The references to secrets in the table and in its stages.
    pub fn secret_references(&self) -> Vec<&SecretRef> {
        let mut references = Vec::new();

        let agents = self.then.iter().map(|stage| &stage.puppet).chain([&self.puppet]);
        for agent in agents.flatten() {
            references.extend(&agent.challenge_password);
        }

        let connections = self.then.iter().filter_map(|stage| stage.connection.as_ref());
        for connection in connections.chain([&self.connection]) {
            references.extend(connection.secrets().iter().copied());
        }
        references
    }
}

/// `[types.NAME.connection]`, whose keys are those of Terraform's `connection` block.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConnectionTable {
    #[serde(rename = "type")]
    protocol: Option<Protocol>,
    user: Option<User>,
    port: Option<NonZeroU16>,
    password: Option<SecretRef>,
    private_key: Option<SecretRef>,
    host_key: Option<HostKey>,
    bastion_host: Option<Address>,
    bastion_port: Option<NonZeroU16>,
    bastion_user: Option<User>,
    bastion_private_key: Option<SecretRef>,
    bastion_host_key: Option<HostKey>,
    #[serde(deserialize_with = "values::some_duration")]
    timeout: Option<Duration>,
}

impl ConnectionTable {
    /// The settings that are not secret.
    pub fn settings(&self) -> Connection {
        Connection {
            protocol: self.protocol,
            user: self.user.clone(),
            port: self.port,
            host_key: self.host_key.clone(),
            bastion_host: self.bastion_host.clone(),
            bastion_port: self.bastion_port,
            bastion_user: self.bastion_user.clone(),
            bastion_host_key: self.bastion_host_key.clone(),
            timeout: self.timeout,
        }
    }

    pub fn secrets(&self) -> Logins<&SecretRef> {
        Logins {
            password: self.password.as_ref(),
            private_key: self.private_key.as_ref(),
            bastion_private_key: self.bastion_private_key.as_ref(),
        }
    }
}
