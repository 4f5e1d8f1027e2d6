//! `hostgate callbacks` lists callbacks, or the calls that the listener refused.

use clap::Args;
use jiff::Timestamp;

use crate::app::{Session, lists};
use crate::cli::filter::FilterArg;
use crate::cli::table::{Table, or_dash};
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::domain::audit::Refusal;
use crate::domain::text::joined;
use crate::domain::time::age;
use crate::protocol::{CallbackRow, ListRefusals};

/// List the open callbacks: pending, queued and running
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate callbacks --all --filter state:failed")]
pub struct Callbacks {
    /// Include callbacks that have ended
    #[arg(long)]
    all: bool,
    /// List the calls that the listener refused, instead of callbacks
    #[arg(long, conflicts_with = "all")]
    refused: bool,
    #[command(flatten)]
    filter: FilterArg,
}

impl EngineCommand for Callbacks {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        if self.refused {
            self.list_refusals(session, options).await?;
        } else {
            self.list_callbacks(session, options).await?;
        }
        Ok(Exit::Success)
    }
}

impl Callbacks {
    async fn list_callbacks(&self, session: &Session, options: &Options) -> Result<()> {
        let now = Timestamp::now();
        let header = ["ID", "STATE", "HOST", "ADDRESS", "TYPE", "FROM", "AGE", "NAME", "NOTE"];
        let mut table = Table::new(options, header, |row: &CallbackRow| {
            [
                row.id.to_string(),
                row.state.to_string(),
                row.host_name.clone(),
                or_dash(row.ip),
                or_dash(row.server_type.as_ref()),
                row.source.to_string(),
                age(row.first_seen, now),
                or_dash(Some(row.best_name()).filter(|name| *name != row.host_name)),
                note(row),
            ]
        });

        let list = lists::callbacks(session, self.all, self.filter.text(), |rows| table.measure(rows)).await?;
        self.print_what_the_list_omits(session, options).await?;

        let if_empty = self.filter.if_empty::<CallbackRow>(
            "no callbacks to show; --all includes ended ones, and --refused shows calls that the listener refused",
        );
        table.print_long(list, &if_empty).await
    }

    /// Prints the alerts, so that a gate that cannot be read does not look empty, and the count of recent failures.
    async fn print_what_the_list_omits(&self, session: &Session, options: &Options) -> Result<()> {
        let status = session.status().await?;
        for alert in &status.alerts {
            print::warning(alert);
        }

        let failed = status.counts.failed;
        if failed > 0 && !self.all && !options.json {
            print::note(&format!(
                "{failed} failed in the last 24h; see --all --filter state:failed"
            ));
        }
        Ok(())
    }

    async fn list_refusals(&self, session: &Session, options: &Options) -> Result<()> {
        let now = Timestamp::now();
        let rows = self.filter.apply(session.ask(ListRefusals {}).await?);

        let header = ["FROM", "STATUS", "CALLS", "LAST", "REASON"];
        let table = Table::new(options, header, |row: &Refusal| {
            [
                row.observed_ip.to_string(),
                row.status.to_string(),
                row.count.to_string(),
                age(row.last_seen, now),
                row.reason.clone(),
            ]
        });
        table.print(&rows, &self.filter.if_empty::<Refusal>("no call has been refused"))
    }
}

/// The table has no column for the proof or the list, so the note says if a machine is proved, or on no list.
fn note(row: &CallbackRow) -> String {
    let parts = [
        row.note(),
        row.proof_word().unwrap_or_default().into(),
        if row.unexpected {
            "unexpected".into()
        } else {
            String::new()
        },
    ];
    joined(parts.iter().filter(|part| !part.is_empty()), "; ")
}
