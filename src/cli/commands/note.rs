//! `hostgate note` leaves a note on a callback or a job.

use clap::Args;

use crate::app::Session;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::protocol::{AddNote, Subject};

/// Leave a note on a callback or a job, for its timeline and the next shift's report
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate note 12 \"waiting for the vendor\"")]
pub struct Note {
    /// A callback's id, or a job such as awx:103
    #[arg(value_name = "ID")]
    subject: Subject,
    /// At most 1,000 characters
    text: String,
}

impl EngineCommand for Note {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let Self { subject, text } = self;
        let effect = session.ask(AddNote { subject, text }).await?;

        print::outcome(options, &effect, &format!("{subject}: {}", effect.message))?;
        Ok(Exit::Success)
    }
}
