//! Turns a machine in a stack's output into a request to provision it. Its keys pass through memory only.

use std::fmt::Display;
use std::str::FromStr;

use serde_json::Value;

use super::StackFile;
use crate::domain::connection::Connection;
use crate::domain::provision::ProvisionSpec;
use crate::domain::time::parse_duration;
use crate::domain::variables::shown;
use crate::domain::{Problem, Result};
use crate::secrets::{Keys, Secret, SecretRef};
use crate::stack::hosts::{Hosts, Machine};

pub fn provision_spec(machine: &Machine, server_type: &str) -> Result<ProvisionSpec> {
    let Some(address) = field(machine, "address")? else {
        return Err(Problem::invalid("its address is empty"));
    };
    let variables = match machine.value("vars") {
        None => None,
        Some(Value::Object(variables)) => Some(variables),
        Some(_) => return Err(Problem::invalid("vars must be a map")),
    };
    let groups = match machine.value("groups") {
        None => &[],
        Some(Value::Array(groups)) => groups.as_slice(),
        Some(group) => std::slice::from_ref(group),
    };

    let mut spec = ProvisionSpec::new(server_type.into(), address);
    spec.name = field(machine, "name")?;
    spec.adopt = field(machine, "adopt")?.unwrap_or(false);
    for group in groups {
        spec.groups.push(shown(group).parse()?);
    }
    for (name, value) in variables.into_iter().flatten() {
        spec.variables.insert(name.parse()?, value.clone());
    }
    spec.connection = connection(machine)?;
    Ok(spec)
}

pub fn connection(machine: &Machine) -> Result<Connection> {
    let timeout = machine.text("timeout").map(|text| parse_duration(&text)).transpose();

    Ok(Connection {
        protocol: field(machine, "connection")?,
        user: field(machine, "user")?,
        port: field(machine, "port")?,
        host_key: field(machine, "host_key")?,
        bastion_host: field(machine, "bastion_host")?,
        bastion_port: field(machine, "bastion_port")?,
        bastion_user: field(machine, "bastion_user")?,
        bastion_host_key: field(machine, "bastion_host_key")?,
        timeout: timeout.map_err(|why| Problem::invalid(format!("timeout: {why}")))?,
    })
}

fn field<T: FromStr<Err: Display>>(machine: &Machine, key: &str) -> Result<Option<T>> {
    let Some(text) = machine.text(key) else {
        return Ok(None);
    };
    let value = text.parse().map_err(|why| Problem::invalid(format!("{key}: {why}")))?;
    Ok(Some(value))
}

/// Each key comes from a secret reference in the stack file, or else from the tool's output.
pub async fn keys(machine: &Machine, entry: &Hosts, file: &StackFile) -> Result<Keys> {
    let secret = async |key: &str| match entry.secrets.get(key) {
        Some(reference) => read_secret(key, reference, file).await.map(Some),
        None => Ok(machine.text(key).map(Secret::from)),
    };

    Ok(Keys {
        password: secret("password").await?,
        private_key: secret("private_key").await?,
        bastion_private_key: secret("bastion_private_key").await?,
    })
}

/// Reads every secret that the stack's `hosts` refer to, so that a bad reference is found before a machine is made.
pub async fn require_secrets(file: &StackFile) -> Result<()> {
    for (key, reference) in file.stack.hosts.iter().flat_map(|entry| &entry.secrets) {
        read_secret(key, reference, file)
            .await
            .map_err(|problem| problem.about(format!("{key} in hosts")))?;
    }
    Ok(())
}

async fn read_secret(key: &str, reference: &SecretRef, file: &StackFile) -> Result<Secret> {
    if key == "password" {
        reference.resolve_line(&file.base_dir).await
    } else {
        reference.resolve(&file.base_dir).await
    }
}
