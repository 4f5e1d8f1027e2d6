//! `hostgate purge` shows stale temporary hosts, and removes them once the operator confirms.

use std::time::Duration;

use clap::Args;

use crate::app::{Session, purge};
use crate::cli::table::Table;
use crate::cli::{EngineCommand, Exit, Options, input, print};
use crate::config::values::parse_duration;
use crate::domain::Result;
use crate::domain::text::counted;
use crate::protocol::{Listing, PurgeRow, confirmation_count};

/// Show stale temporary hosts, and remove them once you confirm
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate purge --older-than 7d --yes")]
pub struct Purge {
    /// How long a host must have been idle to count as stale [default: cleanup.stale_after]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Remove without asking
    #[arg(long, short)]
    yes: bool,
}

impl EngineCommand for Purge {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let purge = purge::Purge {
            older_than: self.older_than,
            reason: self.reason,
        };
        if self.yes {
            return print_hosts(options, &purge.remove(session, None).await?);
        }

        let preview = purge.preview(session).await?;
        let exit = print_hosts(options, &preview.listing)?;
        let count = preview.stale_hosts().len();
        if count == 0 {
            return Ok(exit);
        }

        if !input::can_ask(options) || !confirm(count).await? {
            print::note("nothing was removed; --yes removes without asking");
            return Ok(exit);
        }
        print_hosts(options, &purge.remove(session, Some(&preview)).await?)
    }
}

fn print_hosts(options: &Options, listing: &Listing<PurgeRow>) -> Result<Exit> {
    let header = ["ACTION", "HOST", "INVENTORY", "REASON"];
    let table = Table::new(options, header, |row: &PurgeRow| {
        [
            row.action.to_string(),
            row.name.clone(),
            row.inventory.clone(),
            row.reason.clone(),
        ]
    });
    table.print(&listing.rows, "no temporary hosts")?;

    print::problems(&listing.problems);
    Ok(Exit::success_if(purge::has_succeeded(listing)))
}

/// For many hosts the operator has to type their number, as in the console.
async fn confirm(count: usize) -> Result<bool> {
    let number = confirmation_count(count);
    let to_type = number.as_deref().unwrap_or("y");
    print::note(&format!(
        "Type {to_type} and press Enter to remove {}.",
        counted(count, "host")
    ));

    let typed = input::line().await?.trim().to_lowercase();
    Ok(typed == to_type || (number.is_none() && typed == "yes"))
}
