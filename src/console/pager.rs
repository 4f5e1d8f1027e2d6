//! A job's output. Only a window of it is held, so its size costs neither memory nor time.

use std::time::Duration;

use jiff::Timestamp;
use unicode_width::UnicodeWidthChar;

use super::event::{Id, Tag};
use super::keys::Motion;
use super::style::{Text, Tone};
use crate::domain::job::JobId;
use crate::domain::time::elapsed;
use crate::domain::{Result, output};
use crate::protocol::{JobRow, LogChunk, LogLine, LogPlace, LogQuery, ReadLog, Reply, Request, SearchLog, ShowJob};

pub const POLL: Duration = Duration::from_millis(300);
const RETRY: Duration = Duration::from_secs(3);
const MOST_BYTES_HELD: u64 = 512 * 1024;
/// The window moves once the screen is this close to an edge of it.
const MARGIN_BYTES: u64 = 16 * 1024;
/// Further behind than this, following jumps to the end instead of reading up to it.
const CATCH_UP_BYTES: u64 = 64 * 1024;
/// A match is shown with this many lines above it, which for a failure hold the task's name.
const LINES_ABOVE_A_MATCH: usize = 2;
pub const TAB: &str = "    ";

/// Columns and rows.
pub type Area = (usize, usize);

/// A line of the window, and a row within that line once it is wrapped.
type Position = (usize, usize);

/// Where each screen row of a line starts, counted in characters.
pub fn row_starts(chars: impl Iterator<Item = char>, width: usize) -> Vec<usize> {
    let (mut starts, mut used) = (vec![0], 0);
    for (at, c) in chars.enumerate() {
        let needs = c.width().unwrap_or_default();
        if used + needs > width && used > 0 {
            starts.push(at);
            used = 0;
        }
        used += needs;
    }
    starts
}

pub struct Pager {
    pub id: Id,
    pub job: JobId,
    /// For a job that the Jobs view does not hold.
    pub row: Option<Box<JobRow>>,
    pub window: LogChunk,
    pub is_loaded: bool,
    pub problem: Option<String>,
    pub following: bool,
    pub wrapping: bool,
    pub pan: usize,
    pub search: Option<String>,
    /// The offset of the line that the last search found.
    pub found: Option<u64>,
    /// The first row on the screen when not following: a line's offset, and a row of it.
    top: (u64, usize),
    wanted: Option<LogPlace>,
    busy: bool,
    answered_at: Option<Timestamp>,
    /// A search under way, and whether it has gone round the end already.
    hunt: Option<(SearchLog, bool)>,
    hunt_sent: bool,
    needs_row: bool,
}

impl Pager {
    pub fn new(id: Id, job: JobId, row: Option<JobRow>) -> Self {
        Self {
            id,
            job,
            needs_row: row.is_none(),
            row: row.map(Box::new),
            window: LogChunk::default(),
            is_loaded: false,
            problem: None,
            following: true,
            wrapping: true,
            pan: 0,
            search: None,
            found: None,
            top: (0, 0),
            wanted: Some(LogPlace::End),
            busy: false,
            answered_at: None,
            hunt: None,
            hunt_sent: false,
        }
    }

    pub fn is_live(&self) -> bool {
        !self.window.complete
    }

    pub fn is_searching(&self) -> bool {
        self.hunt.is_some()
    }

    pub fn forget_requests(&mut self) {
        (self.busy, self.hunt_sent) = (false, false);
    }

    fn rows_of(&self, line: usize, width: usize) -> usize {
        match self.window.lines.get(line) {
            Some(line) if self.wrapping => {
                row_starts(output::plain(&line.text).replace('\t', TAB).chars(), width).len()
            }
            _ => 1,
        }
    }

    fn back(&self, (mut line, mut row): Position, mut rows: usize, width: usize) -> Position {
        while rows > row && line > 0 {
            (line, rows) = (line - 1, rows - row);
            row = self.rows_of(line, width);
        }
        (line, row.saturating_sub(rows))
    }

    fn forward(&self, (mut line, mut row): Position, rows: usize, width: usize) -> Position {
        row += rows;
        while line + 1 < self.window.lines.len() && row >= self.rows_of(line, width) {
            (line, row) = (line + 1, row - self.rows_of(line, width));
        }
        (line, row)
    }

    /// The top row of a screen that shows the end of the window.
    fn lowest(&self, (width, height): Area) -> Position {
        self.back((self.window.lines.len(), 0), height, width)
    }

    fn line_at(&self, offset: u64) -> usize {
        self.window
            .lines
            .partition_point(|line| line.offset <= offset)
            .saturating_sub(1)
    }

    /// The first row on the screen.
    pub fn position(&self, area: Area) -> Position {
        let (line, lowest) = (self.line_at(self.top.0), self.lowest(area));
        if self.following {
            lowest
        } else {
            (line, self.top.1.min(self.rows_of(line, area.0) - 1)).min(lowest)
        }
    }

    fn offset_of(&self, line: usize) -> u64 {
        self.window.lines.get(line).map_or(0, |line| line.offset)
    }

    fn rest_at(&mut self, (line, row): Position) {
        (self.top, self.following) = ((self.offset_of(line), row), false);
    }

    /// An unfinished last line is not counted in `next`.
    fn holds_the_end(&self) -> bool {
        self.window.next == self.window.size
            || self
                .window
                .lines
                .last()
                .is_some_and(|line| line.offset == self.window.next)
    }

    pub fn percent(&self, area: Area) -> u64 {
        let position = self.position(area);
        if position == self.lowest(area) && self.holds_the_end() {
            100
        } else {
            self.offset_of(position.0) * 100 / self.window.size.max(1)
        }
    }

    pub fn scroll(&mut self, motion: Motion, area: Area) {
        let (from, (width, height)) = (self.position(area), area);
        self.found = None;
        let to = match motion {
            Motion::Up => self.back(from, 1, width),
            Motion::PageUp => self.back(from, height.saturating_sub(1), width),
            Motion::Down => self.forward(from, 1, width),
            Motion::PageDown => self.forward(from, height.saturating_sub(1), width),
            Motion::Top => return self.jump_to(0),
            Motion::Bottom => return self.follow(),
        };
        if to >= self.lowest(area)
            && to >= from
            && self.holds_the_end()
            && matches!(motion, Motion::Down | Motion::PageDown)
        {
            self.following = true;
        } else if self.holds_the_end() {
            self.rest_at(to.min(self.lowest(area)));
        } else {
            // The screen catches up with this when the rest of the page has been read.
            self.rest_at(to);
        }
    }

    fn jump_to(&mut self, offset: u64) {
        (self.top, self.following) = ((offset, 0), false);
        let is_held = self
            .window
            .lines
            .get(self.line_at(offset))
            .is_some_and(|line| line.offset == offset);
        self.wanted = (!is_held).then_some(LogPlace::Around(offset));
        self.make_room_above_match();
    }

    fn make_room_above_match(&mut self) {
        if self.wanted.is_none() && self.found == Some(self.top.0) {
            self.rest_at((self.line_at(self.top.0).saturating_sub(LINES_ABOVE_A_MATCH), 0));
        }
    }

    fn follow(&mut self) {
        (self.following, self.found) = (true, None);
        self.wanted = (!self.holds_the_end() || !self.is_loaded).then_some(LogPlace::End);
    }

    pub fn toggle_follow(&mut self, area: Area) {
        if self.following {
            self.rest_at(self.position(area))
        } else {
            self.follow()
        }
    }

    /// Looks from the last match, or else from the top of the screen. While following, it starts from the beginning.
    pub fn hunt(&mut self, query: LogQuery, backwards: bool, area: Area) {
        let from = match self.found {
            Some(found) => found + u64::from(!backwards),
            None if self.following => [0, u64::MAX][usize::from(backwards)],
            None => self.offset_of(self.position(area).0),
        };
        self.hunt = Some((
            SearchLog {
                job: self.job,
                query,
                from,
                backwards,
            },
            false,
        ));
    }

    pub fn request_due(&mut self, area: Area, now: Timestamp) -> Option<(Tag, Request)> {
        if let Some((search, _)) = self.hunt.as_ref().filter(|_| !self.hunt_sent && self.is_loaded) {
            self.hunt_sent = true;
            return Some((Tag::LogSearch(self.id), search.clone().into()));
        }
        let rested = |period| self.answered_at.is_none_or(|at| elapsed(at, now) >= period);
        if self.busy || (self.problem.is_some() && !rested(RETRY)) {
            return None;
        }
        let (window, top) = (&self.window, self.offset_of(self.position(area).0));
        let (start, is_behind) = (self.offset_of(0), !self.holds_the_end());
        let near_the_end = self.following
            || window.next.saturating_sub(top) < MARGIN_BYTES
            || self.position(area) == self.lowest(area);
        let place = match self.wanted {
            Some(place) => place,
            None if std::mem::take(&mut self.needs_row) => {
                return Some((Tag::LogJob(self.id), ShowJob { id: self.job }.into()));
            }
            // Where the operator went, not what is drawn: a window of few, long lines may not reach that yet.
            None if !self.following && start > 0 && self.top.0.saturating_sub(start) < MARGIN_BYTES => {
                LogPlace::Around(self.top.0)
            }
            None if self.following && window.size - window.next > CATCH_UP_BYTES => LogPlace::End,
            None if near_the_end && (is_behind || window.loading || (self.is_live() && rested(POLL.mul_f32(0.8)))) => {
                LogPlace::From(window.next)
            }
            // The rest of a long output keeps loading while its start is read.
            None if window.loading => LogPlace::From(u64::MAX),
            None => return None,
        };
        self.busy = true;
        Some((Tag::Log(self.id, place), ReadLog { job: self.job, place }.into()))
    }

    /// Returns anything that the operator should be told.
    pub fn take_reply(&mut self, tag: Tag, reply: Result<Reply>, area: Area, now: Timestamp) -> Option<Text> {
        match (tag, reply) {
            (Tag::Log(_, place), reply) => {
                (self.busy, self.answered_at) = (false, Some(now));
                self.problem = reply.as_ref().err().map(|problem| problem.message.clone());
                if let Ok(Reply::ReadLog(chunk)) = reply {
                    self.take_chunk(place, *chunk, area);
                }
            }
            (Tag::LogSearch(_), reply) => return self.take_search(reply),
            (_, Ok(Reply::ShowJob(row))) => self.row = Some(row),
            _ => {}
        }
        None
    }

    fn take_chunk(&mut self, place: LogPlace, mut chunk: LogChunk, area: Area) {
        self.is_loaded = true;
        match place {
            LogPlace::From(from) if from != self.window.next => {
                (self.window.size, self.window.loading, self.window.complete) =
                    (chunk.size, chunk.loading, chunk.complete);
            }
            LogPlace::From(from) => {
                let keep_from = chunk
                    .next
                    .saturating_sub(MOST_BYTES_HELD)
                    .min(self.offset_of(self.position(area).0));
                let mut lines: Vec<LogLine> = std::mem::take(&mut self.window.lines);
                lines.retain(|line| (keep_from..from).contains(&line.offset));
                lines.append(&mut chunk.lines);
                self.window = LogChunk { lines, ..chunk };
            }
            LogPlace::End | LogPlace::Around(_) => self.window = chunk,
        }
        if self.wanted.take_if(|wanted| *wanted == place).is_some() {
            self.make_room_above_match();
        }
    }

    fn take_search(&mut self, reply: Result<Reply>) -> Option<Text> {
        self.hunt_sent = false;
        let (search, went_round) = self.hunt.take()?;
        match reply {
            Err(problem) => return Some(Tone::Bad.text(problem)),
            Ok(Reply::SearchLog(found)) if found.is_some() => {
                self.found = *found;
                self.jump_to(found.unwrap_or_default());
                return went_round.then(|| Tone::Quiet.text("went round the end of the output"));
            }
            Ok(_) if !went_round => {
                self.hunt = Some((
                    SearchLog {
                        from: [0, u64::MAX][usize::from(search.backwards)],
                        ..search
                    },
                    true,
                ))
            }
            Ok(_) => {
                let what = if let LogQuery::Text(text) = &search.query {
                    format!("\"{text}\"")
                } else {
                    "failed task".into()
                };
                let so_far = if self.window.complete { "" } else { " so far" };
                return Some(Tone::Attention.text(format!("no {what} in the output{so_far}")));
            }
        }
        None
    }
}
