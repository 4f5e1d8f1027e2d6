//! Backs up a home to one file, and restores it from one.

use std::path::{Path, PathBuf};

use super::Context;
use super::store::{local_home, locate, locate_existing, mask_secrets_for, require_stopped};
use crate::config::Config;
use crate::domain::{Problem, Result};
use crate::store::ConfigOutcome;
use crate::{files, platform};

pub async fn back_up(context: &Context, file: &Path) -> Result<()> {
    let home = local_home(context)?;
    let store = locate_existing(&home).await?;
    if file.exists() {
        return Err(Problem::refused(format!(
            "{} exists already; name a new file",
            file.display()
        )));
    }

    let file = file.to_owned();
    files::blocking(move || store.back_up(&home.state_dir(), &home.config_file(), &file)).await
}

/// Returns where the old store is kept, if there was one.
pub async fn restore(context: &Context, file: &Path) -> Result<Option<PathBuf>> {
    context.require_writable()?;
    let home = local_home(context)?;
    let _lock = require_stopped(&home)?;
    let store = locate(&home).await?;
    mask_secrets_for(&store, context, &home).await?;

    let (file, state_dir, config_file) = (file.to_owned(), home.state_dir(), home.config_file());
    let restore = move || store.restore(&file, &state_dir, &config_file, &platform::user_name());
    let restored = files::blocking(restore).await?;

    let config_file = home.config_file();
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
    if restored.config == ConfigOutcome::Restored && Config::load(&home).is_ok_and(|config| config.store.url.is_some())
    {
        context.warn(
            "that config names a database, and this restore went into SQLite; restore again to fill the database, or \
             remove store.url",
        );
    }
    Ok(restored.old_store)
}
