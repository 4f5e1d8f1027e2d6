//! `hostgate inventories` lists the inventories of every backend.

use clap::Args;

use crate::app::Session;
use crate::cli::filter::ListArgs;
use crate::cli::table::or_dash;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::protocol::{InventoryRow, ListInventories};

/// List inventories
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate inventories --json")]
pub struct Inventories {
    #[command(flatten)]
    filter: ListArgs,
}

impl EngineCommand for Inventories {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let listing = session.ask(ListInventories { fresh: true }).await?;
        let rows = self.filter.apply(listing.rows)?;

        let table = self
            .filter
            .table(options, ["ID", "NAME", "ORGANIZATION", "HOSTS", "USE"], cells);
        table.print(&rows, &self.filter.if_empty::<InventoryRow>("no inventories"))?;
        Ok(print::problems(&listing.problems))
    }
}

fn cells(row: &InventoryRow) -> [String; 5] {
    let inventory = &row.summary.inventory;
    let purpose = if row.provisioning { "provisioning" } else { "" };
    [
        row.summary.id.clone(),
        inventory.name.clone(),
        or_dash(inventory.organization.as_ref()),
        row.summary.hosts.to_string(),
        purpose.into(),
    ]
}
