//! Inventories and their hosts, and the rules for removing a temporary host.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, Marker};
use super::callback::CallbackId;
use super::job::Backend;
use super::plan::Named;
use super::time::{brief, elapsed};
use super::variables::{self, Variables};

const LOCAL_INVENTORY: &str = "local";
/// What the name of a lasting inventory that hostgate keeps itself starts with.
pub const LOCAL_PREFIX: &str = "local:";

/// An inventory, as the config names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InventoryRef {
    pub backend: Backend,
    pub name: String,
    pub organization: Option<String>,
}

impl InventoryRef {
    pub fn local() -> Self {
        Self {
            backend: Backend::Local,
            name: LOCAL_INVENTORY.into(),
            organization: None,
        }
    }

    pub fn named(&self) -> Named {
        Named {
            name: self.name.clone(),
            organization: self.organization.clone(),
        }
    }

    /// Whether both may name the same inventory. One with no organization matches any.
    pub fn may_be(&self, other: &Self) -> bool {
        let organizations = self.organization.as_ref().zip(other.organization.as_ref());
        self.backend == other.backend && self.name == other.name && organizations.is_none_or(|(a, b)| a == b)
    }
}

impl fmt::Display for InventoryRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InventorySummary {
    /// Such as `awx:2`, or `local`.
    pub id: String,
    #[serde(flatten)]
    pub inventory: InventoryRef,
    pub hosts: u64,
}

/// A host, as lists show it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub id: String,
    pub name: String,
    pub inventory: String,
    pub enabled: bool,
    pub address: Option<String>,
    pub groups: Vec<String>,
    pub variables: Variables,
}

impl Host {
    /// Secret-looking variables are hidden here, before they can reach any screen.
    pub fn new(id: String, name: String, inventory: &str, enabled: bool, variables: Variables) -> Self {
        let address = variables
            .get("ansible_host")
            .or(variables.get("ansible_ssh_host"))
            .map(variables::shown);

        Self {
            id,
            name,
            inventory: inventory.into(),
            enabled,
            address,
            groups: Vec::new(),
            variables: variables::redacted(variables),
        }
    }
}

/// A host as clean-up needs to know it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostRecord {
    pub id: String,
    pub name: String,
    pub description: String,
    pub enabled: bool,
    pub in_groups: bool,
    /// The latest of its creation, its last change and its last job.
    pub last_active: Timestamp,
}

impl HostRecord {
    /// Whether its description holds this attempt's marker.
    pub fn has_marker(&self, marker: &Marker) -> bool {
        self.description.contains(marker.as_str())
    }

    /// Whether it differs from `earlier`, the record on which the decision to remove it was based.
    pub fn has_changed_since(&self, earlier: &Self) -> bool {
        // Both times were converted from the controller's clock, by estimates that may differ a little.
        const TOLERANCE: Duration = Duration::from_secs(10);

        self.name != earlier.name
            || self.description != earlier.description
            || elapsed(earlier.last_active, self.last_active) > TOLERANCE
    }
}

/// A temporary host that is still to be removed. It is saved apart from its attempt, and survives a restart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingRemoval {
    pub marker: Marker,
    pub callback: CallbackId,
    pub inventory: InventoryRef,
    pub controller: Option<String>,
    pub host_name: String,
    pub host_id: Option<String>,
    pub since: Timestamp,
    pub tries: u32,
    pub next_try: Timestamp,
    /// Whether the notice that it is stuck has been sent.
    pub reported_stuck: bool,
    /// The error that the last try ended in. Waiting for a job is not one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl PendingRemoval {
    /// None for a step with no temporary host.
    pub fn of(attempt: &Attempt, now: Timestamp) -> Option<Self> {
        if attempt.plan.due_handover().is_some() {
            return None;
        }

        Some(Self {
            marker: attempt.marker.clone(),
            callback: attempt.callback,
            inventory: attempt.plan.job_spec.inventory.clone()?,
            controller: attempt.plan.job_spec.controller.clone(),
            host_name: attempt.plan.host_name.clone(),
            host_id: attempt.host_id.clone(),
            since: now,
            tries: 0,
            next_try: now,
            reported_stuck: false,
            failure: None,
        })
    }

    /// Whether `host` is the one to remove. A playbook may rewrite the description, so the id counts as well as the
    /// marker.
    pub fn is_for(&self, host: &HostRecord) -> bool {
        host.name == self.host_name && (host.has_marker(&self.marker) || self.host_id.as_ref() == Some(&host.id))
    }
}

/// The description that marks a host as one attempt's own.
pub fn description(marker: &Marker) -> String {
    format!("Temporary host ({marker})")
}

/// Why a host is stale (`Ok`) or kept (`Err`). `wanted_by` names the open attempt that needs it, if any.
pub fn staleness(
    host: &HostRecord,
    prefix: &str,
    wanted_by: Option<&str>,
    stale_after: Duration,
    now: Timestamp,
) -> Result<String, String> {
    let idle = elapsed(host.last_active, now);

    if prefix.is_empty() || !host.name.starts_with(prefix) {
        Err(format!("not temporary: its name does not start with {prefix}"))
    } else if let Some(who) = wanted_by {
        Err(format!("wanted by {who}"))
    } else if idle < stale_after {
        Err(format!("not stale until it has been idle for {}", brief(stale_after)))
    } else {
        Ok(format!("idle for {}", brief(idle)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn stale_means_temporary_unwanted_and_idle(
            name in "(prov_|PROV_|web|x_prov_)[a-f0-9]{0,4}", wanted: bool, idle in -100..200i64, after in 0..150u64,
        ) {
            let now = Timestamp::from_second(1000).unwrap();
            let last_active = Timestamp::from_second(1000 - idle).unwrap();
            let host = HostRecord {
                id: String::new(),
                name: name.clone(),
                description: String::new(),
                enabled: true,
                in_groups: false,
                last_active,
            };
            let verdict = staleness(&host, "prov_", wanted.then_some("callback 1"), Duration::from_secs(after), now);
            prop_assert_eq!(verdict.is_ok(), name.starts_with('p') && !wanted && idle.max(0) >= after as i64);
        }
    }
}
