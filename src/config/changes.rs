//! Which settings differ between two texts of the config.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::domain::text::joined;

const MOST_NAMED: usize = 30;

fn collect(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    let keys: BTreeSet<&String> = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|table| table.keys())
        .collect();
    if old == new {
        return;
    }
    if keys.is_empty() {
        let verb = match (old, new) {
            (Value::Null, _) => "added",
            (_, Value::Null) => "removed",
            _ => "changed",
        };
        found.push(format!("{verb} {path}"));
    }

    for key in keys {
        let inner = if path.is_empty() {
            key.clone()
        } else {
            format!("{path}.{key}")
        };
        collect(&inner, &old[key], &new[key], found);
    }
}

/// Names the keys only. A value may be a command line or a variable that holds a secret.
pub fn describe(old_text: &str, new_text: &str) -> String {
    let parse = |text| toml_edit::de::from_str::<Value>(text).unwrap_or_default();
    let mut found = Vec::new();
    collect("", &parse(old_text), &parse(new_text), &mut found);

    match found.len() {
        0 => "the file changed".into(),
        count if count > MOST_NAMED => {
            format!(
                "{}, and {} more",
                joined(&found[..MOST_NAMED], ", "),
                count - MOST_NAMED
            )
        }
        _ => joined(found, ", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_named_and_values_are_not() {
        let old = "[jobs]\nmax_running = 1\n[types.a]\ncommand = [\"old\"]\n[api]";
        let new = "# note\n[jobs]\nmax_running = 2\n[types.b]\ncommand = [\"new\"]";
        let expected = "removed api, changed jobs.max_running, removed types.a.command, added types.b.command";
        assert_eq!(describe(old, new), expected);
    }
}
