//! `hostgate report` prints the report for the next shift.

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::app::Session;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::domain::time::parse_since;
use crate::protocol::GetReport;
use crate::protocol::report::DEFAULT_PERIOD;

/// Print what the next shift should know, in Markdown
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate report --since 07:00 > shift.md")]
pub struct Report {
    /// The start of the shift: a duration or a time, such as 8h, 07:30 or 2026-03-02
    #[arg(long, value_name = "WHEN", default_value = DEFAULT_PERIOD)]
    since: String,
}

impl EngineCommand for Report {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let since = parse_since(&self.since, Timestamp::now(), &TimeZone::system())
            .map_err(|problem| problem.about("--since"))?;
        let report = session.ask_slow("reading", GetReport { since }).await?;

        print::document(options, &report, &report.to_markdown())?;
        Ok(Exit::Success)
    }
}
