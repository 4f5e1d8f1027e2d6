//! Finds the hosts that a launch would run on, and refuses one that would reach none, or reach temporary hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Launches;
use crate::backends::launcher::FoundInventory;
use crate::domain::host::Host;
use crate::domain::launch::{HostPattern, InventoryLink, Reach, Run};
use crate::domain::text::{joined, nearest, quoted};
use crate::domain::{Code, Problem, Result};
use crate::engine::services::{Freshness, LoadedConfig};
use crate::protocol::LaunchTarget;

const EXAMPLE_HOSTS: usize = 5;

#[derive(Default)]
pub(super) struct FoundTargets {
    pub targets: Vec<LaunchTarget>,
    /// For each target, all its hosts.
    pub host_names: Vec<Vec<String>>,
}

/// What the account can see of an inventory.
struct Contents {
    inventory: FoundInventory,
    hosts: Arc<Vec<Host>>,
}

pub(super) fn require_limits(reach: &Reach) -> Result<()> {
    let Some(run) = reach.runs.iter().find(|run| run.limit.is_none()) else {
        return Ok(());
    };
    let message = format!(
        "{} has no limit, so it would run on every host in {}; give --limit, or accept that with --all-hosts",
        run.subject,
        quoted(&run.inventory.name)
    );
    Err(Problem::refused(message).with_code(Code::LimitMissing))
}

fn refuse_temporary_hosts(run: &Run, what: &str) -> Problem {
    let message = format!(
        "{} would run on {what}, and only an approval starts a job there; approve or relaunch the machine's callback, \
         or choose other hosts",
        run.subject
    );
    Problem::refused(message).with_code(Code::ProvisioningInventory)
}

/// An inventory that the account cannot read is known only by its name, which then counts in any organization.
fn require_lasting_inventory(config: &LoadedConfig, run: &Run, contents: Option<&Contents>) -> Result<()> {
    let by_name = run.inventory.by_name();
    let inventory = contents.map_or(&by_name, |contents| &contents.inventory.reference);

    if config
        .provisioning_inventories()
        .iter()
        .any(|ours| ours.may_be(inventory))
    {
        let what = format!("the provisioning inventory {}", quoted(&inventory.name));
        return Err(refuse_temporary_hosts(run, &what));
    }
    Ok(())
}

/// The names of the run's hosts. None if its limit cannot be worked out.
fn select_hosts(config: &LoadedConfig, run: &Run, contents: &Contents) -> Result<Option<Vec<String>>> {
    let pattern = HostPattern::parse(run.limit.as_deref().unwrap_or_default()).ok();
    let selected = match &pattern {
        Some(pattern) => pattern.select(&contents.hosts),
        None => contents.hosts.iter().collect(),
    };

    // A smart or a constructed inventory can hold the hosts of a provisioning inventory.
    let is_temporary = |host: &&&Host| contents.inventory.is_derived && host.name.starts_with(&config.cleanup.prefix);
    if let Some(host) = selected.iter().find(is_temporary) {
        return Err(refuse_temporary_hosts(
            run,
            &format!("the temporary host {}", quoted(&host.name)),
        ));
    }
    Ok(pattern.map(|_| selected.into_iter().map(|host| host.name.clone()).collect()))
}

fn matches_nothing(limit: &str, searched: &[&Contents]) -> Problem {
    let hosts = || searched.iter().flat_map(|contents| contents.hosts.iter());
    let hint = if hosts().any(|host| host.name == limit) {
        "that host is disabled".into()
    } else {
        let names = hosts().flat_map(|host| host.groups.iter().chain([&host.name]));
        match nearest(limit, names.map(String::as_str).filter(|name| *name != limit)) {
            Some(name) => format!("did you mean {}?", quoted(name)),
            None => "`hostgate hosts INVENTORY` lists the hosts and their groups".into(),
        }
    };

    let names = searched.iter().map(|contents| quoted(&contents.inventory.link.name));
    let message = format!(
        "the limit {} matches no host in {}; {hint}",
        quoted(limit),
        joined(names, " or ")
    );
    Problem::refused(message).with_code(Code::LimitMatchesNothing)
}

impl Launches {
    pub(super) async fn find_inventory(
        &self,
        config: &LoadedConfig,
        wanted: &str,
        freshness: Freshness,
    ) -> Result<FoundInventory> {
        let fetch = config.backends.launcher()?.find_inventory(wanted);
        self.inventories.get(config, wanted.into(), freshness, fetch).await
    }

    /// None if the account may not read the inventory. The Execute role on a template does not include that.
    async fn read_contents(
        &self,
        config: &LoadedConfig,
        link: &InventoryLink,
        freshness: Freshness,
    ) -> Result<Option<Contents>> {
        let inventory = match self.find_inventory(config, &link.id, freshness).await {
            Err(problem) if problem.code == Code::BackendPermissionMissing => return Ok(None),
            found => found?,
        };

        let backend = config.backends.inventory(inventory.reference.backend)?;
        let fetch = async { backend.hosts(&inventory.reference).await.map(Arc::new) };
        let hosts = self.hosts.get(config, link.id.clone(), freshness, fetch).await?;
        Ok(Some(Contents { inventory, hosts }))
    }

    pub(super) async fn find_targets(
        &self,
        config: &LoadedConfig,
        reach: &Reach,
        freshness: Freshness,
    ) -> Result<FoundTargets> {
        let mut inventories = BTreeMap::new();
        for link in reach.runs.iter().map(|run| &run.inventory) {
            if !inventories.contains_key(&link.id) {
                inventories.insert(&link.id, self.read_contents(config, link, freshness).await?);
            }
        }

        let mut found = FoundTargets::default();
        let mut counted = BTreeSet::new();
        // Only the launch's own limit must match. A node's may name hosts that an earlier node makes.
        let mut searched_in_vain = Vec::new();
        let mut has_match = false;

        for run in reach
            .runs
            .iter()
            .filter(|run| counted.insert((&run.inventory.id, &run.limit)))
        {
            let contents = inventories.get(&run.inventory.id).and_then(Option::as_ref);
            require_lasting_inventory(config, run, contents)?;
            let names = match contents {
                Some(contents) => select_hosts(config, run, contents)?,
                None if reach.sent.limit.is_some() => return Err(unreadable(&run.inventory)),
                None => None,
            };

            if run.limit.is_some() && run.limit.as_deref() == reach.settings.limit.as_deref().map(str::trim) {
                match contents.filter(|_| names.as_ref().is_some_and(Vec::is_empty)) {
                    Some(contents) => searched_in_vain.push(contents),
                    None => has_match = true,
                }
            }
            found.targets.push(LaunchTarget {
                inventory: run.inventory.name.clone(),
                limit: run.limit.clone(),
                hosts: names.as_ref().map(Vec::len),
                examples: names.iter().flatten().take(EXAMPLE_HOSTS).cloned().collect(),
            });
            found.host_names.push(names.unwrap_or_default());
        }

        match &reach.settings.limit {
            Some(limit) if !has_match && !searched_in_vain.is_empty() => Err(matches_nothing(limit, &searched_in_vain)),
            _ => Ok(found),
        }
    }
}

fn unreadable(inventory: &InventoryLink) -> Problem {
    let name = quoted(&inventory.name);
    let message =
        format!("the limit cannot be checked against {name}; give the account the Read role on that inventory");
    Problem::refused(message).with_code(Code::BackendPermissionMissing)
}
