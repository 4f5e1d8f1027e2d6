//! Reads the lists of callbacks, jobs, audit entries and expected rows, which come from the engine in pages.

mod paging;

use std::cmp::Reverse;

pub use paging::{LongList, Paged};
use paging::{PAGE_SIZE, Reach};

use super::Session;
use crate::domain::Result;
use crate::domain::audit::AuditEntry;
use crate::domain::expected::ListName;
use crate::protocol::filter::{Filter, Searchable, is_since};
use crate::protocol::{CallbackRow, FROM_THE_TOP, JobRow, ListCallbacks, ListJobs, ListedMachine, Listing, Window};

const RECENT_JOBS: usize = 50;
/// With more open callbacks than this, they are read in pages and not in one request.
const MAX_OPEN_AT_ONCE: u64 = 10_000;

fn matching<T: Searchable>(mut rows: Vec<T>, filter: &Filter) -> Vec<T> {
    rows.retain(|row| filter.keeps(row));
    rows
}

/// The callbacks that `keeps` keeps, oldest first. `measure` sees every row before this returns.
pub async fn callbacks<'a>(
    session: &'a Session,
    include_ended: bool,
    keeps: impl Fn(&CallbackRow) -> bool + 'a,
    mut measure: impl FnMut(&[CallbackRow]),
) -> Result<LongList<'a, CallbackRow>> {
    if include_ended || count_open(session).await? > MAX_OPEN_AT_ONCE {
        let select = move |mut rows: Vec<CallbackRow>| {
            rows.retain(|row| (include_ended || row.state.is_open()) && keeps(row));
            rows
        };
        return LongList::scan(session, (), select, Reach::ALL, measure).await;
    }

    let mut rows = session.ask(ListCallbacks { window: Window::Open }).await?.rows;
    rows.retain(keeps);
    rows.sort_by_key(|row| row.id);
    measure(&rows);
    Ok(LongList::of(session, (), rows))
}

async fn count_open(session: &Session) -> Result<u64> {
    let counts = session.status().await?.counts;
    let waiting = counts.pending.saturating_add(counts.queued);
    Ok(waiting.saturating_add(counts.running))
}

/// The `last` audit entries that match, oldest first. `measure` sees every entry before this returns.
pub async fn audit<'a>(
    session: &'a Session,
    last: Option<usize>,
    filter: Filter,
    measure: impl FnMut(&[AuditEntry]),
) -> Result<LongList<'a, AuditEntry>> {
    let reach = Reach {
        rows: last.unwrap_or(usize::MAX),
        since: filter.since,
    };
    let select = move |rows| matching(rows, &filter);
    LongList::scan(session, (), select, reach, measure).await
}

/// The rows of one expected list or of all that match, oldest first. `measure` sees every row before this returns.
pub async fn expected_rows<'a>(
    session: &'a Session,
    list: Option<ListName>,
    filter: Filter,
    measure: impl FnMut(&[ListedMachine]),
) -> Result<LongList<'a, ListedMachine>> {
    let select = move |rows| matching(rows, &filter);
    LongList::scan(session, list, select, Reach::ALL, measure).await
}

/// The `last` jobs that match, newest first. With no `last` and no time, the active and recent ones that match.
pub async fn jobs(session: &Session, last: Option<usize>, filter: &Filter) -> Result<Listing<JobRow>> {
    let mut listing = match last.or(filter.since.map(|_| usize::MAX)) {
        Some(count) => Listing {
            rows: page_back_through_jobs(session, count, filter).await?,
            problems: Vec::new(),
        },
        None => recent_jobs(session, filter).await?,
    };

    listing
        .rows
        .sort_by_key(|row| Reverse((row.job.created_at, row.job.id)));
    listing.rows.dedup_by_key(|row| row.job.id);
    listing.rows.truncate(last.unwrap_or(usize::MAX));
    Ok(listing)
}

/// While a backend is down, this returns the jobs that the engine already knows, with the backend's problem.
async fn recent_jobs(session: &Session, filter: &Filter) -> Result<Listing<JobRow>> {
    let window = Window::Newest { limit: RECENT_JOBS };
    let mut problems = Vec::new();

    let page = match session.ask(ListJobs { window, fresh: true }).await {
        Ok(page) => page,
        Err(problem) => {
            let known = session.ask(ListJobs { window, fresh: false }).await;
            let Some(page) = known.ok().filter(|page| !page.rows.is_empty()) else {
                return Err(problem);
            };
            problems.push(problem);
            page
        }
    };

    Ok(Listing {
        rows: matching(page.rows, filter),
        problems,
    })
}

/// Reads pages from the newest back, until at least `count` jobs have matched or there are no more.
async fn page_back_through_jobs(session: &Session, count: usize, filter: &Filter) -> Result<Vec<JobRow>> {
    let _step = session.context.slow_step("reading");
    let mut rows = Vec::new();
    let mut next = Some(FROM_THE_TOP);

    while let Some(cursor) = next
        && rows.len() < count
    {
        let limit = if filter.is_empty() {
            PAGE_SIZE.min(count - rows.len())
        } else {
            PAGE_SIZE
        };
        let window = Window::Older { cursor, limit };
        let page = session.ask(ListJobs { window, fresh: false }).await?;
        if page.next == next {
            return Err(paging::endless_pages());
        }

        next = page
            .next
            .filter(|_| page.rows.iter().any(|row| is_since(row, filter.since)));
        rows.extend(matching(page.rows, filter));
    }

    // A job that has run for long is on an older page than the period reaches.
    if filter.since.is_some() {
        rows.extend(recent_jobs(session, filter).await?.rows);
    }
    Ok(rows)
}
