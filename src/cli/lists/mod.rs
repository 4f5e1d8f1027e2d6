//! The commands that list things.

mod paging;

use clap::Args;
use jiff::Timestamp;
use paging::LongList;

use super::Exit;
use super::print::{self, ListWriter, or_dash};
use super::session::Session;
use crate::domain::audit::{AuditEntry, Refusal};
use crate::domain::host::Host;
use crate::domain::time::age;
use crate::domain::{Problem, Result};
use crate::protocol::filter::{Filter, Searchable};
use crate::protocol::{
    CallbackRow, FROM_THE_TOP, FindHosts, GetStatus, InventoryRow, JobRow, ListCallbacks, ListHosts, ListInventories,
    ListJobs, ListRefusals, Window,
};

const RECENT_JOBS: usize = 50;
/// More open callbacks than this are picked from the pages of the whole list.
const MOST_OPEN_AT_ONCE: u64 = 10_000;

#[derive(Args)]
pub struct Filtered {
    /// Keep only matching rows: words, FIELD:TEXT for one column, and ! to negate
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    filter: Option<String>,
}

impl Filtered {
    pub fn keep<T: Searchable>(&self, mut rows: Vec<T>) -> Vec<T> {
        let filter = Filter::parse(self.filter.as_deref().unwrap_or_default(), T::FIELDS);
        rows.retain(|row| filter.is_empty() || filter.matches(&row.haystack()));
        rows
    }

    /// What to say of an empty list of `T`.
    pub fn or_else<T: Searchable>(&self, unfiltered: &str) -> String {
        match &self.filter {
            Some(_) => format!("nothing matches the filter; its fields are {}", T::FIELDS.join(", ")),
            None => unfiltered.into(),
        }
    }

    /// Pages back from the newest until `most` jobs have matched.
    async fn newest_jobs(&self, session: &Session, most: usize) -> Result<Vec<JobRow>> {
        let (mut rows, mut next, _spinner) = (Vec::new(), Some(FROM_THE_TOP), print::progress("reading", None));
        while let Some(cursor) = next.filter(|_| rows.len() < most) {
            let limit = if self.filter.is_some() {
                paging::PAGE
            } else {
                paging::PAGE.min(most - rows.len())
            };
            let page = session
                .ask(ListJobs {
                    window: Window::Older { cursor, limit },
                    fresh: false,
                })
                .await?;
            if page.next == next {
                return Err(paging::endless_pages());
            }
            rows.extend(self.keep(page.rows));
            next = page.next;
        }
        Ok(rows)
    }
}

/// List the open callbacks: pending, queued and running
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate callbacks --all --filter state:failed")]
pub struct Callbacks {
    /// Include the ones that have ended
    #[arg(long)]
    all: bool,
    /// List the calls that the listener turned away instead
    #[arg(long, conflicts_with = "all")]
    refused: bool,
    #[command(flatten)]
    filtered: Filtered,
}

impl Callbacks {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (options, now) = (&session.options, Timestamp::now());
        if self.refused {
            let rows = self.filtered.keep(session.ask(ListRefusals {}).await?);
            print::list(
                options,
                &rows,
                &self.filtered.or_else::<Refusal>("no call has been refused"),
                ["FROM", "STATUS", "CALLS", "LAST", "REASON"],
                |row| {
                    [
                        row.observed_ip.to_string(),
                        row.status.to_string(),
                        row.count.to_string(),
                        age(row.last_seen, now),
                        row.reason.clone(),
                    ]
                },
            )?;
            return Ok(Exit::Success);
        }

        let cells = |row: &CallbackRow| {
            [
                row.id.to_string(),
                row.state.to_string(),
                row.host_name.clone(),
                or_dash(row.ip),
                or_dash(row.server_type.as_ref()),
                row.source.to_string(),
                age(row.first_seen, now),
                row.note(),
            ]
        };
        let header = ["ID", "STATE", "HOST", "ADDRESS", "TYPE", "FROM", "AGE", "NOTE"];
        let mut writer = ListWriter::new(options, header, &cells);
        let if_empty = self.filtered.or_else::<CallbackRow>(
            "no callbacks to show; --all includes ended ones, and --refused shows calls that were turned away",
        );

        if self.all || count_open(session).await? > MOST_OPEN_AT_ONCE {
            let keep = |mut rows: Vec<CallbackRow>| {
                rows.retain(|row| self.all || row.state.is_open());
                self.filtered.keep(rows)
            };
            let list = LongList::find(session, keep, usize::MAX, &mut writer).await?;
            self.warn(session).await?;
            list.print(writer, &if_empty).await?;
        } else {
            let mut rows = self
                .filtered
                .keep(session.ask(ListCallbacks { window: Window::Open }).await?.rows);
            rows.sort_by_key(|row| row.id);
            self.warn(session).await?;
            writer.write_whole(&rows, &if_empty)?;
        }
        Ok(Exit::Success)
    }

    /// A gate that cannot be read must not pass for an empty one.
    async fn warn(&self, session: &Session) -> Result<()> {
        let status = session.ask(GetStatus { seen: None }).await?;
        status.alerts.iter().for_each(|alert| print::complain(alert));
        if status.counts.failed > 0 && !self.all && !session.options.json {
            print::remark(&format!(
                "{} failed in the last 24h; see --all --filter state:failed",
                status.counts.failed
            ));
        }
        Ok(())
    }
}

async fn count_open(session: &Session) -> Result<u64> {
    let counts = session.ask(GetStatus { seen: None }).await?.counts;
    Ok(counts
        .pending
        .saturating_add(counts.queued)
        .saturating_add(counts.running))
}

/// List active and recent jobs, whoever started them
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate jobs --last 200 --filter state:failed")]
pub struct Jobs {
    /// List this many of the newest, paging back as far as that takes
    #[arg(long, value_name = "COUNT")]
    last: Option<usize>,
    #[command(flatten)]
    filtered: Filtered,
}

/// While one backend is down, what is known of the jobs comes with the reason for the gap.
async fn recent_jobs(session: &Session) -> Result<(Vec<JobRow>, Option<Problem>)> {
    let window = Window::Newest { limit: RECENT_JOBS };
    let problem = match session.ask(ListJobs { window, fresh: true }).await {
        Ok(page) => return Ok((page.rows, None)),
        Err(problem) => problem,
    };
    match session.ask(ListJobs { window, fresh: false }).await {
        Ok(known) if !known.rows.is_empty() => Ok((known.rows, Some(problem))),
        _ => Err(problem),
    }
}

impl Jobs {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (mut rows, gap) = match self.last {
            Some(most) => (self.filtered.newest_jobs(session, most).await?, None),
            None => recent_jobs(session)
                .await
                .map(|(rows, gap)| (self.filtered.keep(rows), gap))?,
        };
        rows.sort_by_key(|row| std::cmp::Reverse((row.job.created_at, row.job.id)));
        rows.truncate(self.last.unwrap_or(usize::MAX));
        let now = Timestamp::now();
        print::list(
            &session.options,
            &rows,
            &self.filtered.or_else::<JobRow>("no jobs yet"),
            ["ID", "STATUS", "NAME", "LIMIT", "AGE", "NOTE"],
            |row| {
                let job = &row.job;
                [
                    job.id.to_string(),
                    row.state(),
                    job.name.clone(),
                    or_dash(Some(&job.limit)),
                    age(job.created_at, now),
                    row.note().into(),
                ]
            },
        )?;
        Ok(print::gaps(gap.as_slice()))
    }
}

/// List inventories
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate inventories --json")]
pub struct Inventories {
    #[command(flatten)]
    filtered: Filtered,
}

impl Inventories {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let listing = session.ask(ListInventories { fresh: true }).await?;
        print::list(
            &session.options,
            &self.filtered.keep(listing.rows),
            &self.filtered.or_else::<InventoryRow>("no inventories"),
            ["ID", "NAME", "ORGANIZATION", "HOSTS", "USE"],
            |row| {
                let (inventory, purpose) = (
                    &row.summary.inventory,
                    if row.provisioning { "provisioning" } else { "" },
                );
                [
                    row.summary.id.clone(),
                    inventory.name.clone(),
                    or_dash(inventory.organization.as_ref()),
                    row.summary.hosts.to_string(),
                    purpose.into(),
                ]
            },
        )?;
        Ok(print::gaps(&listing.problems))
    }
}

fn print_hosts(session: &Session, hosts: &[Host], if_empty: &str) -> Result<()> {
    print::list(
        &session.options,
        hosts,
        if_empty,
        ["NAME", "ADDRESS", "ENABLED", "INVENTORY", "GROUPS"],
        |host| {
            let enabled = if host.enabled { "yes" } else { "no" };
            [
                host.name.clone(),
                or_dash(host.address.as_ref()),
                enabled.into(),
                host.inventory.clone(),
                host.groups.join(","),
            ]
        },
    )
}

/// List an inventory's hosts
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate hosts \"Provisioning Servers\"")]
pub struct Hosts {
    /// Its name, or its id from `hostgate inventories`
    inventory: String,
    #[command(flatten)]
    filtered: Filtered,
}

impl Hosts {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let hosts = print::patiently(
            session,
            "reading",
            ListHosts {
                inventory: self.inventory,
                fresh: true,
            },
        )
        .await?;
        print_hosts(
            session,
            &self.filtered.keep(hosts),
            &self.filtered.or_else::<Host>("no hosts to show"),
        )
        .map(|()| Exit::Success)
    }
}

/// Find a host by name, address or MAC, in every inventory
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate find 52:54:00:ab:cd:ef")]
pub struct Find {
    /// Part of a name, address or MAC
    text: String,
}

impl Find {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let listing = print::patiently(session, "searching", FindHosts { text: self.text }).await?;
        print_hosts(session, &listing.rows, "no host matches")?;
        Ok(print::gaps(&listing.problems))
    }
}

/// Show who did what, oldest first
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate audit --filter action:approve")]
pub struct Audit {
    /// Only this many of the newest entries
    #[arg(long, value_name = "COUNT")]
    last: Option<usize>,
    #[command(flatten)]
    filtered: Filtered,
}

impl Audit {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let cells = |row: &AuditEntry| {
            [
                format!("{:.0}", row.at),
                row.actor.clone(),
                row.action.to_string(),
                row.target.clone(),
                or_dash(row.callback),
                row.reason.clone(),
            ]
        };
        let header = ["TIME", "WHO", "ACTION", "TARGET", "CALLBACK", "REASON"];
        let mut writer = ListWriter::new(&session.options, header, &cells);

        let most = self.last.unwrap_or(usize::MAX);
        let list = LongList::find(session, |rows| self.filtered.keep(rows), most, &mut writer).await?;
        list.print(writer, &self.filtered.or_else::<AuditEntry>("nothing has happened yet"))
            .await?;
        Ok(Exit::Success)
    }
}
