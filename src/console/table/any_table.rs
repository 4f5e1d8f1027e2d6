//! The operations on a table that do not depend on its view, which commands and drawing use.

use super::{Anchor, Column, Sort, Table};
use crate::console::focus::Focus;
use crate::console::keys::Motion;
use crate::console::style::{Fact, Text};
use crate::console::time::DisplayClock;
use crate::console::view::View;
use crate::domain::spreadsheet::csv_line;
use crate::protocol::filter::{Filter, Searchable, is_since, since_in};

/// A row that is on the screen.
pub struct VisibleRow {
    pub cells: Vec<Text>,
    pub is_current: bool,
    pub is_marked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RowCounts {
    /// The cursor's position among the rows that are shown.
    pub cursor: usize,
    /// How many of the rows that are held match the filter.
    pub shown: usize,
    /// How many match in the whole list.
    pub matching: usize,
    pub all: usize,
    pub marked: usize,
}

/// A `Table` of any view.
pub trait AnyTable {
    fn columns(&self) -> &'static [Column];
    fn counts(&self) -> RowCounts;

    fn filter_fields(&self) -> &'static [&'static str];
    fn filter_text(&self) -> &str;
    fn set_filter(&mut self, text: &str, clock: &DisplayClock);
    fn filter_problem(&self) -> Option<&str>;
    /// Whether its rows have a time, for `since:`.
    fn has_times(&self) -> bool;
    /// Whether the engine has yet to answer for this filter and order.
    fn is_searching(&self) -> bool;
    fn holds_all_matches(&self) -> bool;
    fn sort(&self) -> Sort;
    fn set_sort(&mut self, sort: Sort);
    fn move_cursor(&mut self, motion: Motion, page_rows: usize);
    /// Puts the cursor on the row that is this many below the top of the screen. Returns false if there is none.
    fn select_visible_row(&mut self, offset: usize) -> bool;
    /// From now on the cursor follows its row, and no longer stays at the top.
    fn pin_cursor(&mut self);
    /// How many rows have arrived above the screen since the cursor was last moved.
    fn new_rows_above(&self) -> usize;

    /// Marks or unmarks the row under the cursor, and moves down.
    fn toggle_mark(&mut self);
    /// Marks all rows that are shown, or unmarks them if they are all marked.
    fn toggle_all_marks(&mut self);
    fn clear_marks(&mut self);
    /// How many marked rows the filter hides.
    fn hidden_marks(&self) -> usize;

    /// Scrolls just enough to keep the cursor within `height` rows, and returns those rows.
    fn visible_rows(&self, height: usize, clock: &DisplayClock) -> Vec<VisibleRow>;
    /// The facts about the row under the cursor.
    fn facts(&self, clock: &DisplayClock) -> Vec<Fact>;
    /// One line for each of `Table::chosen`.
    fn copy_text(&self) -> String;
    /// The rows that are shown, with every column.
    fn to_csv(&self, clock: &DisplayClock) -> String;
    /// What the row under the cursor is about.
    fn focus(&self) -> Option<Focus<'_>>;
    fn focus_of_next_row(&self) -> Option<Focus<'_>>;
    /// What each of `Table::chosen` is about.
    fn focus_of_chosen(&self) -> Vec<Focus<'_>>;
}

impl<V: View> AnyTable for Table<V> {
    fn columns(&self) -> &'static [Column] {
        V::COLUMNS
    }

    fn counts(&self) -> RowCounts {
        let extent = self.extent();
        RowCounts {
            cursor: self.cursor_position,
            shown: self.shown.len(),
            matching: extent.matching,
            all: extent.total,
            marked: self.mark_count,
        }
    }

    fn filter_fields(&self) -> &'static [&'static str] {
        V::Row::FIELDS
    }

    fn filter_text(&self) -> &str {
        &self.filter_text
    }

    fn set_filter(&mut self, text: &str, clock: &DisplayClock) {
        if text == self.filter_text {
            return;
        }

        let since = since_in::<V::Row>(text, clock.now, &clock.zone);
        self.filter = Filter::parse(text, V::Row::FIELDS);
        self.filter.since = since.clone().unwrap_or_default();
        self.filter_problem = since.err().map(|problem| problem.message);
        self.filter_text = text.to_owned();
        for (row, state) in self.rows.iter().zip(&mut self.states) {
            state.is_matching = is_since(row, self.filter.since) && self.filter.matches(&state.haystack);
        }

        // If the filter hides the cursor's row, the cursor goes to the first match.
        if self
            .shown
            .get(self.cursor_position)
            .is_none_or(|index| !self.states[*index].is_matching)
        {
            self.anchor = Anchor::Top;
        }
        self.update_shown();
    }

    fn filter_problem(&self) -> Option<&str> {
        self.filter_problem.as_deref()
    }

    fn has_times(&self) -> bool {
        V::Row::TIME.is_some()
    }

    fn is_searching(&self) -> bool {
        self.awaits_search()
    }

    fn holds_all_matches(&self) -> bool {
        !self.awaits_search() && self.extent().before == 0 && self.holds_last_row()
    }

    fn sort(&self) -> Sort {
        self.sort
    }

    fn set_sort(&mut self, sort: Sort) {
        self.sort = sort;
        if self.window.is_none() {
            let column = self.sort_column();
            for (row, state) in self.rows.iter().zip(&mut self.states) {
                state.key = V::sort_key(row, column);
            }
        }

        // An operator who sorts wants to see what comes first.
        self.anchor = Anchor::Top;
        self.sort_rows();
    }

    fn move_cursor(&mut self, motion: Motion, page_rows: usize) {
        let last = self.shown.len().saturating_sub(1);
        self.place_cursor(motion.apply(self.cursor_position, page_rows, last));
        self.states.iter_mut().for_each(|state| state.is_new = false);

        match motion {
            Motion::Top => self.anchor = Anchor::Top,
            Motion::Bottom if !self.holds_last_row() => self.anchor = Anchor::Bottom,
            _ => {}
        }
    }

    fn select_visible_row(&mut self, offset: usize) -> bool {
        let position = self.scroll.get() + offset;
        let is_row = position < self.shown.len();
        if is_row {
            self.place_cursor(position);
        }
        is_row
    }

    fn pin_cursor(&mut self) {
        self.place_cursor(self.cursor_position);
    }

    fn new_rows_above(&self) -> usize {
        let above = self.shown.iter().take(self.scroll.get());
        above.filter(|index| self.states[**index].is_new).count()
    }

    fn toggle_mark(&mut self) {
        if let Some(&index) = self.shown.get(self.cursor_position) {
            self.set_mark(index, !self.states[index].is_marked);
        }
        self.move_cursor(Motion::Down, 0);
    }

    fn toggle_all_marks(&mut self) {
        let all_are_marked = self.shown.iter().all(|index| self.states[*index].is_marked);
        for position in 0..self.shown.len() {
            self.set_mark(self.shown[position], !all_are_marked);
        }
    }

    fn clear_marks(&mut self) {
        self.states.iter_mut().for_each(|state| state.is_marked = false);
        self.mark_count = 0;
    }

    fn hidden_marks(&self) -> usize {
        self.states
            .iter()
            .filter(|state| state.is_marked && !state.is_matching)
            .count()
    }

    fn visible_rows(&self, height: usize, clock: &DisplayClock) -> Vec<VisibleRow> {
        let min_top = (self.cursor_position + 1).saturating_sub(height);
        let max_top = self.shown.len().saturating_sub(height).min(self.cursor_position);
        let top = self.scroll.get().min(max_top).max(min_top);
        self.scroll.set(top);

        let mut rows = Vec::new();
        for (position, &index) in self.shown.iter().enumerate().skip(top).take(height) {
            let cells = V::cells(&self.rows[index], clock);
            debug_assert_eq!(
                cells.len(),
                V::COLUMNS.len(),
                "{} needs one cell for each column",
                V::TITLE
            );
            rows.push(VisibleRow {
                cells,
                is_current: position == self.cursor_position,
                is_marked: self.states[index].is_marked,
            });
        }
        rows
    }

    fn facts(&self, clock: &DisplayClock) -> Vec<Fact> {
        self.current().map(|row| V::facts(row, clock)).unwrap_or_default()
    }

    fn copy_text(&self) -> String {
        let lines: Vec<String> = self.chosen().into_iter().map(V::copy_text).collect();
        lines.join("\n")
    }

    fn to_csv(&self, clock: &DisplayClock) -> String {
        let clock = clock.with_exact_times();
        let line = |row| csv_line(V::cells(row, &clock).into_iter().map(|cell| cell.text));
        csv_line(V::COLUMNS.iter().map(|column| column.title)) + &self.shown().map(line).collect::<String>()
    }

    fn focus(&self) -> Option<Focus<'_>> {
        self.current().map(V::focus)
    }

    fn focus_of_next_row(&self) -> Option<Focus<'_>> {
        self.row_at(self.cursor_position + 1).map(V::focus)
    }

    fn focus_of_chosen(&self) -> Vec<Focus<'_>> {
        self.chosen().into_iter().map(V::focus).collect()
    }
}
