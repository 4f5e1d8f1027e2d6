//! The two Jinja expressions whose value is known without running the playbook: a variable, and a key of the type.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Entry;
use crate::domain::variables::Variables;

/// Variables may refer to each other in a circle.
const MAX_DEPTH: usize = 8;

/// `{{ name }}`, `{{ stypes[…].Key }}` or `{{ stypes[…]['Key'] }}`, with or without `| default(omit)`. Spaces are gone.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x-u)^\{\{
        (?: (?<variable>\w+) | stypes\[[\w|]+\] (?: \.(?<key>\w+) | \[['"](?<quoted>\w+)['"]\] ) )
        (?: \|(?:d|default)\((?:omit|\[\]|\{\})\) )?
    \}\}$"#;
    Regex::new(pattern).expect("a constant pattern")
});

pub fn is_jinja(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// Whether Ansible would have to evaluate or decrypt some part of it.
pub fn is_computed(value: &Value) -> bool {
    match value {
        Value::String(text) => is_jinja(text) || text.trim_start().starts_with("$ANSIBLE_VAULT"),
        Value::Array(items) => items.iter().any(is_computed),
        Value::Object(map) => map.iter().any(|(key, value)| is_jinja(key) || is_computed(value)),
        _ => false,
    }
}

/// What an expression can refer to, for one type.
pub struct Scope<'a> {
    pub variables: &'a Variables,
    pub entry: &'a Entry,
    /// The keys of the entry that some expression has read.
    pub used_keys: Vec<String>,
}

impl Scope<'_> {
    /// Follows references. A key that the type lacks is null, and any other expression stays as it is.
    pub fn resolve(&mut self, value: &Value) -> Value {
        let mut value = value.clone();
        for _ in 0..MAX_DEPTH {
            match value.as_str().and_then(|text| self.referent(text)) {
                Some(next) => value = next,
                None => break,
            }
        }
        value
    }

    fn referent(&mut self, text: &str) -> Option<Value> {
        let text: String = text.split_whitespace().collect();
        let found = REFERENCE.captures(&text)?;
        if let Some(name) = found.name("variable") {
            return self.variables.get(name.as_str()).cloned();
        }

        let key = found.name("key").or(found.name("quoted"))?.as_str();
        let known = self.entry.iter().find(|(known, _)| known.eq_ignore_ascii_case(key));
        self.used_keys.extend(known.map(|(known, _)| known.clone()));
        Some(known.map_or(Value::Null, |(_, value)| value.clone()))
    }
}
