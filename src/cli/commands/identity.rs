//! `hostgate identity` prints what this machine can prove, for an expected list.

use clap::Args;

use crate::app::identity;
use crate::cli::machine::KeyArgs;
use crate::cli::{Command, Exit, Options, print};
use crate::domain::Result;

/// On a machine: print its facts, its TPM's key and its SSH host key, as CSV for an expected list
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate identity > rack.csv\n  hostgate identity --no-header >> rack.csv")]
pub struct Identity {
    #[command(flatten)]
    keys: KeyArgs,
    /// Print only the row, to add to a file that has the header
    #[arg(long)]
    no_header: bool,
}

impl Command for Identity {
    async fn run(self, options: &Options) -> Result<Exit> {
        let identity = identity::Identity::of(&self.keys.machine(None), print::warning).await?;
        print::document(options, &identity, &identity.as_csv(!self.no_header)?)?;
        Ok(Exit::Success)
    }
}
