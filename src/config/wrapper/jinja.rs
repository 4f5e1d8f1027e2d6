//! Evaluates the two Jinja expressions whose value is known without running the playbook: a variable, and a key of the
//! type's entry in `stypes`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Entry;
use crate::domain::variables::Variables;

/// How many references are followed. There must be a limit, because variables may refer to each other in a circle.
const MAX_DEPTH: usize = 8;

/// `{{ name }}`, `{{ stypes[…].Key }}` or `{{ stypes[…]['Key'] }}`, with or without `| default(omit)`.
/// It is matched against text from which all spaces have been removed.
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
            match value.as_str().and_then(|text| self.look_up(text)) {
                Some(next) => value = next,
                None => break,
            }
        }
        value
    }

    /// Like `resolve`, but also resolves the items of a list.
    pub fn resolve_with_items(&mut self, value: &Value) -> Value {
        match self.resolve(value) {
            Value::Array(items) => items.iter().map(|item| self.resolve(item)).collect(),
            other => other,
        }
    }

    /// The value that `text` refers to, if it is a reference.
    fn look_up(&mut self, text: &str) -> Option<Value> {
        let text: String = text.split_whitespace().collect();
        let found = REFERENCE.captures(&text)?;
        if let Some(name) = found.name("variable") {
            return self.variables.get(name.as_str()).cloned();
        }

        let key = found.name("key").or(found.name("quoted"))?.as_str();
        let Some((key, value)) = self.entry.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)) else {
            return Some(Value::Null);
        };
        self.used_keys.push(key.clone());
        Some(value.clone())
    }
}
