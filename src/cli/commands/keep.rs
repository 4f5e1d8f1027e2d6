//! `hostgate keep` spares a temporary host from sweeps and purges.

use std::time::Duration;

use clap::Args;

use crate::app::Session;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::domain::text::joined;
use crate::domain::time::parse_duration;
use crate::protocol::KeepHost;

/// Spare a temporary host from sweeps and purges, as while you look into it
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate keep prov_525400abcdef --for 3d --reason \"ticket 4711\"")]
pub struct Keep {
    /// The host's name, from `hostgate purge`
    host: String,
    /// How long to keep it [default: until --lift]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    period: Option<Duration>,
    /// Stop keeping it
    #[arg(long, conflicts_with = "period")]
    lift: bool,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl EngineCommand for Keep {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let Self {
            host,
            period,
            lift,
            reason,
        } = self;
        let rows = session
            .ask_slow(
                "looking",
                KeepHost {
                    host,
                    keep: !lift,
                    period,
                    reason,
                },
            )
            .await?;

        let sentence = match rows.as_slice() {
            [] => "it is no longer kept, and has gone already".into(),
            rows => joined(rows.iter().map(|row| row.keeping_sentence()), "; "),
        };
        print::outcome(options, &rows, &sentence)?;
        Ok(Exit::Success)
    }
}
