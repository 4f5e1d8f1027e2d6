//! From a request's bytes to named fields. The body's own shape counts for more than its label.

use std::fmt;

use axum::body::Bytes;
use serde::de::{self, IgnoredAny, MapAccess};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::domain::variables::{IP_ADDRESS, MAC_ADDRESS, SERVER_TYPE};
use crate::domain::{Problem, Result};

const DEEPEST_YAML: usize = 16;
const MOST_YAML_NODES: usize = 5000;
const MOST_YAML_ALIASES: usize = 32;
const EXAMPLE: &str = r#"{"server_type": "RHEL", "ipaddress": "192.0.2.10", "macaddress": "52:54:00:ab:cd:ef"}"#;

/// Names and values in the order sent. A name may repeat.
#[derive(Debug, Default, PartialEq)]
pub struct Fields(pub Vec<(String, Value)>);

/// PowerShell writes `MacAddress` and others `mac_address`; they mean the same.
fn is_same_name(sent: &str, name: &str) -> bool {
    let letters = |text: &str| {
        text.chars()
            .filter(|c| !matches!(c, '_' | '-'))
            .map(|c| c.to_ascii_lowercase())
            .collect::<String>()
    };
    letters(sent.trim().trim_end_matches("[]")) == letters(name)
}

impl Fields {
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0
            .iter()
            .filter(move |(sent, _)| is_same_name(sent, name))
            .map(|(_, value)| value)
    }

    pub fn text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).find_map(Value::as_str)
    }

    /// The fields in `extra_vars`, which may be a map, or a string of JSON or YAML.
    pub fn extra_vars(&self) -> Result<Self> {
        let mut inner = Vec::new();
        for value in self.all("extra_vars") {
            match value {
                Value::Null => {}
                Value::Object(map) => inner.extend(map.clone()),
                Value::String(text) => inner.extend(variables_text(text)?.0),
                _ => return Err(not_a_map()),
            }
        }
        Ok(Self(inner))
    }
}

/// How the scalars of a map are read.
#[derive(Clone, Copy)]
enum Scalars {
    AsTyped,
    /// These fields keep their text. YAML would turn `8.10` into 8.1 and some MACs into numbers.
    TextFor(&'static [&'static str]),
}

impl<'de> de::Visitor<'de> for Scalars {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
        let mut fields = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            let value = match self {
                Self::TextFor(names) if names.iter().any(|known| is_same_name(&name, known)) => {
                    map.next_value::<Option<String>>()?.into()
                }
                Self::TextFor(_) if !is_same_name(&name, IP_ADDRESS) && !is_same_name(&name, MAC_ADDRESS) => {
                    map.next_value::<IgnoredAny>().map(|_| Value::Null)?
                }
                _ => map.next_value()?,
            };
            fields.push((name, value));
        }
        Ok(Fields(fields))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Scalars::AsTyped)
    }
}

fn not_a_map() -> Problem {
    Problem::invalid(format!("extra_vars is not a map of variables; send it like {EXAMPLE}"))
}

/// PowerShell sends the name of a value's type where it cannot send the value.
pub fn refuse_placeholder(name: &str, text: &str) -> Result<()> {
    if text.starts_with("System.") && (text.contains("Collections") || text.ends_with("[]")) || text.starts_with("@{") {
        return Err(Problem::invalid(format!(
            "{name} is a PowerShell object, not its value; pass the body through ConvertTo-Json -Depth 5"
        )));
    }
    Ok(())
}

fn too_deep(what: &str) -> Problem {
    Problem::invalid(format!(
        "{what} is nested too deeply or has too many parts; send only the known fields"
    ))
}

fn yaml(text: &str, keep_text_of: &'static [&'static str]) -> Result<Fields> {
    let budget =
        serde_saphyr::budget! { max_depth: DEEPEST_YAML, max_nodes: MOST_YAML_NODES, max_aliases: MOST_YAML_ALIASES };
    let aliases = serde_saphyr::alias_limits! { max_total_replayed_events: MOST_YAML_NODES };
    let options = serde_saphyr::options! { budget: budget, alias_limits: aliases, with_snippet: false };
    serde_saphyr::with_deserializer_from_str_with_options(text, options, |input| {
        input.deserialize_map(Scalars::TextFor(keep_text_of))
    })
    .map_err(|error| match error.to_string() {
        why if why.contains("budget") || why.contains("limit") => too_deep("extra_vars"),
        why if why.contains("duplicate") => Problem::invalid("extra_vars sets a variable twice; send each once"),
        _ => not_a_map(),
    })
}

fn variables_text(text: &str) -> Result<Fields> {
    refuse_placeholder("extra_vars", text.trim())?;
    if text.trim().trim_start_matches("---").is_empty() {
        return Ok(Fields::default());
    }
    // The second reading is for a MAC that comes as a list.
    let as_yaml = |_| yaml(text, &[SERVER_TYPE, MAC_ADDRESS]).or_else(|_| yaml(text, &[SERVER_TYPE]));
    let fields = serde_json::from_str::<Fields>(text).or_else(as_yaml)?;
    let mut glued = fields.0.iter().filter_map(|(key, _)| key.split_once([':', '=']));
    let known = |sent| {
        [SERVER_TYPE, IP_ADDRESS, MAC_ADDRESS]
            .into_iter()
            .find(|name| is_same_name(sent, name))
    };
    if let Some(name) = glued.find_map(|(sent, _)| known(sent)) {
        return Err(Problem::invalid(format!(
            "{name} is missing from extra_vars, as if a shell ate its quotes; send it like {EXAMPLE}"
        )));
    }
    Ok(fields)
}

pub fn form(text: &str) -> Fields {
    Fields(
        form_urlencoded::parse(text.as_bytes())
            .map(|(name, value)| (name.into_owned(), value.into_owned().into()))
            .collect(),
    )
}

async fn multipart(bytes: Bytes, boundary: String) -> Result<Fields, multer::Error> {
    let mut parts = multer::Multipart::new(futures_util::stream::iter([Ok::<_, multer::Error>(bytes)]), boundary);
    let mut fields = Vec::new();
    while let Some(part) = parts.next_field().await? {
        fields.push((part.name().unwrap_or_default().to_owned(), part.text().await?.into()));
    }
    Ok(Fields(fields))
}

fn from_text(text: &str) -> Result<Fields> {
    // cmd.exe passes single quotes on.
    let text = text.trim();
    let text = text
        .strip_prefix('\'')
        .and_then(|inner| inner.strip_suffix('\''))
        .unwrap_or(text);
    refuse_placeholder("the body", text)?;
    if !text.starts_with(['{', '[', '"']) {
        return Ok(form(text));
    }
    // Only the position is told: the parser's own words could quote a key.
    serde_json::from_str(text).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            return too_deep("the body");
        }
        let (line, column) = (error.line(), error.column());
        Problem::invalid(if error.is_data() {
            format!("the body must be one JSON object, like {EXAMPLE}")
        } else {
            format!(
                "the body is not valid JSON at line {line}, column {column}; check the quoting: names and text need \
                 double quotes, and quotes inside a string such as extra_vars need a backslash"
            )
        })
    })
}

pub async fn parse(bytes: Bytes, content_type: &str) -> Result<Fields> {
    if let Ok(boundary) = multer::parse_boundary(content_type) {
        let malformed = |_| Problem::invalid("the multipart body is malformed; send JSON instead");
        return multipart(bytes, boundary).await.map_err(malformed);
    }
    // A strict parser of media types would drop the charset of a header with a stray space.
    let label = content_type.to_lowercase();
    let charset = label
        .split_once("charset=")
        .map(|(_, rest)| rest.split(';').next().unwrap_or_default().trim_matches([' ', '"']));
    let encoding = charset
        .and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()))
        .unwrap_or(encoding_rs::UTF_8);
    match encoding.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => from_text(&text),
        _ => Err(Problem::invalid(
            "the body is not UTF-8 text; send UTF-8, or name its charset in Content-Type",
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn yaml_keeps_the_text_of_values_that_look_like_numbers() {
        let fields = variables_text("server_type: 8.10\ntags: [a, {b: c}]\nmacaddress: 005056123456").unwrap();
        assert_eq!(
            (fields.text("server_type"), fields.text("macaddress")),
            (Some("8.10"), Some("005056123456"))
        );
        assert_eq!(
            variables_text("{ server_type: no, macaddress: [x] }")
                .unwrap()
                .text("server_type"),
            Some("no")
        );
    }

    #[test]
    fn yaml_that_would_blow_up_is_refused() {
        let mut laughs = "a0: &a0 [x, x, x, x]\n".to_owned();
        laughs.extend((1..8).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)));
        for text in [
            format!("{laughs}ipaddress: *a7"),
            format!("ipaddress: {}{}", "[".repeat(9000), "]".repeat(9000)),
        ] {
            assert_eq!(variables_text(&text), Err(too_deep("extra_vars")));
        }
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn json_and_a_form_carry_the_same_value(value in "\\PC{0,20}") {
            let as_json = from_text(&serde_json::json!({"server_type": value}).to_string());
            let as_form = from_text(&form_urlencoded::Serializer::new(String::new()).append_pair("server_type", &value).finish());
            prop_assert_eq!(as_json, as_form);
        }
    }
}
