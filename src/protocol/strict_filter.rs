//! A filter that picks the targets of an action.
//!
//! A caller chooses much of its row's text, so here each term must name a field, and match a whole value or a glob.

use jiff::Timestamp;
use wildmatch::WildMatch;

use super::filter::{SINCE, Searchable, field_index, is_since, words};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};

struct Term {
    field: String,
    globs: Vec<WildMatch>,
    negated: bool,
    /// It is `*`, which picks nothing in particular.
    is_any: bool,
}

impl Term {
    /// None if rows of `T` lack its field.
    fn is_found_in<T: Searchable>(&self, row: &T, values: &[String]) -> Option<bool> {
        let index = field_index(&self.field, T::FIELDS)?;
        let parts = row
            .parts_of(T::FIELDS[index])
            .unwrap_or_else(|| vec![values[index].clone()]);

        let is_matched = |part: &String| self.globs.iter().any(|glob| glob.matches(&part.to_lowercase()));
        Some(parts.iter().filter(|part| !part.is_empty()).any(is_matched))
    }
}

pub struct StrictFilter {
    terms: Vec<Term>,
    since: Option<Timestamp>,
}

impl StrictFilter {
    /// `since` is the time of the text's own `since:`.
    pub fn parse(text: &str, since: Option<Timestamp>) -> Result<Self> {
        let mut terms = Vec::new();
        for word in words(text) {
            let (field, value) = word.text.split_once(':').unwrap_or_default();
            let alternatives = word.alternatives(value);
            if alternatives.is_empty() {
                return Err(Problem::invalid(format!(
                    "{} is not FIELD:VALUE; in a filter that acts, each term names a field and its whole value or a glob, \
                     such as type:RHEL or host:web*",
                    quoted(&word.text)
                )));
            }
            if field != SINCE {
                terms.push(Term {
                    field: field.into(),
                    globs: alternatives.iter().map(|glob| WildMatch::new(glob)).collect(),
                    negated: word.negated,
                    is_any: alternatives.iter().any(|glob| glob.chars().all(|c| c == '*')),
                });
            }
        }

        if terms.is_empty() && since.is_none() {
            return Err(Problem::invalid("the filter is empty; to act on every row, write id:*"));
        }
        Ok(Self { terms, since })
    }

    pub fn since(&self) -> Option<Timestamp> {
        self.since
    }

    /// Fails if a term names a field that rows of `T` do not have.
    pub fn require_fields_of<T: Searchable>(&self) -> Result<()> {
        match self
            .terms
            .iter()
            .find(|term| field_index(&term.field, T::FIELDS).is_none())
        {
            Some(term) => Err(Problem::invalid(format!(
                "there is no field {}; the fields are {}",
                quoted(&term.field),
                T::FIELDS.join(", ")
            ))),
            None => Ok(()),
        }
    }

    /// Whether a term that is neither negated nor `*` names one of these fields of `T`.
    pub fn selects_by<T: Searchable>(&self, fields: &[&str]) -> bool {
        let mut selecting = self.terms.iter().filter(|term| !term.negated && !term.is_any);
        selecting
            .any(|term| field_index(&term.field, T::FIELDS).is_some_and(|index| fields.contains(&T::FIELDS[index])))
    }

    /// A row that lacks one of the fields does not match, even if that term is negated.
    pub fn matches<T: Searchable>(&self, row: &T) -> bool {
        let values = row.values();
        let holds = |term: &Term| term.is_found_in(row, &values) == Some(!term.negated);
        is_since(row, self.since) && self.terms.iter().all(holds)
    }

    /// Whether a negated term names this row.
    pub fn excludes<T: Searchable>(&self, row: &T) -> bool {
        let values = row.values();
        self.terms
            .iter()
            .any(|term| term.negated && term.is_found_in(row, &values) == Some(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Row;

    impl Searchable for Row {
        const FIELDS: &[&str] = &["type", "mac", "token"];

        fn values(&self) -> Vec<String> {
            vec!["RHEL-lab".into(), "52:54:00:ab:cd:ef".into(), String::new()]
        }
    }

    #[test]
    fn a_term_matches_a_whole_value_or_a_glob() {
        let matches = |text| StrictFilter::parse(text, None).unwrap().matches(&Row);

        for text in [
            "type:rhel-lab",
            "type:RHEL*",
            "type:db|rhel-???",
            "mac:52-54-00-AB-CD-EF",
            "!token:*",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in [
            "type:RHEL",
            "type:lab",
            "mac:52:54",
            "token:*",
            "!type:rhel*",
            "!limit:x",
            "type:\"db|rhel-lab\"",
        ] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn a_term_with_no_field_or_no_value_is_refused() {
        for text in ["", "rhel", "type:", "type:|", "type:web rack", "!"] {
            assert!(StrictFilter::parse(text, None).is_err(), "{text}");
        }
    }
}
