//! The list of a choice field: what is chosen, where the cursor is, and the text that narrows the list.

use std::collections::BTreeSet;

use crate::console::keys::Motion;

/// How many entries are shown at once.
pub const VISIBLE_ENTRIES: usize = 6;
const MAX_SEARCH_LENGTH: usize = 100;

/// An index into the options. `None` is the entry with which an optional choice is left blank.
type Entry = Option<usize>;

pub struct Picker {
    options: Vec<String>,
    chosen: BTreeSet<usize>,
    pub allows_several: bool,
    has_blank_entry: bool,
    /// Only the options that hold this text, in any case, are listed.
    pub search: String,
    /// An index into `entries`.
    cursor: usize,
}

/// An entry as it is drawn.
pub struct ShownEntry<'a> {
    /// `None` for the entry that leaves the field blank.
    pub option: Option<&'a str>,
    pub is_chosen: bool,
    pub has_cursor: bool,
}

impl Picker {
    pub(super) fn new(options: Vec<String>, allows_several: bool) -> Self {
        Self {
            options,
            chosen: BTreeSet::new(),
            allows_several,
            has_blank_entry: !allows_several,
            search: String::new(),
            cursor: 0,
        }
    }

    pub(super) fn require(&mut self) {
        self.has_blank_entry = false;
        self.clear_search();
    }

    pub fn chosen(&self) -> impl Iterator<Item = &str> {
        self.chosen.iter().map(|index| self.options[*index].as_str())
    }

    fn entries(&self) -> Vec<Entry> {
        let search = self.search.to_lowercase();
        let blank = (self.has_blank_entry && search.is_empty()).then_some(None);
        let matching = (0..self.options.len()).filter(|index| self.options[*index].to_lowercase().contains(&search));
        blank.into_iter().chain(matching.map(Some)).collect()
    }

    /// The entries around the cursor, and how many others match.
    pub fn shown(&self) -> (Vec<ShownEntry<'_>>, usize) {
        let entries = self.entries();
        let last_start = entries.len().saturating_sub(VISIBLE_ENTRIES);
        let start = self.cursor.saturating_sub(VISIBLE_ENTRIES / 2).min(last_start);

        let show = |(position, entry): (usize, &Entry)| ShownEntry {
            option: entry.map(|index| self.options[index].as_str()),
            is_chosen: entry.map_or(self.chosen.is_empty(), |index| self.chosen.contains(&index)),
            has_cursor: position == self.cursor,
        };
        let window = entries.iter().enumerate().skip(start).take(VISIBLE_ENTRIES);
        (window.map(show).collect(), last_start)
    }

    /// Does nothing if there is no such option.
    pub(super) fn choose(&mut self, option: &str) {
        let Some(index) = self.options.iter().position(|own| own == option) else {
            return;
        };
        if !self.allows_several {
            self.chosen.clear();
        }
        self.chosen.insert(index);
        self.clear_search();
    }

    /// Chooses the entry under the cursor, or in a multiple choice, turns it on or off. False if nothing is listed.
    pub(super) fn pick(&mut self) -> bool {
        let Some(entry) = self.entries().get(self.cursor).copied() else {
            return false;
        };

        match entry {
            Some(index) if self.allows_several => {
                if !self.chosen.remove(&index) {
                    self.chosen.insert(index);
                }
            }
            entry => self.chosen = entry.into_iter().collect(),
        }
        self.search.clear();
        self.put_cursor_on(entry);
        true
    }

    /// Returns false if the cursor was already at that end of the list.
    pub(super) fn move_cursor(&mut self, motion: Motion) -> bool {
        let from = self.cursor;
        self.cursor = motion.apply(from, VISIBLE_ENTRIES, self.entries().len().saturating_sub(1));
        self.cursor != from
    }

    pub(super) fn extend_search(&mut self, text: &str) {
        let room = MAX_SEARCH_LENGTH.saturating_sub(self.search.chars().count());
        self.search.extend(text.chars().take(room));

        // Typing a whole name must choose that option, even if the name is also part of an earlier one.
        let is_exact = |option: &String| option.eq_ignore_ascii_case(&self.search);
        self.put_cursor_on(self.options.iter().position(is_exact));
    }

    pub(super) fn shorten_search(&mut self) {
        self.search.pop();
        self.cursor = 0;
    }

    pub(super) fn clear_search(&mut self) {
        self.search.clear();
        self.put_cursor_on(self.chosen.first().copied());
    }

    fn put_cursor_on(&mut self, entry: Entry) {
        self.cursor = self.entries().iter().position(|own| *own == entry).unwrap_or(0);
    }
}
