//! Says which settings differ between two versions of the config, for the audit entry of a reload.

use std::collections::BTreeSet;

use serde_json::Value;

const MAX_NAMED_CHANGES: usize = 30;

/// Names the keys that differ. It leaves their values out, because a command line or a variable may hold a secret.
pub fn describe(old_text: &str, new_text: &str) -> String {
    let mut changes = Vec::new();
    collect_changes("", &parse(old_text), &parse(new_text), &mut changes);

    if changes.is_empty() {
        return "the file changed".into();
    }
    if changes.len() <= MAX_NAMED_CHANGES {
        return changes.join(", ");
    }

    let (named, rest) = changes.split_at(MAX_NAMED_CHANGES);
    format!("{}, and {} more", named.join(", "), rest.len())
}

fn parse(text: &str) -> Value {
    toml_edit::de::from_str(text).unwrap_or_default()
}

/// Compares the two values at `path`. A key that is not set is null.
fn collect_changes(path: &str, old: &Value, new: &Value, changes: &mut Vec<String>) {
    if old == new {
        return;
    }

    let tables = [old, new].into_iter().filter_map(Value::as_object);
    let keys: BTreeSet<&String> = tables.flat_map(|table| table.keys()).collect();
    if keys.is_empty() {
        changes.push(format!("{} {path}", verb(old, new)));
        return;
    }

    for key in keys {
        let inner_path = if path.is_empty() {
            key.clone()
        } else {
            format!("{path}.{key}")
        };
        collect_changes(&inner_path, &old[key], &new[key], changes);
    }
}

fn verb(old: &Value, new: &Value) -> &'static str {
    if old.is_null() {
        "added"
    } else if new.is_null() {
        "removed"
    } else {
        "changed"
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
