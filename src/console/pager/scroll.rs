//! Scrolls a job's output by screen rows, where one wrapped line can take several.

use unicode_width::UnicodeWidthChar;

use super::{Anchor, Pager, TAB};
use crate::console::keys::Motion;
use crate::domain::output;
use crate::protocol::LogPlace;

/// A match is shown with this many lines above it. For a failed task, they hold the task's name.
const LINES_ABOVE_MATCH: usize = 2;

/// The size of the area that shows a job's output or a page. It is at least 1 by 1.
#[derive(Debug, Clone, Copy)]
pub struct Viewport {
    pub width: usize,
    pub height: usize,
}

/// A screen row within the window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    /// The row within that line, once it is wrapped.
    pub row: usize,
}

/// The index of the character at which each screen row of a wrapped line starts.
/// A line is broken after a space, unless one word fills the row.
pub fn row_starts(chars: impl Iterator<Item = char>, width: usize) -> Vec<usize> {
    let mut starts = vec![0];
    let mut used = 0;
    // Where the row's last word starts, and how wide the row is up to there.
    let mut last_word = None;
    let mut has_text = false;

    for (index, character) in chars.enumerate() {
        let needed = character.width().unwrap_or_default();
        while used + needed > width && used > 0 {
            let (start, width_before) = last_word.take().filter(|_| character != ' ').unwrap_or((index, used));
            starts.push(start);
            used -= width_before;
            has_text = used > 0;
        }

        used += needed;
        if character != ' ' {
            has_text = true;
        } else if has_text {
            last_word = Some((index + 1, used));
        }
    }
    starts
}

impl Pager {
    /// The first row on the screen.
    pub fn position(&self, viewport: Viewport) -> Position {
        let last_position = self.last_position(viewport);
        if self.is_following {
            return last_position;
        }

        let line = self.line_at(self.top.line_offset);
        let row = self.top.row.min(self.rows_in_line(line, viewport.width) - 1);
        Position { line, row }.min(last_position)
    }

    /// The first row of a screen that shows the end of the window.
    pub(super) fn last_position(&self, viewport: Viewport) -> Position {
        let end = Position {
            line: self.window.lines.len(),
            row: 0,
        };
        self.rows_up(end, viewport.height, viewport.width)
    }

    /// The offset of the first line on the screen.
    pub(super) fn top_offset(&self, viewport: Viewport) -> u64 {
        self.offset_of(self.position(viewport).line)
    }

    /// How far into the whole output the screen is.
    pub fn percent(&self, viewport: Viewport) -> u64 {
        let position = self.position(viewport);
        if position == self.last_position(viewport) && self.holds_the_end() {
            return 100;
        }
        self.offset_of(position.line) * 100 / self.window.size.max(1)
    }

    pub fn scroll(&mut self, motion: Motion, viewport: Viewport) {
        self.match_offset = None;

        let from = self.position(viewport);
        let page_rows = viewport.height.saturating_sub(1);
        let to = match motion {
            Motion::Up => self.rows_up(from, 1, viewport.width),
            Motion::PageUp => self.rows_up(from, page_rows, viewport.width),
            Motion::Down => self.rows_down(from, 1, viewport.width),
            Motion::PageDown => self.rows_down(from, page_rows, viewport.width),
            Motion::Top => return self.jump_to(0),
            Motion::Bottom => return self.follow(),
        };

        if !self.holds_the_end() {
            // `to` may be past the last position for now. The screen gets there once more lines have been read.
            return self.stop_at(to);
        }

        let last_position = self.last_position(viewport);
        if to >= last_position && matches!(motion, Motion::Down | Motion::PageDown) {
            self.is_following = true;
        } else {
            self.stop_at(to.min(last_position));
        }
    }

    pub fn toggle_follow(&mut self, viewport: Viewport) {
        if self.is_following {
            self.stop_at(self.position(viewport));
        } else {
            self.follow();
        }
    }

    fn follow(&mut self) {
        self.is_following = true;
        self.match_offset = None;

        let must_read_the_end = !self.holds_the_end() || !self.is_loaded;
        self.wanted_place = must_read_the_end.then_some(LogPlace::End);
    }

    fn stop_at(&mut self, position: Position) {
        self.is_following = false;
        self.top = Anchor {
            line_offset: self.offset_of(position.line),
            row: position.row,
        };
    }

    /// Shows the line that starts at `offset`, and asks for it first if the window does not hold it.
    pub(super) fn jump_to(&mut self, offset: u64) {
        self.is_following = false;
        self.top = Anchor {
            line_offset: offset,
            row: 0,
        };

        let nearest_line = self.window.lines.get(self.line_at(offset));
        if nearest_line.is_some_and(|line| line.offset == offset) {
            self.finish_jump();
        } else {
            self.wanted_place = Some(LogPlace::Around(offset));
        }
    }

    /// Called once the window holds the jump's line. If that line is a match, shows the lines above it too.
    pub(super) fn finish_jump(&mut self) {
        self.wanted_place = None;
        if self.match_offset == Some(self.top.line_offset) {
            let line = self.line_at(self.top.line_offset).saturating_sub(LINES_ABOVE_MATCH);
            self.stop_at(Position { line, row: 0 });
        }
    }

    fn rows_in_line(&self, line: usize, width: usize) -> usize {
        match self.window.lines.get(line) {
            Some(line) if self.is_wrapping => {
                let text = output::plain(&line.text).replace('\t', TAB);
                row_starts(text.chars(), width).len()
            }
            _ => 1,
        }
    }

    fn rows_up(&self, mut position: Position, mut rows: usize, width: usize) -> Position {
        while rows > position.row && position.line > 0 {
            rows -= position.row;
            position.line -= 1;
            position.row = self.rows_in_line(position.line, width);
        }
        position.row = position.row.saturating_sub(rows);
        position
    }

    fn rows_down(&self, mut position: Position, rows: usize, width: usize) -> Position {
        position.row += rows;
        while position.line + 1 < self.window.lines.len() {
            let rows_in_line = self.rows_in_line(position.line, width);
            if position.row < rows_in_line {
                break;
            }
            position.row -= rows_in_line;
            position.line += 1;
        }
        position
    }
}
