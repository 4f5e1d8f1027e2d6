//! Ansible variables, and hiding the ones that look like secrets.

use serde_json::Value;

pub type Variables = serde_json::Map<String, Value>;

pub const HIDDEN: &str = "<hidden>";

/// The variables that hostgate itself gives every job.
pub const SERVER_TYPE: &str = "server_type";
pub const MAC_ADDRESS: &str = "macaddress";
pub const IP_ADDRESS: &str = "ipaddress";
pub const MARKER: &str = "hostgate_marker";
pub const RESERVED: [&str; 4] = [SERVER_TYPE, MAC_ADDRESS, IP_ADDRESS, MARKER];

pub fn looks_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    [
        "password",
        "passwd",
        "passphrase",
        "secret",
        "token",
        "credential",
        "apikey",
    ]
    .iter()
    .any(|w| name.contains(w))
        || ["pass", "pwd", "pw", "key", "psk"].contains(&last_word)
}

fn hide_within(value: &mut Value) {
    match value {
        Value::Object(map) => *map = redacted(std::mem::take(map)),
        Value::Array(items) => items.iter_mut().for_each(hide_within),
        _ => {}
    }
}

/// Sites do keep passwords in host and job variables, and a console is often shared or recorded.
pub fn redacted(mut variables: Variables) -> Variables {
    for (name, value) in &mut variables {
        if looks_secret(name) && !value.is_boolean() && !value.is_null() {
            *value = HIDDEN.into();
        } else {
            hide_within(value);
        }
    }
    variables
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
