//! `hostgate find` searches every inventory for a host, and says which callbacks match too.

use clap::Args;

use super::hosts::host_table;
use crate::app::Session;
use crate::cli::filter::ListArgs;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::protocol::{FindMachines, FoundMachine};

/// Find a host by name, address or MAC, in every inventory and among the callbacks
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate find 52:54:00:ab:cd:ef")]
pub struct Find {
    /// Part of a name, address or MAC
    text: String,
    #[command(flatten)]
    list: ListArgs,
}

impl EngineCommand for Find {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let listing = session.ask_slow("searching", FindMachines { text: self.text }).await?;

        let (mut hosts, mut callbacks) = (Vec::new(), Vec::new());
        for found in listing.rows {
            match found {
                FoundMachine::Host(host) => hosts.push(*host),
                FoundMachine::Callback(row) => callbacks.push(row),
            }
        }

        let table = host_table(options).in_csv_if(self.list.is_csv());
        table.print(&self.list.apply(hosts)?, "no host matches")?;
        // Scripts read the list as one of hosts.
        for row in callbacks.iter().filter(|_| !options.json) {
            print::note(&format!("callback {}", row.sentence()));
        }
        Ok(print::problems(&listing.problems))
    }
}
