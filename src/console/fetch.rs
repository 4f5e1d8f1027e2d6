//! Decides when a list or a page needs fetching. Each has one request in flight at most, besides one for older rows.

use std::time::Duration;

use jiff::Timestamp;

use super::event::Id;
use super::time::DisplayClock;
use crate::domain::time::elapsed;
use crate::domain::{Problem, Result};
use crate::protocol::{Ask, Cursor, Extent, Listing, Matches, Page, Reply, Request, Search, Window};

const FIRST_PAGE_ROWS: usize = 300;
const PAGE_ROWS: usize = 1000;
/// Rows that the engine reads from a backend must not be fetched at every change of a busy queue.
const MIN_GAP_SECONDS: u64 = 2;
/// A list that takes longer than this to read rests after each reading, so that it cannot keep a busy engine busier.
const SLOW_READING: Duration = Duration::from_millis(50);
const REST_PER_READING: u32 = 3;
const RETRY_SECONDS: u64 = 5;
const DEFAULT_MAX_AGE_SECONDS: u64 = 30;

/// When a view's rows are fetched again. They always are after ctrl-r, and when the engine restarts.
#[derive(Debug, Clone, Copy)]
pub enum Refresh {
    Whole(WholeRefresh),
    Paged(PagedRefresh),
    /// The engine filters and sorts. The request must take a `Search` and return `Matches`, and the view needs `number`.
    Searched(WholeRefresh),
}

/// Every fetch replaces all rows.
#[derive(Debug, Clone, Copy)]
pub struct WholeRefresh {
    pub revision: u64,
    /// The least time between two fetches that a change of `revision` causes.
    pub min_gap_seconds: u64,
    /// Rows of this age are fetched again even if `revision` has not changed.
    pub max_age_seconds: u64,
}

/// The newest page is fetched first. Later fetches bring only what changed, or older pages. The request must take a
/// `Window` and return a `Page`.
#[derive(Debug, Clone, Copy)]
pub struct PagedRefresh {
    pub revision: u64,
    /// When this changes, the list starts again from the newest page.
    pub generation: u64,
}

impl Refresh {
    /// Fetches all rows when `revision` changes, and every 30 seconds.
    pub fn whole(revision: u64) -> Self {
        Self::Whole(WholeRefresh {
            revision,
            min_gap_seconds: MIN_GAP_SECONDS,
            max_age_seconds: DEFAULT_MAX_AGE_SECONDS,
        })
    }

    /// Fetches all rows on a timer, for rows that no revision tracks.
    pub fn every(seconds: u64) -> Self {
        Self::Whole(WholeRefresh {
            revision: 0,
            min_gap_seconds: MIN_GAP_SECONDS,
            max_age_seconds: seconds,
        })
    }
}

impl WholeRefresh {
    /// As `Refresh::whole`, with no wait between two fetches, for rows that come from the store.
    pub fn at_once(revision: u64) -> WholeRefresh {
        WholeRefresh {
            revision,
            min_gap_seconds: 0,
            max_age_seconds: DEFAULT_MAX_AGE_SECONDS,
        }
    }
}

/// What a view may need to build its request.
#[derive(Debug, Clone)]
pub struct FetchOptions {
    /// The rows that a paged list needs next.
    pub window: Window,
    /// Whether the engine should bypass its cache and ask the backends.
    pub fresh: bool,
    /// The rows that a searched list needs next.
    pub search: Search,
    pub kind: FetchKind,
}

impl FetchOptions {
    fn from_the_top(fresh: bool) -> Self {
        let window = Window::Newest { limit: FIRST_PAGE_ROWS };
        Self {
            window,
            fresh,
            search: Search::default(),
            kind: FetchKind::Whole,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchKind {
    /// The reply replaces all rows.
    Whole,
    /// The newest rows once more. They are added to those that are held, as are the next two kinds.
    Newest,
    Changes,
    Older,
}

/// Reads the rows out of a reply, if it is the reply to the expected request.
pub type ReadReply<Row> = fn(Reply) -> Option<Batch<Row>>;

/// A request whose reply holds rows of type `Row`.
pub struct Query<Row> {
    pub request: Request,
    pub read_reply: ReadReply<Row>,
}

impl<Row> Query<Row> {
    /// Takes a request whose reply is a `Vec`, a `Listing` or a `Page` of rows.
    /// For a reply of another shape, implement `From<TheReply> for Batch<Row>`.
    pub fn new<A: Ask<Reply: Into<Batch<Row>>>>(request: A) -> Self {
        Self {
            request: request.into(),
            read_reply: |reply| A::extract(reply).map(Into::into),
        }
    }
}

/// The rows of one reply.
pub struct Batch<Row> {
    pub rows: Vec<Row>,
    /// Why some sources gave no rows.
    pub problems: Vec<Problem>,
    pub position: Option<PagePosition>,
    pub extent: Option<Extent>,
    /// The marked rows that lie outside the extent.
    pub others: Vec<Row>,
}

#[derive(Debug, Clone, Copy)]
pub struct PagePosition {
    revision: u64,
    next: Option<Cursor>,
}

impl<Row> From<Vec<Row>> for Batch<Row> {
    fn from(rows: Vec<Row>) -> Self {
        Self {
            rows,
            problems: Vec::new(),
            position: None,
            extent: None,
            others: Vec::new(),
        }
    }
}

impl<Row> From<Matches<Row>> for Batch<Row> {
    fn from(matches: Matches<Row>) -> Self {
        Self {
            extent: Some(matches.extent),
            others: matches.others,
            ..matches.rows.into()
        }
    }
}

impl<Row> From<Listing<Row>> for Batch<Row> {
    fn from(listing: Listing<Row>) -> Self {
        Self {
            problems: listing.problems,
            ..listing.rows.into()
        }
    }
}

impl<Row> From<Page<Row>> for Batch<Row> {
    fn from(page: Page<Row>) -> Self {
        Self {
            position: Some(PagePosition {
                revision: page.revision,
                next: page.next,
            }),
            ..page.rows.into()
        }
    }
}

/// While this stays the same, the rows that are held need not be replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Version {
    epoch: u64,
    /// The revision of a whole list, or the generation of a paged one.
    number: u64,
}

/// What a list or a page has asked the engine for, and what came of it.
#[derive(Default)]
pub struct FetchState {
    pub id: Id,
    /// When the request in flight was sent.
    sent_at: Option<Timestamp>,
    is_paging: bool,
    pub is_searched: bool,
    /// How long the last answer took.
    took: Duration,
    version: Option<Version>,
    /// The revision up to which a paged list has all changes.
    revision: u64,
    older_rows: Option<Cursor>,
    /// How many more older pages may be fetched before the operator asks again.
    pub pages_allowed: u32,
    answered_at: Option<Timestamp>,
    /// When a request last succeeded.
    pub loaded_at: Option<Timestamp>,
    pub problems: Vec<String>,
    has_failed: bool,
    is_forced: bool,
}

impl FetchState {
    pub fn new(id: Id) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn is_busy(&self) -> bool {
        self.sent_at.is_some()
    }

    /// Whether its last search had to go through a very long list.
    pub fn is_costly(&self) -> bool {
        self.is_searched && self.took >= SLOW_READING
    }

    pub fn is_paging(&self) -> bool {
        self.is_paging
    }

    pub fn has_older_rows(&self) -> bool {
        self.older_rows.is_some()
    }

    /// Makes a fresh fetch due now.
    pub fn force(&mut self) {
        self.is_forced = true;
        self.has_failed = false;
    }

    /// Stops waiting for a reply that may never come, so that everything is fetched again.
    pub fn forget_request(&mut self) {
        self.sent_at = None;
        self.is_paging = false;
        self.has_failed = false;
        self.version = None;
    }

    fn has_waited(&self, clock: &DisplayClock, seconds: u64) -> bool {
        self.answered_at.is_none_or(|at| clock.seconds_since(at) >= seconds)
    }

    fn may_send(&self, clock: &DisplayClock) -> bool {
        !self.is_busy() && (!self.has_failed || self.has_waited(clock, RETRY_SECONDS))
    }

    fn has_rested(&self, refresh: WholeRefresh, clock: &DisplayClock) -> bool {
        if refresh.min_gap_seconds > 0 || self.took < SLOW_READING {
            return self.has_waited(clock, refresh.min_gap_seconds);
        }
        self.answered_at
            .is_none_or(|at| elapsed(at, clock.now) >= self.took * REST_PER_READING)
    }

    /// If a fetch of all rows is due, records that it is in flight and returns its options.
    pub fn start_whole(
        &mut self,
        refresh: WholeRefresh,
        epoch: u64,
        is_urgent: bool,
        clock: &DisplayClock,
    ) -> Option<FetchOptions> {
        if !self.may_send(clock) {
            return None;
        }

        let version = Version {
            epoch,
            number: refresh.revision,
        };
        let is_new_epoch = self.version.is_none_or(|held| held.epoch != epoch);
        let has_changed = self.version != Some(version) && self.has_rested(refresh, clock);
        let is_too_old = self.has_waited(clock, refresh.max_age_seconds);
        if !(is_urgent || self.is_forced || self.has_failed || is_new_epoch || has_changed || is_too_old) {
            return None;
        }

        self.sent_at = Some(clock.now);
        self.version = Some(version);
        Some(FetchOptions::from_the_top(std::mem::take(&mut self.is_forced)))
    }

    /// If a page is due, records that it is in flight and returns its options.
    pub fn start_page(&mut self, refresh: PagedRefresh, clock: &DisplayClock) -> Option<FetchOptions> {
        if !self.may_send(clock) {
            return None;
        }

        let version = Version {
            epoch: 0,
            number: refresh.generation,
        };
        let mut options = FetchOptions::from_the_top(self.is_forced);
        if self.version != Some(version) {
            self.version = Some(version);
        } else if std::mem::take(&mut self.is_forced) {
            options.kind = FetchKind::Newest;
        } else if self.revision < refresh.revision {
            options.kind = FetchKind::Changes;
            options.window = Window::Changed {
                since: self.revision,
                limit: PAGE_ROWS,
            };
        } else {
            return None;
        }

        self.sent_at = Some(clock.now);
        Some(options)
    }

    /// As `start_page`, for the next older page. A backend can take seconds over it, so changes do not wait for it.
    pub fn start_older_page(&mut self, clock: &DisplayClock) -> Option<FetchOptions> {
        let cursor = self.older_rows.filter(|_| !self.is_paging && self.may_send(clock))?;
        self.pages_allowed = self.pages_allowed.checked_sub(1)?;
        self.is_paging = true;

        let window = Window::Older {
            cursor,
            limit: PAGE_ROWS,
        };
        Some(FetchOptions {
            window,
            kind: FetchKind::Older,
            ..FetchOptions::from_the_top(false)
        })
    }

    /// Records that the request has ended, and returns its reply if it succeeded.
    pub fn finish(&mut self, kind: FetchKind, reply: Result<Reply>, now: Timestamp) -> Option<Reply> {
        if kind == FetchKind::Older {
            self.is_paging = false;
        } else if let Some(sent_at) = self.sent_at.take() {
            self.took = elapsed(sent_at, now);
        }
        self.answered_at = Some(now);
        self.has_failed = reply.is_err();

        match reply {
            Ok(reply) => {
                self.problems.clear();
                self.loaded_at = Some(now);
                Some(reply)
            }
            Err(problem) => {
                self.problems = vec![problem.message];
                None
            }
        }
    }

    /// Makes the next fetch start from the newest page.
    pub fn start_over(&mut self) {
        self.version = None;
    }

    pub fn record_page(&mut self, kind: FetchKind, position: PagePosition) {
        if matches!(kind, FetchKind::Whole | FetchKind::Changes) {
            self.revision = position.revision;
        }
        if matches!(kind, FetchKind::Whole | FetchKind::Older) {
            self.older_rows = position.next;
        }
    }
}
