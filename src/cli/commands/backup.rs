//! `hostgate backup` writes a home to one file.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::app::backup;
use crate::cli::{Command, Exit, Options, print};
use crate::domain::Result;

/// Write the store, jobs, certificates and config to one file, even while the engine runs
///
/// The file holds the private keys of generated certificates, so only its owner can read it. It holds no secret that
/// the config refers to.
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate backup /var/backups/hostgate-$(date +%F).db")]
pub struct Backup {
    /// The file to write; it must not exist yet
    file: PathBuf,
}

impl Command for Backup {
    async fn run(self, options: &Options) -> Result<Exit> {
        backup::back_up(&options.context(), &self.file).await?;

        let file = self.file.to_string_lossy();
        print::outcome(options, &json!({"file": file}), &format!("backed up to {file}"))?;
        Ok(Exit::Success)
    }
}
