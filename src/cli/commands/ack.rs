//! `hostgate ack` acknowledges failures.

use clap::Args;

use crate::app::Session;
use crate::app::targets::Verb;
use crate::cli::batch::Batch;
use crate::cli::targets::TargetArgs;
use crate::cli::{EngineCommand, Exit, Options};
use crate::domain::Result;
use crate::protocol::{Acknowledge, Subject};

/// Say that you have seen failures, so that they stop counting as needing someone
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate ack 12 --note \"bad disk, ticket 4711\"")]
pub struct Ack {
    /// The id of a failed callback, or of its job
    #[arg(id = "named", required_unless_present = "filter", value_name = "ID")]
    subjects: Vec<Subject>,
    #[command(flatten)]
    targets: TargetArgs,
    /// What the next shift should know
    #[arg(long)]
    note: Option<String>,
}

impl EngineCommand for Ack {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let Some(subjects) = self
            .targets
            .subjects(session, options, Verb::Acknowledge, self.subjects)
            .await?
        else {
            return Ok(Exit::Success);
        };
        let request_for = |subject| Acknowledge {
            subject,
            note: self.note.clone(),
        };

        let mut batch = Batch::new(options);
        for row in batch.ask_each(session, "acknowledge", &subjects, request_for).await {
            batch.report(&row, &format!("{} {} acknowledged", row.id, row.host_name))?;
        }
        batch.finish()
    }
}
