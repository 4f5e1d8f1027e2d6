//! Implements [`Inventory`] for the controller: lists, searches, adds and changes hosts.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::Awx;
use super::answer::{Answer, WRITE_SCOPE};
use super::http::PAGE_SIZE;
use super::inventory_script::Script;
use super::names::Kind;
use super::wire::{HostRow, Object, job_id, parse_variables};
use crate::backends::{Added, IfLocked, Inventory, Removal, Selection};
use crate::domain::attempt::Marker;
use crate::domain::health::Finding;
use crate::domain::host::{self, Host, HostRecord, InventoryRef, InventorySummary};
use crate::domain::job::{Backend, JobId};
use crate::domain::plan::Plan;
use crate::domain::time::later;
use crate::domain::{Code, Problem, ProblemKind, Result};

const MOST_SEARCH_RESULTS: usize = 100;
const REQUESTS_AT_ONCE: usize = 8;
/// Keeps a request line under the 4 KiB that the controller's servers accept by default.
const NAMES_PER_REQUEST: usize = 80;

/// The fields of a temporary host. Its variables go as a string of JSON, because YAML would read some as numbers.
fn host_body(plan: &Plan, marker: &Marker) -> Value {
    let pinning = plan
        .proved_host_key()
        .map(|key| crate::ssh::proved_key_variables(key, marker));
    let mut variables = pinning.unwrap_or_default();
    variables.insert("ansible_host".into(), json!(plan.address));
    let variables = json!(variables).to_string();
    json!({"name": plan.host_name, "description": host::description(marker), "enabled": true, "variables": variables})
}

fn needs_admin(inventory: &InventoryRef) -> String {
    format!("the controller's account may not change hosts in {inventory}; give it the Admin role on that inventory")
}

/// The problem for a 403 to a change of hosts.
pub fn change_forbidden(answer: &Answer, inventory: &InventoryRef) -> Problem {
    answer.forbidden(&needs_admin(inventory))
}

fn inventory_summary(row: Object) -> InventorySummary {
    InventorySummary {
        id: format!("awx:{}", row.id),
        inventory: InventoryRef {
            backend: Backend::Awx,
            name: row.name,
            organization: row.summary_fields.organization.name,
        },
        hosts: row.total_hosts,
    }
}

impl Awx {
    /// Looks an inventory up by its name, without using the cache.
    pub(super) async fn current_inventory(&self, inventory: &InventoryRef) -> Result<Object> {
        self.names
            .find_afresh(&self.http, Kind::Inventory, &inventory.named())
            .await
    }

    /// The inventory's id, which may come from the cache.
    pub(super) async fn inventory_id(&self, inventory: &InventoryRef) -> Result<u64> {
        let found = self.names.find(&self.http, Kind::Inventory, &inventory.named()).await?;
        Ok(found.id)
    }

    /// Runs `work` on the inventory's id. If a cached id is out of date, runs it again on the current one.
    async fn in_inventory<T, F>(&self, inventory: &InventoryRef, work: impl Fn(u64) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        match work(self.inventory_id(inventory).await?).await {
            Err(problem) if problem.kind == ProblemKind::NotFound => {
                work(self.current_inventory(inventory).await?.id).await
            }
            result => result,
        }
    }

    /// The id of an inventory to which the account can add hosts.
    pub(super) async fn writable_inventory(&self, inventory: &InventoryRef) -> Result<u64> {
        let found = self.current_inventory(inventory).await?;

        if let Some(kind @ ("smart" | "constructed")) = found.kind.as_deref() {
            return Err(Problem::refused(format!(
                "{inventory} is a {kind} inventory, which takes no hosts; name a regular one"
            )));
        }
        if found.summary_fields.user_capabilities.edit == Some(false) {
            let message = format!("{}, {WRITE_SCOPE}", needs_admin(inventory));
            return Err(Problem::refused(message).with_code(Code::BackendPermissionMissing));
        }
        Ok(found.id)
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

    /// Returns `None` only if the controller says that there is no such host.
    async fn host_row(&self, id: &str) -> Result<Option<HostRow>> {
        let id = id
            .parse::<u64>()
            .map_err(|error| Problem::invalid("a host's id on the controller is a number").caused_by(error))?;

        match self.http.get(&format!("hosts/{id}/"), &[]).await {
            Err(problem) if problem.kind == ProblemKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    async fn host_rows_by_name(&self, inventory: &InventoryRef, names: &[String]) -> Result<Vec<HostRow>> {
        let mut rows = Vec::new();
        for batch in names.chunks(NAMES_PER_REQUEST) {
            rows.extend(self.host_rows(inventory, ("name__in", &batch.join(","))).await?);
        }
        Ok(rows)
    }

    async fn host_rows_by_id(&self, ids: &[String]) -> Result<Vec<HostRow>> {
        let mut rows: Vec<HostRow> = Vec::new();
        for batch in ids.chunks(PAGE_SIZE) {
            rows.extend(self.http.all("hosts/", &[("id__in", &batch.join(","))]).await?);
        }

        // A list that leaves a host out does not prove that it is gone, so each of those is asked for by its id.
        let listed: BTreeSet<String> = rows.iter().map(|row| row.id.to_string()).collect();
        let left_out = ids.iter().filter(|id| !listed.contains(*id));
        let requests: Vec<_> = left_out.map(|id| self.host_row(id)).collect();
        let found: Vec<_> = stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_collect().await?;

        rows.extend(found.into_iter().flatten());
        Ok(rows)
    }

    /// The sorted names of the host's groups, including the parents of those groups.
    pub(super) async fn groups_of(&self, host_id: &str) -> Result<Vec<String>> {
        let route = format!("hosts/{host_id}/all_groups/");
        let groups: Vec<Object> = match self.http.all(&route, &[]).await {
            Err(problem) if problem.kind == ProblemKind::NotFound => Vec::new(),
            found => found?,
        };

        let names: BTreeSet<String> = groups.into_iter().map(|group| group.name).collect();
        Ok(Vec::from_iter(names))
    }

    async fn host_with_groups(&self, row: HostRow) -> Result<Host> {
        let inventory = row.summary_fields.inventory.name.unwrap_or_default();
        let variables = parse_variables(&row.variables);
        let mut host = Host::new(format!("awx:{}", row.id), row.name, &inventory, row.enabled, variables);

        if row.summary_fields.groups.count > 0 {
            host.groups = self.groups_of(&row.id.to_string()).await?;
        }
        Ok(host)
    }

    async fn add_host(
        &self,
        inventory: &InventoryRef,
        inventory_id: u64,
        plan: &Plan,
        marker: &Marker,
    ) -> Result<Added> {
        let route = format!("inventories/{inventory_id}/hosts/");
        let answer = self.http.post(&route, &host_body(plan, marker)).await?;

        match answer.refusal() {
            Some(StatusCode::FORBIDDEN) => Err(change_forbidden(&answer, inventory)),
            // A name that is taken gets an ordinary 400, so look for the host instead of relying on the wording.
            Some(StatusCode::BAD_REQUEST) => {
                let same_name = Selection::Names(std::slice::from_ref(&plan.host_name));
                let existing = self.records(inventory, same_name).await?.pop();
                existing.map(Added::Taken).ok_or_else(|| answer.problem())
            }
            _ => {
                let created: HostRow = answer.json(StatusCode::CREATED)?;
                Ok(Added::New(created.id.to_string()))
            }
        }
    }

    pub(super) async fn change_host(&self, inventory: &InventoryRef, host_id: &str, fields: &Value) -> Result<()> {
        let route = format!("hosts/{host_id}/");
        let answer = self.http.send(Method::PATCH, &route, &[], Some(fields)).await?;

        if answer.refusal() == Some(StatusCode::FORBIDDEN) {
            return Err(change_forbidden(&answer, inventory));
        }
        answer.json::<HostRow>(StatusCode::OK).map(drop)
    }
}

#[async_trait]
impl Inventory for Awx {
    async fn inventories(&self) -> Result<Vec<InventorySummary>> {
        let rows = self.http.all(Kind::Inventory.route(), &[]).await?;
        Ok(rows.into_iter().map(inventory_summary).collect())
    }

    async fn diagnose(&self, inventory: &InventoryRef) -> Finding {
        let writable = self.writable_inventory(inventory).await;
        Finding::from_result(
            "inventory",
            writable.map(|_| format!("hosts can be added to {inventory} and removed")),
        )
    }

    /// Reads the whole inventory in one request. Pages of host rows take the controller a hundred times as long.
    async fn hosts(&self, inventory: &InventoryRef) -> Result<Vec<Host>> {
        let id = self.current_inventory(inventory).await?.id;
        let route = format!("inventories/{id}/script/");

        let script: Script = self.http.get(&route, &Script::QUERY).await?;
        Ok(script.into_hosts(&inventory.name))
    }

    async fn search(&self, spellings: &[String]) -> Result<Vec<Host>> {
        let mut query = Vec::new();
        for text in spellings {
            query.push(("or__name__icontains", text.as_str()));
            query.push(("or__variables__icontains", text.as_str()));
        }

        let rows: Vec<HostRow> = self.http.first("hosts/", &query, MOST_SEARCH_RESULTS).await?;
        stream::iter(rows)
            .map(|row| self.host_with_groups(row))
            .buffered(REQUESTS_AT_ONCE)
            .try_collect()
            .await
    }

    async fn last_job(&self, host_id: &str) -> Result<Option<JobId>> {
        let row = self.host_row(host_id).await?;
        Ok(row.and_then(|row| row.summary_fields.last_job.id).map(job_id))
    }

    async fn records(&self, inventory: &InventoryRef, selection: Selection<'_>) -> Result<Vec<HostRecord>> {
        let mut clock_lag = Duration::ZERO;
        let rows = match selection {
            Selection::Ids(ids) => self.host_rows_by_id(ids).await?,
            Selection::Names(names) => self.host_rows_by_name(inventory, names).await?,
            // A purge selects by prefix and then judges by age, so it needs the current inventory and the true time.
            Selection::Prefix(prefix) => {
                let (_, lag) = tokio::try_join!(self.current_inventory(inventory), self.hidden_clock_lag())?;
                clock_lag = lag;
                self.host_rows(inventory, ("name__startswith", prefix)).await?
            }
        };

        // The filter is applied again, so that a controller that ignored it cannot get other hosts removed.
        let records = rows.into_iter().map(|row| self.to_record(row, clock_lag));
        Ok(records.filter(|record| selection.includes(record)).collect())
    }

    async fn add(&self, plan: &Plan, marker: &Marker) -> Result<Added> {
        let inventory = plan.job_spec.require_inventory()?;
        self.in_inventory(inventory, |id| self.add_host(inventory, id, plan, marker))
            .await
    }

    async fn reclaim(&self, host: &HostRecord, plan: &Plan, marker: &Marker) -> Result<()> {
        let inventory = plan.job_spec.require_inventory()?;
        self.change_host(inventory, &host.id, &host_body(plan, marker)).await
    }

    async fn in_use(&self, inventory: &InventoryRef, hosts: &[HostRecord]) -> Result<Vec<Option<String>>> {
        let jobs = self.visible_active_jobs(inventory).await?;

        let mut reasons = Vec::new();
        for host in hosts {
            reasons.push(self.why_in_use(&jobs, host).await?);
        }
        Ok(reasons)
    }

    async fn remove(
        &self,
        inventory: &InventoryRef,
        hosts: &[HostRecord],
        if_locked: IfLocked,
    ) -> Result<Vec<Removal>> {
        Ok(self.remove_unused(inventory, hosts, if_locked).await)
    }
}
