//! The filter language of the console and of `--filter`: words, `field:value`, and `!` to negate.

use std::ops::Range;

use memchr::memmem::Finder;

use crate::domain::text::{joined, printable};

/// Separates the fields in a haystack. No value holds it, because it is a control character.
const FIELD_END: u8 = 0x1f;

/// Other names for fields, such as column titles and JSON keys, each with the field that it stands for. One applies
/// only in a list that has no field of that name.
const SYNONYMS: [(&str, &str); 15] = [
    ("status", "state"),
    ("health", "state"),
    ("action", "state"),
    ("who", "by"),
    ("actor", "by"),
    ("why", "note"),
    ("reason", "note"),
    ("address", "ip"),
    ("from", "source"),
    ("from", "ip"),
    ("host", "name"),
    ("name", "host"),
    ("organization", "org"),
    ("groups", "group"),
    ("runs", "action"),
];

/// A row that can be filtered.
pub trait Searchable {
    const FIELDS: &'static [&'static str];

    /// One value for each of `FIELDS`.
    fn values(&self) -> Vec<String>;

    /// All of the row's text in one lower-case string. It is made once, so that each key press only has to scan it.
    fn haystack(&self) -> String {
        let values = self.values();
        let text = joined(values.iter().map(|value| printable(value)), "\x1f");
        text.to_lowercase()
    }
}

/// The haystacks of a list's rows, end to end. A long list is scanned several times faster in one string.
#[derive(Default)]
pub struct Haystacks {
    text: String,
    /// Where each row's haystack is in `text`.
    spans: Vec<Range<usize>>,
    /// How much of `text` belongs to haystacks that have been replaced.
    unused_bytes: usize,
}

impl Haystacks {
    pub fn starting_at(&self, start: usize) -> impl Iterator<Item = &str> {
        self.spans.iter().skip(start).map(|span| &self.text[span.clone()])
    }

    /// Replaces the haystack of the row at `index`. With an index past the end, it adds a row.
    pub fn set(&mut self, index: usize, haystack: &str) {
        let span = self.text.len()..self.text.len() + haystack.len();
        self.text += haystack;

        match self.spans.get_mut(index) {
            Some(old) => self.unused_bytes += std::mem::replace(old, span).len(),
            None => self.spans.push(span),
        }

        if self.unused_bytes > self.text.len() / 2 {
            self.compact();
        }
    }

    fn compact(&mut self) {
        let mut compacted = Self::default();
        for (index, haystack) in self.starting_at(0).enumerate() {
            compacted.set(index, haystack);
        }
        *self = compacted;
    }
}

/// One word of a filter.
#[derive(Debug, Clone)]
struct Term {
    /// The index of the only field to search. With none, the whole row is searched.
    field: Option<usize>,
    needle: Finder<'static>,
    negated: bool,
}

impl Term {
    /// None for a word with nothing to search for yet, such as `state:`.
    fn parse(word: &str, fields: &[&str]) -> Option<Self> {
        let negated = word.starts_with('!');
        let mut needle = word.strip_prefix('!').unwrap_or(word);
        let mut field = None;

        if let Some((name, value)) = needle.split_once(':')
            && let Some(index) = field_index(name, fields)
        {
            field = Some(index);
            needle = value;
        }

        (!needle.is_empty()).then(|| Self {
            field,
            needle: Finder::new(needle).into_owned(),
            negated,
        })
    }

    fn matches(&self, haystack: &[u8]) -> bool {
        let searched = match self.field {
            Some(index) => field_text(haystack, index),
            None => Some(haystack),
        };

        let is_found = searched.is_some_and(|text| self.needle.find(text).is_some());
        is_found != self.negated
    }

    /// Whether `other` matches every row that this term matches.
    fn implies(&self, other: &Self) -> bool {
        if self.field != other.field || self.negated != other.negated {
            return false;
        }

        // A row with "abc" has "ab" too, and a row without "ab" is without "abc" too.
        if self.negated {
            other.needle_contains(self)
        } else {
            self.needle_contains(other)
        }
    }

    fn needle_contains(&self, other: &Self) -> bool {
        other.needle.find(self.needle.needle()).is_some()
    }
}

/// The index of the field that has this name, or that this name is a synonym of.
fn field_index(name: &str, fields: &[&str]) -> Option<usize> {
    let index_of = |name: &str| fields.iter().position(|field| *field == name);

    index_of(name).or_else(|| {
        let mut synonyms = SYNONYMS.iter().filter(|(synonym, _)| *synonym == name);
        synonyms.find_map(|(_, field)| index_of(field))
    })
}

/// The part of a haystack that holds the field at `index`.
fn field_text(haystack: &[u8], index: usize) -> Option<&[u8]> {
    let mut field_ends = memchr::memchr_iter(FIELD_END, haystack);

    let start = match index {
        0 => 0,
        _ => field_ends.nth(index - 1)? + 1,
    };
    let end = field_ends.next().unwrap_or(haystack.len());
    Some(&haystack[start..end])
}

/// Matches a row when every term does.
#[derive(Debug, Clone, Default)]
pub struct Filter(Vec<Term>);

/// Splits at spaces outside double quotes. A quote that is still open, as while typing, runs to the end.
fn words(text: &str) -> impl Iterator<Item = String> {
    let mut in_quotes = false;
    let is_separator = move |c: char| {
        if c == '"' {
            in_quotes = !in_quotes;
        }
        c.is_whitespace() && !in_quotes
    };

    text.split(is_separator).map(|word| word.replace('"', ""))
}

impl Filter {
    /// A word before a colon that is not one of `fields` is plain text, so that `52:54:00` and `awx:7` work.
    pub fn parse(text: &str, fields: &[&str]) -> Self {
        let text = text.to_lowercase();
        Self(words(&text).filter_map(|word| Term::parse(&word, fields)).collect())
    }

    /// Whether `wider` matches every row that this filter matches. Typing another letter usually narrows a filter, and
    /// then only the rows that matched before need to be searched again.
    pub fn narrows(&self, wider: &Self) -> bool {
        let is_implied = |other: &Term| self.0.iter().any(|term| term.implies(other));
        wider.0.iter().all(is_implied)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, haystack: &str) -> bool {
        self.0.iter().all(|term| term.matches(haystack.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct Row([String; 3]);

    impl Searchable for Row {
        const FIELDS: &[&str] = &["state", "name", "mac"];

        fn values(&self) -> Vec<String> {
            self.0.to_vec()
        }
    }

    fn matches(filter: &str, row: [&str; 3]) -> bool {
        Filter::parse(filter, Row::FIELDS).matches(&Row(row.map(String::from)).haystack())
    }

    #[test]
    fn words_fields_quotes_and_negation() {
        let row = ["failed", "Provision Linux", "52:54:00:ab:cd:ef"];
        for filter in [
            "",
            "LINUX",
            "state:fail name:prov",
            "status:failed",
            "health:failed host:linux",
            "52:54",
            "mac:cd:ef",
            "name:\"n lin",
            "!done",
            "state:",
        ] {
            assert!(matches(filter, row), "{filter}");
        }
        for filter in [
            "name:failed",
            "state:linux",
            "linux windows",
            "!state:failed",
            "\"linux provision\"",
            "failedprov",
        ] {
            assert!(!matches(filter, row), "{filter}");
        }
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn a_narrower_filter_matches_nothing_more(
            texts in ["(!?(name:|mac:)?[ab]{0,2} ){0,2}", "(!?(name:|mac:)?[ab]{0,2} ){0,2}"],
            values in ["[ab]{0,3}", "[ab]{0,3}", "[ab]{0,3}"],
        ) {
            let [narrow, wide] = texts.map(|text| Filter::parse(&text, Row::FIELDS));
            let haystack = Row(values).haystack();
            prop_assert!(!narrow.narrows(&wide) || !narrow.matches(&haystack) || wide.matches(&haystack));
        }

        #[test]
        fn packed_haystacks_hold_what_was_set_last(changes in prop::collection::vec((0..4usize, "[aé]{0,9}"), 0..40)) {
            let mut packed = Haystacks::default();
            let mut plain = Vec::<String>::new();
            for (at, text) in changes {
                let at = at.min(plain.len());
                packed.set(at, &text);
                plain.splice(at..plain.len().min(at + 1), [text]);
            }
            prop_assert_eq!(packed.starting_at(0).collect::<Vec<_>>(), plain);
        }

        #[test]
        fn a_field_term_sees_that_field_alone(values in ["[ab\x1f]{0,3}", "[ab\x1f]{0,3}", "[ab\x1f]{0,3}"], field in 0..3usize) {
            let filter = format!("{}:a", Row::FIELDS[field]);
            prop_assert_eq!(matches(&filter, [&values[0], &values[1], &values[2]]), values[field].contains('a'));
        }
    }
}
