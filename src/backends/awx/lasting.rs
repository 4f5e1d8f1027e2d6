//! Implements [`LastingInventory`] for the controller.
//!
//! Each step first reads what is there, so a hand-over that was cut short at any request can simply be run again.

use async_trait::async_trait;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Awx;
use super::groups::{self, FoundInventory, group_named, no_such_groups, shows_as_member};
use super::hosts::change_forbidden;
use super::inventory_script::Script;
use super::variables_text;
use super::wire::{HostRow, Object};
use crate::backends::LastingInventory;
use crate::backends::lasting::{self, Namesake, variable_changes};
use crate::domain::health::{Finding, Level};
use crate::domain::host::InventoryRef;
use crate::domain::lasting_host::{HandedOver, LastingHost, NamedHost, TakenNames};
use crate::domain::provision::Group;
use crate::domain::text::{joined, quoted};
use crate::domain::variables::Variables;
use crate::domain::{Problem, Result};

/// Where the controller syncs an inventory from.
#[derive(Deserialize)]
struct Source {
    name: String,
    #[serde(default)]
    overwrite: bool,
    #[serde(default)]
    overwrite_vars: bool,
}

impl Source {
    fn warning(&self, inventory: &InventoryRef) -> Option<Finding> {
        let effect = match (self.overwrite, self.overwrite_vars) {
            (true, true) => "replace its variables, change its groups or delete it",
            (true, false) => "change its groups or delete it",
            (false, true) => "replace its variables",
            (false, false) => return None,
        };

        let message = format!(
            "the source {} overwrites {inventory}: once it lists a host that was handed over, a sync can {effect}",
            quoted(&self.name)
        );
        Some(Finding::new(Level::Warning, "inventory source", message))
    }
}

fn host_id(row: &HostRow) -> String {
    format!("awx:{}", row.id)
}

fn not_read_back(host: &LastingHost, what: &str) -> Problem {
    Problem::unavailable(format!(
        "{} was written to {}, but {what} when it was read back; check what else changes that inventory",
        host.name, host.inventory
    ))
}

impl Awx {
    async fn lasting_place<'a>(&self, inventory: &'a InventoryRef) -> Result<FoundInventory<'a>> {
        let id = self.writable_inventory(inventory).await?;
        Ok(FoundInventory { inventory, id })
    }

    /// The callback's own host, or the one to adopt. It is an error if any other host has the name.
    async fn our_host(&self, place: FoundInventory<'_>, host: &LastingHost) -> Result<Option<HostRow>> {
        let route = format!("inventories/{}/hosts/", place.id);
        let mut rows: Vec<HostRow> = self.http.all(&route, &[("name__iexact", &host.name)]).await?;

        // The filter is applied again, so that a controller that ignored it cannot get another host changed.
        rows.retain(|row| row.name.eq_ignore_ascii_case(&host.name));
        for row in &rows {
            let found = Namesake {
                id: &host_id(row),
                name: &row.name,
                description: &row.description,
            };
            lasting::require_ours(host, &found)?;
        }
        Ok(rows.into_iter().next())
    }

    /// The groups that the host is to join. `existing` has the groups that are named like them, or like the host.
    async fn groups_for(
        &self,
        place: FoundInventory<'_>,
        host: &LastingHost,
        mut existing: Vec<Object>,
    ) -> Result<Vec<Object>> {
        if let Some(group) = group_named(&existing, &host.name) {
            return Err(lasting::name_is_a_groups(place.inventory, &group.name));
        }
        let missing = groups::missing(&existing, &host.groups);
        if !missing.is_empty() && !host.create_groups {
            return Err(no_such_groups(place.inventory, &missing));
        }

        let mut groups = Vec::new();
        for name in &host.groups {
            if group_named(&existing, name).is_none() {
                existing.push(self.make_group(place, name).await?);
            }
            groups.extend(group_named(&existing, name).cloned());
        }
        Ok(groups)
    }

    async fn make_host(&self, place: FoundInventory<'_>, host: &LastingHost) -> Result<HostRow> {
        // The variables go as a string of JSON, because YAML would read some as numbers.
        let variables = Value::from(variable_changes(host, &Variables::new())).to_string();
        let body = json!({"name": host.name, "description": lasting::description(host), "variables": variables});

        let route = format!("inventories/{}/hosts/", place.id);
        let answer = self.http.post(&route, &body).await?;
        match answer.refusal() {
            Some(StatusCode::FORBIDDEN) => Err(change_forbidden(&answer, place.inventory)),
            // The name may just have been taken, perhaps by an earlier request of ours that arrived late.
            Some(StatusCode::BAD_REQUEST) => self.our_host(place, host).await?.ok_or_else(|| answer.problem()),
            _ => answer.json(StatusCode::CREATED),
        }
    }

    /// The host's variables as the controller reads them. Its YAML is of an older version than ours, so it is asked.
    async fn variables_of(&self, row: &HostRow) -> Result<Variables> {
        if row.variables.trim().is_empty() {
            return Ok(Variables::new());
        }
        match serde_json::from_str(&row.variables) {
            Ok(variables) => Ok(variables),
            Err(_) => self.http.get(&format!("hosts/{}/variable_data/", row.id), &[]).await,
        }
    }

    /// Sets the address and the planned variables. Returns a remark if the others had to be written anew.
    async fn update_variables(&self, host: &LastingHost, row: &HostRow) -> Result<Option<String>> {
        let current = self.variables_of(row).await?;
        let changes = variable_changes(host, &current);
        if changes.is_empty() {
            return Ok(None);
        }

        let (text, remark) = match variables_text::edited(&row.variables, &changes) {
            Some(text) => (text, None),
            None => variables_text::rewritten(&row.variables, current, changes)?,
        };
        self.change_host(&host.inventory, &row.id.to_string(), &json!({"variables": text}))
            .await?;
        Ok(remark)
    }

    async fn read_back(&self, place: FoundInventory<'_>, host: &LastingHost, groups: &[Object]) -> Result<HostRow> {
        let Some(row) = self.our_host(place, host).await? else {
            return Err(not_read_back(host, "it was not there"));
        };

        let (variables, is_in_groups) = tokio::try_join!(self.variables_of(&row), self.is_in_all(&row, groups))?;
        if !variable_changes(host, &variables).is_empty() {
            return Err(not_read_back(host, "its variables had other values"));
        }
        if !is_in_groups {
            return Err(not_read_back(host, "it was not in all of its groups"));
        }
        Ok(row)
    }

    async fn check_groups(&self, place: FoundInventory<'_>, wanted: &[Group], create_groups: bool) -> Result<String> {
        let names: Vec<&str> = wanted.iter().map(|name| &**name).collect();
        let missing = groups::missing(&self.groups_named(place, &names).await?, wanted);

        if missing.is_empty() {
            return Ok(format!("{} has {}", place.inventory, joined(wanted, ", ")));
        }
        if !create_groups {
            return Err(no_such_groups(place.inventory, &missing));
        }
        Ok(format!("the first hand-over will make {}", joined(missing, ", ")))
    }

    async fn diagnose_sources(&self, place: FoundInventory<'_>) -> Vec<Finding> {
        let route = format!("inventories/{}/inventory_sources/", place.id);

        match self.http.all::<Source>(&route, &[]).await {
            Ok(sources) => Vec::from_iter(sources.iter().filter_map(|source| source.warning(place.inventory))),
            Err(problem) => vec![Finding::new(Level::Warning, "inventory source", problem.message)],
        }
    }
}

#[async_trait]
impl LastingInventory for Awx {
    async fn diagnose_handover(&self, inventory: &InventoryRef, groups: &[Group], create_groups: bool) -> Vec<Finding> {
        let place = match self.lasting_place(inventory).await {
            Ok(place) => place,
            Err(problem) => return vec![Finding::from_result("hand-over", Err(problem))],
        };

        let takes_hosts = format!("hosts can be added to {inventory}");
        let mut findings = vec![Finding::new(Level::Ok, "hand-over", takes_hosts)];
        if !groups.is_empty() {
            let checked = self.check_groups(place, groups, create_groups).await;
            findings.push(Finding::from_result("groups", checked));
        }
        findings.extend(self.diagnose_sources(place).await);
        findings
    }

    /// Reads the whole inventory in one request. Pages of host rows take the controller a hundred times as long.
    async fn taken_names(&self, inventory: &InventoryRef) -> Result<TakenNames> {
        let route = format!("inventories/{}/script/", self.writable_inventory(inventory).await?);
        let script: Script = self.http.get(&route, &Script::QUERY).await?;

        let groups = script.group_names();
        let hosts = script.into_hosts(&inventory.name).into_iter().map(|host| NamedHost {
            id: host.id,
            name: host.name,
        });
        Ok(TakenNames {
            hosts: hosts.collect(),
            groups,
        })
    }

    async fn hand_over(&self, host: &LastingHost) -> Result<HandedOver> {
        lasting::require_distinct_names(host)?;
        let place = self.lasting_place(&host.inventory).await?;

        let mut names: Vec<&str> = host.groups.iter().map(|group| &**group).collect();
        names.push(&host.name);
        let (found, named_groups) = tokio::try_join!(self.our_host(place, host), self.groups_named(place, &names))?;
        let groups = self.groups_for(place, host, named_groups).await?;

        let row = match found {
            Some(row) => row,
            None => self.make_host(place, host).await?,
        };
        let mut remarks = Vec::from_iter(self.update_variables(host, &row).await?);
        for group in groups.iter().filter(|group| !shows_as_member(&row, group)) {
            self.join_group(place.inventory, &row, group).await?;
        }

        let row = self.read_back(place, host, &groups).await?;
        let host_id = host_id(&row);
        if host.adopt.as_ref().is_some_and(|adopted| *adopted != host_id) {
            remarks.push("the host to adopt no longer has that name, so a new one was made".into());
        }
        if !row.enabled {
            remarks.push(format!("{} is disabled on the controller, and was left so", row.name));
        }
        Ok(HandedOver { host_id, remarks })
    }
}
