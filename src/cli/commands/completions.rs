//! `hostgate completions` prints a completion script for a shell.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use crate::cli::{Cli, Command, Exit, Options, print};
use crate::domain::Result;

const PROGRAM: &str = env!("CARGO_PKG_NAME");

/// Print a script that completes commands and flags in a shell
#[derive(Args)]
#[command(after_help = "Examples:\n  source <(hostgate completions bash)\n  \
    hostgate completions fish > ~/.config/fish/completions/hostgate.fish")]
pub struct Completions {
    /// The shell to print the script for
    shell: Shell,
}

impl Command for Completions {
    async fn run(self, options: &Options) -> Result<Exit> {
        // The generators would offer hidden commands too, so they get a copy without those.
        let all = Cli::command();
        let mut visible = clap::Command::new(PROGRAM)
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments())
            .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));

        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut visible, PROGRAM, &mut script);

        let text = String::from_utf8_lossy(&script);
        print::document(options, &json!({"text": text}), &text)?;
        Ok(Exit::Success)
    }
}
