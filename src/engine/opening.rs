//! Opens the store that a home's config names.

use std::path::Path;

use crate::clock::Clock;
use crate::config::{Config, Home};
use crate::domain::{Code, Result};
use crate::secrets::SecretRef;
use crate::store::{DatabaseSettings, Store};

/// What to do if the store's database does not answer.
#[derive(Clone, Copy, PartialEq)]
pub enum IfUnreachable {
    Fail,
    /// Open the store all the same. Its work fails until the database is back.
    GoOn,
}

pub async fn open_store(home: &Home, config: &Config, if_unreachable: IfUnreachable) -> Result<Store> {
    home.prepare()?;
    match &config.store.url {
        Some(url) => connect_store(url, &config.directory, if_unreachable).await,
        None => Store::open(&home.store_file(), Clock::System),
    }
}

/// Relative paths, in the reference and in the URL, start in `directory`.
pub async fn connect_store(url: &SecretRef, directory: &Path, if_unreachable: IfUnreachable) -> Result<Store> {
    let settings = DatabaseSettings::parse(&url.resolve_line(directory).await?, directory)
        .map_err(|problem| problem.about(url.label()))?;
    let label = settings.label();
    let store = Store::connect(settings, Clock::System).await?;

    match store.lease() {
        Err(problem) if problem.code != Code::StoreUnreachable || if_unreachable == IfUnreachable::Fail => {
            Err(problem.about(label))
        }
        _ => Ok(store),
    }
}
