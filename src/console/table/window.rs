//! Keeps a table on the part of a long list that its cursor is in. The engine filters and sorts such a list.

use std::collections::{HashMap, HashSet};

use super::{Anchor, SortKey, Table};
use crate::console::view::View;
use crate::protocol::{Extent, MAX_MATCHES, Place, Search};

const WINDOW_ROWS: usize = 300;
/// The next rows are asked for once the cursor is this near an end of the window.
const MARGIN_ROWS: usize = 100;

/// The search that the rows came from, and where they lie in its result.
pub(super) struct Window {
    search: Search,
    extent: Extent,
    length: usize,
}

impl Window {
    /// A short list is held whole, and filtered here as each key is typed.
    fn is_whole_list(&self) -> bool {
        self.length == self.extent.total
    }
}

impl<V: View> Table<V> {
    /// With `wants_all`, the search asks for every matching row that one reply can hold.
    pub fn wanted_search(&self, wants_all: bool) -> Search {
        let is_short = self
            .window
            .as_ref()
            .is_some_and(|window| window.extent.total <= WINDOW_ROWS);
        let around = if wants_all { Place::Top } else { self.cursor_place() };

        let number = |row| V::number(&V::id(row));
        Search {
            filter: if is_short {
                String::new()
            } else {
                self.filter_text.clone()
            },
            since: self.filter.since.filter(|_| !is_short),
            sort: self.sort_column().map(str::to_owned),
            reversed: self.sort.reversed,
            around,
            limit: if wants_all { MAX_MATCHES } else { WINDOW_ROWS },
            neighbours: self
                .neighbours()
                .filter(|_| matches!(around, Place::Row(_)))
                .filter_map(number)
                .collect(),
            also: self
                .chosen()
                .into_iter()
                .filter(|_| self.mark_count > 0)
                .filter_map(number)
                .collect(),
        }
    }

    fn cursor_place(&self) -> Place {
        match &self.anchor {
            Anchor::Top => Place::Top,
            Anchor::Bottom => Place::Bottom,
            Anchor::Row(id) => V::number(id).map_or(Place::Top, Place::Row),
        }
    }

    /// The rows after the cursor and then those before it, each starting with the nearest.
    fn neighbours(&self) -> impl Iterator<Item = &V::Row> {
        let (before, after) = self.shown.split_at(self.cursor_position.min(self.shown.len()));
        after
            .iter()
            .skip(1)
            .chain(before.iter().rev())
            .map(|index| &self.rows[*index])
    }

    /// Whether the rows came from another filter or order than the table has now.
    pub(super) fn awaits_search(&self) -> bool {
        self.window.as_ref().is_some_and(|window| {
            let search = &window.search;
            let has_filter =
                window.is_whole_list() || (search.filter == self.filter_text && search.since == self.filter.since);
            !has_filter || search.sort.as_deref() != self.sort_column() || search.reversed != self.sort.reversed
        })
    }

    /// Whether the engine must be asked even though no row has changed.
    pub fn needs_other_rows(&self) -> bool {
        let Some(window) = &self.window else { return false };
        let is_near_gap = match self.anchor {
            Anchor::Top => window.extent.before > 0,
            Anchor::Bottom => true,
            Anchor::Row(_) => {
                (window.extent.before > 0 && self.cursor_position < MARGIN_ROWS)
                    || (!self.holds_last_row() && self.cursor_position + MARGIN_ROWS > self.shown.len())
            }
        };
        let is_around_cursor = window.search.around == self.cursor_place() && window.search.limit == WINDOW_ROWS;
        self.awaits_search() || (is_near_gap && !is_around_cursor)
    }

    pub(super) fn holds_last_row(&self) -> bool {
        self.window
            .as_ref()
            .is_none_or(|window| window.extent.before + window.length >= window.extent.matching)
    }

    /// Where the rows that are shown lie among all that match.
    pub(super) fn extent(&self) -> Extent {
        match &self.window {
            Some(window) if !window.is_whole_list() && !self.awaits_search() => window.extent,
            window => Extent {
                before: 0,
                matching: self.shown.len(),
                total: window.as_ref().map_or(self.rows.len(), |window| window.extent.total),
            },
        }
    }

    /// Takes the engine's answer to `search`.
    pub fn replace_window(&mut self, rows: Vec<V::Row>, others: Vec<V::Row>, search: Search, extent: Extent) {
        let asked_for = HashSet::<u64>::from_iter(search.also.iter().copied());
        let mut others = HashMap::<_, _>::from_iter(others.into_iter().map(|row| (V::id(&row), row)));

        let old = self.window.replace(Window {
            search,
            extent,
            length: rows.len(),
        });
        let old_extent = old.map(|window| window.extent).unwrap_or_default();
        let mut gone = self.swap_rows(rows);

        // Rows that came into the window because it moved are no news.
        let has_grown_at_top = extent.total > old_extent.total && extent.before == 0 && old_extent.before == 0;
        for (state, place) in self.states.iter_mut().zip(extent.before..) {
            state.key = SortKey::count(place as u128);
            state.is_new &= has_grown_at_top || extent == old_extent;
        }

        gone.retain(|(_, state)| state.is_marked && extent.total > WINDOW_ROWS);
        for (old_row, state) in gone {
            let id = V::id(&old_row);
            let row = match others.remove(&id) {
                Some(row) => row,
                None if V::number(&id).is_some_and(|number| asked_for.contains(&number)) => continue,
                // It was marked after the search had been sent.
                None => old_row,
            };
            let index = self.store(row);
            (self.states[index].key, self.states[index].is_outside) = (state.key, true);
            self.set_mark(index, true);
        }

        let moved = |position: usize| (position + old_extent.before).saturating_sub(extent.before);
        self.scroll.set(moved(self.scroll.get()));
        self.cursor_position = moved(self.cursor_position);
        self.sort_rows();
    }
}
