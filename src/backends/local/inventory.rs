//! The local inventory of temporary hosts: one file for each.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Local;
use crate::backends::{Added, IfLocked, Inventory, Removal, Selection};
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::connection::Address;
use crate::domain::health::{Finding, Level};
use crate::domain::host::{self, Host, HostRecord, InventoryRef, InventorySummary};
use crate::domain::plan::Plan;
use crate::domain::variables::Variables;
use crate::files::{entries, read_json, remove_if_present, write_json};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredHost {
    id: String,
    name: String,
    description: String,
    pub variables: Variables,
    last_active: Timestamp,
}

impl StoredHost {
    fn record(self) -> HostRecord {
        let Self {
            id,
            name,
            description,
            last_active,
            ..
        } = self;
        HostRecord {
            id,
            name,
            description,
            enabled: true,
            in_groups: false,
            last_active,
        }
    }

    fn host(self) -> Host {
        Host::new(
            format!("local:{}", self.name),
            self.name,
            &InventoryRef::local().name,
            true,
            self.variables,
        )
    }
}

#[derive(Clone)]
pub struct HostFiles(PathBuf);

impl HostFiles {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("inventory"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }

    pub(super) fn get(&self, name: &str) -> Result<Option<StoredHost>> {
        read_json(&self.path(name))
    }

    fn all(&self) -> Result<Vec<StoredHost>> {
        let mut files = entries(&self.0)?;
        files.sort();
        files
            .iter()
            .filter_map(|file| self.get(file.strip_suffix(".json")?).transpose())
            .collect()
    }

    pub fn put(&self, name: &str, address: &Address, marker: &Marker, last_active: Timestamp) -> Result<()> {
        let variables = Variables::from_iter([("ansible_host".into(), address.to_string().into())]);
        let (id, description) = (marker.to_string(), host::description(marker));
        write_json(
            &self.path(name),
            &StoredHost {
                id,
                name: name.into(),
                description,
                variables,
                last_active,
            },
        )
    }

    /// Notes that a job on the host has just ended.
    pub(super) fn touch(&self, name: &str) -> Result<()> {
        let Some(host) = self.get(name)? else { return Ok(()) };
        write_json(
            &self.path(name),
            &StoredHost {
                last_active: Timestamp::now(),
                ..host
            },
        )
    }

    fn delete(&self, name: &str) -> Result<()> {
        remove_if_present(&self.path(name)).map(drop)
    }
}

#[async_trait]
impl Inventory for Local {
    async fn inventories(&self) -> Result<Vec<InventorySummary>> {
        let hosts = self.on_disk(|local| local.hosts.all()).await?.len() as u64;
        let inventory = InventoryRef::local();
        Ok(vec![InventorySummary {
            id: inventory.name.clone(),
            inventory,
            hosts,
        }])
    }

    async fn diagnose(&self, _: &InventoryRef) -> Finding {
        match self.on_disk(|local| local.hosts.all()).await {
            Ok(_) => Finding::new(Level::Ok, "inventory", "the local inventory is readable"),
            Err(problem) => Finding::from_result("inventory", Err(problem)),
        }
    }

    async fn hosts(&self, _: &InventoryRef) -> Result<Vec<Host>> {
        Ok(self
            .on_disk(|local| local.hosts.all())
            .await?
            .into_iter()
            .map(StoredHost::host)
            .collect())
    }

    async fn search(&self, spellings: &[String]) -> Result<Vec<Host>> {
        let mut hosts = self.hosts(&InventoryRef::local()).await?;
        hosts.retain(|host| {
            let text = format!("{} {}", host.name, host.address.as_deref().unwrap_or_default()).to_lowercase();
            spellings.iter().any(|spelling| text.contains(&spelling.to_lowercase()))
        });
        Ok(hosts)
    }

    async fn records(&self, _: &InventoryRef, selection: Selection<'_>) -> Result<Vec<HostRecord>> {
        let hosts = match selection {
            Selection::Prefix(_) | Selection::Ids(_) => self.on_disk(|local| local.hosts.all()).await?,
            Selection::Names(names) => {
                let names = names.to_vec();
                self.on_disk(move |local| {
                    names
                        .iter()
                        .filter_map(|name| local.hosts.get(name).transpose())
                        .collect()
                })
                .await?
            }
        };
        Ok(hosts
            .into_iter()
            .map(StoredHost::record)
            .filter(|record| selection.includes(record))
            .collect())
    }

    async fn add(&self, plan: &Plan, marker: &Marker) -> Result<Added> {
        let (name, address, marker) = (plan.host_name.clone(), plan.require_address()?.clone(), marker.clone());
        self.on_disk(move |local| match local.hosts.get(&name)? {
            Some(taken) => Ok(Added::Taken(taken.record())),
            None => {
                // This may be a rebuilt machine, whose key is rightly not the one recorded for the last of its name.
                let _ = std::fs::remove_file(local.known_hosts.join(&name));
                local
                    .hosts
                    .put(&name, &address, &marker, Timestamp::now())
                    .map(|()| Added::New(marker.to_string()))
            }
        })
        .await
    }

    async fn reclaim(&self, _: &HostRecord, plan: &Plan, marker: &Marker) -> Result<()> {
        let (name, address, marker) = (plan.host_name.clone(), plan.require_address()?.clone(), marker.clone());
        self.on_disk(move |local| local.hosts.put(&name, &address, &marker, Timestamp::now()))
            .await
    }

    /// Every local job belongs to an attempt, and the engine keeps those hosts from us.
    async fn in_use(&self, _: &InventoryRef, hosts: &[HostRecord]) -> Result<Vec<Option<String>>> {
        Ok(vec![None; hosts.len()])
    }

    async fn remove(&self, _: &InventoryRef, hosts: &[HostRecord], _: IfLocked) -> Result<Vec<Removal>> {
        let names: Vec<String> = hosts.iter().map(|host| host.name.clone()).collect();
        self.on_disk(move |local| {
            let remove = |name: &String| {
                let _ = std::fs::remove_file(local.known_hosts.join(name));
                local
                    .hosts
                    .delete(name)
                    .map_or_else(Removal::Failed, |()| Removal::Removed)
            };
            Ok(names.iter().map(remove).collect())
        })
        .await
    }
}
