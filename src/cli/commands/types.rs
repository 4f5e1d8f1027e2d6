//! `hostgate types` lists the server types, adds one, or imports them from a playbook.

mod add;
mod interview;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::app::Session;
use crate::app::import_types::{self, Imported, Outcome};
use crate::cli::filter::ListArgs;
use crate::cli::table::Table;
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::protocol::{ListTypes, TypeRow};

/// List the server types, and check that each one can run
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate types\n  hostgate types add\n  hostgate types import provision.yml")]
pub struct Types {
    #[command(flatten)]
    filter: ListArgs,
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(Subcommand)]
enum Change {
    Add(Box<add::Add>),
    Import(Import),
}

/// Add the `stypes` of a wrapper playbook to the config
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate types import provision.yml")]
struct Import {
    /// The playbook, or a variables file that sets stypes
    file: PathBuf,
    /// Overwrite the template, credentials, inventory and variables of types that already exist
    #[arg(long)]
    replace: bool,
}

impl EngineCommand for Types {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        match &self.change {
            Some(Change::Add(add)) => add.run(session, options).await,
            Some(Change::Import(import)) => import.run(session, options).await,
            None => self.list(session, options).await,
        }
    }
}

impl Types {
    async fn list(&self, session: &Session, options: &Options) -> Result<Exit> {
        let types = session.ask_slow("checking", ListTypes { fresh: true }).await?;
        let rows = self.filter.apply(types)?;

        let place = if session.is_remote() { " on the server" } else { "" };
        let if_empty = format!("no types yet; run `hostgate types add`{place}");

        let header = ["TYPE", "HEALTH", "BACKEND", "RUNS", "NOTE"];
        let table = self.filter.table(options, header, |row: &TypeRow| {
            [
                row.name.clone(),
                row.health.to_string(),
                row.backend.to_string(),
                row.stages(),
                row.note(),
            ]
        });
        table.print(&rows, &self.filter.if_empty::<TypeRow>(&if_empty))?;
        Ok(Exit::Success)
    }
}

impl Import {
    async fn run(&self, session: &Session, options: &Options) -> Result<Exit> {
        let rows = import_types::import(session, &self.file, self.replace).await?;

        let header = ["TYPE", "ACTION", "TEMPLATE", "CREDENTIALS", "NOTE"];
        let table = Table::new(options, header, |row: &Imported| {
            [
                row.name.clone(),
                row.action.to_string(),
                row.template.clone(),
                row.credentials.join(", "),
                row.reason.clone(),
            ]
        });
        table.print(&rows, "")?;
        Ok(Exit::success_if(rows.iter().all(|row| row.action != Outcome::Kept)))
    }
}
