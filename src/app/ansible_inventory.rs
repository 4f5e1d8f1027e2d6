//! Turns a list of hosts into an inventory that Ansible reads.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::domain::host::Host;
use crate::domain::variables::{self, HIDDEN, Variables};
use crate::domain::yaml;

/// The keys with which Ansible's JSON marks a text, and the tags that say the same in its YAML.
const UNSAFE: (&str, &str) = ("__ansible_unsafe", "!unsafe");
const VAULT: (&str, &str) = ("__ansible_vault", "!vault");

pub struct AnsibleInventory {
    /// In Ansible's JSON, which its YAML inventory plugin reads too.
    pub json: Value,
    /// One sentence for each host or variable that it lacks.
    pub left_out: Vec<String>,
}

/// The tag and the text of a value that is a marked text.
fn marked_text(value: &Value) -> Option<(&'static str, &str)> {
    let fields = value.as_object().filter(|fields| fields.len() == 1)?;
    [UNSAFE, VAULT]
        .into_iter()
        .find_map(|(key, tag)| Some((tag, fields.get(key)?.as_str()?)))
}

/// Takes out each hidden secret, whose placeholder Ansible would use as the value. Their paths are added to `hidden`.
fn drop_secrets(value: &mut Value, path: &str, hidden: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                drop_secrets(item, &format!("{path}[{index}]"), hidden);
            }
        }
        Value::Object(fields) => fields.retain(|name, field| {
            let path = if path.is_empty() {
                name.clone()
            } else {
                format!("{path}.{name}")
            };
            if variables::looks_secret(name) && field == HIDDEN {
                hidden.push(path);
                return false;
            }
            drop_secrets(field, &path, hidden);
            true
        }),
        _ => {}
    }
}

fn why_left_out(host: &Host) -> Option<&'static str> {
    if !host.enabled {
        return Some("it is disabled");
    }
    host.name
        .contains('[')
        .then_some("Ansible would read its name as a range of hosts")
}

/// Writes what follows a key's colon or an item's dash.
fn write_value(text: &mut String, value: &Value, depth: usize) {
    let indent = "  ".repeat(depth);

    match value {
        _ if let Some((tag, marked)) = marked_text(value) => *text += &format!(" {tag} {}\n", yaml::string(marked)),
        Value::Object(fields) if !fields.is_empty() => {
            text.push('\n');
            for (name, field) in fields {
                *text += &format!("{indent}{}:", yaml::key(name));
                write_value(text, field, depth + 1);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            text.push('\n');
            for item in items {
                *text += &format!("{indent}-");
                write_value(text, item, depth + 1);
            }
        }
        _ => *text += &format!(" {}\n", yaml::inline(value)),
    }
}

impl AnsibleInventory {
    pub fn of(hosts: Vec<Host>) -> Self {
        let mut left_out = Vec::new();
        let mut all = Variables::new();
        let mut groups: BTreeMap<String, Value> = BTreeMap::new();

        for host in hosts {
            let name = yaml::key(&host.name);
            if let Some(why) = why_left_out(&host) {
                left_out.push(format!("{name} is left out, since {why}"));
                continue;
            }

            let mut variables = Value::Object(host.variables);
            let mut hidden = Vec::new();
            drop_secrets(&mut variables, "", &mut hidden);
            for path in hidden {
                let path = yaml::key(&path);
                left_out.push(format!("{path} of {name} is left out, since it looks like a secret"));
            }

            for group in host.groups {
                groups.entry(group).or_default()["hosts"][&host.name] = json!({});
            }
            all.insert(host.name, variables);
        }

        Self {
            json: json!({"all": {"hosts": all, "children": groups}}),
            left_out,
        }
    }

    pub fn to_yaml(&self) -> String {
        let mut text: String = self.left_out.iter().map(|note| format!("# {note}\n")).collect();

        text += "all:\n";
        for part in ["hosts", "children"] {
            text += &format!("  {part}:");
            write_value(&mut text, &self.json["all"][part], 2);
        }
        text
    }
}
