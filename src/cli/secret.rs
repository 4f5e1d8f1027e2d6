//! `secret`: the items in the OS keyring that `keyring:NAME` refers to.

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Exit, Options, input, print};
use crate::domain::text::is_unprintable;
use crate::domain::{Problem, Result};
use crate::secrets::{SecretRef, keyring};

const MAX_NAME_BYTES: usize = 255;

/// Store, check and delete the secrets that keyring:NAME refers to
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate secret set web-key < ~/.ssh/id_ed25519")]
pub enum Command {
    /// Store what is typed at the prompt, or all of standard input, in this user's keyring
    #[command(after_help = "Examples:\n  hostgate secret set salt-password\n  \
        hostgate secret set web-key < ~/.ssh/id_ed25519")]
    Set(Item),
    /// Exit 0 if the secret can be read, without showing it
    #[command(after_help = "Example:\n  hostgate secret check web-key")]
    Check(Item),
    /// Remove the secret from the keyring
    #[command(after_help = "Example:\n  hostgate secret delete web-key")]
    Delete(Item),
}

#[derive(Args)]
pub struct Item {
    /// The name, with or without keyring: in front
    name: String,
    /// Caught here because the parser's own error would print a secret that was given as an argument
    #[arg(hide = true)]
    surplus: Vec<String>,
}

impl Item {
    fn name(&self) -> Result<String> {
        if !self.surplus.is_empty() {
            return Err(Problem::invalid(
                "give only the name, since every user can read arguments; `secret set` asks for the value, or reads it \
                 from standard input",
            ));
        }

        let name = match self.name.parse() {
            Ok(SecretRef::Keyring(name)) => name,
            Ok(_) => {
                return Err(Problem::invalid(
                    "this command is only for keyring:NAME; give such a name",
                ));
            }
            Err(_) => self.name.trim_start_matches("keyring:").trim().to_owned(),
        };
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(is_unprintable) {
            return Err(Problem::invalid(format!(
                "a secret's name is plain text of 1 to {MAX_NAME_BYTES} bytes"
            )));
        }
        Ok(name)
    }
}

async fn set(name: &str, options: &Options) -> Result<Exit> {
    options.require_writable()?;
    // Before anyone types a secret, make sure that there is somewhere to keep it.
    keyring::probe().await?;

    let secret = input::whole_secret("Secret: ").await?;
    let replaced = keyring::find(name).await?.is_some();
    keyring::set(name, secret).await?;

    let reference = SecretRef::Keyring(name.into());
    let sentence = format!("{} {reference}", if replaced { "replaced" } else { "stored" });
    print::outcome(
        options,
        &json!({"secret": reference, "stored": true, "replaced": replaced}),
        &sentence,
    )
}

async fn check(name: &str, options: &Options) -> Result<Exit> {
    let stored = keyring::find(name).await?.is_some();

    let reference = SecretRef::Keyring(name.into());
    let sentence = if stored {
        format!("{reference} is stored")
    } else {
        keyring::missing(name).message
    };
    print::outcome(options, &json!({"secret": reference, "stored": stored}), &sentence)?;
    Ok(Exit::success_if(stored))
}

async fn delete(name: &str, options: &Options) -> Result<Exit> {
    options.require_writable()?;

    let deleted = keyring::find(name).await?.is_some();
    keyring::delete(name).await?;

    let reference = SecretRef::Keyring(name.into());
    let sentence = if deleted {
        format!("deleted {reference}")
    } else {
        format!("there is no {reference}; check the name")
    };
    print::outcome(options, &json!({"secret": reference, "deleted": deleted}), &sentence)?;
    Ok(Exit::success_if(deleted))
}

impl Command {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        match self {
            Self::Set(item) => set(&item.name()?, options).await,
            Self::Check(item) => check(&item.name()?, options).await,
            Self::Delete(item) => delete(&item.name()?, options).await,
        }
    }
}
