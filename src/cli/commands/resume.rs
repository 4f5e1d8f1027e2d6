//! `hostgate resume` ends a pause.

use clap::Args;

use crate::app::Session;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::protocol::SetPause;

/// End a pause, so that queued jobs are launched
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate resume RHEL")]
pub struct Resume {
    /// Only this server type [default: all types]
    #[arg(value_name = "TYPE")]
    server_type: Option<String>,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl EngineCommand for Resume {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let request = SetPause {
            server_type: self.server_type,
            paused: false,
            reason: self.reason,
        };
        let change = session.ask(request).await?;

        print::outcome(options, &change, &change.message)?;
        Ok(Exit::Success)
    }
}
