//! `hostgate stop` is the emergency stop for one server type.

use clap::Args;

use crate::app::Session;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::protocol;

/// Pause a type, and cancel all of it that is queued, waiting or running
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate stop RHEL --reason \"it wipes the wrong disk\"")]
pub struct Stop {
    /// The server type; it stays paused until `hostgate resume`
    #[arg(value_name = "TYPE")]
    server_type: String,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl EngineCommand for Stop {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let Self { server_type, reason } = self;
        let stopped = session
            .ask_slow("stopping", protocol::Stop { server_type, reason })
            .await?;

        print::outcome(options, &stopped, &stopped.message)?;
        for left in &stopped.not_canceled {
            print::problem(&left.problem.clone().about(format!("cannot cancel {}", left.id)));
        }
        Ok(Exit::success_if(stopped.not_canceled.is_empty()))
    }
}
