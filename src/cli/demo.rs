//! `demo`: the real console, engine, listener and local backend, on a throwaway home.

use clap::Args;

use super::console::{close, new_app, require_terminal};
use super::session::{Holder, Session};
use super::{Exit, Options, token};
use crate::config::{Config, Home};
use crate::console::Console;
use crate::domain::{Problem, Result};
use crate::engine::HomeLock;
use crate::protocol::{GetStatus, Grant};
use crate::secrets::hashing::generate_token;
use crate::{demo, platform};

/// Open the console on sample machines; no real config or keyring is touched
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate demo")]
pub struct Demo {}

async fn start_machines(session: &Session) -> Result<impl Future<Output = ()> + use<>> {
    let token = generate_token()?;
    token::issue(session, Grant::caller("rack-7"), &token).await?;
    let listener = session.ask(GetStatus { seen: None }).await?.listener;
    demo::machines(
        listener
            .ok_or_else(|| Problem::unavailable("the demo's listener did not start"))?
            .url,
        token,
    )
}

impl Demo {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        require_terminal()?;
        options.require_writable()?;
        let folder =
            platform::private_temp_dir().map_err(|error| Problem::io("write in", &std::env::temp_dir(), error))?;
        let home = Home::under(folder.path());
        let (mut console, mut app) = (Console::open()?, new_app(&home, true));
        console.draw(&mut app)?;
        demo::furnish(&home)?;
        let lock = HomeLock::take(&home)?.ok_or_else(|| Problem::unavailable("the demo's home is in use"))?;
        let session = Session::hold(
            options,
            home.clone(),
            Config::load(&home)?,
            lock,
            Holder::Console,
            |_, _, opened| opened,
        )
        .await?;
        let machines = tokio::spawn(start_machines(&session).await?);
        let left = console.run(&mut app, &session.client, &home.config_file()).await;
        drop(console);
        machines.abort();
        close(session).await;
        left.map(|_| Exit::Success)
    }
}
