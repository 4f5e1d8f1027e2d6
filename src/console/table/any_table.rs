//! The operations on a table that do not depend on its view, which commands and drawing use.

use super::sorting::{on_two_threads, sort_into};
use super::{Column, Sort, Table};
use crate::console::focus::Focus;
use crate::console::keys::Motion;
use crate::console::style::{Fact, Text};
use crate::console::time::DisplayClock;
use crate::console::view::View;
use crate::protocol::filter::{Filter, Searchable};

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
    /// How many rows match the filter.
    pub shown: usize,
    pub all: usize,
    pub marked: usize,
}

/// A `Table` of any view.
pub trait AnyTable {
    fn columns(&self) -> &'static [Column];
    fn counts(&self) -> RowCounts;

    fn filter_fields(&self) -> &'static [&'static str];
    fn filter_text(&self) -> &str;
    fn set_filter(&mut self, text: &str);
    fn sort(&self) -> Sort;
    fn set_sort(&mut self, sort: Sort);
    fn move_cursor(&mut self, motion: Motion, page_rows: usize);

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
        RowCounts {
            cursor: self.cursor_position,
            shown: self.shown.len(),
            all: self.rows.len(),
            marked: self.mark_count,
        }
    }

    fn filter_fields(&self) -> &'static [&'static str] {
        V::Row::FIELDS
    }

    fn filter_text(&self) -> &str {
        &self.filter_text
    }

    fn set_filter(&mut self, text: &str) {
        if text == self.filter_text {
            return;
        }

        // A narrower filter cannot match a row that the old one did not, so those rows are skipped.
        let filter = Filter::parse(text, V::Row::FIELDS);
        let is_narrower = filter.narrows(&self.filter);
        on_two_threads(&mut self.is_matching, |start, half| {
            for (is_matching, search_text) in half.iter_mut().zip(self.search_texts.starting_at(start)) {
                *is_matching = (*is_matching || !is_narrower) && filter.matches(search_text);
            }
        });
        self.filter = filter;
        self.filter_text = text.to_owned();

        // If the filter hides the cursor's row, the cursor goes to the first match.
        self.cursor_position = 0;
        self.update_shown();
    }

    fn sort(&self) -> Sort {
        self.sort
    }

    fn set_sort(&mut self, sort: Sort) {
        if sort.column != self.sort.column {
            let column = Self::column_title(sort);
            sort_into(&mut self.order, |index| V::sort_key(&self.rows[index], column));
        }
        self.sort = sort;

        // An operator who sorts wants to see what comes first.
        self.cursor_id = None;
        self.cursor_position = 0;
        self.update_shown();
    }

    fn move_cursor(&mut self, motion: Motion, page_rows: usize) {
        let last = self.shown.len().saturating_sub(1);
        self.place_cursor(motion.apply(self.cursor_position, page_rows, last));
    }

    fn toggle_mark(&mut self) {
        if let Some(&index) = self.shown.get(self.cursor_position) {
            self.set_mark(index, !self.is_marked[index]);
        }
        self.move_cursor(Motion::Down, 0);
    }

    fn toggle_all_marks(&mut self) {
        let all_are_marked = self.shown.iter().all(|index| self.is_marked[*index]);
        for position in 0..self.shown.len() {
            self.set_mark(self.shown[position], !all_are_marked);
        }
    }

    fn clear_marks(&mut self) {
        self.is_marked.fill(false);
        self.mark_count = 0;
    }

    fn hidden_marks(&self) -> usize {
        let flags = self.is_marked.iter().zip(&self.is_matching);
        flags
            .filter(|(is_marked, is_matching)| **is_marked && !**is_matching)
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
                is_marked: self.is_marked[index],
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
