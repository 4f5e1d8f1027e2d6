//! `backup` and `restore` of a home.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::remote::intended_server;
use super::{Exit, Options, print};
use crate::config::{Config, Home};
use crate::domain::{Problem, Result};
use crate::engine::HomeLock;
use crate::store::{self, ConfigOutcome};

fn local_home(options: &Options) -> Result<Home> {
    let home = options.home()?;
    match intended_server(&home, &Config::load(&home))? {
        Some(server) => Err(Problem::invalid(format!(
            "the store is on {}; run this there",
            server.url
        ))),
        None => Ok(home),
    }
}

/// Write the store, jobs, certificates and config to one file, even while the engine runs
///
/// The file holds the private keys of generated certificates, so only its owner can read it. It holds no secret that
/// the config refers to.
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate backup /var/backups/hostgate-$(date +%F).db")]
pub struct Backup {
    /// A file that does not exist yet
    file: PathBuf,
}

impl Backup {
    pub fn run(self, options: &Options) -> Result<Exit> {
        let home = local_home(options)?;
        let from = home.store_file();
        if !from.exists() {
            return Err(Problem::refused(format!(
                "there is no store at {} yet; check --profile and HOSTGATE_HOME",
                from.display()
            )));
        }
        if self.file.exists() {
            return Err(Problem::refused(format!(
                "{} exists already; name a new file",
                self.file.display()
            )));
        }
        store::back_up(&from, &home.config_file(), &self.file)?;
        let file = self.file.to_string_lossy();
        print::outcome(options, &json!({"file": file}), &format!("backed up to {file}"))
    }
}

/// Put a backup in the store's place; the old store is kept beside it
///
/// Jobs, hosts and certificates come back too. The config does only if this home has none.
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate restore /var/backups/hostgate-2026-01-31.db")]
pub struct Restore {
    /// A file written by `hostgate backup`
    file: PathBuf,
}

impl Restore {
    pub fn run(self, options: &Options) -> Result<Exit> {
        options.require_writable()?;
        let home = local_home(options)?;
        let _lock = HomeLock::take(&home)?
            .ok_or_else(|| Problem::refused("an engine is running on this home; stop it first"))?;
        let config_file = home.config_file();
        let restored = store::restore(
            &self.file,
            &home.store_file(),
            &config_file,
            &crate::platform::user_name(),
        )?;

        if restored.set_aside > 0 {
            print::remark(&format!(
                "what differed from the backup in the state folder is kept, with {} added to each name ({} in all)",
                restored.suffix, restored.set_aside
            ));
        }
        match &restored.config {
            ConfigOutcome::Unchanged => {}
            ConfigOutcome::Restored => print::remark(&format!(
                "the backup's config is at {}; bring the secrets and playbooks that it names",
                config_file.display()
            )),
            ConfigOutcome::SavedAs(copy) => print::remark(&format!(
                "{} was left as it is; compare it with the backup's config, which is at {}",
                config_file.display(),
                copy.display()
            )),
        }

        let file = self.file.to_string_lossy();
        let kept = restored.old_store.as_ref().map(|kept| kept.to_string_lossy());
        let old = kept
            .as_ref()
            .map(|kept| format!("; the old store is at {kept}"))
            .unwrap_or_default();
        let sentence =
            format!("restored {file}{old}. Launches are paused: check what is queued, then `hostgate resume`");
        print::outcome(options, &json!({"file": file, "old_store": kept}), &sentence)
    }
}
