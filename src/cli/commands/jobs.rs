//! `hostgate jobs` lists the jobs of every backend.

use clap::Args;

use crate::app::{Session, lists};
use crate::cli::filter::ListArgs;
use crate::cli::table::or_dash;
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::protocol::JobRow;

/// List active and recent jobs, whoever started them
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate jobs --last 200 --filter state:failed")]
pub struct Jobs {
    /// List this many of the newest jobs, however old they are
    #[arg(long, value_name = "COUNT")]
    last: Option<usize>,
    #[command(flatten)]
    filter: ListArgs,
}

impl EngineCommand for Jobs {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let listing = lists::jobs(session, self.last, &self.filter.filter::<JobRow>()?).await?;

        let age = if self.filter.is_csv() { "CREATED" } else { "AGE" };
        let header = ["ID", "STATUS", "NAME", "LIMIT", age, "NOTE"];
        let table = self.filter.table(options, header, |row: &JobRow| {
            [
                row.job.id.to_string(),
                row.state(),
                row.job.name.clone(),
                or_dash(Some(&row.job.limit)),
                self.filter.age(row.job.created_at),
                row.note().into(),
            ]
        });
        table.print(&listing.rows, &self.filter.if_empty::<JobRow>("no jobs yet"))?;
        Ok(print::problems(&listing.problems))
    }
}
