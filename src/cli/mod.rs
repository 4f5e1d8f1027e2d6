//! The command line. It parses arguments, calls a use case in `app` or sends one request, and prints the result.

mod batch;
mod choices;
mod command;
mod commands;
mod console;
mod exit;
mod filter;
mod input;
mod logging;
mod machine;
mod print;
mod progress;
mod questions;
mod table;
mod targets;

use std::process::ExitCode;

use clap::{Args, Parser};
use command::{Command, EngineCommand};
use commands::AnyCommand;
use exit::Exit;

use crate::app::Context;
use crate::domain::{Problem, Result};

const HELP_FOOTER: &str =
    "Try it on sample machines:\n  hostgate demo\n\nExit codes: 0 success, 1 a failed action, 2 bad usage or config.";
const ENVIRONMENT: &str = "Environment:
  HOSTGATE_HOME              A folder to hold both config.toml and state/
  HOSTGATE_SERVER            The URL of a remote hostgate server to use
  HOSTGATE_TOKEN             An operator's token for that server
  HOSTGATE_FINGERPRINT       The SHA-256 of that server's certificate
  HOSTGATE_ALLOW_PLAIN_HTTP  Set to 1 to reach that server over plain HTTP
  HOSTGATE_TERRAFORM         The OpenTofu or Terraform program for stacks
  HOSTGATE_LOG               How much to log: error, warn, info or debug";

/// Holds new machines at a gate, and provisions the ones that you approve.
///
/// With no command, hostgate opens the console.
#[derive(Parser)]
#[command(version, after_help = HELP_FOOTER, after_long_help = format!("{ENVIRONMENT}\n\n{HELP_FOOTER}"))]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<AnyCommand>,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
struct Options {
    /// Use this profile's config and state
    #[arg(long, global = true, env = "HOSTGATE_PROFILE", value_name = "NAME")]
    profile: Option<String>,
    /// Print JSON instead of text
    #[arg(long, global = true)]
    json: bool,
    /// Refuse every action that would change something
    #[arg(long, global = true)]
    read_only: bool,
}

impl Options {
    /// The context for a use case, which prints the progress that is reported to it.
    fn context(&self) -> Context {
        Context {
            profile: self.profile.clone(),
            read_only: self.read_only,
            on_progress: progress::printer(self.json),
        }
    }
}

pub fn main() -> ExitCode {
    let result = run(Cli::parse());
    logging::flush();

    let exit = result.unwrap_or_else(|problem| {
        print::problem(&problem);
        Exit::for_problem(&problem)
    });
    exit.into()
}

fn run(cli: Cli) -> Result<Exit> {
    logging::read_level()?;
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Problem::unavailable(format!("cannot start: {error}")).caused_by(error))?;

    let result = match cli.command {
        Some(command) => runtime.block_on(command.run(&cli.options)),
        None => runtime.block_on(console::run(&cli.options)),
    };

    // A prompt or a keyring call may still be blocking a thread, so this does not wait for the threads.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    fn gaps_in_help(command: &clap::Command, path: &str) -> Vec<String> {
        let mut gaps = Vec::new();

        let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        if !example.contains(path) {
            gaps.push(format!("{path} has no example"));
        }
        if command.get_about().is_none() {
            gaps.push(format!("{path} has no description"));
        }
        for argument in command.get_arguments().filter(|argument| argument.get_help().is_none()) {
            gaps.push(format!("{path} does not explain {}", argument.get_id()));
        }

        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            gaps.extend(gaps_in_help(inner, &format!("{path} {}", inner.get_name())));
        }
        gaps
    }

    #[test]
    fn every_help_has_an_example_of_its_own_command_and_explains_each_argument() {
        assert_eq!(gaps_in_help(&super::Cli::command(), "hostgate"), [""; 0]);
    }
}
