//! The command line: arguments, wiring and printing.

mod actions;
mod backup;
mod call;
mod console;
mod demo;
mod doctor;
mod input;
mod lists;
mod logging;
mod login;
mod logs;
mod print;
mod provision;
mod puppet;
mod purge;
mod reference;
mod remote;
mod salt;
mod secret;
mod serve;
mod session;
mod show;
mod snippet;
mod stack;
mod token;
mod types;
mod wait;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use session::Session;

use crate::config::Home;
use crate::domain::{Problem, ProblemKind, Result};

const CLOSING: &str =
    "Try it on sample machines:\n  hostgate demo\n\nExit codes: 0 success, 1 a failed action, 2 bad usage or config.";
const ENVIRONMENT: &str = "Environment:
  HOSTGATE_HOME              One folder for config.toml and state/
  HOSTGATE_SERVER            The URL of a hostgate server to work on
  HOSTGATE_TOKEN             An operator's token for that server
  HOSTGATE_FINGERPRINT       The SHA-256 of that server's certificate
  HOSTGATE_ALLOW_PLAIN_HTTP  1 allows that server on http:// off loopback
  HOSTGATE_TERRAFORM         The program that runs stacks";

/// Holds new machines at a gate, and provisions the ones that you approve.
///
/// With no command, opens the console.
#[derive(Parser)]
#[command(version, after_help = CLOSING, after_long_help = format!("{ENVIRONMENT}\n\n{CLOSING}"))]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options for every command")]
pub struct Options {
    /// Use this profile's config and state
    #[arg(long, global = true, env = "HOSTGATE_PROFILE", value_name = "NAME")]
    profile: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Refuse every action
    #[arg(long, global = true)]
    read_only: bool,
}

impl Options {
    fn home(&self) -> Result<Home> {
        Home::locate(self.profile.as_deref())
    }

    /// For commands that change files themselves, and so do not pass the engine's own check.
    fn require_writable(&self) -> Result<()> {
        crate::api::Client::local_actor(self.read_only).require(crate::domain::access::Role::Admin)
    }
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Serve(serve::Serve),
    Login(login::Login),
    Logout(login::Logout),
    #[command(subcommand)]
    Secret(secret::Command),
    Doctor(doctor::Doctor),
    Provision(Box<provision::Provision>),
    #[command(flatten)]
    Asking(Asking),
    #[command(subcommand)]
    Stack(stack::Command),
    #[command(subcommand)]
    Salt(salt::Command),
    #[command(subcommand)]
    Puppet(puppet::Command),
    Backup(backup::Backup),
    Restore(backup::Restore),
    /// Print the console's keys, in Markdown
    #[command(after_help = "Example:\n  hostgate keys | less")]
    Keys,
    Completions(reference::Completions),
    Man(reference::Man),
    /// What the demo's types run
    #[command(hide = true)]
    DemoJob,
    Call(call::Call),
}

/// The commands that are requests to an engine.
#[derive(Subcommand)]
enum Asking {
    Status(show::Status),
    #[command(subcommand)]
    Token(token::Token),
    Snippet(snippet::Snippet),
    Callbacks(lists::Callbacks),
    Show(show::Show),
    Approve(actions::Approve),
    Deny(actions::Deny),
    /// Hold launches, while callbacks are still taken
    #[command(after_help = "Example:\n  hostgate pause RHEL --reason \"mirror is down\"")]
    Pause(actions::Pause),
    /// Let held launches go
    #[command(after_help = "Example:\n  hostgate resume RHEL")]
    Resume(actions::Pause),
    Jobs(lists::Jobs),
    Logs(logs::Logs),
    Cancel(actions::Cancel),
    Relaunch(actions::Relaunch),
    Inventories(lists::Inventories),
    Hosts(lists::Hosts),
    Find(lists::Find),
    Types(types::Types),
    Purge(purge::Purge),
    Audit(lists::Audit),
}

/// How a command that has said all there is to say ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success,
    Failure,
    BadConfig,
}

impl Exit {
    fn success_if(all_went_well: bool) -> Self {
        if all_went_well { Self::Success } else { Self::Failure }
    }
}

pub fn main() -> ExitCode {
    let Cli { options, command } = Cli::parse();
    let runtime =
        tokio::runtime::Runtime::new().map_err(|error| Problem::unavailable(format!("cannot start: {error}")));
    let result = runtime.and_then(|runtime| {
        let result = runtime.block_on(run(command, &options));
        // A prompt or a keyring call may still be blocking a thread.
        runtime.shutdown_background();
        result
    });
    let exit = result.unwrap_or_else(|problem| {
        print::complain(&problem.message);
        if problem.kind == ProblemKind::Invalid {
            Exit::BadConfig
        } else {
            Exit::Failure
        }
    });
    ExitCode::from(exit as u8)
}

async fn run(command: Option<Command>, options: &Options) -> Result<Exit> {
    match command {
        None => console::run(options).await,
        Some(Command::Demo(command)) => command.run(options).await,
        Some(Command::DemoJob) => Ok(Exit::success_if(crate::demo::run_job().unwrap_or(false))),
        Some(Command::Keys) => print::raw(&crate::console::key_reference()).map(|_| Exit::Success),
        Some(Command::Completions(command)) => command.run(options),
        Some(Command::Man(command)) => command.run(options),
        Some(Command::Serve(command)) => command.run(options).await,
        Some(Command::Login(command)) => command.run(options).await,
        Some(Command::Logout(command)) => command.run(options).await,
        Some(Command::Secret(command)) => command.run(options).await,
        Some(Command::Doctor(command)) => command.run(options).await,
        Some(Command::Provision(command)) => command.run(options).await,
        Some(Command::Stack(command)) => command.run(options).await,
        Some(Command::Salt(command)) => command.run(options).await,
        Some(Command::Puppet(command)) => command.run(options).await,
        Some(Command::Backup(command)) => command.run(options),
        Some(Command::Restore(command)) => command.run(options),
        Some(Command::Call(command)) => command.run(options).await,
        Some(Command::Asking(command)) => in_session(options, async |session| ask(command, session).await).await,
    }
}

async fn in_session(options: &Options, work: impl AsyncFnOnce(&Session) -> Result<Exit>) -> Result<Exit> {
    let interrupted = session::termination()?;
    let session = Session::for_command(options).await?;
    let result = tokio::select! {
        result = work(&session) => result,
        () = interrupted => Err(Problem::refused("interrupted")),
    };
    session.close().await;
    result
}

async fn ask(command: Asking, session: &Session) -> Result<Exit> {
    match command {
        Asking::Status(command) => command.run(session).await,
        Asking::Token(command) => command.run(session).await,
        Asking::Snippet(command) => command.run(session).await,
        Asking::Callbacks(command) => command.run(session).await,
        Asking::Show(command) => command.run(session).await,
        Asking::Approve(command) => command.run(session).await,
        Asking::Deny(command) => command.run(session).await,
        Asking::Pause(command) => command.run(session, true).await,
        Asking::Resume(command) => command.run(session, false).await,
        Asking::Jobs(command) => command.run(session).await,
        Asking::Logs(command) => command.run(session).await,
        Asking::Cancel(command) => command.run(session).await,
        Asking::Relaunch(command) => command.run(session).await,
        Asking::Inventories(command) => command.run(session).await,
        Asking::Hosts(command) => command.run(session).await,
        Asking::Find(command) => command.run(session).await,
        Asking::Types(command) => command.run(session).await,
        Asking::Purge(command) => command.run(session).await,
        Asking::Audit(command) => command.run(session).await,
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    fn shortcomings(command: &clap::Command, path: &str) -> Vec<String> {
        let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let mut found = Vec::from_iter((!example.contains(path)).then(|| format!("{path} has no example")));
        let unexplained = command.get_arguments().filter(|argument| argument.get_help().is_none());
        found.extend(unexplained.map(|argument| format!("{path} does not explain {}", argument.get_id())));
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            found.extend(shortcomings(inner, &format!("{path} {}", inner.get_name())));
        }
        found
    }

    #[test]
    fn every_help_has_an_example_of_its_own_command_and_explains_each_argument() {
        assert_eq!(shortcomings(&super::Cli::command(), "hostgate"), [""; 0]);
    }
}
