//! Reads and writes secrets in the OS keyring: Secret Service, Keychain or Windows Credential Manager.

use std::time::Duration;

use keyring_core::Error;

use super::keyring_parts::Entries;
use super::{ExposeSecret, Secret};
use crate::domain::{Code, Problem, Result};
use crate::platform;

/// Long enough for someone to answer an unlock dialog.
const TIMEOUT: Duration = Duration::from_secs(60);

fn unusable(why: impl std::fmt::Display) -> Problem {
    let message = format!(
        "the OS keyring is not usable here ({why}). Unlock or start it, or name the secret in the config as \
         env:NAME, file:PATH or command:…"
    );
    Problem::unauthorized(message).with_code(Code::KeyringUnusable)
}

/// Adds an explanation, since the keyrings' own words, such as "prompt dismissed", do not say what is wrong.
fn to_problem(error: Error) -> Problem {
    match error {
        Error::NoStorageAccess(cause) => {
            unusable(format!("it is locked, or was never set up: {cause}")).caused_by(cause)
        }
        Error::PlatformFailure(cause) if platform::USES_SECRET_SERVICE => {
            unusable(format!("no Secret Service answers on the session bus: {cause}")).caused_by(cause)
        }
        Error::PlatformFailure(_) => unusable(&error).caused_by(error),
        // These are not kept as the cause, since some of them, such as `BadEncoding`, hold the secret's bytes.
        other => unusable(other),
    }
}

/// Gives `None` if there is no such entry. The keyring is opened for each use, so that one that is unlocked later works
/// without a restart.
async fn with_entries<T: Send + 'static>(
    name: &str,
    work: impl FnOnce(Entries) -> keyring_core::Result<T> + Send + 'static,
) -> Result<Option<T>> {
    let name = name.to_owned();
    // The Secret Service client blocks on a runtime of its own, which panics on an async thread.
    let task = tokio::task::spawn_blocking(move || {
        let store = platform::keyring_store()?;
        work(Entries {
            store: &*store,
            name: &name,
            longest: platform::LONGEST_KEYRING_ENTRY,
        })
    });

    let Ok(joined) = tokio::time::timeout(TIMEOUT, task).await else {
        return Err(unusable("it did not answer"));
    };
    let answer = joined.map_err(|error| unusable(&error).caused_by(error))?;

    match answer {
        Ok(value) => Ok(Some(value)),
        Err(Error::NoEntry) => Ok(None),
        Err(error) => Err(to_problem(error)),
    }
}

pub async fn find(name: &str) -> Result<Option<Secret>> {
    let password = with_entries(name, |entries| entries.read()).await?;
    Ok(password.map(Secret::from))
}

pub async fn get(name: &str) -> Result<Secret> {
    find(name).await?.ok_or_else(|| missing(name))
}

pub fn missing(name: &str) -> Problem {
    let message = format!(
        "the keyring holds nothing under {name}; store it with `hostgate secret set {}`, or if it is a login's, with \
         `hostgate login URL`",
        shell_words::quote(name)
    );
    Problem::unauthorized(message).with_code(Code::SecretUnreadable)
}

pub async fn set(name: &str, secret: Secret) -> Result<()> {
    let stored = with_entries(name, move |entries| entries.write(secret.expose_secret())).await?;
    stored.ok_or_else(|| unusable("it has no default collection"))
}

pub async fn delete(name: &str) -> Result<()> {
    with_entries(name, |entries| entries.delete()).await.map(drop)
}

/// Writes, reads and deletes an item. A read alone proves nothing: a missing keyring reads as "not saved yet".
pub async fn probe() -> Result<()> {
    let name = format!("probe-{:08x}", fastrand::u32(..));
    set(&name, "probe".into()).await?;

    let read = get(&name).await;
    delete(&name).await?;
    read.map(drop)
}

#[cfg(all(test, windows))]
#[tokio::test]
async fn the_credential_manager_holds_a_secret_as_long_as_an_rsa_key() {
    let (name, key) = (format!("test-{:08x}", fastrand::u32(..)), "0123456789".repeat(340));
    set(&name, key.as_str().into()).await.unwrap();

    let read = get(&name).await;
    delete(&name).await.unwrap();
    assert_eq!(read.unwrap().expose_secret(), key);
    assert!(find(&name).await.unwrap().is_none());
}
