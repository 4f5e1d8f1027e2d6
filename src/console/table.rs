//! A list of rows with a filter, an order, a cursor and marks. The cursor and the marks stay with their rows.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::keys::Motion;
pub use super::sorting::SortKey;
use super::sorting::{in_halves, sort_into};
use super::style::{Fact, Text};
use super::views::Clock;
use crate::protocol::filter::{Filter, Haystacks, Searchable};

#[derive(Clone, Copy)]
pub struct Column {
    pub title: &'static str,
    /// It takes what its cells need, up to this.
    pub widest: u16,
    /// The narrowest screen that shows it.
    pub from_width: u16,
}

pub const fn column(title: &'static str, widest: u16, from_width: u16) -> Column {
    Column {
        title,
        widest,
        from_width,
    }
}

/// A kind of row. Each view's file implements this.
pub trait Item: Searchable + Sync {
    type Key: Clone + Eq + Hash;
    /// The last one takes the room that is left.
    const COLUMNS: &'static [Column];

    fn key(&self) -> Self::Key;
    fn cells(&self, clock: &Clock) -> Vec<Text>;
    /// With no column, the view's own order.
    fn sort_key(&self, column: Option<usize>) -> SortKey;
    /// What the panel under the list says of this row, the most important first.
    fn facts(&self, clock: &Clock) -> Vec<Fact>;
    fn copy_text(&self) -> String;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sort {
    pub column: Option<usize>,
    pub reversed: bool,
}

pub struct Table<T: Item> {
    /// These four run in step. They are apart so that filtering reads only what it needs.
    rows: Vec<T>,
    haystacks: Haystacks,
    matching: Vec<bool>,
    marked: Vec<bool>,
    places: HashMap<T::Key, usize>,
    /// Every row, ascending.
    order: Vec<(SortKey, usize)>,
    /// The matching rows, as shown.
    shown: Vec<usize>,
    cursor: Option<T::Key>,
    cursor_at: usize,
    /// Drawing keeps this, since only it knows how many rows fit.
    scroll: Cell<usize>,
    marks: usize,
    filter_text: String,
    filter: Filter,
    sort: Sort,
}

impl<T: Item> Default for Table<T> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            haystacks: Haystacks::default(),
            marked: Vec::new(),
            matching: Vec::new(),
            places: HashMap::new(),
            order: Vec::new(),
            shown: Vec::new(),
            cursor: None,
            cursor_at: 0,
            scroll: Cell::new(0),
            marks: 0,
            filter_text: String::new(),
            filter: Filter::default(),
            sort: Sort::default(),
        }
    }
}

impl<T: Item> Table<T> {
    pub fn replace(&mut self, rows: Vec<T>) {
        let marked: Vec<T::Key> = self.marked_rows().map(Item::key).collect();
        (
            self.rows,
            self.haystacks,
            self.matching,
            self.marked,
            self.marks,
            self.places,
            self.order,
        ) = Default::default();
        self.merge(rows);
        for at in marked.iter().filter_map(|key| self.places.get(key)) {
            (self.marked[*at], self.marks) = (true, self.marks + 1);
        }
    }

    pub fn merge(&mut self, rows: Vec<T>) {
        let mut changed = HashSet::new();
        let known = self.rows.len();
        for row in rows {
            let haystack = row.haystack();
            let matches = self.filter.matches(&haystack);
            let at = *self.places.entry(row.key()).or_insert(self.rows.len());
            self.haystacks.set(at, &haystack);
            if at == self.rows.len() {
                self.rows.push(row);
                self.marked.push(false);
                self.matching.push(matches);
            } else {
                (self.rows[at], self.matching[at]) = (row, matches);
                changed.extend((at < known).then_some(at));
            }
        }
        if !changed.is_empty() {
            let mut is_changed = vec![false; known];
            changed.iter().for_each(|at| is_changed[*at] = true);
            self.order.retain(|(_, at)| !is_changed[*at]);
        }
        let placed = changed.into_iter().chain(known..self.rows.len());
        self.order
            .extend(placed.map(|at| (self.rows[at].sort_key(self.sort.column), at)));
        // The stable sort makes one pass over what is in order already.
        self.order.sort();
        self.show();
    }

    fn show(&mut self) {
        self.shown.clear();
        self.shown
            .extend(self.order.iter().map(|(_, at)| *at).filter(|at| self.matching[*at]));
        if self.sort.reversed {
            self.shown.reverse();
        }
        let row = self.cursor.as_ref().and_then(|key| self.places.get(key));
        let still_shown = row.and_then(|row| self.shown.iter().position(|at| at == row));
        self.place_cursor(still_shown.unwrap_or(self.cursor_at));
    }

    fn place_cursor(&mut self, position: usize) {
        self.cursor_at = position.min(self.shown.len().saturating_sub(1));
        self.cursor = self.current().map(Item::key);
    }

    pub fn current(&self) -> Option<&T> {
        self.shown.get(self.cursor_at).map(|at| &self.rows[*at])
    }

    pub fn get(&self, key: &T::Key) -> Option<&T> {
        self.places.get(key).map(|at| &self.rows[*at])
    }

    pub fn all(&self) -> &[T] {
        &self.rows
    }

    pub fn shown(&self) -> impl Iterator<Item = &T> {
        self.shown.iter().map(|at| &self.rows[*at])
    }

    /// What an action applies to: the marked rows in order, or with none marked, the one under the cursor.
    pub fn chosen(&self) -> Vec<&T> {
        if self.marks == 0 {
            self.current().into_iter().collect()
        } else {
            self.marked_rows().collect()
        }
    }

    fn marked_rows(&self) -> impl Iterator<Item = &T> {
        self.order
            .iter()
            .filter(|(_, at)| self.marked[*at])
            .map(|(_, at)| &self.rows[*at])
    }

    fn mark(&mut self, at: usize, marked: bool) {
        let was = std::mem::replace(&mut self.marked[at], marked);
        self.marks = self.marks + usize::from(marked) - usize::from(was);
    }
}

/// One line of a table on the screen.
pub struct Line {
    pub cells: Vec<Text>,
    pub is_current: bool,
    pub is_marked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tally {
    pub position: usize,
    pub shown: usize,
    pub all: usize,
    pub marked: usize,
}

/// What can be done with a table without knowing its kind of row.
pub trait AnyTable {
    fn columns(&self) -> &'static [Column];
    fn fields(&self) -> &'static [&'static str];
    fn tally(&self) -> Tally;
    fn filter_text(&self) -> &str;
    fn set_filter(&mut self, text: &str);
    fn sort(&self) -> Sort;
    fn set_sort(&mut self, sort: Sort);
    fn move_cursor(&mut self, motion: Motion, page: usize);
    fn toggle_mark(&mut self);
    /// Marks all that are shown, or unmarks them if they all are.
    fn toggle_all_marks(&mut self);
    fn clear_marks(&mut self);
    fn hidden_marks(&self) -> usize;
    fn lines(&self, height: usize, clock: &Clock) -> Vec<Line>;
    fn facts(&self, clock: &Clock) -> Vec<Fact>;
    fn copy_text(&self) -> String;
}

impl<T: Item> AnyTable for Table<T> {
    fn columns(&self) -> &'static [Column] {
        T::COLUMNS
    }

    fn fields(&self) -> &'static [&'static str] {
        T::FIELDS
    }

    fn tally(&self) -> Tally {
        Tally {
            position: self.cursor_at,
            shown: self.shown.len(),
            all: self.rows.len(),
            marked: self.marks,
        }
    }

    fn filter_text(&self) -> &str {
        &self.filter_text
    }

    fn set_filter(&mut self, text: &str) {
        if text == self.filter_text {
            return;
        }
        let filter = Filter::parse(text, T::FIELDS);
        let narrows = filter.narrows(&self.filter);
        in_halves(&mut self.matching, |start, half| {
            for (matching, haystack) in half.iter_mut().zip(self.haystacks.starting_at(start)) {
                *matching = (*matching || !narrows) && filter.matches(haystack);
            }
        });
        (self.filter, self.filter_text) = (filter, text.to_owned());
        // If the filter hides the cursor's row, the first match takes its place.
        self.cursor_at = 0;
        self.show();
    }

    fn sort(&self) -> Sort {
        self.sort
    }

    fn set_sort(&mut self, sort: Sort) {
        if sort.column != self.sort.column {
            sort_into(&mut self.order, |at| self.rows[at].sort_key(sort.column));
        }
        // Whoever sorts wants to see what comes first.
        (self.sort, self.cursor, self.cursor_at) = (sort, None, 0);
        self.show();
    }

    fn move_cursor(&mut self, motion: Motion, page: usize) {
        self.place_cursor(motion.apply(self.cursor_at, page, self.shown.len().saturating_sub(1)));
    }

    fn toggle_mark(&mut self) {
        if let Some(&at) = self.shown.get(self.cursor_at) {
            self.mark(at, !self.marked[at]);
        }
        self.move_cursor(Motion::Down, 0);
    }

    fn toggle_all_marks(&mut self) {
        let all_are = self.shown.iter().all(|at| self.marked[*at]);
        for position in 0..self.shown.len() {
            self.mark(self.shown[position], !all_are);
        }
    }

    fn hidden_marks(&self) -> usize {
        self.marked
            .iter()
            .zip(&self.matching)
            .filter(|(marked, matching)| **marked && !**matching)
            .count()
    }

    fn clear_marks(&mut self) {
        self.marked.fill(false);
        self.marks = 0;
    }

    fn lines(&self, height: usize, clock: &Clock) -> Vec<Line> {
        let lowest = (self.cursor_at + 1).saturating_sub(height);
        let first = self
            .scroll
            .get()
            .min(self.shown.len().saturating_sub(height))
            .min(self.cursor_at)
            .max(lowest);
        self.scroll.set(first);
        let line = |(position, at): (usize, &usize)| {
            let row = &self.rows[*at];
            Line {
                cells: row.cells(clock),
                is_current: position == self.cursor_at,
                is_marked: self.marked[*at],
            }
        };
        self.shown
            .iter()
            .enumerate()
            .skip(first)
            .take(height)
            .map(line)
            .collect()
    }

    fn facts(&self, clock: &Clock) -> Vec<Fact> {
        self.current().map(|row| row.facts(clock)).unwrap_or_default()
    }

    fn copy_text(&self) -> String {
        self.chosen()
            .into_iter()
            .map(Item::copy_text)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::job::JobStatus;
    use crate::domain::job::tests::sample;
    use crate::protocol::JobRow;

    fn row(number: u64, running: bool) -> JobRow {
        let job = sample(number, if running { JobStatus::Running } else { JobStatus::Failed });
        JobRow {
            job,
            callback: None,
            server_type: None,
            cancelling: false,
            overdue: false,
            stale: false,
        }
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn the_cursor_and_the_marks_stay_on_their_rows_whatever_arrives(
            batches in prop::collection::vec(prop::collection::vec((0..40u64, any::<bool>()), 0..6), 0..12),
        ) {
            let mut table = Table::default();
            table.replace(vec![row(10, true), row(20, true), row(30, true)]);
            table.toggle_mark();
            let (marked, current) = (table.chosen()[0].job.id, table.current().unwrap().job.id);
            for batch in batches {
                table.merge(batch.into_iter().map(|(number, running)| row(number, running)).collect());
                table.replace(table.all().iter().rev().cloned().collect());
                prop_assert_eq!(table.current().unwrap().job.id, current);
                prop_assert_eq!(table.chosen().iter().map(|row| row.job.id).collect::<Vec<_>>(), [marked]);
                prop_assert_eq!(table.shown().count(), table.all().len());
                prop_assert!(table.shown().map(|row| row.sort_key(None)).is_sorted());
            }
        }
    }
}
