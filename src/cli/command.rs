//! The traits that a command implements, and the macro that registers it.

use super::{Exit, Options, logging};
use crate::app::{Session, signals};
use crate::domain::{Code, Problem, Result};

/// A command that needs no engine, or that decides for itself how to reach one.
pub(super) trait Command {
    /// Whether the command draws on the whole terminal, where a log on standard error would draw over it.
    const IS_FULL_SCREEN: bool = false;

    async fn run(self, options: &Options) -> Result<Exit>;
}

/// A command that sends requests to the engine. Most commands are of this kind.
pub(super) trait EngineCommand {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit>;
}

/// Connects to the engine, runs the command until it ends or a signal comes, and closes the session.
impl<C: EngineCommand> Command for C {
    async fn run(self, options: &Options) -> Result<Exit> {
        let signal = signals::termination()?;
        let session = Session::for_command(&options.context()).await?;

        let result = tokio::select! {
            result = EngineCommand::run(self, &session, options) => result,
            () = signal => Err(Problem::refused("interrupted").with_code(Code::Interrupted)),
        };

        session.close().await;
        result
    }
}

/// Runs a command, with its log on standard error if `HOSTGATE_LOG` asks for one.
pub(super) async fn start<C: Command>(command: C, options: &Options) -> Result<Exit> {
    if logging::is_requested() && !C::IS_FULL_SCREEN {
        logging::to_stderr(options.json);
    }
    command.run(options).await
}

/// Takes one `module::Type` for each command. It declares the module, adds the command to the parser under the type's
/// name in kebab case, and dispatches to its `Command::run`.
macro_rules! register_commands {
    ($($(#[$attribute:meta])* $module:ident::$command:ident,)*) => {
        $(mod $module;)*

        #[derive(clap::Subcommand)]
        #[allow(clippy::large_enum_variant, reason = "a process makes only one")]
        pub(super) enum AnyCommand {
            $($(#[$attribute])* $command($module::$command),)*
        }

        impl AnyCommand {
            pub(super) async fn run(self, options: &$crate::cli::Options) -> $crate::domain::Result<$crate::cli::Exit> {
                match self {
                    $(Self::$command(command) => Box::pin($crate::cli::command::start(command, options)).await,)*
                }
            }
        }
    };
}
pub(super) use register_commands;
