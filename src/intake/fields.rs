//! The named values in a request's body or query, in whatever format they were sent.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::domain::{Code, Problem, Result};

/// A correct call, for error messages.
pub const EXAMPLE: &str = r#"{"server_type": "RHEL", "ipaddress": "192.0.2.10", "macaddress": "52:54:00:ab:cd:ef"}"#;

/// Names and values in the order in which they were sent. A name may repeat.
#[derive(Debug, Default, PartialEq)]
pub struct Fields(Vec<(String, Value)>);

impl Fields {
    /// Reads a query, or a form's `name=value&name=value`.
    pub fn from_form(text: &str) -> Self {
        let mut fields = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            fields.push(name, value);
        }
        fields
    }

    pub fn push(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.0.push((name.into(), value.into()));
    }

    pub fn extend(&mut self, fields: impl IntoIterator<Item = (String, Value)>) {
        self.0.extend(fields);
    }

    /// Each name as it was sent, with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Every value that was sent under any spelling of `name`.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.iter()
            .filter(move |(sent, _)| is_same_name(sent, name))
            .map(|(_, value)| value)
    }

    /// The first of those values that is a string.
    pub fn text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).find_map(Value::as_str)
    }
}

impl IntoIterator for Fields {
    type Item = (String, Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// Written by hand, because a map type would keep only the last value of a repeated name.
impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(FieldsVisitor)
    }
}

struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
        let mut fields = Vec::new();
        while let Some(field) = map.next_entry()? {
            fields.push(field);
        }
        Ok(Fields(fields))
    }
}

/// Whether `sent` is a spelling of `name`. PowerShell writes `MacAddress`, and other clients `mac_address`.
pub fn is_same_name(sent: &str, name: &str) -> bool {
    let sent = sent.trim().trim_end_matches("[]");
    significant_letters(sent).eq(significant_letters(name))
}

fn significant_letters(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|c| !matches!(c, '_' | '-'))
        .map(|c| c.to_ascii_lowercase())
}

pub fn invalid_field(message: impl Into<String>) -> Problem {
    Problem::invalid(message).with_code(Code::FieldInvalid)
}

/// Refuses the text that PowerShell sends for a value that it cannot convert, such as `System.Object[]`.
pub fn refuse_powershell_object(name: &str, text: &str) -> Result<()> {
    let is_type_name = text.starts_with("System.") && (text.contains("Collections") || text.ends_with("[]"));

    if is_type_name || text.starts_with("@{") {
        return Err(invalid_field(format!(
            "{name} is a PowerShell object, not its value; pass the body through ConvertTo-Json -Depth 5"
        )));
    }
    Ok(())
}

/// The message for a body or a field that is over a parser's limits.
pub fn too_complex(what: &str) -> String {
    format!("{what} is nested too deeply or has too many parts; send only the known fields")
}
