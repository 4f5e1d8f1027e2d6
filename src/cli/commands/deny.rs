//! `hostgate deny` denies callbacks.

use clap::Args;

use crate::app::Session;
use crate::cli::batch::Batch;
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::protocol;

/// Deny callbacks; the same call is then denied for 24 hours
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate deny 14 --reason \"not one of ours\"")]
pub struct Deny {
    /// Callback ids, from `hostgate callbacks`
    #[arg(required = true, value_name = "ID")]
    ids: Vec<CallbackId>,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl EngineCommand for Deny {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let request_for = |id| protocol::Deny {
            id,
            reason: self.reason.clone(),
        };

        let mut batch = Batch::new(options);
        for row in batch.ask_each(session, "deny", &self.ids, request_for).await {
            batch.report_callback(&row)?;
        }
        batch.finish()
    }
}
