//! Reads and checks a `[types.NAME.handover]` table.

use serde::Deserialize;

use super::type_table::TypeTable;
use super::{Config, Mistake};
use crate::domain::handover::Handover;
use crate::domain::host::{InventoryRef, LOCAL_PREFIX};
use crate::domain::job::Backend;
use crate::domain::name_pattern::{NamePattern, check_lasting_name};
use crate::domain::provision::Group;
use crate::domain::variables::Variables;
use crate::files::state::is_inventory_name;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HandoverTable {
    inventory: String,
    organization: Option<String>,
    groups: Vec<Group>,
    create_groups: bool,
    name: Option<NamePattern>,
    vars: Variables,
    pub trust_claims: bool,
}

pub(super) fn handover(name: &str, of_type: &TypeTable, config: &Config) -> Result<Option<Handover>, Mistake> {
    let Some(table) = &of_type.handover else {
        return Ok(None);
    };
    let mistake_in = |key: &str, message: String| Mistake::at(&["types", name, "handover", key], message);

    if of_type.state.is_some() {
        let message = "Salt does not say at which address a minion is, so it cannot be handed over; remove this table";
        return Err(Mistake::at(&["types", name, "handover"], message));
    }
    if let Some(key) = ["ansible_host", "ansible_ssh_host"]
        .iter()
        .find(|key| table.vars.contains_key(**key))
    {
        return Err(mistake_in(
            "vars",
            format!("{key} is set by hostgate for each machine; remove it"),
        ));
    }

    let organization = table.organization.clone().or(of_type.organization.clone());
    let inventory = config
        .lasting_inventory(&table.inventory, organization)
        .map_err(|why| mistake_in("inventory", why))?;
    let pattern = table.name.clone().unwrap_or_else(NamePattern::own_hostname);
    check_pattern(&pattern, config).map_err(|why| mistake_in("name", why))?;

    let is_on_controller = inventory.backend.is_controller();
    let awx = config.awx.as_ref().filter(|_| is_on_controller);
    Ok(Some(Handover {
        controller: awx.map(|awx| awx.url.to_string()),
        type_groups: table.groups.clone(),
        create_groups: table.create_groups || !is_on_controller,
        variables: table.vars.clone(),
        ..Handover::new(inventory, pattern)
    }))
}

impl Config {
    /// The inventory that a hand-over means by `name`. The error says how to write one.
    pub fn lasting_inventory(&self, name: &str, organization: Option<String>) -> Result<InventoryRef, String> {
        let name = name.trim();
        if name.is_empty() || name == InventoryRef::local().name {
            return Err(
                "name an inventory on the controller, or one that hostgate keeps, such as \"local:fleet\"".into(),
            );
        }

        if let Some(local_name) = name.strip_prefix(LOCAL_PREFIX) {
            if !is_inventory_name(local_name) {
                return Err("after local:, write 1 to 64 lower-case letters, digits, _ and -".into());
            }
            return Ok(InventoryRef {
                backend: Backend::Local,
                name: name.into(),
                organization: None,
            });
        }

        let Some(awx) = &self.awx else {
            return Err("this needs an [awx] table; run `hostgate login URL`, or hand over to \"local:NAME\"".into());
        };
        Ok(InventoryRef {
            backend: Backend::Awx,
            name: name.into(),
            organization: organization.or(awx.organization.clone()),
        })
    }
}

/// Tries the pattern with a harmless value for each placeholder.
fn check_pattern(pattern: &NamePattern, config: &Config) -> Result<(), String> {
    let sample = pattern.fill(|_| Ok(Some("1".into())));
    let checked = sample.and_then(|sample| check_lasting_name(&sample.to_string(), &config.cleanup.prefix));
    checked.map(drop).map_err(|problem| problem.message)
}

/// Launching and clean-up treat every host of a provisioning inventory as one that has not passed the gate.
pub(super) fn check_inventories_are_apart(config: &Config) -> Result<(), Mistake> {
    let provisioning = config.provisioning_inventories();

    for server_type in config.types.iter() {
        let Some(Handover { inventory, .. }) = &server_type.handover else {
            continue;
        };
        if provisioning.iter().any(|temporary| temporary.may_be(inventory)) {
            return Err(Mistake::at(
                &["types", &server_type.name, "handover", "inventory"],
                format!("{inventory} is for temporary hosts; name the inventory in which machines stay"),
            ));
        }
    }
    Ok(())
}
