//! `hostgate audit` lists the audit trail.

use clap::Args;

use crate::app::{Session, lists};
use crate::cli::filter::ListArgs;
use crate::cli::table::or_dash;
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::domain::audit::AuditEntry;

/// Show the audit trail: who did what and why, oldest first
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate audit --since 8h --filter 'action:approve|deny'")]
pub struct Audit {
    /// Show only this many of the newest entries
    #[arg(long, value_name = "COUNT")]
    last: Option<usize>,
    #[command(flatten)]
    filter: ListArgs,
}

impl EngineCommand for Audit {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let header = ["TIME", "WHO", "ACTION", "TARGET", "CALLBACK", "REASON"];
        let mut table = self.filter.table(options, header, cells);
        let list = lists::audit(session, self.last, self.filter.filter::<AuditEntry>()?, |rows| {
            table.measure(rows)
        })
        .await?;

        let if_empty = self.filter.if_empty::<AuditEntry>("nothing has happened yet");
        table.print_long(list, &if_empty).await?;
        Ok(Exit::Success)
    }
}

fn cells(entry: &AuditEntry) -> [String; 6] {
    [
        format!("{:.0}", entry.at),
        entry.actor.clone(),
        entry.action.to_string(),
        entry.target.clone(),
        or_dash(entry.callback),
        entry.reason.clone(),
    ]
}
