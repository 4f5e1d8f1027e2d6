//! Decides when a list or a page needs fetching. Each has at most one request in flight.

use jiff::Timestamp;

use super::event::Id;
use super::time::DisplayClock;
use crate::domain::{Problem, Result};
use crate::protocol::{Ask, Cursor, Listing, Page, Reply, Request, Window};

const FIRST_PAGE_ROWS: usize = 300;
const PAGE_ROWS: usize = 1000;
/// Rows that the engine reads from a backend must not be fetched at every change of a busy queue.
const MIN_GAP_SECONDS: u64 = 2;
const RETRY_SECONDS: u64 = 5;
pub const DEFAULT_MAX_AGE_SECONDS: u64 = 30;

/// When a view's rows are fetched again. They always are after ctrl-r, and when the engine restarts or reloads.
#[derive(Debug, Clone, Copy)]
pub enum Refresh {
    Whole(WholeRefresh),
    Paged(PagedRefresh),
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

/// The newest page is fetched first. Later fetches bring only what changed, or older pages.
#[derive(Debug, Clone, Copy)]
pub struct PagedRefresh {
    pub revision: u64,
    /// When this changes, the list starts again from the newest page.
    pub generation: u64,
    /// If so, a filter does not page in the whole history.
    pub has_endless_history: bool,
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

    /// Fetches the changed rows when `revision` grows. The request must take a `Window` and return a `Page`.
    pub fn paged(revision: u64) -> Self {
        Self::Paged(PagedRefresh {
            revision,
            generation: 0,
            has_endless_history: false,
        })
    }
}

/// What a view may need to build its request.
#[derive(Debug, Clone, Copy)]
pub struct FetchOptions {
    /// The rows that a paged list needs next.
    pub window: Window,
    /// Whether the engine should bypass its cache and ask the backends.
    pub fresh: bool,
}

impl FetchOptions {
    fn from_the_top(fresh: bool) -> Self {
        let window = Window::Newest { limit: FIRST_PAGE_ROWS };
        Self { window, fresh }
    }

    pub fn kind(self) -> FetchKind {
        match self.window {
            Window::Newest { .. } | Window::Open => FetchKind::Whole,
            Window::Changed { .. } => FetchKind::Changes,
            Window::Older { .. } => FetchKind::Older,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetchKind {
    /// The reply replaces all rows.
    Whole,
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
        }
    }
}

impl<Row> From<Listing<Row>> for Batch<Row> {
    fn from(listing: Listing<Row>) -> Self {
        Self {
            rows: listing.rows,
            problems: listing.problems,
            position: None,
        }
    }
}

impl<Row> From<Page<Row>> for Batch<Row> {
    fn from(page: Page<Row>) -> Self {
        Self {
            rows: page.rows,
            problems: Vec::new(),
            position: Some(PagePosition {
                revision: page.revision,
                next: page.next,
            }),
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
    in_flight: Option<FetchKind>,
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
        self.in_flight.is_some()
    }

    pub fn is_paging(&self) -> bool {
        self.in_flight == Some(FetchKind::Older)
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
        self.in_flight = None;
        self.has_failed = false;
        self.version = None;
    }

    fn has_waited(&self, clock: &DisplayClock, seconds: u64) -> bool {
        self.answered_at.is_none_or(|at| clock.seconds_since(at) >= seconds)
    }

    fn may_send(&self, clock: &DisplayClock) -> bool {
        !self.is_busy() && (!self.has_failed || self.has_waited(clock, RETRY_SECONDS))
    }

    /// If a fetch of all rows is due, records that it is in flight and returns its options.
    pub fn start_whole(&mut self, refresh: WholeRefresh, epoch: u64, clock: &DisplayClock) -> Option<FetchOptions> {
        if !self.may_send(clock) {
            return None;
        }

        let version = Version {
            epoch,
            number: refresh.revision,
        };
        let is_new_epoch = self.version.is_none_or(|held| held.epoch != epoch);
        let has_changed = self.version != Some(version) && self.has_waited(clock, refresh.min_gap_seconds);
        let is_too_old = self.has_waited(clock, refresh.max_age_seconds);
        if !(self.is_forced || self.has_failed || is_new_epoch || has_changed || is_too_old) {
            return None;
        }

        self.in_flight = Some(FetchKind::Whole);
        self.version = Some(version);
        Some(FetchOptions::from_the_top(std::mem::take(&mut self.is_forced)))
    }

    /// If a page is due, records that it is in flight and returns its options.
    pub fn start_page(
        &mut self,
        refresh: PagedRefresh,
        epoch: u64,
        wants_older_rows: bool,
        clock: &DisplayClock,
    ) -> Option<FetchOptions> {
        if !self.may_send(clock) {
            return None;
        }

        let version = Version {
            epoch,
            number: refresh.generation,
        };
        let mut options = FetchOptions::from_the_top(self.is_forced);
        if self.version != Some(version) {
            self.version = Some(version);
        } else if self.is_forced {
            self.is_forced = false;
        } else if self.revision < refresh.revision {
            options.window = Window::Changed {
                since: self.revision,
                limit: PAGE_ROWS,
            };
        } else if wants_older_rows {
            options.window = self.take_older_window(refresh)?;
        } else {
            return None;
        }

        self.in_flight = Some(options.kind());
        Some(options)
    }

    fn take_older_window(&mut self, refresh: PagedRefresh) -> Option<Window> {
        let cursor = self.older_rows?;
        if refresh.has_endless_history {
            self.pages_allowed = self.pages_allowed.checked_sub(1)?;
        }
        Some(Window::Older {
            cursor,
            limit: PAGE_ROWS,
        })
    }

    /// Records that the request has ended, and returns its reply if it succeeded.
    pub fn finish(&mut self, reply: Result<Reply>, now: Timestamp) -> Option<Reply> {
        self.in_flight = None;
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
        if kind != FetchKind::Older {
            self.revision = position.revision;
        }
        if kind != FetchKind::Changes {
            self.older_rows = position.next;
        }
    }
}
