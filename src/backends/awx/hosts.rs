//! The controller's inventories and hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Awx;
use super::answer::{Answer, WRITE_SCOPE};
use super::http::PAGE_SIZE;
use super::names::Kind;
use super::wire::{HostRow, Object, parse_variables};
use crate::backends::{Added, IfLocked, Inventory, Removal, Selection};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::host::{self, Host, HostRecord, InventoryRef, InventorySummary};
use crate::domain::job::{Backend, JobId};
use crate::domain::plan::Plan;
use crate::domain::time::later;
use crate::domain::variables::Variables;
use crate::domain::{Problem, ProblemKind, Result};

const MOST_SEARCH_RESULTS: usize = 100;
const REQUESTS_AT_ONCE: usize = 8;
/// Keeps a request line under the 4 KiB that the controller's servers take by default.
const NAMES_PER_REQUEST: usize = 80;

/// An inventory in the form that Ansible reads.
#[derive(Deserialize)]
struct Script {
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

/// Each host's groups, with the groups that those are in.
fn groups_by_host(groups: &BTreeMap<String, Group>) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut by_host: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for top in groups.keys().filter(|name| *name != "all") {
        let mut seen = BTreeSet::from([top]);
        let mut to_visit = vec![top];
        while let Some(name) = to_visit.pop() {
            let Some(group) = groups.get(name) else { continue };
            to_visit.extend(group.children.iter().filter(|child| seen.insert(child)));
            for host in &group.hosts {
                by_host.entry(host).or_default().insert(top);
            }
        }
    }
    by_host
}

/// Variables go as a string of JSON: YAML would read some values as numbers.
fn host_body(plan: &Plan, marker: &Marker) -> Value {
    let variables = json!({"ansible_host": plan.address}).to_string();
    json!({"name": plan.host_name, "description": host::description(marker), "enabled": true, "variables": variables})
}

fn needs_admin(inventory: &InventoryRef) -> String {
    format!("the controller's account may not change hosts in {inventory}; give it the Admin role on that inventory")
}

/// For a 403 to a change of hosts. A host cap and a licence fault come that way too.
pub fn change_forbidden(answer: &Answer, inventory: &InventoryRef) -> Problem {
    answer.forbidden(&needs_admin(inventory))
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

    fn to_record(&self, row: HostRow, clock_lag: Duration) -> HostRecord {
        let changes = [row.modified, row.summary_fields.last_job.finished];
        let last_active = changes.into_iter().flatten().fold(row.created, Ord::max);
        HostRecord {
            id: row.id.to_string(),
            name: row.name,
            description: row.description,
            enabled: row.enabled,
            in_groups: row.summary_fields.groups.count > 0,
            last_active: later(self.http.clock.to_ours(last_active), clock_lag),
        }
    }

    async fn host_rows(&self, inventory: &InventoryRef, filter: (&str, &str)) -> Result<Vec<HostRow>> {
        let list = |id| async move {
            let rows: Vec<HostRow> = self.http.all(&format!("inventories/{id}/hosts/"), &[filter]).await?;
            let mut names = rows.iter().filter_map(|row| row.summary_fields.inventory.name.as_ref());
            if names.any(|name| *name != inventory.name) {
                return Err(Problem::not_found(format!(
                    "the inventory {inventory} has just been renamed"
                )));
            }
            Ok(rows)
        };
        self.in_inventory(inventory, list).await
    }

    /// None only if the controller says that there is no such host. A list that leaves one out proves nothing.
    async fn host_row(&self, id: &str) -> Result<Option<HostRow>> {
        let id: u64 = id
            .parse()
            .map_err(|_| Problem::invalid("a host's id on the controller is a number"))?;
        match self.http.get(&format!("hosts/{id}/"), &[]).await {
            Err(problem) if problem.kind == ProblemKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// The names of the host's groups, with the groups that those are in.
    pub(super) async fn groups_of(&self, host_id: &str) -> Result<Vec<String>> {
        let found = match self
            .http
            .all::<Object>(&format!("hosts/{host_id}/all_groups/"), &[])
            .await
        {
            Err(problem) if problem.kind == ProblemKind::NotFound => Vec::new(),
            found => found?,
        };
        Ok(found
            .into_iter()
            .map(|group| group.name)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect())
    }

    async fn with_groups(&self, row: HostRow) -> Result<Host> {
        let is_in_groups = row.summary_fields.groups.count > 0;
        let groups = if is_in_groups {
            self.groups_of(&row.id.to_string()).await?
        } else {
            Vec::new()
        };

        let inventory = row.summary_fields.inventory.name.unwrap_or_default();
        let variables = parse_variables(&row.variables);
        Ok(Host {
            groups,
            ..Host::new(format!("awx:{}", row.id), row.name, &inventory, row.enabled, variables)
        })
    }

    pub(super) async fn change_host(&self, inventory: &InventoryRef, host: &HostRecord, fields: &Value) -> Result<()> {
        let answer = self
            .http
            .send(Method::PATCH, &format!("hosts/{}/", host.id), &[], Some(fields))
            .await?;
        if answer.refusal() == Some(StatusCode::FORBIDDEN) {
            return Err(change_forbidden(&answer, inventory));
        }
        answer.json::<HostRow>(StatusCode::OK).map(drop)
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
        Ok(self
            .http
            .all(Kind::Inventory.route(), &[])
            .await?
            .into_iter()
            .map(summary)
            .collect())
    }

    async fn diagnose(&self, inventory: &InventoryRef) -> Finding {
        let found = self
            .names
            .find_afresh(&self.http, Kind::Inventory, &inventory.named())
            .await;
        let verdict = found.and_then(|found| match found.kind.as_deref() {
            Some(kind @ ("smart" | "constructed")) => Err(Problem::refused(format!(
                "{inventory} is a {kind} inventory, which takes no hosts; name a regular one"
            ))),
            _ if found.summary_fields.user_capabilities.edit == Some(false) => {
                Err(Problem::refused(format!("{}, {WRITE_SCOPE}", needs_admin(inventory))))
            }
            _ => Ok(format!("hosts can be added to {inventory} and removed")),
        });
        Finding::from_result("inventory", verdict)
    }

    /// One request for the whole inventory. Pages of host rows take the controller a hundred times as long.
    async fn hosts(&self, inventory: &InventoryRef) -> Result<Vec<Host>> {
        let query = &[("hostvars", "1"), ("towervars", "1"), ("all", "1")];
        let id = self
            .names
            .find_afresh(&self.http, Kind::Inventory, &inventory.named())
            .await?
            .id;
        let script: Script = self.http.get(&format!("inventories/{id}/script/"), query).await?;
        let mut groups = groups_by_host(&script.groups);
        let host = |(name, mut variables): (String, Variables)| {
            let id = variables
                .get("remote_tower_id")
                .map(Value::to_string)
                .unwrap_or_default();
            let enabled = variables
                .get("remote_tower_enabled")
                .is_none_or(|enabled| enabled != "false");
            variables.retain(|name, _| !name.starts_with("remote_tower_") && !name.starts_with("remote_host_"));
            Host {
                groups: groups
                    .remove(name.as_str())
                    .into_iter()
                    .flatten()
                    .map(str::to_owned)
                    .collect(),
                ..Host::new(format!("awx:{id}"), name, &inventory.name, enabled, variables)
            }
        };
        Ok(script.meta.hostvars.into_iter().map(host).collect())
    }

    async fn search(&self, spellings: &[String]) -> Result<Vec<Host>> {
        let fields = ["or__name__icontains", "or__variables__icontains"];
        let query: Vec<_> = spellings
            .iter()
            .flat_map(|text| fields.map(|field| (field, text.as_str())))
            .collect();
        let rows: Vec<HostRow> = self.http.first("hosts/", &query, MOST_SEARCH_RESULTS).await?;
        stream::iter(rows)
            .map(|row| self.with_groups(row))
            .buffered(REQUESTS_AT_ONCE)
            .try_collect()
            .await
    }

    async fn last_job(&self, host_id: &str) -> Result<Option<JobId>> {
        let number = self
            .host_row(host_id)
            .await?
            .and_then(|row| row.summary_fields.last_job.id);
        Ok(number.map(|number| JobId {
            backend: Backend::Awx,
            number,
        }))
    }

    async fn records(&self, inventory: &InventoryRef, selection: Selection<'_>) -> Result<Vec<HostRecord>> {
        let mut rows = Vec::new();
        let mut lag = Duration::ZERO;
        match selection {
            Selection::Prefix(prefix) => {
                let named = inventory.named();
                (_, lag) = tokio::try_join!(
                    self.names.find_afresh(&self.http, Kind::Inventory, &named),
                    self.hidden_clock_lag()
                )?;
                rows = self.host_rows(inventory, ("name__startswith", prefix)).await?;
            }
            Selection::Ids(ids) => {
                for some in ids.chunks(PAGE_SIZE) {
                    rows.extend(self.http.all("hosts/", &[("id__in", &some.join(","))]).await?);
                }
                let listed: BTreeSet<String> = rows.iter().map(|row: &HostRow| row.id.to_string()).collect();
                let left_out: Vec<_> = ids
                    .iter()
                    .filter(|id| !listed.contains(*id))
                    .map(|id| self.host_row(id))
                    .collect();
                let found: Vec<_> = stream::iter(left_out).buffered(REQUESTS_AT_ONCE).try_collect().await?;
                rows.extend(found.into_iter().flatten());
            }
            Selection::Names(names) => {
                for some in names.chunks(NAMES_PER_REQUEST) {
                    rows.extend(self.host_rows(inventory, ("name__in", &some.join(","))).await?);
                }
            }
        }
        // A controller that ignored the filter must not get other hosts removed.
        Ok(rows
            .into_iter()
            .map(|row| self.to_record(row, lag))
            .filter(|record| selection.includes(record))
            .collect())
    }

    async fn add(&self, plan: &Plan, marker: &Marker) -> Result<Added> {
        let (inventory, body) = (plan.job_spec.require_inventory()?, &host_body(plan, marker));
        let add = |id| async move {
            let answer = self.http.post(&format!("inventories/{id}/hosts/"), body).await?;
            match answer.refusal() {
                Some(StatusCode::FORBIDDEN) => Err(change_forbidden(&answer, inventory)),
                // A name that is taken is a plain 400, so look instead of trusting its wording.
                Some(StatusCode::BAD_REQUEST) => {
                    let taken = self
                        .records(inventory, Selection::Names(std::slice::from_ref(&plan.host_name)))
                        .await?
                        .pop();
                    taken.map(Added::Taken).ok_or_else(|| answer.problem())
                }
                _ => Ok(Added::New(answer.json::<HostRow>(StatusCode::CREATED)?.id.to_string())),
            }
        };
        self.in_inventory(inventory, add).await
    }

    async fn reclaim(&self, host: &HostRecord, plan: &Plan, marker: &Marker) -> Result<()> {
        self.change_host(plan.job_spec.require_inventory()?, host, &host_body(plan, marker))
            .await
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
