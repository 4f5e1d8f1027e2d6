//! `[store]`, and what of the config all replicas must agree on.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Mistake;
use crate::secrets::SecretRef;
use crate::secrets::hashing::sha256;

const LONGEST_NAME: usize = 100;
const DIGEST_LENGTH: usize = 12;
/// The tables that concern one machine alone.
const OWN_TABLES: [&str; 2] = ["store", "console"];
/// The keys, in any table, that hold one machine's addresses and the paths of its certificates.
const OWN_KEYS: [&str; 5] = ["bind", "public_url", "cert_file", "key_file", "ca_file"];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreTable {
    /// To a `postgres://` URL. Without it, the store is a SQLite file in the state folder.
    pub url: Option<SecretRef>,
    /// What this replica is called. The default is its host name and its listener's port.
    pub name: Option<String>,
}

pub(super) fn check(store: &StoreTable) -> Result<(), Mistake> {
    let is_usable = |name: &String| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
    if store.name.iter().all(is_usable) {
        return Ok(());
    }
    let message = format!("a replica's name is one line of 1 to {LONGEST_NAME} bytes");
    Err(Mistake::at(&["store", "name"], &message))
}

/// A short hash of each table of a config, without what may differ between replicas. Comments and layout do not count.
pub fn shared_digests(text: &str) -> BTreeMap<String, String> {
    let mut tables: BTreeMap<String, Value> = toml_edit::de::from_str(text).unwrap_or_default();
    tables.retain(|name, _| !OWN_TABLES.contains(&name.as_str()));

    let mut digests = BTreeMap::new();
    for (name, mut table) in tables {
        match name.as_str() {
            "proof" => table
                .as_object_mut()
                .into_iter()
                .flat_map(|kinds| kinds.values_mut())
                .for_each(drop_own_keys),
            "types" => {}
            _ => drop_own_keys(&mut table),
        }

        if table.as_object().is_none_or(|keys| !keys.is_empty()) {
            table.sort_all_objects();
            digests.insert(name, sha256(table.to_string().as_bytes())[..DIGEST_LENGTH].to_owned());
        }
    }
    digests
}

fn drop_own_keys(table: &mut Value) {
    if let Some(keys) = table.as_object_mut() {
        keys.retain(|key, _| !OWN_KEYS.contains(&key.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_all_replicas_must_share_changes_a_digest() {
        let first = "[jobs]\nmax_running = 2\nretry_delay = \"1s\"\n[types.a]\ncommand = [\"x\"]";
        let same = "# b\r\n[store]\r\nname = \"b\"\r\n[listener]\r\nbind = \"[::]:1\"\r\ncert_file = \"b.pem\"\r\n\
                    [types]\r\na.command = ['x']\r\n[jobs]\r\nretry_delay = \"1s\"\r\nmax_running = 2";
        assert_eq!(shared_digests(first), shared_digests(same));

        let other = shared_digests(&first.replace("\"x\"", "\"y\""));
        assert_eq!(other["jobs"], shared_digests(first)["jobs"]);
        assert_ne!(other["types"], shared_digests(first)["types"]);
    }
}
