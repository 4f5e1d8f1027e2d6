//! `purge`: showing stale hosts, and removing them when told to.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;

use super::session::Session;
use super::{Exit, input, print};
use crate::config::values::parse_duration;
use crate::domain::Result;
use crate::domain::text::counted;
use crate::protocol::{self, Listing, PreviewPurge, PurgeAction, PurgeRow, confirmation_count};

/// Show stale temporary hosts, and remove them once you confirm
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate purge --older-than 7d --yes")]
pub struct Purge {
    /// How long a host must have been idle, instead of cleanup.stale_after
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Remove without asking
    #[arg(long, short)]
    yes: bool,
}

fn report(session: &Session, listing: &Listing<PurgeRow>) -> Result<Exit> {
    print::list(
        &session.options,
        &listing.rows,
        "no temporary hosts",
        ["ACTION", "HOST", "INVENTORY", "REASON"],
        |row| {
            [
                row.action.to_string(),
                row.name.clone(),
                row.inventory.clone(),
                row.reason.clone(),
            ]
        },
    )?;
    let complete = print::gaps(&listing.problems) == Exit::Success;
    Ok(Exit::success_if(
        complete && listing.rows.iter().all(|row| row.action != PurgeAction::Failed),
    ))
}

async fn confirm(count: usize) -> Result<bool> {
    let answer = confirmation_count(count).unwrap_or_else(|| "y".into());
    print::remark(&format!(
        "Type {answer} and press Enter to remove {}.",
        counted(count, "host")
    ));
    let typed = input::line().await?.trim().to_lowercase();
    Ok(typed == answer || (answer == "y" && typed == "yes"))
}

impl Purge {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (older_than, mut only) = (self.older_than, None);
        if !self.yes {
            let plan = print::patiently(
                session,
                "looking",
                PreviewPurge {
                    older_than,
                    fresh: true,
                },
            )
            .await?;
            let shown = report(session, &plan)?;
            let stale: Vec<String> = plan
                .rows
                .into_iter()
                .filter(|row| row.action == PurgeAction::WouldRemove)
                .map(|row| row.id)
                .collect();
            if stale.is_empty() {
                return Ok(shown);
            }
            if session.options.json || !std::io::stdin().is_terminal() || !confirm(stale.len()).await? {
                print::remark("nothing was removed; --yes removes without asking");
                return Ok(shown);
            }
            only = Some(stale);
        }
        report(
            session,
            &print::patiently(
                session,
                "removing",
                protocol::Purge {
                    older_than,
                    only,
                    reason: self.reason,
                },
            )
            .await?,
        )
    }
}
