//! The filter language of the console and of `--filter`: words, `field:value`, `a|b` for either, and `!` to negate.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use memchr::memmem::Finder;

use crate::domain::mac::Mac;
use crate::domain::text::printable;
use crate::domain::time::parse_since;
use crate::domain::{Problem, Result};

/// Separates the fields in a haystack. No value holds it, because it is a control character.
const FIELD_END: u8 = 0x1f;
/// The term that keeps the rows from a time on.
pub const SINCE: &str = "since";

/// Other names for fields, such as column titles and JSON keys, each with the field that it stands for. One applies
/// only in a list that has no field of that name.
const SYNONYMS: [(&str, &str); 19] = [
    ("status", "state"),
    ("health", "state"),
    ("action", "state"),
    ("who", "by"),
    ("actor", "by"),
    ("by", "who"),
    ("actor", "who"),
    ("why", "reason"),
    ("why", "note"),
    ("note", "reason"),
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
    /// When something last happened to a row, in a list whose rows have such a time.
    const TIME: Option<fn(&Self) -> Timestamp> = None;

    /// One value for each of `FIELDS`.
    fn values(&self) -> Vec<String>;

    /// For a field whose value lists several things, each of them. A filter that acts must match one whole.
    fn parts_of(&self, _field: &str) -> Option<Vec<String>> {
        None
    }

    /// All of the row's text in one lower-case string. It is made once, so that each key press only has to scan it.
    fn haystack(&self) -> String {
        let values = self.values();
        let parts = Vec::from_iter(values.iter().map(|value| printable(value)));
        parts.join("\x1f").to_lowercase()
    }
}

/// One word of a filter, as it was typed but in lower case.
pub(super) struct Word {
    pub negated: bool,
    /// Without the `!` and the quotes.
    pub text: String,
    is_quoted: bool,
}

impl Word {
    /// What a field's `value` may be: its parts between bars unless it was quoted, and other spellings of a MAC.
    pub fn alternatives(&self, value: &str) -> Vec<String> {
        let parts = value.split(|c| c == '|' && !self.is_quoted);
        parts.filter(|part| !part.is_empty()).flat_map(spellings).collect()
    }
}

/// Splits at spaces outside double quotes. A quote that is still open, as while typing, runs to the end.
pub(super) fn words(text: &str) -> Vec<Word> {
    let mut in_quotes = false;
    let is_separator = move |c: char| {
        if c == '"' {
            in_quotes = !in_quotes;
        }
        c.is_whitespace() && !in_quotes
    };

    let word = |typed: &str| {
        let text = typed.replace('"', "").to_lowercase();
        Word {
            negated: text.starts_with('!'),
            text: text.strip_prefix('!').unwrap_or(&text).to_owned(),
            is_quoted: typed.contains('"'),
        }
    };
    text.split(is_separator)
        .filter(|typed| !typed.is_empty())
        .map(word)
        .collect()
}

/// The text itself, and if it is a MAC or the part of one, also as rows spell that.
fn spellings(text: &str) -> Vec<String> {
    let is_byte = |part: &str| part.len() == 2 && part.bytes().all(|digit| digit.is_ascii_hexdigit());

    let mut all = vec![text.to_owned()];
    match Mac::from_search(text) {
        Some(mac) => all.extend([mac.to_string(), mac.hex()]),
        _ if text.trim_end_matches('-').split('-').all(is_byte) => all.push(text.replace('-', ":")),
        _ => {}
    }
    all.sort();
    all.dedup();
    all
}

#[derive(Debug, Clone)]
struct Term {
    /// The index of the only field to search. With none, the whole row is searched.
    field: Option<usize>,
    /// Any one of them will do.
    needles: Vec<Finder<'static>>,
    negated: bool,
}

impl Term {
    /// None for `since:`, and for a word with nothing to search for yet, such as `state:`.
    fn parse(word: &Word, fields: &[&str]) -> Option<Self> {
        let (field, needles) = match word.text.split_once(':') {
            Some((SINCE, _)) => return None,
            Some((name, value)) if let Some(index) = field_index(name, fields) => {
                (Some(index), word.alternatives(value))
            }
            _ if word.text.is_empty() => return None,
            _ => (None, spellings(&word.text)),
        };

        (!needles.is_empty()).then(|| Self {
            field,
            needles: needles.iter().map(|needle| Finder::new(needle).into_owned()).collect(),
            negated: word.negated,
        })
    }

    fn is_found_in(&self, text: &[u8]) -> bool {
        self.needles.iter().any(|needle| needle.find(text).is_some())
    }

    fn matches(&self, haystack: &[u8]) -> bool {
        let searched = match self.field {
            Some(index) => field_text(haystack, index),
            None => Some(haystack),
        };
        searched.is_some_and(|text| self.is_found_in(text)) != self.negated
    }
}

/// The index of the field that has this name, or that this name is a synonym of.
pub(super) fn field_index(name: &str, fields: &[&str]) -> Option<usize> {
    let index_of = |name: &str| fields.iter().position(|field| *field == name);

    index_of(name).or_else(|| {
        let mut synonyms = SYNONYMS.iter().filter(|(synonym, _)| *synonym == name);
        synonyms.find_map(|(_, field)| index_of(field))
    })
}

/// The part of a haystack that holds the field at `index`.
pub fn field_text(haystack: &[u8], index: usize) -> Option<&[u8]> {
    let mut field_ends = memchr::memchr_iter(FIELD_END, haystack);

    let start = match index {
        0 => 0,
        _ => field_ends.nth(index - 1)? + 1,
    };
    let end = field_ends.next().unwrap_or(haystack.len());
    Some(&haystack[start..end])
}

/// The time that the filter's `since:` stands for, if it has one.
pub fn since_in<T: Searchable>(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Option<Timestamp>> {
    let mut latest = None;
    for word in words(text) {
        let Some((SINCE, value)) = word.text.split_once(':') else {
            continue;
        };
        if word.negated {
            return Err(Problem::invalid("since: cannot be negated; leave out the !"));
        }
        require_time::<T>()?;
        latest = latest.max(Some(parse_since(value, now, zone)?));
    }
    Ok(latest)
}

pub fn require_time<T: Searchable>() -> Result<()> {
    match T::TIME {
        Some(_) => Ok(()),
        None => Err(Problem::invalid(
            "the rows of this list have no time; filter it by text instead",
        )),
    }
}

/// Whether the row is from `since` on.
pub fn is_since<T: Searchable>(row: &T, since: Option<Timestamp>) -> bool {
    since.zip(T::TIME).is_none_or(|(since, time_of)| time_of(row) >= since)
}

/// Matches a row when every term does.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    terms: Vec<Term>,
    pub since: Option<Timestamp>,
}

impl Filter {
    /// A word before a colon that is not one of `fields` is plain text, so that `52:54:00` and `awx:7` work.
    /// The caller sets `since`, from `since_in`.
    pub fn parse(text: &str, fields: &[&str]) -> Self {
        Self {
            terms: words(text)
                .iter()
                .filter_map(|word| Term::parse(word, fields))
                .collect(),
            since: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty() && self.since.is_none()
    }

    /// Looks at the text alone.
    pub fn matches(&self, haystack: &str) -> bool {
        self.terms.iter().all(|term| term.matches(haystack.as_bytes()))
    }

    /// False if no haystack within `text` can match.
    pub fn may_match_within(&self, text: &str) -> bool {
        self.terms
            .iter()
            .all(|term| term.negated || term.is_found_in(text.as_bytes()))
    }

    pub fn keeps<T: Searchable>(&self, row: &T) -> bool {
        is_since(row, self.since) && (self.terms.is_empty() || self.matches(&row.haystack()))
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
            "state:done|failed",
            "state:failed|",
            "52-54-00-AB-CD-EF",
            "mac:5254.00ab.cdef",
            "mac:525400ABCDEF",
            "54-00-ab",
            "since:1h",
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
            "state:\"done|failed\"",
            "done|failed",
            "!state:done|failed",
        ] {
            assert!(!matches(filter, row), "{filter}");
        }
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn a_field_term_sees_that_field_alone(values in ["[ab\x1f]{0,3}", "[ab\x1f]{0,3}", "[ab\x1f]{0,3}"], field in 0..3usize) {
            let filter = format!("{}:a", Row::FIELDS[field]);
            prop_assert_eq!(matches(&filter, [&values[0], &values[1], &values[2]]), values[field].contains('a'));
        }
    }
}
