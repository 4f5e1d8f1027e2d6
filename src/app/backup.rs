//! Backs up a home to one file, and restores it from one.

use std::path::{Path, PathBuf};

use super::{Context, remote};
use crate::config::{Config, Home};
use crate::domain::{Problem, Result};
use crate::engine::HomeLock;
use crate::platform;
use crate::store::{self, ConfigOutcome};

/// The home, unless its store is on a remote server.
fn local_home(context: &Context) -> Result<Home> {
    let home = context.home()?;
    if let Some(server) = remote::intended_server(&home, &Config::load(&home))? {
        return Err(Problem::invalid(format!(
            "the store is on the server {}; run this command on that machine",
            server.url
        )));
    }
    Ok(home)
}

pub fn back_up(context: &Context, file: &Path) -> Result<()> {
    let home = local_home(context)?;
    let store_file = home.store_file();
    if !store_file.exists() {
        return Err(Problem::refused(format!(
            "there is no store at {} yet; check --profile and HOSTGATE_HOME",
            store_file.display()
        )));
    }
    if file.exists() {
        return Err(Problem::refused(format!(
            "{} exists already; name a new file",
            file.display()
        )));
    }

    store::back_up(&store_file, &home.config_file(), file)?;
    Ok(())
}

/// Returns where the old store was moved to, if there was one.
pub fn restore(context: &Context, file: &Path) -> Result<Option<PathBuf>> {
    context.require_writable()?;
    let home = local_home(context)?;
    let Some(_lock) = HomeLock::take(&home)? else {
        return Err(Problem::refused("an engine is running on this home; stop it first"));
    };

    let config_file = home.config_file();
    let restored = store::restore(file, &home.store_file(), &config_file, &platform::user_name())?;

    if restored.set_aside > 0 {
        context.note(&format!(
            "files and jobs in the state folder that differed from the backup were kept, \
             with {} added to each name ({} in all)",
            restored.suffix, restored.set_aside
        ));
    }
    match &restored.config {
        ConfigOutcome::Unchanged => {}
        ConfigOutcome::Restored => context.note(&format!(
            "the backup's config is at {}; copy over the secrets and playbooks that it names, \
             which a backup does not contain",
            config_file.display()
        )),
        ConfigOutcome::SavedAs(copy) => context.note(&format!(
            "{} was left as it is; compare it with the backup's config, which is at {}",
            config_file.display(),
            copy.display()
        )),
    }
    Ok(restored.old_store)
}
