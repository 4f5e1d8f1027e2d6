//! The controller's inventories and hosts.

use std::collections::BTreeMap;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Awx;
use super::names::Kind;
use super::wire::{HostRow, Object, parse_variables};
use crate::backends::{Added, IfLocked, Inventory, Removal, Selection};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::host::{self, Host, HostRecord, InventoryRef, InventorySummary};
use crate::domain::job::Backend;
use crate::domain::plan::Plan;
use crate::domain::variables::Variables;
use crate::domain::{Problem, ProblemKind, Result};

const MOST_SEARCH_RESULTS: usize = 100;
/// Keeps a request line under the 4 KiB that the controller's servers take by default.
const NAMES_PER_REQUEST: usize = 80;

/// An inventory in the form that Ansible reads.
#[derive(Deserialize)]
struct Script {
    #[serde(rename = "_meta", default)]
    meta: Meta,
    #[serde(flatten)]
    groups: BTreeMap<String, Group>,
}

#[derive(Default, Deserialize)]
struct Meta {
    hostvars: BTreeMap<String, Variables>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    hosts: Vec<String>,
}

impl From<HostRow> for HostRecord {
    fn from(row: HostRow) -> Self {
        let last_active =
            [row.modified, row.summary_fields.last_job.finished].into_iter().flatten().fold(row.created, Ord::max);
        let in_groups = row.summary_fields.groups.count > 0;
        Self {
            id: row.id.to_string(),
            name: row.name,
            description: row.description,
            enabled: row.enabled,
            in_groups,
            last_active,
        }
    }
}

/// Variables go as a string of JSON: YAML would read some values as numbers.
fn host_body(plan: &Plan, marker: &Marker) -> Value {
    let variables = json!({"ansible_host": plan.address}).to_string();
    json!({"name": plan.host_name, "description": host::description(marker), "enabled": true, "variables": variables})
}

pub fn needs_admin(inventory: &InventoryRef) -> Problem {
    Problem::refused(format!(
        "the controller's account may not change hosts in {inventory}; give it the Admin role on that inventory"
    ))
}

impl Awx {
    /// Runs `work` on the inventory's id, looking the name up again if the remembered id has gone.
    pub(super) async fn in_inventory<T, F>(&self, inventory: &InventoryRef, work: impl Fn(u64) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let named = inventory.named();
        match work(self.names.find(&self.http, Kind::Inventory, &named).await?.id).await {
            Err(problem) if problem.kind == ProblemKind::NotFound => {
                work(self.names.find_afresh(&self.http, Kind::Inventory, &named).await?.id).await
            }
            result => result,
        }
    }

    async fn host_rows(&self, inventory: &InventoryRef, filter: (&str, &str)) -> Result<Vec<HostRecord>> {
        let list = |id| async move { self.http.all::<HostRow>(&format!("inventories/{id}/hosts/"), &[filter]).await };
        Ok(self.in_inventory(inventory, list).await?.into_iter().map(HostRecord::from).collect())
    }
}

#[async_trait]
impl Inventory for Awx {
    async fn inventories(&self) -> Result<Vec<InventorySummary>> {
        let summary = |row: Object| InventorySummary {
            id: format!("awx:{}", row.id),
            inventory: InventoryRef {
                backend: Backend::Awx,
                name: row.name,
                organization: row.summary_fields.organization.name,
            },
            hosts: row.total_hosts,
        };
        Ok(self.http.all(Kind::Inventory.route(), &[]).await?.into_iter().map(summary).collect())
    }

    async fn diagnose(&self, inventory: &InventoryRef) -> Finding {
        let found = self.names.find_afresh(&self.http, Kind::Inventory, &inventory.named()).await;
        let verdict = found.and_then(|found| match found.kind.as_deref() {
            Some(kind @ ("smart" | "constructed")) => Err(Problem::refused(format!(
                "{inventory} is a {kind} inventory, which takes no hosts; name a regular one"
            ))),
            _ if found.summary_fields.user_capabilities.edit == Some(false) => Err(needs_admin(inventory)),
            _ => Ok(format!("hosts can be added to {inventory} and removed")),
        });
        Finding::from_result("inventory", verdict)
    }

    /// One request for the whole inventory. Pages of host rows take the controller a hundred times as long.
    async fn hosts(&self, inventory: &InventoryRef) -> Result<Vec<Host>> {
        let query = &[("hostvars", "1"), ("towervars", "1"), ("all", "1")];
        let read = |id| async move { self.http.get::<Script>(&format!("inventories/{id}/script/"), query).await };
        let script = self.in_inventory(inventory, read).await?;
        let mut groups: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (group, members) in script.groups.iter().filter(|(name, _)| *name != "all") {
            members.hosts.iter().for_each(|host| groups.entry(host).or_default().push(group.clone()));
        }
        let host = |(name, mut variables): (String, Variables)| {
            let id = variables.get("remote_tower_id").map(Value::to_string).unwrap_or_default();
            let enabled = variables.get("remote_tower_enabled").is_none_or(|enabled| enabled != "false");
            variables.retain(|name, _| !name.starts_with("remote_tower_") && !name.starts_with("remote_host_"));
            Host {
                groups: groups.remove(name.as_str()).unwrap_or_default(),
                ..Host::new(format!("awx:{id}"), name, &inventory.name, enabled, variables)
            }
        };
        Ok(script.meta.hostvars.into_iter().map(host).collect())
    }

    async fn search(&self, spellings: &[String]) -> Result<Vec<Host>> {
        let fields = ["or__name__icontains", "or__variables__icontains"];
        let query: Vec<_> = spellings.iter().flat_map(|text| fields.map(|field| (field, text.as_str()))).collect();
        let rows: Vec<HostRow> = self.http.first("hosts/", &query, MOST_SEARCH_RESULTS).await?;
        let host = |row: HostRow| {
            let inventory = row.summary_fields.inventory.name.unwrap_or_default();
            Host::new(format!("awx:{}", row.id), row.name, &inventory, row.enabled, parse_variables(&row.variables))
        };
        Ok(rows.into_iter().map(host).collect())
    }

    async fn records(&self, inventory: &InventoryRef, selection: Selection<'_>) -> Result<Vec<HostRecord>> {
        let mut records = Vec::new();
        match selection {
            Selection::Prefix(prefix) => records = self.host_rows(inventory, ("name__startswith", prefix)).await?,
            Selection::Id(id) => records = self.host_rows(inventory, ("id", id)).await?,
            Selection::Names(names) => {
                for some in names.chunks(NAMES_PER_REQUEST) {
                    records.extend(self.host_rows(inventory, ("name__in", &some.join(","))).await?);
                }
            }
        }
        // A controller that ignored the filter must not get other hosts removed.
        records.retain(|record| selection.includes(record));
        Ok(records)
    }

    async fn add(&self, plan: &Plan, marker: &Marker) -> Result<Added> {
        let (inventory, body) = (plan.recipe.require_inventory()?, &host_body(plan, marker));
        let add = |id| async move {
            let answer = self.http.post(&format!("inventories/{id}/hosts/"), body).await?;
            match answer.status {
                StatusCode::FORBIDDEN if !answer.complaint().contains("limit") => Err(needs_admin(inventory)),
                // A name that is taken is a plain 400, so look instead of trusting its wording.
                StatusCode::BAD_REQUEST => {
                    let taken =
                        self.records(inventory, Selection::Names(std::slice::from_ref(&plan.host_name))).await?.pop();
                    taken.map(Added::Taken).ok_or_else(|| answer.problem())
                }
                _ => Ok(Added::New(answer.success()?.json::<Object>()?.id.to_string())),
            }
        };
        self.in_inventory(inventory, add).await
    }

    async fn reclaim(&self, host: &HostRecord, plan: &Plan, marker: &Marker) -> Result<()> {
        let body = host_body(plan, marker);
        self.http.send(Method::PATCH, &format!("hosts/{}/", host.id), &[], Some(&body)).await?.success().map(drop)
    }

    async fn in_use(&self, inventory: &InventoryRef, hosts: &[HostRecord]) -> Result<Vec<Option<String>>> {
        self.obstacles(&self.visible_threats(inventory).await?, hosts).await
    }

    async fn remove(
        &self,
        inventory: &InventoryRef,
        hosts: &[HostRecord],
        if_locked: IfLocked,
    ) -> Result<Vec<Removal>> {
        self.remove_guarded(inventory, hosts, if_locked).await
    }
}
