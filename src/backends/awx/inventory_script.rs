//! Reads the hosts of a whole inventory from its `script/` route, which gives it in the form that Ansible reads.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::domain::host::Host;
use crate::domain::variables::Variables;

#[derive(Deserialize)]
pub struct Script {
    #[serde(rename = "_meta")]
    meta: Meta,
    #[serde(flatten)]
    groups: BTreeMap<String, Group>,
}

#[derive(Deserialize)]
struct Meta {
    hostvars: BTreeMap<String, Variables>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    hosts: Vec<String>,
    #[serde(default)]
    children: Vec<String>,
}

impl Script {
    /// Asks for the hosts' variables, for their ids, and for disabled hosts too.
    pub const QUERY: [(&str, &str); 3] = [("hostvars", "1"), ("towervars", "1"), ("all", "1")];

    /// An empty group has no entry of its own, and is only a child of `all`.
    pub fn group_names(&self) -> Vec<String> {
        let children = self.groups.values().flat_map(|group| &group.children);
        let names: BTreeSet<&String> = self.groups.keys().chain(children).collect();
        names.into_iter().filter(|name| *name != "all").cloned().collect()
    }

    pub fn into_hosts(self, inventory: &str) -> Vec<Host> {
        let mut groups_by_host = groups_by_host(&self.groups);

        let to_host = |(name, variables): (String, Variables)| {
            let groups = groups_by_host.remove(name.as_str()).unwrap_or_default();
            Host {
                groups: groups.into_iter().map(str::to_owned).collect(),
                ..host(name, inventory, variables)
            }
        };
        self.meta.hostvars.into_iter().map(to_host).collect()
    }
}

/// The controller gives a host's id and state as variables, which are taken out again.
fn host(name: String, inventory: &str, mut variables: Variables) -> Host {
    let id = variables
        .get("remote_tower_id")
        .map(Value::to_string)
        .unwrap_or_default();
    let enabled = variables
        .get("remote_tower_enabled")
        .is_none_or(|enabled| enabled != "false");

    variables.retain(|name, _| !name.starts_with("remote_tower_") && !name.starts_with("remote_host_"));
    Host::new(format!("awx:{id}"), name, inventory, enabled, variables)
}

/// Each host's groups, including the parents of those groups.
fn groups_by_host(groups: &BTreeMap<String, Group>) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut by_host: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();

    for ancestor in groups.keys().filter(|name| *name != "all") {
        let mut seen = BTreeSet::from([ancestor]);
        let mut to_visit = vec![ancestor];

        while let Some(name) = to_visit.pop() {
            let Some(group) = groups.get(name) else { continue };
            to_visit.extend(group.children.iter().filter(|child| seen.insert(child)));
            for host in &group.hosts {
                by_host.entry(host).or_default().insert(ancestor);
            }
        }
    }
    by_host
}
