//! `hostgate keys` prints the console's keys.

use clap::Args;

use crate::cli::{Command, Exit, Options, print};
use crate::console;
use crate::domain::Result;

/// Print the console's keys, in Markdown
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate keys | less")]
pub struct Keys {}

impl Command for Keys {
    async fn run(self, _options: &Options) -> Result<Exit> {
        print::raw(&console::key_reference())?;
        Ok(Exit::Success)
    }
}
