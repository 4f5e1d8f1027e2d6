//! `hostgate find` searches every inventory for a host.

use clap::Args;

use super::hosts::host_table;
use crate::app::Session;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::protocol::FindHosts;

/// Find a host by name, address or MAC, in every inventory
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate find 52:54:00:ab:cd:ef")]
pub struct Find {
    /// Part of a name, address or MAC
    text: String,
}

impl EngineCommand for Find {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let listing = session
            .ask_slow(
                "searching",
                FindHosts {
                    text: self.text,
                    named_in: None,
                },
            )
            .await?;

        host_table(options).print(&listing.rows, "no host matches")?;
        Ok(print::problems(&listing.problems))
    }
}
