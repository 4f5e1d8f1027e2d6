//! Reads a list of any length oldest first, with only a few pages of it in memory.
//!
//! An engine gives pages newest first. So the list is scanned once, to find its pages and to let the caller measure its
//! rows. The pages that did not fit in memory are asked for again when their turn comes.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use crate::app::Session;
use crate::domain::audit::AuditEntry;
use crate::domain::expected::ListName;
use crate::domain::{Problem, Result};
use crate::protocol::filter::{Searchable, is_since};
use crate::protocol::{
    Ask, CallbackRow, Cursor, FROM_THE_TOP, ListAudit, ListCallbacks, ListExpectedRows, ListedMachine, Page, Window,
};

pub const PAGE_SIZE: usize = 1000;
/// A list that is no longer than this is read only once.
const MAX_ROWS_IN_MEMORY: usize = 5000;

/// A row of a list in which a newer row has a higher number.
pub trait Paged: Searchable + Sized {
    type Request: Ask<Reply = Page<Self>>;
    /// What narrows the list on the engine's side.
    type Scope;

    fn request(scope: &Self::Scope, window: Window) -> Self::Request;
    fn number(&self) -> u64;
}

impl Paged for CallbackRow {
    type Request = ListCallbacks;
    type Scope = ();

    fn request((): &(), window: Window) -> ListCallbacks {
        ListCallbacks { window }
    }

    fn number(&self) -> u64 {
        self.id.0.unsigned_abs()
    }
}

impl Paged for AuditEntry {
    type Request = ListAudit;
    type Scope = ();

    fn request((): &(), window: Window) -> ListAudit {
        ListAudit { window }
    }

    fn number(&self) -> u64 {
        self.id.parse().unwrap_or_default()
    }
}

impl Paged for ListedMachine {
    type Request = ListExpectedRows;
    type Scope = Option<ListName>;

    fn request(list: &Option<ListName>, window: Window) -> ListExpectedRows {
        ListExpectedRows {
            list: list.clone(),
            window,
        }
    }

    fn number(&self) -> u64 {
        self.id.0.unsigned_abs()
    }
}

/// How far back a list is read.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub rows: usize,
    /// For a list whose rows are in the order of their times: no page is read after the first that has an earlier one.
    pub since: Option<Timestamp>,
}

impl Reach {
    pub const ALL: Self = Self {
        rows: usize::MAX,
        since: None,
    };
}

enum Part<T> {
    InMemory(Vec<T>),
    ToReadAgain {
        window: Window,
        /// Retention may move other rows onto the page before it is read again, so its own rows are noted.
        numbers: RangeInclusive<u64>,
    },
}

/// The selected rows of one page.
struct SelectedRows<T> {
    /// Oldest first.
    rows: Vec<T>,
    /// Where the next older page starts.
    older: Option<Cursor>,
}

pub struct LongList<'a, T: Paged> {
    session: &'a Session,
    scope: T::Scope,
    /// Drops the rows of a page that are not wanted.
    select: Box<dyn Fn(Vec<T>) -> Vec<T> + 'a>,
    /// Newest first.
    parts: Vec<Part<T>>,
}

/// The problem of a server whose pages would never end.
pub fn endless_pages() -> Problem {
    Problem::unavailable("the engine keeps sending the same page of this list; check the server's address and version")
}

impl<'a, T: Paged> LongList<'a, T> {
    /// A list that is in memory already, oldest first.
    pub(super) fn of(session: &'a Session, scope: T::Scope, rows: Vec<T>) -> Self {
        Self {
            session,
            scope,
            select: Box::new(|rows| rows),
            parts: vec![Part::InMemory(rows)],
        }
    }

    /// Finds the newest rows within reach that `select` keeps, and shows each of them to `measure`.
    pub(super) async fn scan(
        session: &'a Session,
        scope: T::Scope,
        select: impl Fn(Vec<T>) -> Vec<T> + 'a,
        Reach { rows: limit, since }: Reach,
        mut measure: impl FnMut(&[T]),
    ) -> Result<Self> {
        let _step = session.context.slow_step("reading");
        let mut list = Self {
            session,
            scope,
            select: Box::new(select),
            parts: Vec::new(),
        };
        let mut found = 0;
        let mut next = Some(FROM_THE_TOP);

        while let Some(cursor) = next
            && found < limit
        {
            let window = Window::Older {
                cursor,
                limit: PAGE_SIZE,
            };
            let SelectedRows { mut rows, older } = list.read_page(window, since).await?;
            if older.is_some_and(|older| older >= cursor) {
                return Err(endless_pages());
            }
            next = older;

            let surplus = rows.len().saturating_sub(limit - found);
            rows.drain(..surplus);
            let Some((first, last)) = rows.first().zip(rows.last()) else {
                continue;
            };
            let numbers = first.number()..=last.number();
            measure(&rows);

            found += rows.len();
            if found <= MAX_ROWS_IN_MEMORY {
                rows.shrink_to_fit();
                list.parts.push(Part::InMemory(rows));
            } else {
                list.parts.push(Part::ToReadAgain { window, numbers });
            }
        }
        Ok(list)
    }

    /// Returns the oldest rows that have not been returned yet, or `None` at the end.
    pub async fn next_rows(&mut self) -> Result<Option<Vec<T>>> {
        match self.parts.pop() {
            None => Ok(None),
            Some(Part::InMemory(rows)) => Ok(Some(rows)),
            Some(Part::ToReadAgain { window, numbers }) => {
                let mut rows = self.read_page(window, None).await?.rows;
                rows.retain(|row| numbers.contains(&row.number()));
                Ok(Some(rows))
            }
        }
    }

    async fn read_page(&self, window: Window, since: Option<Timestamp>) -> Result<SelectedRows<T>> {
        let page = self.session.ask(T::request(&self.scope, window)).await?;
        let older = page
            .next
            .filter(|_| !page.rows.is_empty() && page.rows.iter().all(|row| is_since(row, since)));

        let mut rows = (self.select)(page.rows);
        rows.sort_by_key(T::number);
        Ok(SelectedRows { rows, older })
    }
}
