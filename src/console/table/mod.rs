//! A list of rows with a filter, an order, a cursor and marks.
//!
//! The cursor and the marks stay on their rows when rows arrive, change or leave. In this module an `index` is a
//! row's place in storage, and a `position` is its place among the rows that are shown.
//!
//! Of a list that the engine searches, a table holds only the rows around its cursor, and the marked ones. See `window`.

mod any_table;
mod column;
mod window;

use std::cell::Cell;
use std::collections::HashMap;

pub use self::any_table::{AnyTable, VisibleRow};
pub use self::column::Column;
use self::window::Window;
use super::view::View;
pub use crate::protocol::SortKey;
use crate::protocol::filter::{Filter, Searchable, is_since};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sort {
    /// An index into the view's columns, or None for its default order.
    pub column: Option<usize>,
    pub reversed: bool,
}

/// What the cursor stays on when the rows change.
#[derive(PartialEq)]
enum Anchor<Id> {
    /// Until the operator moves it or acts on its row.
    Top,
    /// Until the engine has sent the last rows.
    Bottom,
    Row(Id),
}

/// What the table knows about one row.
struct RowState {
    haystack: String,
    key: SortKey,
    is_matching: bool,
    is_marked: bool,
    /// It arrived since the cursor was last moved.
    is_new: bool,
    /// It lies outside the window, and is held only because it is marked.
    is_outside: bool,
}

pub struct Table<V: View> {
    // These two share their indexes.
    rows: Vec<V::Row>,
    states: Vec<RowState>,

    index_by_id: HashMap<V::RowId, usize>,
    /// Every index, in the order of the screen.
    order: Vec<usize>,
    /// Those of `order` that match the filter.
    shown: Vec<usize>,
    anchor: Anchor<V::RowId>,
    cursor_position: usize,
    /// The position of the top row. Drawing updates it, because only drawing knows how many rows fit.
    scroll: Cell<usize>,
    mark_count: usize,
    filter_text: String,
    filter: Filter,
    /// Why the filter's `since:` cannot be read.
    filter_problem: Option<String>,
    sort: Sort,
    window: Option<Window>,
}

impl<V: View> Default for Table<V> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            states: Vec::new(),
            index_by_id: HashMap::new(),
            order: Vec::new(),
            shown: Vec::new(),
            anchor: Anchor::Top,
            cursor_position: 0,
            scroll: Cell::new(0),
            mark_count: 0,
            filter_text: String::new(),
            filter: Filter::default(),
            filter_problem: None,
            sort: Sort::default(),
            window: None,
        }
    }
}

impl<V: View> Table<V> {
    /// Replaces all rows. A row that is still there keeps its mark.
    pub fn replace(&mut self, rows: Vec<V::Row>) {
        self.swap_rows(rows);
        self.sort_rows();
    }

    /// Returns the rows that are gone.
    fn swap_rows(&mut self, rows: Vec<V::Row>) -> Vec<(V::Row, RowState)> {
        let old_rows = std::mem::take(&mut self.rows)
            .into_iter()
            .zip(std::mem::take(&mut self.states));
        self.index_by_id.clear();
        self.mark_count = 0;
        for row in rows {
            self.store(row);
        }

        let mut gone = Vec::new();
        for (row, old) in old_rows {
            let Some(&index) = self.index_by_id.get(&V::id(&row)) else {
                gone.push((row, old));
                continue;
            };
            self.states[index].is_new = old.is_new;
            self.set_mark(index, old.is_marked);
        }
        gone
    }

    /// Adds the rows that are new, and updates the others.
    pub fn merge(&mut self, rows: Vec<V::Row>) {
        for row in rows {
            self.store(row);
        }
        self.sort_rows();
    }

    /// Inserts or overwrites one row, and returns its index.
    fn store(&mut self, row: V::Row) -> usize {
        let haystack = row.haystack();
        let mut state = RowState {
            is_matching: is_since(&row, self.filter.since) && self.filter.matches(&haystack),
            haystack,
            key: V::sort_key(&row, self.sort_column()),
            is_marked: false,
            is_new: matches!(self.anchor, Anchor::Row(_)),
            is_outside: false,
        };

        let index = *self.index_by_id.entry(V::id(&row)).or_insert(self.rows.len());
        if let Some(old) = self.states.get_mut(index) {
            (state.is_marked, state.is_new) = (old.is_marked, old.is_new);
            (self.rows[index], *old) = (row, state);
        } else {
            self.rows.push(row);
            self.states.push(state);
        }
        index
    }

    fn sort_column(&self) -> Option<&'static str> {
        self.sort.column.map(|column| V::COLUMNS[column].title)
    }

    fn sort_rows(&mut self) {
        self.order = (0..self.rows.len()).collect();
        self.order.sort_by_key(|index| self.states[*index].key);
        // The engine's rows come in the order of the screen.
        if self.sort.reversed && self.window.is_none() {
            self.order.reverse();
        }
        self.update_shown();
    }

    /// Applies the filter to `order`, and finds the cursor's row in the result.
    fn update_shown(&mut self) {
        let is_shown = |index: &usize| self.states[*index].is_matching && !self.states[*index].is_outside;
        self.shown = self.order.iter().copied().filter(is_shown).collect();

        match &self.anchor {
            Anchor::Top => self.cursor_position = 0,
            Anchor::Bottom if !self.holds_last_row() => self.cursor_position = self.shown.len().saturating_sub(1),
            Anchor::Bottom => self.place_cursor(usize::MAX),
            Anchor::Row(id) => self.place_cursor(self.position_of(id).unwrap_or(self.cursor_position)),
        }
    }

    fn position_of(&self, id: &V::RowId) -> Option<usize> {
        let wanted = self.index_by_id.get(id)?;
        self.shown.iter().position(|index| index == wanted)
    }

    fn place_cursor(&mut self, position: usize) {
        self.cursor_position = position.min(self.shown.len().saturating_sub(1));
        self.anchor = self.current().map(V::id).map_or(Anchor::Top, Anchor::Row);
    }

    fn row_at(&self, position: usize) -> Option<&V::Row> {
        self.shown.get(position).map(|index| &self.rows[*index])
    }

    /// The row under the cursor.
    pub fn current(&self) -> Option<&V::Row> {
        self.row_at(self.cursor_position)
    }

    pub fn get(&self, id: &V::RowId) -> Option<&V::Row> {
        self.index_by_id.get(id).map(|index| &self.rows[*index])
    }

    /// Every row that is held, in no particular order.
    pub fn all(&self) -> &[V::Row] {
        &self.rows
    }

    /// The rows that match the filter, in the order of the screen.
    pub fn shown(&self) -> impl Iterator<Item = &V::Row> {
        self.shown.iter().map(|index| &self.rows[*index])
    }

    /// The rows that an action applies to: the marked ones in order, or else the one under the cursor.
    pub fn chosen(&self) -> Vec<&V::Row> {
        if self.mark_count == 0 {
            return self.current().into_iter().collect();
        }
        let marked = self.order.iter().filter(|index| self.states[**index].is_marked);
        marked.map(|index| &self.rows[*index]).collect()
    }

    fn set_mark(&mut self, index: usize, is_marked: bool) {
        let was_marked = std::mem::replace(&mut self.states[index].is_marked, is_marked);
        self.mark_count = self.mark_count + usize::from(is_marked) - usize::from(was_marked);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::console::time::DisplayClock;
    use crate::console::views::jobs::Jobs;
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
            approval: None,
            overdue: false,
            stale: false,
        }
    }

    #[test]
    fn a_cursor_that_was_never_moved_stays_at_the_top_and_another_counts_the_new_rows_above() {
        let clock = DisplayClock::new(jiff::Timestamp::UNIX_EPOCH, jiff::tz::TimeZone::UTC);
        let mut table = Table::<Jobs>::default();
        table.replace(vec![row(1, false), row(2, false)]);

        table.merge(vec![row(3, true)]);
        assert_eq!(table.current().unwrap().job.id.number, 3);

        table.move_cursor(crate::console::keys::Motion::Bottom, 0);
        let current = table.current().unwrap().job.id;
        table.merge(vec![row(4, true), row(5, true)]);
        table.visible_rows(2, &clock);
        assert_eq!((table.current().unwrap().job.id, table.new_rows_above()), (current, 2));
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn the_cursor_and_the_marks_stay_on_their_rows_whatever_arrives(
            batches in prop::collection::vec(prop::collection::vec((0..40u64, any::<bool>()), 0..6), 0..12),
        ) {
            let mut table = Table::<Jobs>::default();
            table.replace(vec![row(10, true), row(20, true), row(30, true)]);
            table.toggle_mark();
            let marked = table.chosen()[0].job.id;
            let current = table.current().unwrap().job.id;

            for batch in batches {
                table.merge(batch.into_iter().map(|(number, running)| row(number, running)).collect());
                table.replace(table.all().iter().rev().cloned().collect());
                prop_assert_eq!(table.current().unwrap().job.id, current);
                prop_assert_eq!(table.chosen().iter().map(|row| row.job.id).collect::<Vec<_>>(), [marked]);
                prop_assert_eq!(table.shown().count(), table.all().len());
                prop_assert!(table.shown().map(|row| Jobs::sort_key(row, None)).is_sorted());
            }
        }
    }
}
