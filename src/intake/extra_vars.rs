//! Reads the fields inside `extra_vars`, which callers send as a map, or as a string of JSON or YAML.
//!
//! A parser's error is never passed on, or kept as a cause, because it can quote a secret from the text.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error as YamlError, ExternalMessageSource};

use super::facts::FACTS;
use super::fields::{EXAMPLE, Fields, invalid_field, is_same_name, refuse_powershell_object, too_complex};
use crate::domain::variables::{IP_ADDRESS, MAC_ADDRESS, SERVER_TYPE};
use crate::domain::{Problem, Result};

const CLAIM_FIELDS: [&str; 3] = [SERVER_TYPE, IP_ADDRESS, MAC_ADDRESS];

const MAX_YAML_DEPTH: usize = 16;
const MAX_YAML_NODES: usize = 5000;
const MAX_YAML_ALIASES: usize = 32;

/// The fields inside every `extra_vars` of `outer`.
pub fn read(outer: &Fields) -> Result<Fields> {
    let mut inner = Fields::default();

    for value in outer.all("extra_vars") {
        match value {
            Value::Null => {}
            Value::Object(map) => inner.extend(map.clone()),
            Value::String(text) => inner.extend(from_text(text)?),
            _ => return Err(not_a_map()),
        }
    }
    Ok(inner)
}

fn from_text(text: &str) -> Result<Fields> {
    refuse_powershell_object("extra_vars", text.trim())?;
    if text.trim().trim_start_matches("---").is_empty() {
        return Ok(Fields::default());
    }

    let fields = serde_json::from_str(text).or_else(|_| from_yaml(text))?;
    refuse_lost_quotes(&fields)?;
    Ok(fields)
}

/// A shell that removes the quotes from JSON leaves YAML in which a key holds its value, as in `{server_type:RHEL}`.
fn refuse_lost_quotes(fields: &Fields) -> Result<()> {
    for (key, _) in fields.iter() {
        if let Some((sent, _)) = key.split_once([':', '='])
            && let Some(name) = CLAIM_FIELDS.iter().find(|name| is_same_name(sent, name))
        {
            return Err(invalid_field(format!(
                "{name} is missing from extra_vars, probably because a shell removed the quotes; send it like {EXAMPLE}"
            )));
        }
    }
    Ok(())
}

fn from_yaml(text: &str) -> Result<Fields> {
    // A MAC that comes as a list cannot be read as text, and needs the second try.
    parse_yaml(text, &[SERVER_TYPE, MAC_ADDRESS])
        .or_else(|_| parse_yaml(text, &[SERVER_TYPE]))
        .map_err(|error| yaml_problem(&error))
}

fn parse_yaml(text: &str, text_fields: &'static [&'static str]) -> Result<Fields, YamlError> {
    let budget = serde_saphyr::budget! {
        max_depth: MAX_YAML_DEPTH,
        max_nodes: MAX_YAML_NODES,
        max_aliases: MAX_YAML_ALIASES
    };
    let aliases = serde_saphyr::alias_limits! { max_total_replayed_events: MAX_YAML_NODES };
    let options = serde_saphyr::options! { budget: budget, alias_limits: aliases, with_snippet: false };

    serde_saphyr::with_deserializer_from_str_with_options(text, options, |input| {
        input.deserialize_map(YamlVisitor { text_fields })
    })
}

fn yaml_problem(error: &YamlError) -> Problem {
    match error {
        YamlError::AliasError { error, .. } => yaml_problem(error),
        YamlError::Budget { .. }
        | YamlError::AliasReplayLimitExceeded { .. }
        | YamlError::AliasExpansionLimitExceeded { .. }
        | YamlError::AliasReplayStackDepthExceeded { .. } => invalid_field(too_complex("extra_vars")),
        YamlError::ExternalMessage { source, .. } if is_too_deep_for_parser(source) => {
            invalid_field(too_complex("extra_vars"))
        }
        YamlError::DuplicateMappingKey { .. } => invalid_field("extra_vars sets a variable twice; send each once"),
        _ => not_a_map(),
    }
}

fn is_too_deep_for_parser(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded))
}

fn not_a_map() -> Problem {
    invalid_field(format!("extra_vars is not a map of variables; send it like {EXAMPLE}"))
}

/// Reads the claims in a YAML map. Every other field gets a null value.
struct YamlVisitor {
    /// The fields that keep their text as written. YAML would turn `8.10` into 8.1, and some MACs into numbers.
    text_fields: &'static [&'static str],
}

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
        let mut fields = Fields::default();

        while let Some(name) = map.next_key::<String>()? {
            let is_one_of = |names: &[&str]| names.iter().any(|known| is_same_name(&name, known));
            let value = if is_one_of(self.text_fields) {
                Value::from(map.next_value::<Option<String>>()?)
            } else if is_one_of(&CLAIM_FIELDS) || is_one_of(&[FACTS]) {
                map.next_value::<Value>()?
            } else {
                map.next_value::<IgnoredAny>()?;
                Value::Null
            };
            fields.push(name, value);
        }
        Ok(fields)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yaml_keeps_the_text_of_values_that_look_like_numbers() {
        let fields = from_text("server_type: 8.10\ntags: [a, {b: c}]\nmacaddress: 005056123456").unwrap();
        assert_eq!(fields.text("server_type"), Some("8.10"));
        assert_eq!(fields.text("macaddress"), Some("005056123456"));

        let fields = from_text("{ server_type: no, macaddress: [x] }").unwrap();
        assert_eq!(fields.text("server_type"), Some("no"));
    }

    #[test]
    fn yaml_that_would_blow_up_is_refused() {
        let mut laughs = "a0: &a0 [x, x, x, x]\n".to_owned();
        laughs.extend((1..8).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)));

        for text in [
            format!("{laughs}ipaddress: *a7"),
            format!("ipaddress: {}{}", "[".repeat(9000), "]".repeat(9000)),
        ] {
            assert_eq!(from_text(&text), Err(invalid_field(too_complex("extra_vars"))));
        }
    }

    #[test]
    fn a_variable_that_is_set_twice_is_refused_as_that_whatever_its_name() {
        for text in ["a: 1\na: 2", "limit: 1\nlimit: 2"] {
            let problem = from_text(text).unwrap_err();
            assert!(problem.message.contains("twice"), "{text}: {problem}");
        }
    }
}
