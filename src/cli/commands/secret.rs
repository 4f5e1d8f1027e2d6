//! `hostgate secret` stores, checks and deletes items in the OS keyring.

use clap::{Args, Subcommand};
use serde_json::json;

use crate::app::keyring::Item;
use crate::cli::{Command, Exit, Options, input, print};
use crate::domain::{Problem, Result};

/// Store, check and delete the secrets that keyring:NAME refers to
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate secret set web-key < ~/.ssh/id_ed25519")]
pub enum Secret {
    /// Store a secret in this user's keyring; type it at the prompt, or pipe it in
    #[command(after_help = "Examples:\n  hostgate secret set salt-password\n  \
        hostgate secret set web-key < ~/.ssh/id_ed25519")]
    Set(Name),
    /// Exit 0 if the secret can be read, without showing it
    #[command(after_help = "Example:\n  hostgate secret check web-key")]
    Check(Name),
    /// Remove the secret from the keyring
    #[command(after_help = "Example:\n  hostgate secret delete web-key")]
    Delete(Name),
}

#[derive(Args)]
pub struct Name {
    /// The name, with or without keyring: in front
    name: String,
    /// Caught here because the parser's own error would print a secret that was given as an argument
    #[arg(hide = true)]
    surplus: Vec<String>,
}

impl Name {
    fn item(&self) -> Result<Item> {
        if !self.surplus.is_empty() {
            return Err(Problem::invalid(
                "give only the name, since every user can read arguments; `secret set` asks for the value, or reads it \
                 from standard input",
            ));
        }
        Item::named(&self.name)
    }
}

impl Command for Secret {
    async fn run(self, options: &Options) -> Result<Exit> {
        match self {
            Self::Set(name) => set(name.item()?, options).await,
            Self::Check(name) => check(name.item()?, options).await,
            Self::Delete(name) => delete(name.item()?, options).await,
        }
    }
}

async fn set(item: Item, options: &Options) -> Result<Exit> {
    let read_secret = async || input::multiline_secret("Secret: ").await;
    let replaced = item.set(&options.context(), read_secret).await?;

    let reference = item.reference();
    let verb = if replaced { "replaced" } else { "stored" };
    let value = json!({"secret": reference, "stored": true, "replaced": replaced});
    print::outcome(options, &value, &format!("{verb} {reference}"))?;
    Ok(Exit::Success)
}

async fn check(item: Item, options: &Options) -> Result<Exit> {
    let stored = item.exists().await?;

    let reference = item.reference();
    let sentence = if stored {
        format!("{reference} is stored")
    } else {
        item.missing().message
    };
    print::outcome(options, &json!({"secret": reference, "stored": stored}), &sentence)?;
    Ok(Exit::success_if(stored))
}

async fn delete(item: Item, options: &Options) -> Result<Exit> {
    let deleted = item.delete(&options.context()).await?;

    let reference = item.reference();
    let sentence = if deleted {
        format!("deleted {reference}")
    } else {
        format!("there is no {reference}; check the name")
    };
    print::outcome(options, &json!({"secret": reference, "deleted": deleted}), &sentence)?;
    Ok(Exit::success_if(deleted))
}
