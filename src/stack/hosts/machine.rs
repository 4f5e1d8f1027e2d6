//! Turns the tool's output for `hosts` into one `Machine` for each address.

use serde_json::{Map, Value, json};

use super::is_set;
use crate::domain::variables::shown;
use crate::domain::{Problem, Result};
use crate::secrets::hashing::sha256;

/// These settings are the same for all the machines of an entry, whatever their shape.
const SHARED: &[&str] = &["type", "groups", "vars"];
/// A machine is new when one of these settings is.
const IDENTITY: &[&str] = &["type", "name", "address", "port", "id", "host_key"];

/// One machine's settings. They hold keys in clear, so this can be neither printed nor serialised.
pub struct Machine {
    /// The index of its entry in `hosts`.
    pub entry: usize,
    fields: Map<String, Value>,
}

impl Machine {
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.fields.get(key).filter(|value| is_set(value))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.value(key).map(shown)
    }

    pub(super) fn identity(&self) -> String {
        let settings: Vec<Option<String>> = IDENTITY.iter().map(|key| self.text(key)).collect();
        sha256(json!(settings).to_string().as_bytes())
    }
}

/// Where one machine's address is in the `address` of its entry.
enum Position<'a> {
    /// The entry has one address.
    Only,
    InList {
        index: usize,
        length: usize,
    },
    InMap(&'a str),
}

impl<'a> Position<'a> {
    fn all_in(address: &'a Value) -> Vec<Self> {
        match address {
            Value::Array(addresses) => {
                let length = addresses.len();
                (0..length).map(|index| Self::InList { index, length }).collect()
            }
            Value::Object(addresses) => addresses.keys().map(|key| Self::InMap(key)).collect(),
            // This is what `one()` gives for a module whose count is 0.
            Value::Null => Vec::new(),
            _ => vec![Self::Only],
        }
    }

    /// This machine's part of a setting. `None` for a list or a map that does not match the address.
    fn part_of<'v>(&self, setting: &'v Value) -> Option<&'v Value> {
        match (setting, self) {
            (Value::Array(items), Self::InList { index, length }) if items.len() == *length => items.get(*index),
            (Value::Object(map), Self::InMap(key)) => map.get(*key),
            (Value::Array(_) | Value::Object(_), _) => None,
            _ => Some(setting),
        }
    }
}

/// The machines that the tool's output describes.
///
/// If an entry's address is a list or a map, each machine takes its own part of every setting of the same shape.
pub fn machines(output: &Value) -> Vec<Result<Machine>> {
    let mut machines = Vec::new();
    for (entry, settings) in output.as_array().into_iter().flatten().enumerate() {
        for position in Position::all_in(&settings["address"]) {
            machines.push(machine(entry, settings, &position));
        }
    }
    machines
}

fn machine(entry: usize, settings: &Value, position: &Position) -> Result<Machine> {
    let mut fields = Map::new();
    for (key, setting) in settings.as_object().into_iter().flatten() {
        let own = if SHARED.contains(&key.as_str()) {
            Some(setting)
        } else {
            position.part_of(setting)
        };
        let Some(own) = own else {
            let number = entry + 1;
            return Err(Problem::invalid(format!(
                "entry {number} of hosts: `{key}` must be one value, or have the same items as `address`"
            )));
        };
        fields.insert(key.clone(), own.clone());
    }
    Ok(Machine { entry, fields })
}
