//! `hostgate approve` approves callbacks, and can wait for their jobs.

use clap::Args;

use crate::app::Session;
use crate::app::targets::Verb;
use crate::cli::batch::Batch;
use crate::cli::choices::ChoiceArgs;
use crate::cli::targets::TargetArgs;
use crate::cli::{EngineCommand, Exit, Options, progress};
use crate::domain::Result;
use crate::domain::callback::CallbackId;
use crate::protocol;

/// Approve callbacks, so that their machines are provisioned
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate approve 12 13 --reason \"rack 7\" --wait\n  \
                        hostgate approve 14 --name db03 --group db --var disk_gb=500\n  hostgate approve --filter list:po-4711 --yes")]
pub struct Approve {
    /// Callback ids, from `hostgate callbacks`
    #[arg(id = "named", required_unless_present = "filter", value_name = "ID")]
    ids: Vec<CallbackId>,
    #[command(flatten)]
    targets: TargetArgs,
    /// Provision as this server type instead of the one that the machine asked for
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Approve callbacks even if they have warnings
    #[arg(long, conflicts_with = "filter")]
    force: bool,
    /// Wait until the callbacks have ended, and exit 0 only if all are done
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    choices: ChoiceArgs,
}

impl EngineCommand for Approve {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let Some(ids) = self
            .targets
            .callbacks(session, options, Verb::Approve, self.ids)
            .await?
        else {
            return Ok(Exit::Success);
        };
        let choices = self.choices.into_choices(ids.len())?;
        let request_for = |id| protocol::Approve {
            id,
            server_type: self.server_type.clone(),
            reason: self.reason.clone(),
            force: self.force,
            seen: None,
            choices: Box::new(choices.clone()),
        };
        let mut batch = Batch::new(options);
        let approved = batch.ask_each(session, "approve", &ids, request_for).await;

        if self.wait {
            let ids = approved.iter().map(|row| row.id).collect();
            for row in progress::wait_for_callbacks(session, ids).await? {
                batch.report_ended_callback(&row)?;
            }
        } else {
            for row in &approved {
                batch.report_callback(row)?;
            }
        }
        batch.finish()
    }
}
