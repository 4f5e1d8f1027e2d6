//! Decides which of the values that a job passes on may reach the later stages.
//!
//! They can come from the machine itself, so they are no more trusted than its claims.

use serde_json::Value;

use crate::domain::job::Artifacts;
use crate::domain::text::{joined, quoted};
use crate::domain::variables::{self, RESERVED, Variables};
use crate::secrets::masking::mask;

/// Of all of one job's artifacts, as JSON.
pub const LARGEST_BYTES: usize = 64 * 1024;
/// The records that hold artifacts must stay within the nesting that a JSON parser accepts.
const DEEPEST: usize = 32;
const MOST_NAMES_SHOWN: usize = 5;
/// A playbook sets this beside its artifacts to have AWX hide them.
const NO_LOG: &str = "_ansible_no_log";

impl Artifacts {
    /// None at all, for this reason.
    pub fn refused(why: &str) -> Self {
        Self {
            values: Variables::new(),
            remarks: vec![format!("its artifacts are not passed on, since {why}")],
        }
    }

    pub fn too_large() -> Self {
        Self::refused(&format!("they are over the limit of {} KiB", LARGEST_BYTES / 1024))
    }

    pub fn hidden() -> Self {
        Self::refused(&format!("the playbook hides them with {NO_LOG}"))
    }

    pub fn checked(mut values: Variables) -> Self {
        if values.remove(NO_LOG).is_some_and(|hides| hides != false) {
            return Self::hidden();
        }
        if serde_json::to_vec(&values).is_ok_and(|json| json.len() > LARGEST_BYTES) {
            return Self::too_large();
        }

        let mut remarks = Vec::new();
        let mut leave_out = |why: &str, applies: fn(&str, &Value) -> bool| {
            let mut names = Vec::new();
            values.retain(|name, value| {
                let is_left_out = applies(name, value);
                names.extend(is_left_out.then(|| quoted(&mask(name))));
                !is_left_out
            });
            if !names.is_empty() {
                remarks.push(format!("artifacts {why} are not passed on: {}", listed(&names)));
            }
        };

        leave_out("whose names are not those of variables", |name, _| !is_variable(name));
        leave_out("that would change hostgate's or Ansible's own variables", |name, _| {
            is_reserved(name)
        });
        leave_out(&format!("that nest over {DEEPEST} deep"), |_, value| {
            depth(value) > DEEPEST
        });
        leave_out("that look like secrets", looks_secret);
        Self { values, remarks }
    }
}

fn listed(names: &[String]) -> String {
    let shown = joined(names.iter().take(MOST_NAMES_SHOWN), ", ");
    match names.len().saturating_sub(MOST_NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// An extra variable overrides every other, so `ansible_host` would send the next stage to another machine.
fn is_reserved(name: &str) -> bool {
    // A command's environment has each name in capitals.
    let name = name.to_lowercase();
    RESERVED.contains(&name.as_str())
        || name.starts_with("ansible_")
        || name == "hostgate"
        || name.starts_with("hostgate_")
}

/// An artifact is stored unencrypted, and shown.
fn looks_secret(name: &str, value: &Value) -> bool {
    let alone = Variables::from_iter([(name.to_owned(), value.clone())]);
    let json = value.to_string();
    variables::redacted(alone.clone()) != alone || mask(&json) != json
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn checked(given: Value) -> Artifacts {
        Artifacts::checked(serde_json::from_value(given).unwrap())
    }

    #[test]
    fn each_artifact_that_is_left_out_is_named() {
        let deep = (0..=DEEPEST).fold(json!(1), |inner, _| json!([inner]));
        let token = format!("hg_{}", "0a".repeat(24));

        let artifacts = checked(json!({
            "rack": "{{ 7*7 }}", "a=b": 1, "ansible_host": "x", "ipaddress": "x", "deep": deep, "echo": [token],
            "db": {"password": "x"},
        }));

        assert_eq!(json!(artifacts.values), json!({"rack": "{{ 7*7 }}"}));
        let named = artifacts.remarks.iter().filter_map(|remark| remark.rsplit(": ").next());
        assert_eq!(
            Vec::from_iter(named),
            ["`a=b`", "`ansible_host`, `ipaddress`", "`deep`", "`db`, `echo`"]
        );
    }

    #[test]
    fn the_limit_is_on_all_of_them_together() {
        let of_size = |bytes: usize| checked(json!({"a": "x".repeat(bytes - r#"{"a":""}"#.len())}));

        assert_eq!(of_size(LARGEST_BYTES).values.len(), 1);
        assert_eq!(of_size(LARGEST_BYTES + 1), Artifacts::too_large());
    }
}
