//! `hostgate demo` runs the real console, engine, listener and local backend in a temporary home.

use clap::Args;

use crate::cli::console::{close, new_app, require_terminal};
use crate::cli::{Command, Exit, Options};
use crate::config::Home;
use crate::console::Console;
use crate::domain::{Problem, Result};
use crate::{demo, platform};

/// Open the console on sample machines; no real config or keyring is touched
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate demo")]
pub struct Demo {}

impl Command for Demo {
    const IS_FULL_SCREEN: bool = true;

    async fn run(self, options: &Options) -> Result<Exit> {
        require_terminal()?;
        let context = options.context();
        context.require_writable()?;

        let folder =
            platform::private_temp_dir().map_err(|error| Problem::io("write in", &std::env::temp_dir(), error))?;
        let home = Home::under(folder.path());
        let mut console = Console::open()?;
        let mut app = new_app(&home, true);
        console.draw(&mut app)?;

        let session = demo::start_engine(&context, &home).await?;
        let machines = demo::start_machines(&session).await?;
        let left = console.run(&mut app, &session).await;

        machines.abort();
        close(console, session).await;
        left.map(|_| Exit::Success)
    }
}
