//! The templates and the inventories that a launch form offers.

use super::{ChosenHosts, is_on_controller};
use crate::console::commands::Hint;
use crate::domain::launch::{InventoryLink, Prompt, Template};
use crate::protocol::{InventoryRow, TemplateRow};

/// Things to choose from, each with a label that no other has.
pub struct Choices<T>(Vec<(String, T)>);

impl<T> Default for Choices<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Choices<T> {
    /// A name that several have is followed by the id.
    fn new(items: Vec<T>, name_and_id: fn(&T) -> (&str, &str)) -> Self {
        let label = |item| {
            let (name, id) = name_and_id(item);
            match items.iter().filter(|other| name_and_id(other).0 == name).count() {
                1 => name.to_owned(),
                _ => format!("{name} ({id})"),
            }
        };
        let labels: Vec<String> = items.iter().map(label).collect();

        let mut choices: Vec<_> = labels.into_iter().zip(items).collect();
        choices.sort_by_cached_key(|(label, _)| label.to_lowercase());
        Self(choices)
    }

    pub fn labels(&self) -> Vec<String> {
        self.0.iter().map(|(label, _)| label.clone()).collect()
    }

    pub fn get(&self, label: &str) -> Option<&T> {
        self.0.iter().find(|(own, _)| own == label).map(|(_, item)| item)
    }

    pub fn label_of(&self, is_wanted: impl Fn(&T) -> bool) -> Option<&str> {
        let found = self.0.iter().find(|(_, item)| is_wanted(item));
        found.map(|(label, _)| label.as_str())
    }
}

fn link_of(row: &InventoryRow) -> InventoryLink {
    InventoryLink {
        id: row.summary.id.clone(),
        name: row.summary.inventory.name.clone(),
    }
}

/// The controller's inventories that hold lasting hosts.
pub fn inventories(rows: &[InventoryRow]) -> Choices<InventoryLink> {
    let usable = rows
        .iter()
        .filter(|row| is_on_controller(&row.summary.id) && !row.provisioning);
    Choices::new(usable.map(link_of).collect(), |link| (&link.name, &link.id))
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
pub fn templates_for(inventory: &InventoryLink, rows: Vec<TemplateRow>) -> Result<Choices<Template>, Hint> {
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
    Ok(Choices::new(fitting, |template| (&template.name, &template.id)))
}
