//! `hostgate restore` restores a home from a backup.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::app::backup;
use crate::cli::{Command, Exit, Options, print};
use crate::domain::Result;

/// Replace the store with a backup; the old store is kept under another name
///
/// Jobs, hosts and certificates are restored too. The config is restored only if this home has none.
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate restore /var/backups/hostgate-2026-01-31.db")]
pub struct Restore {
    /// A file written by `hostgate backup`
    file: PathBuf,
}

impl Command for Restore {
    async fn run(self, options: &Options) -> Result<Exit> {
        let old_store = backup::restore(&options.context(), &self.file).await?;

        let file = self.file.to_string_lossy();
        let old_store = old_store.as_ref().map(|path| path.to_string_lossy());
        let mut sentence = format!("restored {file}");
        if let Some(path) = &old_store {
            sentence += &format!("; the old store is at {path}");
        }
        sentence += ". Launches are paused: check what is queued, then run `hostgate resume`";

        print::outcome(options, &json!({"file": file, "old_store": old_store}), &sentence)?;
        Ok(Exit::Success)
    }
}
