//! The filter language of the console and of `--filter`: words, `field:value`, and `!` to negate.

use std::ops::Range;

use memchr::memmem::Finder;

use crate::domain::text::{joined, printable};

const FIELD_END: u8 = 0x1f;
/// Columns' titles and JSON's names, each with the field that it stands for in a list that has no field of that name.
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

    /// All of the row's text in one piece, made once so that each key press only scans it.
    fn haystack(&self) -> String {
        let values = self.values();
        let text = joined(values.iter().map(|value| printable(value)), "\x1f");
        text.to_lowercase()
    }
}

/// The haystacks of a list's rows, end to end. A long list is scanned several times faster that way.
#[derive(Default)]
pub struct Haystacks {
    text: String,
    spans: Vec<Range<usize>>,
    /// Bytes that no span points at any more.
    dead: usize,
}

impl Haystacks {
    pub fn starting_at(&self, start: usize) -> impl Iterator<Item = &str> {
        self.spans.iter().skip(start).map(|span| &self.text[span.clone()])
    }

    /// Replaces the one at `at`, or just past the end, adds one.
    pub fn set(&mut self, at: usize, haystack: &str) {
        let span = self.text.len()..self.text.len() + haystack.len();
        self.text += haystack;
        match self.spans.get_mut(at) {
            Some(old) => self.dead += std::mem::replace(old, span).len(),
            None => self.spans.push(span),
        }
        if self.dead > self.text.len() / 2 {
            let mut packed = Self::default();
            self.starting_at(0)
                .enumerate()
                .for_each(|(at, haystack)| packed.set(at, haystack));
            *self = packed;
        }
    }
}

#[derive(Debug, Clone)]
struct Term {
    field: Option<usize>,
    needle: Finder<'static>,
    negated: bool,
}

impl Term {
    fn is_in(&self, text: &[u8]) -> bool {
        let Some(field) = self.field else {
            return self.needle.find(text).is_some();
        };
        let mut ends = memchr::memchr_iter(FIELD_END, text);
        let start = field
            .checked_sub(1)
            .map_or(Some(0), |before| ends.nth(before).map(|end| end + 1));
        start.is_some_and(|start| {
            self.needle
                .find(&text[start..ends.next().unwrap_or(text.len())])
                .is_some()
        })
    }
}

/// Matches a row when every term does.
#[derive(Debug, Clone, Default)]
pub struct Filter(Vec<Term>);

/// Splits on spaces outside double quotes. A quote that is still open, as while typing, runs to the end.
fn words(text: &str) -> impl Iterator<Item = String> {
    let mut quoted = false;
    let is_gap = move |c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    };
    text.split(is_gap).map(|word| word.replace('"', ""))
}

impl Filter {
    /// A word before a colon that is not one of `fields` is plain text, so `52:54:00` and `awx:7` work.
    pub fn parse(text: &str, fields: &[&str]) -> Self {
        let term = |word: String| {
            let (negated, word) = word
                .strip_prefix('!')
                .map_or((false, word.as_str()), |rest| (true, rest));
            let named = word.split_once(':').and_then(|(name, value)| {
                let place = |name: &str| fields.iter().position(|field| *field == name);
                let mut meant = SYNONYMS
                    .iter()
                    .filter(|(word, _)| *word == name)
                    .map(|(_, field)| *field);
                Some((Some(place(name).or_else(|| meant.find_map(place))?), value))
            });
            let (field, needle) = named.unwrap_or((None, word));
            (!needle.is_empty()).then(|| Term {
                field,
                needle: Finder::new(needle).into_owned(),
                negated,
            })
        };
        Self(words(&text.to_lowercase()).filter_map(term).collect())
    }

    /// Whether all that this matches, `wider` matches too. Typing on usually narrows a filter.
    pub fn narrows(&self, wider: &Self) -> bool {
        let implies = |term: &Term, other: &Term| {
            let (longer, shorter) = if term.negated { (other, term) } else { (term, other) };
            (term.field, term.negated) == (other.field, other.negated)
                && shorter.needle.find(longer.needle.needle()).is_some()
        };
        wider
            .0
            .iter()
            .all(|other| self.0.iter().any(|term| implies(term, other)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, haystack: &str) -> bool {
        self.0
            .iter()
            .all(|term| term.is_in(haystack.as_bytes()) != term.negated)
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
            let ([narrow, wide], haystack) = (texts.map(|text| Filter::parse(&text, Row::FIELDS)), Row(values).haystack());
            prop_assert!(!narrow.narrows(&wide) || !narrow.matches(&haystack) || wide.matches(&haystack));
        }

        #[test]
        fn packed_haystacks_hold_what_was_set_last(changes in prop::collection::vec((0..4usize, "[aé]{0,9}"), 0..40)) {
            let (mut packed, mut plain) = (Haystacks::default(), Vec::<String>::new());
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
