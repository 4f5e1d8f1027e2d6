//! `hostgate jobs` lists the jobs of every backend.

use clap::Args;
use jiff::Timestamp;

use crate::app::{Session, lists};
use crate::cli::filter::FilterArg;
use crate::cli::table::{Table, or_dash};
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::domain::time::age;
use crate::protocol::JobRow;

/// List active and recent jobs, whoever started them
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate jobs --last 200 --filter state:failed")]
pub struct Jobs {
    /// List this many of the newest jobs, however old they are
    #[arg(long, value_name = "COUNT")]
    last: Option<usize>,
    #[command(flatten)]
    filter: FilterArg,
}

impl EngineCommand for Jobs {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let listing = lists::jobs(session, self.last, self.filter.text()).await?;

        let now = Timestamp::now();
        let header = ["ID", "STATUS", "NAME", "LIMIT", "AGE", "NOTE"];
        let table = Table::new(options, header, |row: &JobRow| {
            [
                row.job.id.to_string(),
                row.state(),
                row.job.name.clone(),
                or_dash(Some(&row.job.limit)),
                age(row.job.created_at, now),
                row.note().into(),
            ]
        });
        table.print(&listing.rows, &self.filter.if_empty::<JobRow>("no jobs yet"))?;
        Ok(print::problems(&listing.problems))
    }
}
