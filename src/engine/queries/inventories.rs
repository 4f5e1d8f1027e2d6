//! Lists and searches the inventories and hosts of every backend.

use std::collections::BTreeMap;

use futures_util::future::{join_all, try_join_all};

use super::Queries;
use crate::domain::host::{Host, InventoryRef, InventorySummary};
use crate::domain::job::{Backend, JobId};
use crate::domain::mac::Mac;
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::engine::services::{Freshness, LoadedConfig};
use crate::protocol::{FoundMachine, InventoryRow, ListHosts, Listing, Search};

const SHORTEST_SEARCH: usize = 2;
const MAX_FOUND_CALLBACKS: usize = 100;

impl Queries {
    pub async fn list_inventories(&self, fresh: bool) -> Listing<InventoryRow> {
        let config = self.config.get();
        let backends = config.backends.with_hosts();
        let lists = join_all(
            backends
                .into_iter()
                .map(|backend| self.inventories_of(&config, backend, fresh)),
        )
        .await;

        let provisioning = config.provisioning_inventories();
        let row = |summary: InventorySummary| InventoryRow {
            provisioning: provisioning.iter().any(|ours| ours.may_be(&summary.inventory)),
            summary,
        };
        lists
            .into_iter()
            .map(|list| Ok(list?.into_iter().map(row).collect()))
            .collect()
    }

    async fn inventories_of(
        &self,
        config: &LoadedConfig,
        backend: Backend,
        fresh: bool,
    ) -> Result<Vec<InventorySummary>> {
        let fetch = config.backends.inventory(backend)?.inventories();
        self.inventories
            .get(config, backend, self.freshness(fresh), fetch)
            .await
    }

    fn freshness(&self, force: bool) -> Freshness {
        Freshness {
            revision: self.revisions.hosts(),
            force,
        }
    }

    pub async fn list_hosts(
        &self,
        ListHosts {
            inventory: wanted,
            fresh,
        }: ListHosts,
    ) -> Result<Vec<Host>> {
        let config = self.config.get();
        let Some(inventory) = self.find_inventory(&config, &wanted).await? else {
            let why = format!("there is no inventory {}; see `hostgate inventories`", quoted(&wanted));
            return Err(Problem::not_found(why));
        };

        let fetch = config.backends.inventory(inventory.backend)?.hosts(&inventory);
        self.hosts
            .get(&config, inventory.clone(), self.freshness(fresh), fetch)
            .await
    }

    /// `wanted` is `local`, an id such as `awx:3` or `local:fleet`, or the name of an inventory on the controller.
    async fn find_inventory(&self, config: &LoadedConfig, wanted: &str) -> Result<Option<InventoryRef>> {
        if wanted == InventoryRef::local().name {
            return Ok(Some(InventoryRef::local()));
        }
        // A hand-over says which organization's it is. A local one is empty, and not missing, before its first host.
        let mut handovers = config
            .types
            .iter()
            .filter_map(|server_type| server_type.handover.as_ref());
        if let Some(handover) = handovers.find(|handover| handover.inventory.name == wanted) {
            return Ok(Some(handover.inventory.clone()));
        }
        if let Some((backend, rest)) = split_id(wanted)
            && (backend == Backend::Local || backend.is_controller() && rest.parse::<u64>().is_ok())
        {
            // Another process may have made a local inventory since the list was read, and reading it again is cheap.
            let all = self.inventories_of(config, backend, backend == Backend::Local).await?;
            return Ok(all
                .into_iter()
                .find(|summary| summary.id == wanted)
                .map(|summary| summary.inventory));
        }

        let Some(controller) = config.backends.controller() else {
            return Ok(None);
        };
        // If the config names this inventory, that also says which organization's it is.
        let configured = config
            .provisioning_inventories()
            .into_iter()
            .find(|known| known.name == wanted);
        let by_name = InventoryRef {
            backend: controller.backend,
            name: wanted.into(),
            organization: None,
        };
        Ok(Some(configured.unwrap_or(by_name)))
    }

    pub async fn find_hosts(&self, text: &str, named_in: Option<&str>) -> Result<Listing<Host>> {
        let text = text.trim();
        if text.chars().count() < SHORTEST_SEARCH && named_in.is_none() {
            return Err(Problem::invalid(
                "give at least two characters of a name, address or MAC",
            ));
        }

        let config = self.config.get();
        let spellings = spellings_of(text);
        let search = async |backend| config.backends.inventory(backend)?.search(&spellings).await;
        let mut found = Listing::from_iter(join_all(config.backends.with_hosts().into_iter().map(search)).await);

        if let Some(inventory) = named_in {
            found
                .rows
                .retain(|host| host.inventory == inventory && host.name == text);
        }
        Ok(found)
    }

    /// The hosts come first, and then the newest callbacks.
    pub async fn find_machines(&self, text: &str) -> Result<Listing<FoundMachine>> {
        let search_in = |field| {
            self.search_callbacks(Search {
                filter: format!("{field}:\"{}\"", text.trim().replace('"', "")),
                sort: Some("ID".into()),
                reversed: true,
                limit: MAX_FOUND_CALLBACKS,
                ..Search::default()
            })
        };
        let searches = try_join_all(["host", "ip", "mac"].map(search_in));
        let (hosts, found) = tokio::try_join!(self.find_hosts(text, None), searches)?;
        let callbacks = BTreeMap::from_iter(found.into_iter().flat_map(|found| found.rows).map(|row| (row.id, row)));

        let mut rows = Vec::from_iter(hosts.rows.into_iter().map(|host| FoundMachine::Host(host.into())));
        rows.extend(
            callbacks
                .into_values()
                .rev()
                .take(MAX_FOUND_CALLBACKS)
                .map(|row| FoundMachine::Callback(row.into())),
        );
        Ok(Listing {
            rows,
            problems: hosts.problems,
        })
    }

    pub async fn last_job_on(&self, host_id: &str) -> Result<Option<JobId>> {
        let Some((backend, id)) = split_id(host_id) else {
            return Err(Problem::invalid(format!("{} is not a host's id", quoted(host_id))));
        };
        self.config.get().backends.inventory(backend)?.last_job(id).await
    }
}

/// Splits an id such as `awx:3` into its backend and the backend's own id.
fn split_id(id: &str) -> Option<(Backend, &str)> {
    let (backend, rest) = id.split_once(':')?;
    Some((backend.parse().ok()?, rest))
}

/// A MAC is looked for in each of its usual spellings.
fn spellings_of(text: &str) -> Vec<String> {
    match Mac::from_search(text) {
        Some(mac) => {
            vec![mac.hex(), mac.to_string(), mac.to_string().replace(':', "-")]
        }
        None => vec![text.to_owned()],
    }
}
