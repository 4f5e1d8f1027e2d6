//! `hostgate hosts` lists the hosts of one inventory.

use clap::Args;

use crate::app::Session;
use crate::app::ansible_inventory::AnsibleInventory;
use crate::cli::filter::ListArgs;
use crate::cli::table::{Table, or_dash};
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::domain::host::Host;
use crate::protocol::ListHosts;

/// List an inventory's hosts
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate hosts \"Provisioning Servers\"\n  \
                        hostgate hosts local:fleet --ansible > fleet.yml")]
pub struct Hosts {
    /// The inventory's name, or its id from `hostgate inventories`
    inventory: String,
    /// Print a YAML inventory for Ansible; it leaves out disabled hosts, secrets, and the variables of groups
    #[arg(long, conflicts_with = "csv")]
    ansible: bool,
    #[command(flatten)]
    filter: ListArgs,
}

impl EngineCommand for Hosts {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let request = ListHosts {
            inventory: self.inventory,
            fresh: true,
        };
        let hosts = self.filter.apply(session.ask_slow("reading", request).await?)?;

        if self.ansible {
            let inventory = AnsibleInventory::of(hosts);
            inventory.left_out.iter().for_each(|note| print::warning(note));
            print::document(options, &inventory.json, &inventory.to_yaml())?;
            return Ok(Exit::Success);
        }

        host_table(options)
            .in_csv_if(self.filter.is_csv())
            .print(&hosts, &self.filter.if_empty::<Host>("no hosts to show"))?;
        Ok(Exit::Success)
    }
}

pub(super) fn host_table(options: &Options) -> Table<'static, Host, 5> {
    let header = ["NAME", "ADDRESS", "ENABLED", "INVENTORY", "GROUPS"];
    Table::new(options, header, |host: &Host| {
        let enabled = if host.enabled { "yes" } else { "no" };
        [
            host.name.clone(),
            or_dash(host.address.as_ref()),
            enabled.into(),
            host.inventory.clone(),
            host.groups.join(","),
        ]
    })
}
