//! Decides which part of a job's output to read next, and moves the window when it arrives.

use std::time::Duration;

use jiff::Timestamp;

use super::{POLL_INTERVAL, Pager, Viewport};
use crate::console::event::{Effect, Tag};
use crate::console::style::Text;
use crate::domain::Result;
use crate::domain::time::elapsed;
use crate::protocol::{LogChunk, LogPlace, ReadLog, Reply, Request, ShowJob};

const RETRY_INTERVAL: Duration = Duration::from_secs(3);
const MAX_WINDOW_BYTES: u64 = 512 * 1024;
/// The window moves once the screen is this close to one of its edges.
const MARGIN_BYTES: u64 = 16 * 1024;
/// When following is further behind than this, it jumps to the end instead of reading up to it.
const CATCH_UP_BYTES: u64 = 64 * 1024;

/// Which of the pager's requests a reply belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PagerRequest {
    Read(LogPlace),
    Search,
    JobRow,
}

impl Pager {
    /// Stops waiting for replies that may never come.
    pub fn forget_requests(&mut self) {
        self.is_reading = false;
        self.is_search_in_flight = false;
    }

    /// The request to send now, if one is due.
    pub fn next_request(&mut self, viewport: Viewport, now: Timestamp) -> Option<Effect> {
        if let Some(search) = self.next_search_request() {
            return Some(self.ask(PagerRequest::Search, search));
        }

        let is_waiting_to_retry = self.problem.is_some() && !self.has_waited(RETRY_INTERVAL, now);
        if self.is_reading || is_waiting_to_retry {
            return None;
        }

        // The output comes first, because the job's row only adds to the title line.
        if self.needs_row && self.wanted_place.is_none() {
            self.needs_row = false;
            return Some(self.ask(PagerRequest::JobRow, ShowJob { id: self.job }));
        }

        let place = self.wanted_place.or_else(|| self.place_to_read(viewport, now))?;
        self.is_reading = true;
        Some(self.ask(PagerRequest::Read(place), ReadLog { job: self.job, place }))
    }

    fn ask(&self, kind: PagerRequest, request: impl Into<Request>) -> Effect {
        Effect::Ask(Tag::Pager(self.id, kind), request.into())
    }

    fn has_waited(&self, period: Duration, now: Timestamp) -> bool {
        self.read_at.is_none_or(|at| elapsed(at, now) >= period)
    }

    /// What to read so that the window stays ahead of scrolling and of new output.
    fn place_to_read(&self, viewport: Viewport, now: Timestamp) -> Option<LogPlace> {
        let window = &self.window;
        if self.is_near_window_start() {
            return Some(LogPlace::Around(self.top.line_offset));
        }
        if self.is_following && window.size.saturating_sub(window.next) > CATCH_UP_BYTES {
            return Some(LogPlace::End);
        }

        // Ticks come once per interval, so waiting for a whole one would skip every other tick.
        let is_poll_due = self.is_live() && self.has_waited(POLL_INTERVAL.mul_f32(0.8), now);
        let may_have_more = !self.holds_the_end() || window.loading || is_poll_due;
        if may_have_more && self.is_near_window_end(viewport) {
            return Some(LogPlace::From(window.next));
        }

        // A read past the end keeps the engine loading a long output while the operator looks at its start.
        window.loading.then_some(LogPlace::From(u64::MAX))
    }

    /// Uses the anchor and not the drawn position, which a window of a few long lines can hold back.
    fn is_near_window_start(&self) -> bool {
        let start = self.offset_of(0);
        !self.is_following && start > 0 && self.top.line_offset.saturating_sub(start) < MARGIN_BYTES
    }

    fn is_near_window_end(&self, viewport: Viewport) -> bool {
        self.is_following
            || self.window.next.saturating_sub(self.top_offset(viewport)) < MARGIN_BYTES
            || self.position(viewport) == self.last_position(viewport)
    }

    /// Returns a message for the operator, if there is one.
    pub fn handle_reply(
        &mut self,
        request: PagerRequest,
        reply: Result<Reply>,
        viewport: Viewport,
        now: Timestamp,
    ) -> Option<Text> {
        match request {
            PagerRequest::Search => return self.handle_search_reply(reply),
            PagerRequest::JobRow => {
                if let Ok(Reply::ShowJob(row)) = reply {
                    self.row = Some(row);
                }
            }
            PagerRequest::Read(place) => {
                self.is_reading = false;
                self.read_at = Some(now);
                self.problem = reply.as_ref().err().map(|problem| problem.message.clone());
                if let Ok(Reply::ReadLog(chunk)) = reply {
                    self.handle_chunk(place, *chunk, viewport);
                }
            }
        }
        None
    }

    fn handle_chunk(&mut self, place: LogPlace, chunk: LogChunk, viewport: Viewport) {
        self.is_loaded = true;
        match place {
            LogPlace::End | LogPlace::Around(_) => self.window = chunk,
            LogPlace::From(offset) if offset == self.window.next => self.append(chunk, viewport),
            // This chunk does not join the window, so only its news about the whole output is of use.
            LogPlace::From(_) => {
                self.window.size = chunk.size;
                self.window.loading = chunk.loading;
                self.window.complete = chunk.complete;
            }
        }

        if self.wanted_place == Some(place) {
            self.finish_jump();
        }
    }

    /// Adds a chunk to the end of the window, and drops the oldest lines unless they are on the screen.
    fn append(&mut self, mut chunk: LogChunk, viewport: Viewport) {
        let keep_from = chunk
            .next
            .saturating_sub(MAX_WINDOW_BYTES)
            .min(self.top_offset(viewport));
        // An unfinished last line starts at `next`, and the chunk holds it again.
        let kept_offsets = keep_from..self.window.next;

        let mut lines = std::mem::take(&mut self.window.lines);
        lines.retain(|line| kept_offsets.contains(&line.offset));
        lines.append(&mut chunk.lines);
        self.window = LogChunk { lines, ..chunk };
    }
}
