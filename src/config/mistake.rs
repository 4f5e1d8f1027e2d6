//! Describes a mistake in config.toml by its line and its fix.
//!
//! The line is named but never quoted, because a secret in the wrong place is a likely mistake. For the same reason the
//! TOML parser's error, which quotes the line, is not kept as the cause.

use std::path::Path;

use super::pasted;
use crate::domain::text::{nearest, printable};
use crate::domain::{Code, Problem};

/// A setting that is valid TOML but cannot be used.
pub(super) struct Mistake {
    /// The keys that lead to the setting, outermost first. In a list, a number is the place of an item, from 1.
    keys: Vec<String>,
    pub message: String,
}

impl Mistake {
    pub fn at(keys: &[&str], message: impl Into<String>) -> Self {
        Self {
            keys: keys.iter().map(|key| (*key).to_owned()).collect(),
            message: message.into(),
        }
    }

    /// The byte offset in `text` of the innermost key that is written there.
    fn offset(&self, text: &str) -> Option<usize> {
        let document = toml_edit::Document::parse(text).ok()?;
        let mut item = document.as_item();
        let mut offset = None;

        for name in &self.keys {
            let place = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            if let Some(inner) = place.and_then(|index| item.get(index)) {
                offset = inner.span().map(|span| span.start).or(offset);
                item = inner;
                continue;
            }

            let Some((key, inner)) = item.as_table_like().and_then(|table| table.get_key_value(name)) else {
                break;
            };
            if let Some(span) = key.span() {
                offset = Some(span.start);
            }
            item = inner;
        }
        offset
    }
}

/// The config file in which a mistake was found.
pub(super) struct ConfigFile<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl ConfigFile<'_> {
    pub fn parse_problem(&self, error: &toml_edit::de::Error) -> Problem {
        let offset = error.span().map(|span| span.start);
        let message = explain(error.message()) + &pasted::hint(self.text);
        self.problem_at(offset, &message)
    }

    pub fn setting_problem(&self, mistake: &Mistake) -> Problem {
        let message = format!("{}: {}", mistake.keys.join("."), mistake.message);
        self.problem_at(mistake.offset(self.text), &message)
    }

    fn problem_at(&self, offset: Option<usize>, message: &str) -> Problem {
        let path = self.path.display();
        let place = match offset.and_then(|offset| self.line_number(offset)) {
            Some(line) => format!("{path} line {line}"),
            None => path.to_string(),
        };
        Problem::invalid(format!("{place}: {}", printable(message))).with_code(Code::ConfigInvalid)
    }

    fn line_number(&self, offset: usize) -> Option<usize> {
        let before = self.text.as_bytes().get(..offset)?;
        Some(memchr::memchr_iter(b'\n', before).count() + 1)
    }
}

/// Rewords the parser's message where the fix can be named. The parser gives nothing but text to go by.
fn explain(message: &str) -> String {
    if let Some(explanation) = explain_unknown_key(message) {
        return explanation;
    }
    if message.contains("escape") || message.contains("unicode value") {
        return format!("{message}; write a Windows path in single quotes, as 'C:\\path'");
    }

    message
        .replace("expected a nonzero u32", "expected a whole number above 0")
        .replace("expected a nonzero u16", "expected a port from 1 to 65535")
        .replace("expected u32", "expected a whole number")
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn explain_unknown_key(message: &str) -> Option<String> {
    let rest = message.strip_prefix("unknown field")?;
    let mut quoted_names = rest.split('`').skip(1).step_by(2);
    let unknown = quoted_names.next()?;
    let known: Vec<&str> = quoted_names.collect();

    let hint = match nearest(unknown, known.iter().copied()) {
        Some(key) => format!("did you mean `{key}`?"),
        None => format!("the keys here are {}", known.join(", ")),
    };
    Some(format!("unknown key `{unknown}`; {hint}"))
}
