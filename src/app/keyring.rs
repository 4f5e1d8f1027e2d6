//! Stores, checks and deletes the items in the OS keyring that `keyring:NAME` refers to.

use super::Context;
use crate::domain::text::is_unprintable;
use crate::domain::{Problem, Result};
use crate::secrets::{Secret, SecretRef, keyring};

const MAX_NAME_BYTES: usize = 255;

/// An item with a valid name. It need not exist.
pub struct Item {
    name: String,
}

impl Item {
    /// Takes the name with or without `keyring:` in front.
    pub fn named(text: &str) -> Result<Self> {
        let name = match text.parse() {
            Ok(SecretRef::Keyring(name)) => name,
            Ok(_) => {
                return Err(Problem::invalid(
                    "this command is only for keyring:NAME; give a name such as web-key, and not an env:, \
                     file: or command: reference",
                ));
            }
            Err(_) => text.trim_start_matches("keyring:").trim().to_owned(),
        };

        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(is_unprintable) {
            return Err(Problem::invalid(format!(
                "a secret's name must be plain text of 1 to {MAX_NAME_BYTES} bytes"
            )));
        }
        Ok(Self { name })
    }

    pub fn reference(&self) -> SecretRef {
        SecretRef::Keyring(self.name.clone())
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(keyring::find(&self.name).await?.is_some())
    }

    /// The problem that a config which refers to this item has while the item does not exist.
    pub fn missing(&self) -> Problem {
        keyring::missing(&self.name)
    }

    /// Returns whether an older secret was replaced.
    pub async fn set(&self, context: &Context, read_secret: impl AsyncFnOnce() -> Result<Secret>) -> Result<bool> {
        context.require_writable()?;
        // Before anyone types a secret, make sure that there is somewhere to keep it.
        keyring::probe().await?;

        let secret = read_secret().await?;
        let existed = self.exists().await?;
        keyring::set(&self.name, secret).await?;
        Ok(existed)
    }

    /// Returns whether there was a secret to delete.
    pub async fn delete(&self, context: &Context) -> Result<bool> {
        context.require_writable()?;

        let existed = self.exists().await?;
        keyring::delete(&self.name).await?;
        Ok(existed)
    }
}
