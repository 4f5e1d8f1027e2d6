//! Launching a template from the console: choosing it, filling in its form, and confirming what it would do.

mod choices;
mod fields;
mod pages;
mod review;

use self::pages::Launching;
use super::app::App;
use super::commands::Hint;
use super::keys::Key;
use crate::domain::host::Host;
use crate::domain::job::Backend;
use crate::domain::launch::{Template, limit_naming};

/// The key that launches, in every view that can.
pub const KEY: Key = Key::Char('L');

/// Whether the inventory or the host with this id is the controller's.
pub fn is_on_controller(id: &str) -> bool {
    let backend = id.split_once(':').and_then(|(backend, _)| backend.parse().ok());
    backend.is_some_and(Backend::is_controller)
}

/// The hosts or the groups that the operator marked before choosing a template.
pub struct ChosenHosts {
    /// Unknown for hosts that a search found.
    inventory_id: Option<String>,
    inventory_name: String,
    limit: String,
}

impl ChosenHosts {
    pub fn new(inventory_id: &str, inventory_name: &str, names: &[&str]) -> Result<Self, Hint> {
        Ok(Self {
            inventory_id: Some(inventory_id.into()),
            inventory_name: inventory_name.into(),
            limit: limit_for(inventory_id, names)?,
        })
    }

    /// `host` is any one of them.
    pub fn found_by_search(host: &Host, names: &[&str]) -> Result<Self, Hint> {
        Ok(Self {
            inventory_id: None,
            inventory_name: host.inventory.clone(),
            limit: limit_for(&host.id, names)?,
        })
    }
}

/// `id` is that of the inventory, or of one of its hosts.
fn limit_for(id: &str, names: &[&str]) -> Result<String, Hint> {
    if !is_on_controller(id) {
        return Err("a template runs only on the hosts of the controller's inventories".into());
    }
    if names.is_empty() {
        return Err("there is nothing here to launch on".into());
    }
    limit_naming(names).map_err(|problem| problem.message)
}

pub fn open_for_template(app: &mut App, template: Template) {
    Launching::open(app, Some(template), None);
}

pub fn open_for_hosts(app: &mut App, hosts: ChosenHosts) {
    Launching::open(app, None, Some(hosts));
}
