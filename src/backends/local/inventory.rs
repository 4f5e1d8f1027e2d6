//! Implements [`Inventory`] for the local backend, which keeps one file for each temporary host.
//!
//! The lists and the search take in the lasting inventories too. Nothing that adds or removes a host here reaches them.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Local, host_keys, lasting};
use crate::backends::{Added, Files, IfLocked, Inventory, Removal, Selection};
use crate::domain::Result;
use crate::domain::attempt::Marker;
use crate::domain::connection::Address;
use crate::domain::health::{Finding, Level};
use crate::domain::host::{self, Host, HostRecord, InventoryRef, InventorySummary};
use crate::domain::plan::Plan;
use crate::domain::text::joined;
use crate::domain::variables::{self, Variables};
use crate::files::state::TEMPORARY_HOSTS;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredHost {
    id: String,
    name: String,
    description: String,
    pub variables: Variables,
    last_active: Timestamp,
}

impl StoredHost {
    fn into_record(self) -> HostRecord {
        HostRecord {
            id: self.id,
            name: self.name,
            description: self.description,
            enabled: true,
            in_groups: false,
            last_active: self.last_active,
        }
    }

    fn into_host(self) -> Host {
        let id = format!("local:{}", self.name);
        Host::new(id, self.name, &InventoryRef::local().name, true, self.variables)
    }
}

fn file_of(name: &str) -> String {
    format!("{TEMPORARY_HOSTS}/{name}.json")
}

pub struct HostFiles<'a>(pub Files<'a>);

impl HostFiles<'_> {
    pub(super) fn get(&self, name: &str) -> Result<Option<StoredHost>> {
        self.0.read_json(&file_of(name))
    }

    /// The hosts with these names. A name that has no host is skipped.
    fn named<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<Vec<StoredHost>> {
        names.filter_map(|name| self.get(name).transpose()).collect()
    }

    pub fn put(&self, name: &str, address: &Address, marker: &Marker, last_active: Timestamp) -> Result<()> {
        let host = StoredHost {
            id: marker.to_string(),
            name: name.into(),
            description: host::description(marker),
            variables: Variables::from_iter([("ansible_host".into(), address.to_string().into())]),
            last_active,
        };
        self.0.write_json(&file_of(name), &host)
    }

    /// Records that a job on the host has just ended.
    pub(super) fn touch(&self, name: &str) -> Result<()> {
        let Some(mut host) = self.get(name)? else { return Ok(()) };

        host.last_active = Timestamp::now();
        self.0.write_json(&file_of(name), &host)
    }

    fn forget_host_key(&self, name: &str) {
        let _ = self.0.remove(&host_keys::file_of_host(name));
    }

    fn remove(&self, name: &str) -> Removal {
        self.forget_host_key(name);

        match self.0.remove(&file_of(name)) {
            Ok(true) => Removal::Removed,
            Ok(false) => Removal::WasGone,
            Err(problem) => Removal::Failed(problem),
        }
    }
}

impl Local {
    async fn stored_hosts(&self) -> Result<Vec<StoredHost>> {
        self.files.read(|files| files.read_all_json(TEMPORARY_HOSTS, "")).await
    }
}

#[async_trait]
impl Inventory for Local {
    async fn inventories(&self) -> Result<Vec<InventorySummary>> {
        let hosts = self.stored_hosts().await?.len() as u64;
        let inventory = InventoryRef::local();
        let mut summaries = vec![InventorySummary {
            id: inventory.name.clone(),
            inventory,
            hosts,
        }];

        summaries.extend(self.files.read(lasting::summaries).await?);
        Ok(summaries)
    }

    async fn diagnose(&self, _: &InventoryRef) -> Finding {
        match self.stored_hosts().await {
            Ok(_) => Finding::new(Level::Ok, "inventory", "the local inventory is readable"),
            Err(problem) => Finding::from_result("inventory", Err(problem)),
        }
    }

    async fn hosts(&self, inventory: &InventoryRef) -> Result<Vec<Host>> {
        if *inventory != InventoryRef::local() {
            let inventory = inventory.clone();
            return self.files.read(move |files| lasting::hosts(files, &inventory)).await;
        }

        let stored = self.stored_hosts().await?;
        Ok(stored.into_iter().map(StoredHost::into_host).collect())
    }

    async fn search(&self, spellings: &[String]) -> Result<Vec<Host>> {
        let mut hosts = self.hosts(&InventoryRef::local()).await?;
        hosts.extend(self.files.read(lasting::hosts_everywhere).await?);

        hosts.retain(|host| {
            let values = joined(host.variables.values().map(variables::shown), " ");
            let text = format!("{} {values}", host.name).to_lowercase();
            spellings.iter().any(|spelling| text.contains(&spelling.to_lowercase()))
        });
        Ok(hosts)
    }

    async fn records(&self, _: &InventoryRef, selection: Selection<'_>) -> Result<Vec<HostRecord>> {
        let stored = match selection {
            Selection::Prefix(_) | Selection::Ids(_) => self.stored_hosts().await?,
            Selection::Names(names) => {
                let names = names.to_vec();
                self.files
                    .read(move |files| HostFiles(files).named(names.iter().map(String::as_str)))
                    .await?
            }
        };

        let records = stored.into_iter().map(StoredHost::into_record);
        Ok(records.filter(|record| selection.includes(record)).collect())
    }

    async fn add(&self, plan: &Plan, marker: &Marker) -> Result<Added> {
        let name = plan.host_name.clone();
        let address = plan.require_address()?.clone();
        let marker = marker.clone();

        self.files
            .write(move |files| {
                let hosts = HostFiles(files);
                if let Some(existing) = hosts.get(&name)? {
                    return Ok(Added::Taken(existing.into_record()));
                }

                // This may be a rebuilt machine, which rightly has another key than the last host of this name.
                hosts.forget_host_key(&name);
                hosts.put(&name, &address, &marker, Timestamp::now())?;
                Ok(Added::New(marker.to_string()))
            })
            .await
    }

    async fn reclaim(&self, _: &HostRecord, plan: &Plan, marker: &Marker) -> Result<()> {
        let name = plan.host_name.clone();
        let address = plan.require_address()?.clone();
        let marker = marker.clone();

        self.files
            .write(move |files| HostFiles(files).put(&name, &address, &marker, Timestamp::now()))
            .await
    }

    /// Every local job belongs to an attempt, and the engine itself never asks to remove an attempt's host.
    async fn in_use(&self, _: &InventoryRef, hosts: &[HostRecord]) -> Result<Vec<Option<String>>> {
        Ok(vec![None; hosts.len()])
    }

    async fn remove(&self, _: &InventoryRef, hosts: &[HostRecord], _: IfLocked) -> Result<Vec<Removal>> {
        let names: Vec<String> = hosts.iter().map(|host| host.name.clone()).collect();
        self.files
            .write(move |files| Ok(names.iter().map(|name| HostFiles(files).remove(name)).collect()))
            .await
    }
}
