//! `hostgate store` copies the store to another kind of database, and forgets a host key in it.

use clap::Subcommand;
use serde_json::json;

use crate::app::store::{self, Target};
use crate::cli::{Command, Exit, Options, print};
use crate::domain::Result;
use crate::domain::text::counted;

/// Move the store between SQLite and PostgreSQL, or forget an SSH host key
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate store copy --to env:DATABASE_URL")]
pub enum Store {
    /// Copy this home's stopped store into an empty one, and compare the two
    ///
    /// Jobs with their output, local inventories and host keys are copied too. The source stays as it is, and so does
    /// the config.
    #[command(after_help = "Examples:\n  hostgate store copy --to env:DATABASE_URL\n  \
        hostgate store copy --to sqlite")]
    Copy {
        /// A secret reference to a postgres:// URL; `sqlite` for this home's own file; or sqlite:PATH
        // It is parsed here, because the parser's own error would print a URL with its password.
        #[arg(long, value_name = "REF")]
        to: String,
    },
    /// Forget an SSH host key that was trusted on first use, once its machine has been rebuilt
    #[command(after_help = "Example:\n  hostgate store forget-key bastion.example.com_22")]
    ForgetKey {
        /// A temporary host's name, or ADDRESS_PORT for a bastion
        name: String,
    },
}

impl Command for Store {
    async fn run(self, options: &Options) -> Result<Exit> {
        match self {
            Self::Copy { to } => copy(to.parse()?, options).await?,
            Self::ForgetKey { name } => {
                store::forget_host_key(&options.context(), name.clone()).await?;
                print::outcome(
                    options,
                    &json!({"name": name}),
                    &format!("forgot the host key of {name}"),
                )?;
            }
        }
        Ok(Exit::Success)
    }
}

async fn copy(target: Target, options: &Options) -> Result<()> {
    let next_step = match &target {
        Target::Database(url) => format!("set url = \"{}\" under [store] in the config", url.label()),
        Target::Sqlite(_) => "remove url from [store] in the config of that home".into(),
    };
    let copied = store::copy(&options.context(), target).await?;

    let sentence = format!(
        "copied {}, the audit trail and {} to {}, and found them the same there. To use the copy, {next_step}. \
         Never run both stores, or a queued job would run twice",
        counted(copied.callbacks as usize, "callback"),
        counted(copied.files as usize, "file"),
        copied.to
    );
    print::outcome(options, &copied, &sentence)
}
