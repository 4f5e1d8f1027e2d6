//! `hostgate expected` shows, imports and changes the lists of machines that are expected to call.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::Timestamp;

use crate::app::{Session, import_list, lists};
use crate::cli::filter::ListArgs;
use crate::cli::table::or_dash;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::domain::expected::{ColumnChoice, FileImport, ListName};
use crate::domain::text::joined;
use crate::domain::time::age;
use crate::protocol::{ListExpectedLists, ListSummary, ListedMachine, RemoveExpected, ResetExpected};

const NO_LISTS: &str = "no machine is expected; import a list with `hostgate expected import FILE --list NAME`";

/// List the machines that are expected, and whether each has called
#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:\n  hostgate expected import order.csv --list po-4711 --type RHEL\n  \
                  hostgate expected --list po-4711 --filter state:awaited"
)]
pub struct Expected {
    /// Only the rows of this list
    #[arg(long, value_name = "NAME")]
    list: Option<ListName>,
    #[command(flatten)]
    filter: ListArgs,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show each list with its progress
    #[command(after_help = "Example:\n  hostgate expected lists")]
    Lists {
        #[command(flatten)]
        filter: ListArgs,
    },
    Import(Import),
    /// Remove a list with all its rows
    #[command(after_help = "Example:\n  hostgate expected remove po-4711")]
    Remove {
        /// The list's name, from `hostgate expected lists`
        name: ListName,
        /// A reason to record in the audit trail
        #[arg(long)]
        reason: Option<String>,
    },
    /// Await a machine that is done once more, as for a rebuild
    #[command(after_help = "Example:\n  hostgate expected reset po-4711 web07")]
    Reset {
        /// The list's name
        list: ListName,
        /// The row's name, or its serial, MAC or UUID
        name: String,
        /// A reason to record in the audit trail
        #[arg(long)]
        reason: Option<String>,
    },
}

/// Read a list from a CSV file, all of it or nothing; importing it again updates the list
#[derive(Args)]
#[command(
    after_help = "Examples:\n  hostgate expected import order.csv --list po-4711 --type RHEL\n  \
                        hostgate expected import assets.csv --list lab --column serial=\"Chassis SN\" --column name="
)]
struct Import {
    /// The file, with a header row that names a MAC, a serial or a UUID
    file: PathBuf,
    /// The list's name
    #[arg(long, value_name = "NAME")]
    list: ListName,
    /// The server type of the rows that name none
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// The column that holds name, mac, serial, uuid, tpm_key, ssh_host_key, type, groups or var:NAME; with no header, none does
    #[arg(long = "column", value_name = "FIELD=HEADER")]
    columns: Vec<ColumnChoice>,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl EngineCommand for Expected {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        match self.action {
            None => list_rows(session, options, self.list, &self.filter).await?,
            Some(Action::Lists { filter }) => list_lists(session, options, &filter).await?,
            Some(Action::Import(import)) => import.run(session, options).await?,
            Some(Action::Remove { name, reason }) => {
                let change = session.ask(RemoveExpected { list: name, reason }).await?;
                print::outcome(options, &change, &format!("removed list {}", change.list))?;
            }
            Some(Action::Reset { list, name, reason }) => {
                let row = session.ask(ResetExpected { list, name, reason }).await?;
                let caller = row
                    .callback
                    .map(|id| format!(", and callback {id} fits it"))
                    .unwrap_or_default();
                print::outcome(
                    options,
                    &row,
                    &format!("{} of list {} is free again{caller}", row.label, row.list),
                )?;
            }
        }
        Ok(Exit::Success)
    }
}

impl Import {
    async fn run(self, session: &Session, options: &Options) -> Result<()> {
        let Self {
            file,
            list,
            server_type,
            columns,
            reason,
        } = self;
        let step = session.context.slow_step("importing");
        let change = import_list::import(
            &session.client,
            FileImport {
                file,
                list,
                server_type,
                columns,
                reason,
            },
        )
        .await?;

        drop(step);
        print::outcome(options, &change, &format!("list {} has {change}", change.list))
    }
}

async fn list_rows(session: &Session, options: &Options, list: Option<ListName>, filter: &ListArgs) -> Result<()> {
    let mut summaries = session.ask_slow("reading", ListExpectedLists { fresh: true }).await?;
    summaries.retain(|summary| list.as_ref().is_none_or(|name| summary.name == *name));

    let header = ["LIST", "NAME", "STATE", "CALLBACK", "TYPE", "SERIAL", "MACS"];
    let mut table = filter.table(options, header, |row: &ListedMachine| {
        [
            row.list.to_string(),
            or_dash(row.name.as_ref()),
            row.state.to_string(),
            or_dash(row.callback),
            or_dash(row.server_type.as_ref()),
            or_dash(row.serial.as_ref()),
            joined(&row.macs, " "),
        ]
    });
    let rows = lists::expected_rows(session, list, filter.filter::<ListedMachine>()?, |rows| {
        table.measure(rows)
    })
    .await?;
    table
        .print_long(rows, &filter.if_empty::<ListedMachine>(NO_LISTS))
        .await?;

    for summary in &summaries {
        if !options.json {
            print::note(&format!("{}: {}", summary.name, summary.progress()));
        }
        for fault in summary.faults() {
            let read = summary
                .read_at
                .map(|at| format!(", last read {} ago", age(at, Timestamp::now())));
            print::warning(&format!("list {}{}: {fault}", summary.name, read.unwrap_or_default()));
        }
    }
    Ok(())
}

async fn list_lists(session: &Session, options: &Options, filter: &ListArgs) -> Result<()> {
    let lists = filter.apply(session.ask_slow("reading", ListExpectedLists { fresh: true }).await?)?;

    let table = filter.table(
        options,
        ["LIST", "FROM", "PROGRESS", "DONE", "READ", "NOTE"],
        |list: &ListSummary| {
            [
                list.name.to_string(),
                list.source.to_string(),
                list.progress(),
                list.done.to_string(),
                or_dash(list.read_at.map(|at| filter.age(at))),
                list.note(),
            ]
        },
    );
    table.print(&lists, &filter.if_empty::<ListSummary>(NO_LISTS))
}
