//! `types`: the mappings from server types to what provisions them.

use clap::Args;

use super::lists::Filtered;
use super::session::Session;
use super::{Exit, print};
use crate::domain::Result;
use crate::protocol::ListTypes;

/// List the server types, each with the health of its mapping
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate types")]
pub struct Types {
    #[command(flatten)]
    filtered: Filtered,
}

impl Types {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let rows = self.filtered.keep(print::patiently(session, "checking", ListTypes { fresh: true }).await?);
        let if_empty = format!("no types yet; add a [types.NAME] table to {}", session.home.config_file().display());
        print::list(&session.options, &rows, &if_empty, ["TYPE", "HEALTH", "BACKEND", "RUNS", "NOTE"], |row| {
            [row.name.clone(), row.health.to_string(), row.backend.to_string(), row.action.clone(), row.note()]
        })?;
        Ok(Exit::Success)
    }
}
