//! `hostgate release` frees the lasting names and expected rows of callbacks that will not be relaunched.

use clap::Args;

use crate::app::Session;
use crate::cli::batch::Batch;
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::protocol;

/// Free the lasting name and the expected row that a failed or canceled callback still holds
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate release 12 --reason \"sent back to the vendor\"")]
pub struct Release {
    /// Callback ids, from `hostgate callbacks --all`
    #[arg(required = true, value_name = "ID")]
    ids: Vec<CallbackId>,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl EngineCommand for Release {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let request_for = |id| protocol::Release {
            id,
            reason: self.reason.clone(),
        };

        let mut batch = Batch::new(options);
        for effect in batch.ask_each(session, "release", &self.ids, request_for).await {
            batch.report_effect(&effect)?;
        }
        batch.finish()
    }
}
