//! The pattern from which a machine gets its lasting name, such as `web{n:02}`.

use std::fmt;
use std::str::FromStr;

use super::provision::HostName;
use super::text::quoted;
use super::{Code, Problem, Result, serde_as_text};

const MAX_LABEL_LENGTH: usize = 63;
const MAX_COUNTER_WIDTH: usize = 9;
const PLACEHOLDERS: &str = "{n}, {n:02}, {hostname}, {serial}, {mac}, {type} and {artifact.KEY}";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Placeholder {
    /// One above the highest number in use, padded with zeros to `width`.
    Counter {
        width: usize,
    },
    Hostname,
    Serial,
    Mac,
    Type,
    /// A value that a job publishes with `set_stats`.
    Artifact(String),
}

impl Placeholder {
    fn parse(text: &str) -> Option<Self> {
        if let Some(key) = text.strip_prefix("artifact.") {
            let is_key = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            return is_key.then(|| Self::Artifact(key.into()));
        }
        if let Some(digits) = text.strip_prefix("n:0") {
            let width = digits.parse().ok().filter(|width| *width <= MAX_COUNTER_WIDTH)?;
            return Some(Self::Counter { width });
        }

        match text {
            "n" => Some(Self::Counter { width: 0 }),
            "hostname" => Some(Self::Hostname),
            "serial" => Some(Self::Serial),
            "mac" => Some(Self::Mac),
            "type" => Some(Self::Type),
            _ => None,
        }
    }

    /// Whether its value rests on the machine's own word.
    pub fn is_claim(&self) -> bool {
        matches!(self, Self::Hostname | Self::Serial | Self::Mac)
    }

    pub fn is_counter(&self) -> bool {
        matches!(self, Self::Counter { .. })
    }

    pub fn is_artifact(&self) -> bool {
        matches!(self, Self::Artifact(_))
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Counter { width: 0 } => f.write_str("{n}"),
            Self::Counter { width } => write!(f, "{{n:0{width}}}"),
            Self::Hostname => f.write_str("{hostname}"),
            Self::Serial => f.write_str("{serial}"),
            Self::Mac => f.write_str("{mac}"),
            Self::Type => f.write_str("{type}"),
            Self::Artifact(key) => write!(f, "{{artifact.{key}}}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    /// It holds only characters that a host name may have, so it can never be read back as a placeholder.
    Text(String),
    Placeholder(Placeholder),
}

/// A name, of which some parts may still have to be filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamePattern(Vec<Part>);

serde_as_text!(NamePattern);

impl FromStr for NamePattern {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut rest = text.trim();

        while let Some((before, after_brace)) = rest.split_once('{') {
            let found = after_brace.split_once('}');
            let Some((placeholder, after)) =
                found.and_then(|(inside, after)| Some((Placeholder::parse(inside)?, after)))
            else {
                return Err(Problem::invalid(format!(
                    "{} has a placeholder that hostgate does not know; the placeholders are {PLACEHOLDERS}",
                    quoted(text)
                )));
            };
            parts.extend([text_part(before)?, Part::Placeholder(placeholder)]);
            rest = after;
        }
        parts.push(text_part(rest)?);

        let pattern = Self(parts);
        pattern.check_counter()?;
        Ok(pattern)
    }
}

fn text_part(text: &str) -> Result<Part> {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
        return Ok(Part::Text(text.into()));
    }

    let why = format!(
        "{} cannot be part of a host name, which has only letters, digits and _.-",
        quoted(text)
    );
    Err(unusable(why))
}

pub fn unusable(why: impl Into<String>) -> Problem {
    Problem::invalid(why).with_code(Code::NameUnusable)
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Placeholder(placeholder) => placeholder.fmt(f),
        })
    }
}

impl From<&HostName> for NamePattern {
    fn from(name: &HostName) -> Self {
        Self(vec![Part::Text(name.to_string())])
    }
}

impl NamePattern {
    /// The name that the machine gives for itself.
    pub fn own_hostname() -> Self {
        Self(vec![Part::Placeholder(Placeholder::Hostname)])
    }

    fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.0.iter().filter_map(|part| match part {
            Part::Placeholder(placeholder) => Some(placeholder),
            Part::Text(_) => None,
        })
    }

    pub fn has(&self, is_wanted: fn(&Placeholder) -> bool) -> bool {
        self.placeholders().any(is_wanted)
    }

    /// The counter is worked out at approval, from the names that have the same text around it.
    fn check_counter(&self) -> Result<()> {
        let counters = self.placeholders().filter(|each| each.is_counter()).count();
        if counters > 1 || (counters == 1 && self.has(Placeholder::is_artifact)) {
            return Err(Problem::invalid(
                "a name may have {n} only once, and not together with {artifact.KEY}",
            ));
        }
        Ok(())
    }

    /// Replaces each placeholder for which `value_of` has a value.
    pub fn fill(&self, mut value_of: impl FnMut(&Placeholder) -> Result<Option<String>>) -> Result<Self> {
        let mut parts = Vec::new();
        for part in &self.0 {
            let value = match part {
                Part::Placeholder(placeholder) => value_of(placeholder)?,
                Part::Text(_) => None,
            };
            parts.push(value.map_or_else(|| Ok(part.clone()), |value| text_part(&value))?);
        }
        Ok(Self(parts))
    }

    /// The name, once nothing is left to fill in.
    pub fn finished(&self) -> Option<String> {
        self.placeholders().next().is_none().then(|| self.to_string())
    }

    /// None unless the counter is all that is left to fill in.
    pub fn counter(&self) -> Option<Counter> {
        let mut placeholders = self.placeholders();
        let (Some(counter @ &Placeholder::Counter { width }), None) = (placeholders.next(), placeholders.next()) else {
            return None;
        };

        let text = self.to_string();
        let (before, after) = text.split_once(&counter.to_string())?;
        Some(Counter {
            before: before.into(),
            width,
            after: after.into(),
        })
    }
}

/// A run of names that differ only in their number.
pub struct Counter {
    before: String,
    width: usize,
    after: String,
}

impl Counter {
    /// The number in `name`, if the name belongs to the run. Letter case and padding do not matter.
    pub fn number_in(&self, name: &str) -> Option<u64> {
        let (before, rest) = name.split_at_checked(self.before.len())?;
        let (digits, after) = rest.split_at_checked(rest.len().checked_sub(self.after.len())?)?;

        let has_same_text = before.eq_ignore_ascii_case(&self.before) && after.eq_ignore_ascii_case(&self.after);
        let is_number = digits.bytes().all(|byte| byte.is_ascii_digit());
        (has_same_text && is_number).then(|| digits.parse().ok())?
    }

    /// The first and the last text, in lower case, between which every name of the run sorts.
    pub fn bounds(&self) -> [String; 2] {
        // `:` is the byte after `9`.
        ['0', ':'].map(|digit| format!("{}{digit}", self.before.to_lowercase()))
    }

    pub fn name_with(&self, number: u64) -> String {
        let Self { before, width, after } = self;
        format!("{before}{number:0width$}{after}")
    }
}

/// Checks that `name` can be a lasting host's. Clean-up removes hosts whose names start with `temporary_prefix`.
pub fn check_lasting_name(name: &str, temporary_prefix: &str) -> Result<HostName> {
    let lower = name.to_lowercase();
    let refuse = |why: &str| Err(unusable(format!("{} cannot be a host's name: {why}", quoted(name))));

    let is_local_machine = lower.split('.').next() == Some("localhost") || lower.starts_with("127.");
    if is_local_machine || ["all", "ungrouped"].contains(&lower.as_str()) {
        return refuse("it has a meaning of its own in Ansible");
    }
    if lower.starts_with(&temporary_prefix.to_lowercase()) {
        return refuse(&format!("only temporary hosts start with {temporary_prefix}"));
    }

    let is_label =
        |label: &str| (1..=MAX_LABEL_LENGTH).contains(&label.len()) && !label.starts_with('-') && !label.ends_with('-');
    if !name.split('.').all(is_label) {
        return refuse("each part between dots needs 1 to 63 characters, and no hyphen at either end");
    }
    name.parse().map_err(|problem: Problem| unusable(problem.message))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pattern(text: &str) -> NamePattern {
        text.parse().unwrap()
    }

    #[test]
    fn a_counter_reads_the_numbers_of_its_own_run_only() {
        let counter = pattern("web{n:02}.lab").counter().unwrap();
        let names = [
            "web07.lab",
            "WEB7.LAB",
            "web100.lab",
            "web.lab",
            "web+7.lab",
            "web07",
            "xweb07.lab",
            "wé",
        ];

        assert_eq!(
            names.map(|name| counter.number_in(name)),
            [Some(7), Some(7), Some(100), None, None, None, None, None]
        );
        assert_eq!(
            [counter.name_with(8), counter.name_with(101)],
            ["web08.lab", "web101.lab"]
        );
    }

    #[test]
    fn a_pattern_that_cannot_work_is_refused() {
        for text in [
            "web{n",
            "web}",
            "{name}",
            "a b{n}",
            "{n}{n}",
            "{n}{artifact.x}",
            "{artifact.}",
            "{n:2}",
        ] {
            assert!(text.parse::<NamePattern>().is_err(), "{text}");
        }
    }

    #[test]
    fn names_that_mean_something_else_are_refused_in_any_case() {
        for name in [
            "LocalHost",
            "localhost.localdomain",
            "127.0.1.1",
            "All",
            "PROV_1",
            "a..b",
            "a-",
            "",
            "a,b",
        ] {
            let problem = check_lasting_name(name, "prov_").unwrap_err();
            assert_eq!(problem.code, Code::NameUnusable, "{name}");
        }
        assert!(check_lasting_name("web_07.example.com", "prov_").is_ok());
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn a_claim_never_becomes_a_placeholder(claim in "[{}na-c.,*:é ]{0,8}") {
            if let Ok(filled) = pattern("x{hostname}").fill(|_| Ok(Some(claim.clone()))) {
                prop_assert_eq!(pattern(&filled.to_string()).finished(), Some(format!("x{claim}")));
            }
        }
    }
}
