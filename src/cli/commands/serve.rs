//! `hostgate serve` runs the engine as a service, until a signal stops it.

use clap::Args;

use crate::app::serve::Service;
use crate::app::signals;
use crate::cli::{Command, Exit, Options, logging};
use crate::domain::Result;

/// Run the engine as a service; with --json, its log is JSON lines
///
/// Consoles on this machine attach to it automatically. For operators on other machines, add an [api] table to the
/// config and run `hostgate token create NAME --role operator` for each. They then run `hostgate login` with the
/// address that `hostgate status` shows.
#[derive(Args)]
#[command(after_help = "Example:\n  HOSTGATE_HOME=/srv/hostgate hostgate serve")]
pub struct Serve {}

impl Command for Serve {
    async fn run(self, options: &Options) -> Result<Exit> {
        let context = options.context();
        let signal = signals::termination()?;
        let service = Service::prepare(&context)?;

        logging::to_stderr(options.json);
        let session = service.start(&context).await?;
        logging::alert_on_dropped_lines(&session);

        signal.await;
        tracing::info!("stopping as soon as the launches in progress have finished");
        session.close().await;
        Ok(Exit::Success)
    }
}
