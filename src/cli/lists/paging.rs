//! Reading a list of any length oldest first, with only a few pages of it in memory.
//!
//! An engine gives pages newest first. So the list is read once, to find its pages and how wide its columns are, and
//! the pages that were too many to keep are asked for again as they are printed.

use std::ops::RangeInclusive;

use crate::cli::print::{self, ListWriter};
use crate::cli::session::Session;
use crate::domain::audit::AuditEntry;
use crate::domain::{Problem, Result};
use crate::protocol::{Ask, CallbackRow, Cursor, FROM_THE_TOP, ListAudit, ListCallbacks, Page, Window};

pub const PAGE: usize = 1000;
/// A list that is no longer than this is read only once.
const MOST_ROWS_KEPT: usize = 5000;

/// A row of a list in which a newer row has a higher number.
pub trait Paged: serde::Serialize + Sized {
    type Request: Ask<Reply = Page<Self>>;

    fn request(window: Window) -> Self::Request;
    fn number(&self) -> u64;
}

impl Paged for CallbackRow {
    type Request = ListCallbacks;

    fn request(window: Window) -> ListCallbacks {
        ListCallbacks { window }
    }

    fn number(&self) -> u64 {
        self.id.0.unsigned_abs()
    }
}

impl Paged for AuditEntry {
    type Request = ListAudit;

    fn request(window: Window) -> ListAudit {
        ListAudit { window }
    }

    fn number(&self) -> u64 {
        self.id.parse().unwrap_or_default()
    }
}

enum Part<T> {
    Kept(Vec<T>),
    /// Retention may move other rows onto the page before it is read again, so its own are noted.
    ToReadAgain {
        window: Window,
        numbers: RangeInclusive<u64>,
    },
}

/// The rows of a list that `keep` accepts.
pub struct LongList<'a, T, K> {
    session: &'a Session,
    keep: K,
    /// Newest first.
    parts: Vec<Part<T>>,
}

/// The problem of a server whose pages would never end.
pub fn endless_pages() -> Problem {
    Problem::unavailable("the engine's pages of this list do not move on; check the server's address and version")
}

impl<'a, T: Paged, K: Fn(Vec<T>) -> Vec<T>> LongList<'a, T, K> {
    /// Oldest first, with where older ones go on.
    async fn read_page(&self, window: Window) -> Result<(Vec<T>, Option<Cursor>)> {
        let page = self.session.ask(T::request(window)).await?;
        let next = page.next.filter(|_| !page.rows.is_empty());

        let mut rows = (self.keep)(page.rows);
        rows.sort_by_key(T::number);
        Ok((rows, next))
    }

    /// Finds the newest `most` rows, and shows them to `writer` so that it can measure them.
    pub async fn find<const N: usize>(
        session: &'a Session,
        keep: K,
        most: usize,
        writer: &mut ListWriter<'_, T, N>,
    ) -> Result<Self> {
        let _spinner = print::progress("reading", None);
        let mut list = Self {
            session,
            keep,
            parts: Vec::new(),
        };
        let mut found = 0;
        let mut next = Some(FROM_THE_TOP);

        while let Some(cursor) = next.filter(|_| found < most) {
            let window = Window::Older { cursor, limit: PAGE };
            let (mut rows, older) = list.read_page(window).await?;
            if older.is_some_and(|older| older >= cursor) {
                return Err(endless_pages());
            }
            next = older;

            rows.drain(..rows.len().saturating_sub(most - found));
            let Some((first, last)) = rows.first().zip(rows.last()) else {
                continue;
            };
            let numbers = first.number()..=last.number();
            writer.measure(&rows);
            found += rows.len();
            if found <= MOST_ROWS_KEPT {
                rows.shrink_to_fit();
                list.parts.push(Part::Kept(rows));
            } else {
                list.parts.push(Part::ToReadAgain { window, numbers });
            }
        }
        Ok(list)
    }

    pub async fn print<const N: usize>(mut self, mut writer: ListWriter<'_, T, N>, if_empty: &str) -> Result<()> {
        while let Some(part) = self.parts.pop() {
            let rows = match part {
                Part::Kept(rows) => rows,
                Part::ToReadAgain { window, numbers } => {
                    let (mut rows, _) = self.read_page(window).await?;
                    rows.retain(|row| numbers.contains(&row.number()));
                    rows
                }
            };
            if !writer.write(&rows)? {
                return Ok(());
            }
        }
        writer.finish(if_empty)
    }
}
