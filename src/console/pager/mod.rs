//! The screen that shows a job's output.
//!
//! The pager holds only a window of the output, so a huge output costs no more memory or time than a small one.
//! An `offset` is a number of bytes from the start of the whole output.

mod requests;
mod scroll;
mod search;

use std::time::Duration;

use jiff::Timestamp;

pub use self::requests::PagerRequest;
pub use self::scroll::{Viewport, row_starts};
use self::search::Search;
use super::event::Id;
use super::keys::Direction;
use crate::domain::job::JobId;
use crate::protocol::{JobRow, LogChunk, LogPlace};

/// How often the output of a running job is read.
pub const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// What a tab character is shown as.
pub const TAB: &str = "    ";
const PAN_COLUMNS: usize = 16;

/// The first row on the screen, in terms that stay true when the window moves.
#[derive(Clone, Copy, Default)]
struct Anchor {
    line_offset: u64,
    /// The row within that line, once it is wrapped.
    row: usize,
}

pub struct Pager {
    pub id: Id,
    pub job: JobId,
    /// The job's row, in case the Jobs view does not hold it.
    pub row: Option<Box<JobRow>>,
    needs_row: bool,

    pub window: LogChunk,
    /// Where the window must move to, after a jump to a part that it does not hold.
    wanted_place: Option<LogPlace>,
    pub is_loaded: bool,
    is_reading: bool,
    read_at: Option<Timestamp>,
    /// Why the latest read failed.
    pub problem: Option<String>,

    /// Whether the screen stays at the end of the output. If not, it stays at `top`.
    pub is_following: bool,
    top: Anchor,
    pub is_wrapping: bool,
    /// How far the screen is scrolled to the right, when lines are not wrapped.
    pub left_column: usize,

    /// The text that `n` looks for and the screen highlights.
    pub search_text: Option<String>,
    /// The offset of the line that the latest search found.
    pub match_offset: Option<u64>,
    running_search: Option<Search>,
    is_search_in_flight: bool,
}

impl Pager {
    pub fn new(id: Id, job: JobId, row: Option<JobRow>) -> Self {
        Self {
            id,
            job,
            needs_row: row.is_none(),
            row: row.map(Box::new),
            window: LogChunk::default(),
            wanted_place: Some(LogPlace::End),
            is_loaded: false,
            is_reading: false,
            read_at: None,
            problem: None,
            is_following: true,
            top: Anchor::default(),
            is_wrapping: true,
            left_column: 0,
            search_text: None,
            match_offset: None,
            running_search: None,
            is_search_in_flight: false,
        }
    }

    /// Whether more output may come.
    pub fn is_live(&self) -> bool {
        !self.window.complete
    }

    pub fn toggle_wrap(&mut self) {
        self.is_wrapping = !self.is_wrapping;
        self.left_column = 0;
    }

    pub fn pan(&mut self, direction: Direction) {
        self.left_column = match direction {
            Direction::Forward => self.left_column + PAN_COLUMNS,
            Direction::Backward => self.left_column.saturating_sub(PAN_COLUMNS),
        };
    }

    /// The index of the window's line that holds `offset`, or of the nearest one.
    fn line_at(&self, offset: u64) -> usize {
        let lines_up_to_offset = self.window.lines.partition_point(|line| line.offset <= offset);
        lines_up_to_offset.saturating_sub(1)
    }

    fn offset_of(&self, line: usize) -> u64 {
        self.window.lines.get(line).map_or(0, |line| line.offset)
    }

    /// Whether the window reaches the end of the output so far.
    fn holds_the_end(&self) -> bool {
        // `next` does not count a last line that has no line break yet.
        let last_line = self.window.lines.last();
        let ends_in_unfinished_line = last_line.is_some_and(|line| line.offset == self.window.next);
        self.window.next == self.window.size || ends_in_unfinished_line
    }
}
