//! `hostgate callbacks` lists callbacks, or the calls that the listener refused.

use clap::Args;

use crate::app::{Session, lists};
use crate::cli::filter::ListArgs;
use crate::cli::table::{Table, or_dash};
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::domain::audit::Refusal;
use crate::domain::text::joined;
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
    filter: ListArgs,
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
        if self.filter.is_csv() {
            let header = [
                "ID", "STATE", "HOST", "ADDRESS", "TYPE", "FROM", "ARRIVED", "NAME", "NOTE", "MAC", "SERIAL",
            ];
            let table = self.filter.table(options, header, |row: &CallbackRow| {
                let [id, state, host, address, server_type, from, arrived, name, note] = self.cells(row);
                let (mac, serial) = (or_dash(row.mac.as_ref()), or_dash(row.facts.serial.as_ref()));
                [
                    id,
                    state,
                    host,
                    address,
                    server_type,
                    from,
                    arrived,
                    name,
                    note,
                    mac,
                    serial,
                ]
            });
            return self.print_callbacks(session, options, table).await;
        }

        let header = ["ID", "STATE", "HOST", "ADDRESS", "TYPE", "FROM", "AGE", "NAME", "NOTE"];
        let table = self.filter.table(options, header, |row: &CallbackRow| self.cells(row));
        self.print_callbacks(session, options, table).await
    }

    fn cells(&self, row: &CallbackRow) -> [String; 9] {
        [
            row.id.to_string(),
            row.state.to_string(),
            row.host_name.clone(),
            or_dash(row.ip),
            or_dash(row.server_type.as_ref()),
            row.source.to_string(),
            self.filter.age(row.first_seen),
            or_dash(Some(row.best_name()).filter(|name| *name != row.host_name)),
            note(row),
        ]
    }

    async fn print_callbacks<const N: usize>(
        &self,
        session: &Session,
        options: &Options,
        mut table: Table<'_, CallbackRow, N>,
    ) -> Result<()> {
        let filter = self.filter.filter::<CallbackRow>()?;
        let list = lists::callbacks(
            session,
            self.all,
            move |row| filter.keeps(row),
            |rows| table.measure(rows),
        )
        .await?;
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
                "{failed} failed in the last 24h and not acknowledged; see --all --filter state:failed"
            ));
        }
        Ok(())
    }

    async fn list_refusals(&self, session: &Session, options: &Options) -> Result<()> {
        let rows = self.filter.apply(session.ask(ListRefusals {}).await?)?;

        let header = ["FROM", "STATUS", "CALLS", "LAST", "REASON"];
        let table = self.filter.table(options, header, |row: &Refusal| {
            [
                row.observed_ip.to_string(),
                row.status.to_string(),
                row.count.to_string(),
                self.filter.age(row.last_seen),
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
