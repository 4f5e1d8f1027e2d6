//! Names the Ansible variables that hostgate sets, and hides the values of variables that look like secrets.

use std::str::FromStr;

use serde_json::Value;

use super::{Problem, Result};

pub type Variables = serde_json::Map<String, Value>;

/// What is shown in place of a secret.
pub const HIDDEN: &str = "<hidden>";

pub const SERVER_TYPE: &str = "server_type";
pub const MAC_ADDRESS: &str = "macaddress";
pub const IP_ADDRESS: &str = "ipaddress";
pub const MARKER: &str = "hostgate_marker";
/// The name under which the machine will be handed over.
pub const LASTING_NAME: &str = "hostgate_name";

/// The variables that hostgate itself gives every job.
pub const RESERVED: [&str; 4] = [SERVER_TYPE, MAC_ADDRESS, IP_ADDRESS, MARKER];

/// A variable whose name contains one of these is taken for a secret.
const SECRET_WORDS: [&str; 7] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
];

/// These count only as the last word of a name, because they are part of many others, such as `keyboard`.
const SECRET_LAST_WORDS: [&str; 5] = ["pass", "pwd", "pw", "key", "psk"];

/// An inventory that is an expected list has these. A private key that a site keeps under such a name stays hidden.
fn is_public_key(name: &str, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    (name.ends_with("tpm_key") && text.parse::<super::proof::TpmKey>().is_ok())
        || (name.ends_with("host_key")
            && !text.contains("PRIVATE")
            && text.parse::<super::proof::SshFingerprint>().is_ok())
}

pub fn looks_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();

    SECRET_WORDS.iter().any(|word| name.contains(word)) || SECRET_LAST_WORDS.contains(&last_word)
}

fn hide_within(value: &mut Value) {
    match value {
        Value::Object(map) => *map = redacted(std::mem::take(map)),
        Value::Array(items) => items.iter_mut().for_each(hide_within),
        _ => {}
    }
}

/// Hides the values that look like secrets, at any depth. Sites do keep passwords in host and job variables, and a
/// console is often shared or recorded.
pub fn redacted(mut variables: Variables) -> Variables {
    for (name, value) in &mut variables {
        if looks_secret(name) && !value.is_boolean() && !value.is_null() && !is_public_key(name, value) {
            *value = HIDDEN.into();
        } else {
            hide_within(value);
        }
    }
    variables
}

/// Whether Ansible would evaluate this text, if it were not marked as data.
fn is_template(text: &str) -> bool {
    text.starts_with("#jinja2:") || ["{{", "{%", "{#"].iter().any(|start| text.contains(start))
}

/// Whether any text in the value, at any depth, is a template.
pub fn holds_template(value: &Value) -> bool {
    match value {
        Value::String(text) => is_template(text),
        Value::Array(items) => items.iter().any(holds_template),
        Value::Object(map) => map.iter().any(|(key, inner)| is_template(key) || holds_template(inner)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// `NAME=VALUE`, as `--var` takes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

impl FromStr for Assignment {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        // The text is not repeated, since it may be a secret that was typed in the wrong place.
        let (name, value) = text
            .split_once('=')
            .ok_or_else(|| Problem::invalid("a variable has no `=`; write it as NAME=VALUE"))?;

        Ok(Self {
            name: name.trim().into(),
            value: value.into(),
        })
    }
}

/// A value on one line, with no quotes around plain text.
pub fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secret_looking_names_are_hidden_at_any_depth() {
        let given = json!({"ansible_become_pass": "a", "db": [{"API_Token": "b", "port": 1}], "keyboard": "us"});
        let wanted = json!({"ansible_become_pass": HIDDEN, "db": [{"API_Token": HIDDEN, "port": 1}], "keyboard": "us"});
        assert_eq!(Value::Object(redacted(given.as_object().unwrap().clone())), wanted);
    }
}
