//! Implements [`LastingInventory`] for the inventories named `local:NAME`, which hostgate keeps itself.
//!
//! Each has a folder, with one file for each host and each group. A hand-over therefore reads only the files of its own
//! names, and a file is replaced whole or not at all. File names are in lower case, so names compare in any case.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Local;
use crate::backends::lasting::{self, Namesake, variable_changes};
use crate::backends::{Files, LastingInventory};
use crate::domain::health::Finding;
use crate::domain::host::{Host, InventoryRef, InventorySummary, LOCAL_PREFIX};
use crate::domain::job::Backend;
use crate::domain::lasting_host::{HandedOver, LastingHost, NamedHost, TakenNames};
use crate::domain::provision::Group;
use crate::domain::text::{counted, quoted};
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result};
use crate::files;
use crate::files::state::{self, LASTING_INVENTORIES};

const HOST_FILES: &str = "host-";
const GROUP_FILES: &str = "group-";
/// Its name starts with a dot, which keeps it out of a backup.
const LOCK: &str = ".lock";

#[derive(PartialEq, Serialize, Deserialize)]
struct StoredHost {
    name: String,
    description: String,
    groups: Vec<String>,
    variables: Variables,
}

#[derive(Serialize, Deserialize)]
struct StoredGroup {
    name: String,
}

/// The files of one inventory. Its folder is made by its first hand-over.
struct Folder<'a> {
    files: Files<'a>,
    inventory: InventoryRef,
    path: String,
}

impl<'a> Folder<'a> {
    fn named(files: Files<'a>, name: &str) -> Self {
        Self {
            files,
            inventory: InventoryRef {
                backend: Backend::Local,
                name: format!("{LOCAL_PREFIX}{name}"),
                organization: None,
            },
            path: format!("{LASTING_INVENTORIES}/{name}"),
        }
    }

    fn of(files: Files<'a>, inventory: &InventoryRef) -> Result<Self> {
        match inventory.name.strip_prefix(LOCAL_PREFIX) {
            Some(name) if state::is_inventory_name(name) => Ok(Self::named(files, name)),
            _ => Err(Problem::invalid(format!(
                "{} is not a local lasting inventory; write local:NAME, with lower-case letters, digits, _ and -",
                quoted(&inventory.name)
            ))),
        }
    }

    fn of_each_inventory(files: Files<'a>) -> Result<Vec<Self>> {
        let names = match files {
            Files::OnDisk(state_dir) => state::lasting_inventories(state_dir)?,
            Files::InStore(db) => db.folder_names(LASTING_INVENTORIES)?,
        };
        Ok(names.iter().map(|name| Self::named(files, name)).collect())
    }

    fn file(&self, kind: &str, name: &str) -> String {
        format!("{}/{kind}{}.json", self.path, name.to_lowercase())
    }

    fn all<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<T>> {
        self.files.read_all_json(&self.path, kind)
    }

    fn host(&self, name: &str) -> Result<Option<StoredHost>> {
        self.files.read_json(&self.file(HOST_FILES, name))
    }

    fn group(&self, name: &str) -> Result<Option<StoredGroup>> {
        self.files.read_json(&self.file(GROUP_FILES, name))
    }

    fn host_id(&self, host: &StoredHost) -> String {
        format!("{}/{}", self.inventory, host.name)
    }

    fn hosts(&self) -> Result<Vec<Host>> {
        let to_host = |stored: StoredHost| {
            let id = self.host_id(&stored);
            Host {
                groups: stored.groups,
                ..Host::new(id, stored.name, &self.inventory.name, true, stored.variables)
            }
        };
        Ok(self.all(HOST_FILES)?.into_iter().map(to_host).collect())
    }

    fn taken_names(&self) -> Result<TakenNames> {
        let named = |host: StoredHost| NamedHost {
            id: self.host_id(&host),
            name: host.name,
        };
        let groups: Vec<StoredGroup> = self.all(GROUP_FILES)?;

        Ok(TakenNames {
            hosts: self.all(HOST_FILES)?.into_iter().map(named).collect(),
            groups: groups.into_iter().map(|group| group.name).collect(),
        })
    }

    fn require_no_host_named_like(&self, groups: &[Group]) -> Result<()> {
        for group in groups {
            if self.host(group)?.is_some() {
                return Err(lasting::name_is_a_groups(&self.inventory, group));
            }
        }
        Ok(())
    }

    /// Makes the group if it is missing, and returns its name as the inventory spells it.
    fn ensure_group(&self, name: &str) -> Result<String> {
        if let Some(group) = self.group(name)? {
            return Ok(group.name);
        }

        self.files
            .write_json(&self.file(GROUP_FILES, name), &StoredGroup { name: name.into() })?;
        Ok(name.into())
    }

    /// The callback's own host, the one to adopt, or else a new one.
    fn our_host(&self, host: &LastingHost) -> Result<StoredHost> {
        let Some(stored) = self.host(&host.name)? else {
            return Ok(StoredHost {
                name: host.name.to_string(),
                description: lasting::description(host),
                groups: Vec::new(),
                variables: Variables::new(),
            });
        };

        let found = Namesake {
            id: &self.host_id(&stored),
            name: &stored.name,
            description: &stored.description,
        };
        lasting::require_ours(host, &found)?;
        Ok(stored)
    }

    fn hand_over(&self, host: &LastingHost) -> Result<HandedOver> {
        lasting::require_distinct_names(host)?;
        let _lock = self.files.lock(&format!("{}/{LOCK}", self.path))?;

        let mut stored = self.our_host(host)?;
        if let Some(group) = self.group(&host.name)? {
            return Err(lasting::name_is_a_groups(&self.inventory, &group.name));
        }
        self.require_no_host_named_like(&host.groups)?;

        // The groups are written first, so a crash can leave an empty group, but never half of a host.
        for group in &host.groups {
            stored.groups.push(self.ensure_group(group)?);
        }
        stored.groups.sort();
        stored.groups.dedup();
        stored.variables.extend(variable_changes(host, &stored.variables));

        let file = self.file(HOST_FILES, &host.name);
        self.files.write_json(&file, &stored)?;
        if self.host(&host.name)?.as_ref() != Some(&stored) {
            return Err(Problem::io(
                "write",
                &self.files.shown_path(&file),
                "it read back differently; check the disk",
            ));
        }
        Ok(HandedOver {
            host_id: self.host_id(&stored),
            remarks: Vec::new(),
        })
    }

    fn check(&self, groups: &[Group]) -> Result<String> {
        let hosts = counted(self.taken_names()?.hosts.len(), "host");
        self.require_no_host_named_like(groups)?;

        // Before the first hand-over, it is the state folder that must be writable.
        if let Files::OnDisk(state_dir) = self.files
            && let Some(existing) = state_dir.join(&self.path).ancestors().find(|folder| folder.is_dir())
        {
            files::draft_file(existing).map_err(|error| Problem::io("write in", existing, error))?;
        }
        Ok(format!("hosts can be added to {}, which has {hosts}", self.inventory))
    }
}

pub fn summaries(files: Files) -> Result<Vec<InventorySummary>> {
    let summary = |folder: Folder| {
        Ok(InventorySummary {
            id: folder.inventory.name.clone(),
            hosts: files.json_names(&folder.path, HOST_FILES)?.len() as u64,
            inventory: folder.inventory,
        })
    };
    Folder::of_each_inventory(files)?.into_iter().map(summary).collect()
}

pub fn hosts(files: Files, inventory: &InventoryRef) -> Result<Vec<Host>> {
    Folder::of(files, inventory)?.hosts()
}

pub fn hosts_everywhere(files: Files) -> Result<Vec<Host>> {
    let mut hosts = Vec::new();
    for folder in Folder::of_each_inventory(files)? {
        hosts.extend(folder.hosts()?);
    }
    Ok(hosts)
}

#[async_trait]
impl LastingInventory for Local {
    async fn diagnose_handover(&self, inventory: &InventoryRef, groups: &[Group], _: bool) -> Vec<Finding> {
        let (inventory, groups) = (inventory.clone(), groups.to_vec());
        let checked = self
            .files
            .read(move |files| Folder::of(files, &inventory)?.check(&groups));
        vec![Finding::from_result("hand-over", checked.await)]
    }

    async fn taken_names(&self, inventory: &InventoryRef) -> Result<TakenNames> {
        let inventory = inventory.clone();
        self.files
            .read(move |files| Folder::of(files, &inventory)?.taken_names())
            .await
    }

    async fn hand_over(&self, host: &LastingHost) -> Result<HandedOver> {
        let host = host.clone();
        self.files
            .write(move |files| Folder::of(files, &host.inventory)?.hand_over(&host))
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Code;
    use crate::domain::attempt::Marker;

    fn wanted(folder: &Folder, name: &str, group: &str, callback: u64) -> LastingHost {
        LastingHost {
            inventory: folder.inventory.clone(),
            name: name.parse().unwrap(),
            address: format!("192.0.2.{callback}").parse().unwrap(),
            groups: vec![group.parse().unwrap()],
            create_groups: false,
            variables: Variables::new(),
            marker: Marker::from_random(callback),
            adopt: None,
        }
    }

    #[test]
    fn of_many_that_want_one_name_at_once_exactly_one_gets_it() {
        let state = tempfile::tempdir().unwrap();
        let open = || Folder::named(Files::OnDisk(state.path()), "fleet");
        let folder = &open();
        let hosts = Vec::from_iter((0..8).map(|n| wanted(folder, ["web1", "WEB1"][n % 2], "web", n as u64)));

        let results: Vec<_> = std::thread::scope(|scope| {
            let threads = Vec::from_iter(hosts.iter().map(|host| scope.spawn(move || open().hand_over(host))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });

        let refusals = results.iter().filter_map(|result| Some(result.as_ref().err()?.code));
        assert_eq!(Vec::from_iter(refusals), [Code::HostExists; 7]);
        let winner = results.iter().position(Result::is_ok).unwrap();
        assert_eq!(folder.hand_over(&hosts[winner]), results[winner]);
        let addresses = Vec::from_iter(folder.hosts().unwrap().into_iter().map(|host| host.address));
        assert_eq!(addresses, [Some(hosts[winner].address.to_string())]);
    }

    #[test]
    fn no_name_is_both_a_hosts_and_a_groups() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::named(Files::OnDisk(state.path()), "fleet");
        folder.hand_over(&wanted(&folder, "web1", "web", 1)).unwrap();
        let before = folder.taken_names();

        for (name, group) in [("WEB", "db"), ("db1", "Web1"), ("db", "DB")] {
            let refusal = folder.hand_over(&wanted(&folder, name, group, 2)).unwrap_err();
            assert_eq!(refusal.code, Code::NameUnusable);
        }
        assert_eq!(folder.taken_names(), before);
    }
}
