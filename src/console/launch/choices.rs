//! The templates and the inventories that a launch form offers.

use super::{ChosenHosts, is_on_controller};
use crate::console::commands::Hint;
use crate::console::form::Labelled;
use crate::domain::launch::{InventoryLink, Prompt, Template};
use crate::protocol::{InventoryRow, TemplateRow};

fn link_of(row: &InventoryRow) -> InventoryLink {
    InventoryLink {
        id: row.summary.id.clone(),
        name: row.summary.inventory.name.clone(),
    }
}

/// The controller's inventories that hold lasting hosts.
pub fn inventories(rows: &[InventoryRow]) -> Labelled<InventoryLink> {
    let usable = rows
        .iter()
        .filter(|row| is_on_controller(&row.summary.id) && !row.provisioning);
    Labelled::new(usable.map(link_of).collect(), |link| (&link.name, &link.id))
}

/// The inventory of the marked hosts, if a launch may use it.
pub fn inventory_of(hosts: &ChosenHosts, rows: &[InventoryRow]) -> Result<InventoryLink, Hint> {
    let name = &hosts.inventory_name;
    let is_theirs = |row: &&InventoryRow| match &hosts.inventory_id {
        Some(id) => row.summary.id == *id,
        None => is_on_controller(&row.summary.id) && row.summary.inventory.name == *name,
    };

    match rows.iter().filter(is_theirs).collect::<Vec<_>>()[..] {
        [row] if row.provisioning => Err(format!(
            "{name} is a provisioning inventory, and only an approval starts a job there; relaunch the host's callback"
        )),
        [row] => Ok(link_of(row)),
        _ => Err(format!(
            "it is not clear which inventory {name} is; open it in view 3, and mark the hosts there"
        )),
    }
}

/// The templates that can run on some hosts of this inventory, and on no others.
pub fn templates_for(inventory: &InventoryLink, rows: Vec<TemplateRow>) -> Result<Labelled<Template>, Hint> {
    let fits = |template: &Template| {
        let has_inventory = template.asks(Prompt::Inventory) || template.defaults.inventory.as_ref() == Some(inventory);
        has_inventory && template.asks(Prompt::Limit)
    };
    let launchable = rows.into_iter().filter(|row| row.refusal.is_none());
    let fitting: Vec<Template> = launchable.map(|row| row.template).filter(fits).collect();

    if fitting.is_empty() {
        return Err(format!(
            "no template that you may launch prompts for a limit and can run in {}; the Templates view shows them all",
            inventory.name
        ));
    }
    Ok(Labelled::new(fitting, |template| (&template.name, &template.id)))
}
