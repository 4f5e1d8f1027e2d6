//! The last step of a plan, which puts the machine in its lasting inventory under its real name.

use serde::{Deserialize, Serialize};

use super::host::InventoryRef;
use super::name_pattern::{NamePattern, Placeholder, unusable};
use super::provision::Group;
use super::variables::{self, Variables};
use super::{Result, is_default};

/// A `[types.NAME.handover]` table, and then the same for one machine, with its name filled in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub inventory: InventoryRef,
    /// The controller that the inventory belongs to.
    pub controller: Option<String>,
    /// From the approval on, only an `{artifact.KEY}` can be left to fill in.
    pub name: NamePattern,
    /// The type's groups. `groups()` has those of this machine.
    pub type_groups: Vec<Group>,
    pub create_groups: bool,
    pub variables: Variables,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group_changes: GroupChanges,
    /// Whether a host that has the name at the approval is taken over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_adopt: bool,
    /// The id of the existing host that an operator chose to adopt, or that an earlier run of this callback made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_id: Option<String>,
    /// Whether a job chose the name. Such a name never adopts a host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_named_by_job: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: HandoverProgress,
}

/// What has become of the lasting host under its present name, over all runs of the callback.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HandoverProgress {
    #[default]
    NotTried,
    /// A request to make it may have been sent, so a host of this name may be the callback's own.
    Tried,
    /// It has been read back.
    Made,
}

/// How one machine's groups differ from its type's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupChanges {
    pub add: Vec<Group>,
    pub remove: Vec<Group>,
}

impl GroupChanges {
    /// Lays `later` over these changes.
    pub fn extend(&mut self, later: &Self) {
        let is_untouched = |group: &Group| later.all().all(|changed| changed != group);
        self.add.retain(is_untouched);
        self.remove.retain(is_untouched);

        self.add.extend(later.add.iter().cloned());
        self.remove.extend(later.remove.iter().cloned());
    }

    pub fn all(&self) -> impl Iterator<Item = &Group> {
        self.add.iter().chain(&self.remove)
    }
}

impl Handover {
    /// With no groups and no variables.
    pub fn new(inventory: InventoryRef, name: NamePattern) -> Self {
        Self {
            inventory,
            controller: None,
            name,
            type_groups: Vec::new(),
            create_groups: false,
            variables: Variables::new(),
            group_changes: GroupChanges::default(),
            may_adopt: false,
            host_id: None,
            is_named_by_job: false,
            progress: HandoverProgress::NotTried,
        }
    }

    /// Whether it takes over a host that its callback did not make.
    pub fn adopts(&self) -> bool {
        self.host_id.is_some() && self.progress != HandoverProgress::Made
    }

    pub fn groups(&self) -> Vec<Group> {
        let mut groups = Vec::new();
        for group in self.type_groups.iter().chain(&self.group_changes.add) {
            if !groups.contains(group) && !self.group_changes.remove.contains(group) {
                groups.push(group.clone());
            }
        }
        groups
    }

    /// The name with the jobs' artifacts filled in. It has yet to be checked.
    pub fn name_with(&self, artifacts: &Variables) -> Result<String> {
        let filled = self.name.fill(|placeholder| {
            let Placeholder::Artifact(key) = placeholder else {
                return Ok(None);
            };
            match artifacts
                .get(key)
                .filter(|value| value.is_string() || value.is_number())
            {
                Some(value) => Ok(Some(variables::shown(value))),
                None => Err(unusable(format!(
                    "the name needs the artifact {key}, and no job set that to a text or a number with `set_stats`"
                ))),
            }
        })?;
        filled
            .finished()
            .ok_or_else(|| unusable(format!("the name {filled} has not been filled in")))
    }

    /// Such as `web07 in Production`.
    pub fn place(&self) -> String {
        format!("{} in {}", self.name, self.inventory)
    }
}
