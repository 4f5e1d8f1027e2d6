//! `hostgate hosts` lists the hosts of one inventory.

use clap::Args;

use crate::app::Session;
use crate::cli::filter::FilterArg;
use crate::cli::table::{Table, or_dash};
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::domain::host::Host;
use crate::protocol::ListHosts;

/// List an inventory's hosts
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate hosts \"Provisioning Servers\"")]
pub struct Hosts {
    /// The inventory's name, or its id from `hostgate inventories`
    inventory: String,
    #[command(flatten)]
    filter: FilterArg,
}

impl EngineCommand for Hosts {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let request = ListHosts {
            inventory: self.inventory,
            fresh: true,
        };
        let hosts = self.filter.apply(session.ask_slow("reading", request).await?);

        host_table(options).print(&hosts, &self.filter.if_empty::<Host>("no hosts to show"))?;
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
