//! A list of rows with a filter, an order, a cursor and marks.
//!
//! The cursor and the marks stay on their rows when rows arrive, change or leave. In this module an `index` is a
//! row's place in storage, and a `position` is its place among the rows that are shown.

mod any_table;
mod sorting;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

pub use self::any_table::{AnyTable, VisibleRow};
pub use self::sorting::SortKey;
use super::view::View;
use crate::protocol::filter::{Filter, Haystacks, Searchable};

#[derive(Clone, Copy)]
pub struct Column {
    pub title: &'static str,
    /// The column is as wide as its cells need, up to this.
    pub max_width: u16,
    min_screen_width: u16,
    pub is_optional: bool,
    pub yields_to_optional: bool,
}

impl Column {
    pub const fn new(title: &'static str, max_width: u16) -> Self {
        Self {
            title,
            max_width,
            min_screen_width: 0,
            is_optional: false,
            yields_to_optional: false,
        }
    }

    /// The last column, which takes the width that the others leave.
    pub const fn last(title: &'static str) -> Self {
        Self::new(title, 0)
    }

    /// Hides the column on screens that are narrower than `min_screen_width`.
    pub const fn on_screens_from(self, min_screen_width: u16) -> Self {
        Self {
            min_screen_width,
            ..self
        }
    }

    /// Hides the column while it is empty in every row on the screen, as it is at a site that does not use the feature.
    pub const fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    /// Hides the column when an optional one has taken the room, before any other is cut short.
    pub const fn yielding(self) -> Self {
        Self {
            yields_to_optional: true,
            ..self
        }
    }

    pub fn is_shown_at(self, screen_width: u16) -> bool {
        self.min_screen_width <= screen_width
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sort {
    /// An index into the view's columns, or None for its default order.
    pub column: Option<usize>,
    pub reversed: bool,
}

pub struct Table<V: View> {
    // These four share their indexes. They are separate so that filtering reads only what it needs.
    rows: Vec<V::Row>,
    search_texts: Haystacks,
    is_matching: Vec<bool>,
    is_marked: Vec<bool>,

    index_by_id: HashMap<V::RowId, usize>,
    /// The sort key and index of every row, ascending.
    order: Vec<(SortKey, usize)>,
    /// The indexes of the rows that match the filter, in the order of the screen.
    shown: Vec<usize>,
    cursor_id: Option<V::RowId>,
    cursor_position: usize,
    /// The position of the top row. Drawing updates it, because only drawing knows how many rows fit.
    scroll: Cell<usize>,
    mark_count: usize,
    filter_text: String,
    filter: Filter,
    sort: Sort,
}

impl<V: View> Default for Table<V> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            search_texts: Haystacks::default(),
            is_matching: Vec::new(),
            is_marked: Vec::new(),
            index_by_id: HashMap::new(),
            order: Vec::new(),
            shown: Vec::new(),
            cursor_id: None,
            cursor_position: 0,
            scroll: Cell::new(0),
            mark_count: 0,
            filter_text: String::new(),
            filter: Filter::default(),
            sort: Sort::default(),
        }
    }
}

impl<V: View> Table<V> {
    /// Replaces all rows. A row that is still there keeps its mark.
    pub fn replace(&mut self, rows: Vec<V::Row>) {
        let marked_ids: Vec<V::RowId> = self.marked_rows().map(V::id).collect();

        self.clear_rows();
        self.merge(rows);

        for id in &marked_ids {
            if let Some(&index) = self.index_by_id.get(id) {
                self.set_mark(index, true);
            }
        }
    }

    fn clear_rows(&mut self) {
        self.rows = Vec::new();
        self.search_texts = Haystacks::default();
        self.is_matching = Vec::new();
        self.is_marked = Vec::new();
        self.index_by_id = HashMap::new();
        self.order = Vec::new();
        self.mark_count = 0;
    }

    /// Adds the rows that are new, and updates the others.
    pub fn merge(&mut self, rows: Vec<V::Row>) {
        let old_count = self.rows.len();
        let mut updated = HashSet::new();
        for row in rows {
            let index = self.store(row);
            if index < old_count {
                updated.insert(index);
            }
        }

        self.remove_from_order(&updated);
        let column = Self::column_title(self.sort);
        let unsorted = updated.into_iter().chain(old_count..self.rows.len());
        self.order
            .extend(unsorted.map(|index| (V::sort_key(&self.rows[index], column), index)));
        // The stable sort needs only one pass over the part that is already in order.
        self.order.sort();

        self.update_shown();
    }

    /// Inserts or overwrites one row, and returns its index.
    fn store(&mut self, row: V::Row) -> usize {
        let search_text = row.haystack();
        let is_matching = self.filter.matches(&search_text);
        let index = *self.index_by_id.entry(V::id(&row)).or_insert(self.rows.len());
        self.search_texts.set(index, &search_text);

        if index == self.rows.len() {
            self.rows.push(row);
            self.is_matching.push(is_matching);
            self.is_marked.push(false);
        } else {
            self.rows[index] = row;
            self.is_matching[index] = is_matching;
        }
        index
    }

    fn remove_from_order(&mut self, indexes: &HashSet<usize>) {
        if indexes.is_empty() {
            return;
        }

        // One lookup in a vector for each row is much faster than one in the set.
        let mut is_removed = vec![false; self.rows.len()];
        for &index in indexes {
            is_removed[index] = true;
        }
        self.order.retain(|(_, index)| !is_removed[*index]);
    }

    fn column_title(sort: Sort) -> Option<&'static str> {
        sort.column.map(|column| V::COLUMNS[column].title)
    }

    /// Applies the filter and the direction to `order`, and finds the cursor's row in the result.
    fn update_shown(&mut self) {
        let in_order = self.order.iter().map(|(_, index)| *index);
        self.shown.clear();
        self.shown.extend(in_order.filter(|index| self.is_matching[*index]));
        if self.sort.reversed {
            self.shown.reverse();
        }

        let cursor_index = self.cursor_id.as_ref().and_then(|id| self.index_by_id.get(id));
        let position = cursor_index.and_then(|wanted| self.shown.iter().position(|index| index == wanted));
        self.place_cursor(position.unwrap_or(self.cursor_position));
    }

    fn place_cursor(&mut self, position: usize) {
        self.cursor_position = position.min(self.shown.len().saturating_sub(1));
        self.cursor_id = self.current().map(V::id);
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

    /// Every row, in no particular order.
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
        self.marked_rows().collect()
    }

    fn marked_rows(&self) -> impl Iterator<Item = &V::Row> {
        self.order
            .iter()
            .filter(|(_, index)| self.is_marked[*index])
            .map(|(_, index)| &self.rows[*index])
    }

    fn set_mark(&mut self, index: usize, is_marked: bool) {
        let was_marked = std::mem::replace(&mut self.is_marked[index], is_marked);
        self.mark_count = self.mark_count + usize::from(is_marked) - usize::from(was_marked);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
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
