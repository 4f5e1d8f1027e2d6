//! The host that a provisioned machine becomes in its lasting inventory.

use super::attempt::Marker;
use super::connection::Address;
use super::host::InventoryRef;
use super::provision::{Group, HostName};
use super::variables::Variables;

/// Everything that a backend needs to make the host, or to take an existing one over.
#[derive(Debug, Clone, PartialEq)]
pub struct LastingHost {
    /// An inventory of the controller, or a local one. The name of a local one is `local:NAME`, with the prefix.
    pub inventory: InventoryRef,
    pub name: HostName,
    /// It becomes `ansible_host`.
    pub address: Address,
    pub groups: Vec<Group>,
    /// Whether a missing group is made. A local inventory always makes it.
    pub create_groups: bool,
    /// From the config, and stored as they are written there.
    pub variables: Variables,
    /// The same for every hand-over of one callback. A host that is made has it in its description, and a host of this
    /// name that has it is the callback's own.
    pub marker: Marker,
    /// The id of the one existing host that may be taken over. Its description and its other variables stay.
    pub adopt: Option<String>,
}

/// A hand-over that has been read back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HandedOver {
    /// The id that lists of hosts give it.
    pub host_id: String,
    /// What an operator should know, such as that the comments in an adopted host's variables were lost.
    pub remarks: Vec<String>,
}

/// The names that an inventory has given out, spelled as it spells them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TakenNames {
    pub hosts: Vec<NamedHost>,
    pub groups: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamedHost {
    /// The id that lists of hosts give it.
    pub id: String,
    pub name: String,
}
