//! What a backend must offer for provisioned machines to be handed over to it.

use async_trait::async_trait;

use crate::domain::health::Finding;
use crate::domain::host::InventoryRef;
use crate::domain::lasting_host::{HandedOver, LastingHost, TakenNames};
use crate::domain::provision::Group;
use crate::domain::text::quoted;
use crate::domain::variables::Variables;
use crate::domain::{Code, Problem, Result};

const ADDRESS: &str = "ansible_host";
/// An older name for the address. Where a host has both, Ansible connects to this one.
const OLD_ADDRESS: &str = "ansible_ssh_host";

/// Holds the hosts that stay after provisioning.
#[async_trait]
pub trait LastingInventory: Send + Sync {
    /// Whether hosts can be added to this inventory and to these groups.
    async fn diagnose_handover(&self, inventory: &InventoryRef, groups: &[Group], create_groups: bool) -> Vec<Finding>;

    /// Every host and group, disabled hosts and empty groups too. It fails for an inventory that cannot take hosts.
    async fn taken_names(&self, inventory: &InventoryRef) -> Result<TakenNames>;

    /// Makes or adopts the host, adds it to its groups, and reads all of that back. It is safe to repeat.
    ///
    /// If the name, in any letter case, belongs to a host that is neither the callback's own nor the one to adopt,
    /// nothing is changed and the error has the code `HostExists`. A missing group is found before anything is changed.
    /// A fault that may pass is `Problem::unavailable`, and the engine tries again.
    async fn hand_over(&self, host: &LastingHost) -> Result<HandedOver>;
}

/// A host that already has the wanted name, in some letter case.
pub(super) struct Namesake<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub description: &'a str,
}

/// The description of a host that a hand-over makes.
pub(super) fn description(host: &LastingHost) -> String {
    format!("Provisioned by hostgate ({})", host.marker)
}

/// Refuses a host that is neither the callback's own nor the one to adopt.
pub(super) fn require_ours(host: &LastingHost, found: &Namesake) -> Result<()> {
    if found.description.contains(host.marker.as_str()) || host.adopt.as_deref() == Some(found.id) {
        return Ok(());
    }

    let message = format!(
        "{} already has a host named {} ({}), which was left as it is; choose another name, or adopt that host",
        host.inventory,
        quoted(found.name),
        found.id
    );
    Err(Problem::refused(message).with_code(Code::HostExists))
}

pub(super) fn name_is_a_groups(inventory: &InventoryRef, name: &str) -> Problem {
    let message = format!(
        "{} would name both a host and a group in {inventory}; choose another name for one of them",
        quoted(name)
    );
    Problem::refused(message).with_code(Code::NameUnusable)
}

/// Refuses a host that is to join a group of its own name.
pub(super) fn require_distinct_names(host: &LastingHost) -> Result<()> {
    if host.groups.iter().any(|group| group.eq_ignore_ascii_case(&host.name)) {
        return Err(name_is_a_groups(&host.inventory, &host.name));
    }
    Ok(())
}

/// The variables that must be set on a host that has `current`, and that do not have their values yet.
pub(super) fn variable_changes(host: &LastingHost, current: &Variables) -> Variables {
    let mut changes = host.variables.clone();
    changes.insert(ADDRESS.into(), host.address.to_string().into());
    if current.contains_key(OLD_ADDRESS) {
        changes.insert(OLD_ADDRESS.into(), host.address.to_string().into());
    }

    changes.retain(|name, value| current.get(name) != Some(value));
    changes
}
