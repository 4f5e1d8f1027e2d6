//! Works on a home's store directly, with no engine: finds it, copies it, and forgets a host key in it.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::{Context, remote};
use crate::backends::StateFiles;
use crate::backends::local::host_keys;
use crate::config::{Config, Home};
use crate::domain::audit::AuditAction;
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::engine::{HomeLock, IfUnreachable, connect_store, open_store};
use crate::secrets::SecretRef;
use crate::store::{Copied, Location};
use crate::{files, platform};

/// The home, unless its store is on a remote server.
pub(super) fn local_home(context: &Context) -> Result<Home> {
    let home = context.home()?;
    if let Some(server) = remote::intended_server(&home, &Config::load(&home))? {
        return Err(Problem::invalid(format!(
            "the store is on the server {}; run this command on that machine",
            server.url
        )));
    }
    Ok(home)
}

/// A config with a mistake does not keep anyone from a SQLite store, unless it seems to name another.
pub(super) fn config_for_store(home: &Home) -> Result<Config> {
    match Config::load(home) {
        Err(_) if !remote::mentions_table(home, "store") => Ok(Config::default()),
        loaded => loaded,
    }
}

async fn database(url: &SecretRef, directory: &Path) -> Result<Location> {
    let store = connect_store(url, directory, IfUnreachable::Fail).await?;
    let membership = store.membership().cloned();
    membership
        .map(Location::Database)
        .ok_or_else(|| Problem::invalid("the URL names no database"))
}

/// Reads the config's secrets, so that none of them in a job's output goes into a database.
pub(super) async fn mask_secrets_for(target: &Location, context: &Context, home: &Home) -> Result<()> {
    let config = config_for_store(home)?;
    for reference in config
        .secret_references()
        .filter(|_| matches!(target, Location::Database(_)))
    {
        if let Err(problem) = reference.resolve(&config.directory).await {
            context.warn(&format!(
                "{problem}; if a job printed it, it is copied with that job's output"
            ));
        }
    }
    Ok(())
}

pub(super) async fn locate(home: &Home) -> Result<Location> {
    let config = config_for_store(home)?;
    match &config.store.url {
        Some(url) => database(url, &config.directory).await,
        None => Ok(Location::File(home.store_file())),
    }
}

/// As `locate`, for a store that must be there.
pub(super) async fn locate_existing(home: &Home) -> Result<Location> {
    match locate(home).await? {
        Location::File(path) if !path.exists() => Err(Problem::refused(format!(
            "there is no store at {} yet; check --profile and HOSTGATE_HOME",
            path.display()
        ))),
        found => Ok(found),
    }
}

pub(super) fn require_stopped(home: &Home) -> Result<HomeLock> {
    HomeLock::take(home)?.ok_or_else(|| Problem::refused("an engine is running on this home; stop it first"))
}

/// Where a store is to be copied to.
pub enum Target {
    Database(SecretRef),
    /// With no path, the home's own file.
    Sqlite(Option<PathBuf>),
}

impl FromStr for Target {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once(':').unwrap_or((text, "")) {
            ("sqlite", "") => Ok(Self::Sqlite(None)),
            ("sqlite", path) => Ok(Self::Sqlite(Some(path.into()))),
            // The text is not quoted, since it may be the URL itself.
            _ => text.parse().map(Self::Database).map_err(|_| {
                Problem::invalid(
                    "--to takes `sqlite`, or a reference to a postgres:// URL such as env:DATABASE_URL or file:PATH; \
                     the URL itself holds a password, which every user could read here",
                )
            }),
        }
    }
}

pub async fn copy(context: &Context, target: Target) -> Result<Copied> {
    context.require_writable()?;
    let home = local_home(context)?;
    let _lock = require_stopped(&home)?;
    let source = locate_existing(&home).await?;

    let target = match target {
        Target::Sqlite(path) => Location::File(path.unwrap_or_else(|| home.store_file())),
        // Paths start where they will once the reference is in the config.
        Target::Database(url) => database(&url, &home.config_dir()).await?,
    };
    if source.to_string() == target.to_string() && matches!(source, Location::Database(_)) {
        return Err(Problem::invalid(format!(
            "the config's store.url names the {target} already; remove it until the store has been copied there"
        )));
    }

    mask_secrets_for(&target, context, &home).await?;

    let _step = context.slow_step("copying");
    files::blocking(move || source.copy_to(&target, &home.state_dir(), &platform::user_name())).await
}

/// `name` is a temporary host's, or a bastion's `ADDRESS_PORT`.
pub async fn forget_host_key(context: &Context, name: String) -> Result<()> {
    context.require_writable()?;
    let home = local_home(context)?;
    let store = open_store(&home, &config_for_store(&home)?, IfUnreachable::Fail).await?;

    let (files, wanted) = (StateFiles::of(&store, home.state_dir()), name.clone());
    if !files.write(move |files| host_keys::forget(files, &wanted)).await? {
        return Err(Problem::not_found(format!(
            "no host key is on record for {}; give a temporary host's name, or ADDRESS_PORT for a bastion",
            quoted(&name)
        )));
    }

    let reason = "the next key that it shows will be trusted";
    store
        .write(move |db| db.audit(&platform::user_name(), AuditAction::ForgetKey, &name, reason))
        .await
}
