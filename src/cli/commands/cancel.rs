//! `hostgate cancel` cancels jobs and queued callbacks.

use clap::Args;

use crate::app::Session;
use crate::app::targets::Verb;
use crate::cli::batch::Batch;
use crate::cli::targets::TargetArgs;
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::protocol::{self, Subject};

/// Cancel jobs, or callbacks that are still queued
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate cancel awx:103 local:7\n  hostgate cancel --filter name:Patching --yes")]
pub struct Cancel {
    /// A job such as awx:103, or a callback's id
    #[arg(id = "named", required_unless_present = "filter", value_name = "JOB")]
    subjects: Vec<Subject>,
    #[command(flatten)]
    targets: TargetArgs,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl EngineCommand for Cancel {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let Some(subjects) = self
            .targets
            .subjects(session, options, Verb::Cancel, self.subjects)
            .await?
        else {
            return Ok(Exit::Success);
        };
        let request_for = |subject| protocol::Cancel {
            subject,
            reason: self.reason.clone(),
        };

        let mut batch = Batch::new(options);
        for effect in batch.ask_each(session, "cancel", &subjects, request_for).await {
            batch.report_effect(&effect)?;
        }
        batch.finish()
    }
}
