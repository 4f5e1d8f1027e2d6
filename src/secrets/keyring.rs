//! The OS keyring: Secret Service, Keychain or Windows Credential Manager.

use std::time::Duration;

use keyring_core::{Entry, Error};

use super::{ExposeSecret, Secret};
use crate::domain::{Problem, Result};
use crate::platform;

const SERVICE: &str = "hostgate";

/// Long enough for someone to answer an unlock dialog.
const TIMEOUT: Duration = Duration::from_secs(60);

fn unusable(cause: impl std::fmt::Display) -> Problem {
    Problem::unauthorized(format!(
        "the OS keyring is not usable here ({cause}). Unlock or start it, or name the secret in the config as \
         env:NAME, file:PATH or command:…"
    ))
}

/// The stores' own words, such as "prompt dismissed", do not say what is wrong.
fn explain(error: Error) -> String {
    match error {
        Error::NoStorageAccess(cause) => format!("it is locked, or was never set up: {cause}"),
        Error::PlatformFailure(cause) if platform::USES_SECRET_SERVICE => {
            format!("no Secret Service answers on the session bus: {cause}")
        }
        other => other.to_string(),
    }
}

/// The store is opened for each use, so that a keyring unlocked later works without a restart.
async fn with_entry<T: Send + 'static>(
    name: &str,
    work: impl FnOnce(Entry) -> keyring_core::Result<T> + Send + 'static,
) -> Result<Option<T>> {
    let name = name.to_owned();
    // The Secret Service client blocks on a runtime of its own, which panics on an async thread.
    let task = tokio::task::spawn_blocking(move || work(platform::keyring_store()?.build(SERVICE, &name, None)?));
    match tokio::time::timeout(TIMEOUT, task).await {
        Ok(Ok(Ok(value))) => Ok(Some(value)),
        Ok(Ok(Err(Error::NoEntry))) => Ok(None),
        Ok(Ok(Err(error))) => Err(unusable(explain(error))),
        Ok(Err(error)) => Err(unusable(error)),
        Err(_) => Err(unusable("it did not answer")),
    }
}

pub async fn find(name: &str) -> Result<Option<Secret>> {
    Ok(with_entry(name, |entry| entry.get_password()).await?.map(Secret::from))
}

pub async fn get(name: &str) -> Result<Secret> {
    find(name).await?.ok_or_else(|| missing(name))
}

pub fn missing(name: &str) -> Problem {
    Problem::unauthorized(format!(
        "the keyring holds nothing under {name}; store it with `hostgate secret set {}`, or if it is a login's, with \
         `hostgate login URL`",
        shell_words::quote(name)
    ))
}

pub async fn set(name: &str, secret: Secret) -> Result<()> {
    let stored = with_entry(name, move |entry| entry.set_password(secret.expose_secret())).await?;
    stored.ok_or_else(|| unusable("it has no default collection"))
}

pub async fn delete(name: &str) -> Result<()> {
    with_entry(name, |entry| entry.delete_credential()).await.map(drop)
}

/// Writes, reads and deletes an item. A read alone proves nothing: a missing keyring reads as "not saved yet".
pub async fn probe() -> Result<()> {
    let name = format!("probe-{:08x}", fastrand::u32(..));
    set(&name, "probe".into()).await?;
    let read = get(&name).await;
    delete(&name).await?;
    read.map(drop)
}
