//! `hostgate purge` shows stale temporary hosts, and removes them once the operator confirms.

use std::time::Duration;

use clap::Args;

use crate::app::{Session, purge};
use crate::cli::filter::ListArgs;
use crate::cli::table::require_one_format;
use crate::cli::{EngineCommand, Exit, Options, input, print};
use crate::domain::Result;
use crate::domain::text::counted;
use crate::domain::time::parse_duration;
use crate::protocol::{Listing, PurgeAction, PurgeRow, confirmation_count};

/// Show stale temporary hosts, and remove them once you confirm
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate purge --older-than 7d --yes\n  hostgate purge prov_525400abcdef")]
pub struct Purge {
    /// Only these temporary hosts, even if they are not stale yet; one that is in use or kept still stays
    #[arg(value_name = "HOST", conflicts_with = "older_than")]
    hosts: Vec<String>,
    /// How long a host must have been idle to count as stale [default: cleanup.stale_after]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Remove without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    list: ListArgs,
}

impl EngineCommand for Purge {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        // Said before anything is removed.
        require_one_format(options.json, self.list.is_csv())?;

        let is_by_name = !self.hosts.is_empty();
        let purge = purge::Purge {
            older_than: is_by_name.then_some(Duration::ZERO).or(self.older_than),
            reason: self.reason,
        };
        let print = |listing: &Listing<PurgeRow>| {
            let exit = print_hosts(options, &self.list, listing)?;
            let is_any_left = listing.rows.iter().any(|row| row.action == PurgeAction::Kept);
            Ok(if is_by_name && is_any_left {
                Exit::success_if(false)
            } else {
                exit
            })
        };

        let filter = self.list.strict_filter::<PurgeRow>()?;
        if self.yes && !is_by_name && filter.is_none() {
            return print(&purge.remove(session, None).await?);
        }

        let mut preview = purge.preview(session).await?;
        preview.keep_only(&self.hosts, filter.as_ref())?;
        let count = preview.stale_hosts().len();
        if !self.yes || count == 0 {
            let exit = print(&preview.listing)?;
            if count == 0 {
                return Ok(exit);
            }
            if !input::can_ask(options) || !confirm(count).await? {
                print::note("nothing was removed; --yes removes without asking");
                return Ok(exit);
            }
        }

        let mut removed = purge.remove(session, Some(&preview)).await?;
        if self.yes {
            removed.rows.extend(
                preview
                    .listing
                    .rows
                    .into_iter()
                    .filter(|row| row.action == PurgeAction::Kept),
            );
        }
        print(&removed)
    }
}

fn print_hosts(options: &Options, list: &ListArgs, listing: &Listing<PurgeRow>) -> Result<Exit> {
    let header = ["ACTION", "HOST", "INVENTORY", "REASON"];
    let table = list.table(options, header, |row: &PurgeRow| {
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
