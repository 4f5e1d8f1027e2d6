//! `serve`: the engine with no screen.

use clap::Args;

use super::remote::server_settings;
use super::session::{Holder, Session, termination};
use super::{Exit, Options, logging};
use crate::config::{Config, edit};
use crate::domain::{Problem, Result};
use crate::engine::HomeLock;

/// Run the engine with no screen; --json makes its log JSON lines
///
/// Consoles on this machine attach by themselves. For others, add an [api] table to the config, give each person a token
/// with `token create NAME --role operator`, and have them `login` at the address that `status` shows.
#[derive(Args)]
#[command(after_help = "Example:\n  HOSTGATE_HOME=/srv/hostgate hostgate serve")]
pub struct Serve {}

impl Serve {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        options.require_writable()?;
        let (home, stop) = (options.home()?, termination()?);
        if let Some(server) = server_settings(&Config::load(&home))? {
            let fix = "use another --profile, or drop [server] and HOSTGATE_SERVER";
            return Err(Problem::invalid(format!(
                "this profile is a console for {}, so it runs no queue of its own; {fix}",
                server.url
            )));
        }
        edit::ensure_starter(&home)?;
        let config = Config::load(&home)?;
        let busy = || {
            Problem::refused("another hostgate already runs this home's engine; end it first, or use another --profile")
        };
        let lock = HomeLock::take(&home)?.ok_or_else(busy)?;
        logging::to_stderr(options.json);
        let served = async {
            let session = Session::hold(options, home, config, lock, Holder::Service, |_, _, opened| opened).await?;
            stop.await;
            tracing::info!("stopping, once launches in flight have finished");
            session.close().await;
            Ok(Exit::Success)
        };

        let exit = served.await;
        logging::flush();
        exit
    }
}
