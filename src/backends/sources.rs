//! What an expected list can be kept in step with, and the source that any inventory is.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::Inventory;
use crate::domain::expected::{ExpectedMachine, Field, MAX_ROWS, Origin, SourceRows, WriteBack, too_many_rows};
use crate::domain::host::{Host, InventoryRef};
use crate::domain::text::joined;
use crate::domain::variables::{self, Variables};
use crate::domain::{Problem, Result};

#[async_trait]
pub trait MachineSource: Send + Sync {
    /// All of its machines, or an error. A part of them would look as if the rest were no longer expected.
    async fn machines(&self) -> Result<SourceRows>;

    /// Safe to repeat. The error is `NotFound` only if the source says that the machine is gone.
    async fn write_back(&self, _change: &WriteBack) -> Result<()> {
        Err(Problem::refused("its list no longer comes from NetBox"))
    }

    /// Fails if the account may not change this machine. It changes nothing.
    async fn check_writable(&self, _origin: &Origin) -> Result<()> {
        Ok(())
    }
}

/// Gives `machine` the values of the variables that the config's `match` names.
pub(super) fn set_matched(
    machine: &mut ExpectedMachine,
    fields: &BTreeMap<Field, String>,
    values: &Variables,
) -> Result<()> {
    for (field, name) in fields {
        let text = match values.get(name) {
            None | Some(Value::Null) => continue,
            Some(hidden) if hidden == variables::HIDDEN => {
                return Err(Problem::invalid(format!(
                    "{name} looks like a secret, so it is not read"
                )));
            }
            Some(Value::Array(items)) => joined(items.iter().map(variables::shown), ","),
            Some(value) => variables::shown(value),
        };
        machine.set(field, &text).map_err(|problem| problem.about(name))?;
    }
    Ok(())
}

/// Each enabled host of the inventory is a row.
pub(super) struct InventorySource {
    pub backend: Arc<dyn Inventory>,
    pub inventory: InventoryRef,
    pub fields: BTreeMap<Field, String>,
}

impl InventorySource {
    fn machine(&self, host: &Host) -> Result<ExpectedMachine> {
        let origin = Origin::Inventory {
            inventory: self.inventory.clone(),
            host_id: host.id.clone(),
            // With no `ansible_host`, a name that is an address is where Ansible connects.
            address: host
                .address
                .clone()
                .or_else(|| host.name.parse::<std::net::IpAddr>().ok().map(|ip| ip.to_string())),
        };
        let mut machine = ExpectedMachine {
            origin: Some(origin.into()),
            ..ExpectedMachine::default()
        };

        machine.set(&Field::Name, &host.name)?;
        set_matched(&mut machine, &self.fields, &host.variables)?;
        Ok(machine)
    }
}

#[async_trait]
impl MachineSource for InventorySource {
    async fn machines(&self) -> Result<SourceRows> {
        let hosts = self.backend.hosts(&self.inventory).await?;
        if hosts.len() > MAX_ROWS {
            return Err(too_many_rows(&self.inventory.name));
        }

        let mut rows = SourceRows::default();
        for host in hosts.iter().filter(|host| host.enabled) {
            rows.add(&host.name, self.machine(host));
        }
        Ok(rows)
    }
}
