//! `hostgate deny` denies callbacks.

use clap::Args;

use crate::app::Session;
use crate::app::targets::Verb;
use crate::cli::batch::Batch;
use crate::cli::targets::TargetArgs;
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::protocol;

/// Deny callbacks; the same call is then denied for 24 hours
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate deny 14 --reason \"not one of ours\"")]
pub struct Deny {
    /// Callback ids, from `hostgate callbacks`
    #[arg(id = "named", required_unless_present = "filter", value_name = "ID")]
    ids: Vec<CallbackId>,
    #[command(flatten)]
    targets: TargetArgs,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl EngineCommand for Deny {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let Some(ids) = self.targets.callbacks(session, options, Verb::Deny, self.ids).await? else {
            return Ok(Exit::Success);
        };
        let request_for = |id| protocol::Deny {
            id,
            reason: self.reason.clone(),
        };

        let mut batch = Batch::new(options);
        for row in batch.ask_each(session, "deny", &ids, request_for).await {
            batch.report_callback(&row)?;
        }
        batch.finish()
    }
}
