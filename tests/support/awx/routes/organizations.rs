//! Organizations, and creating an inventory in one.

use serde_json::json;

use crate::support::awx::http::{Answer, Reply, Request, permit};
use crate::support::awx::query::Model;
use crate::support::awx::state::State;
use crate::support::awx::{Inventory, query, rows};

const ORGANIZATION: Model = Model {
    name: "Organization",
    fields: "name description",
    default_order: "name",
};

pub fn list(state: &mut State, request: &Request, _: u64) -> Answer {
    let row = |(id, name)| json!({ "id": id, "type": "organization", "name": name });
    query::list(&ORGANIZATION, request, (1..).zip(&state.organizations).map(row))
}

/// Only a superuser stands for an account with the Inventory Admin role on the organization.
pub fn create_inventory(state: &mut State, request: &Request, _: u64) -> Answer {
    permit(state.settings.superuser)?;
    let body = request.json();
    let name = body["name"].as_str().unwrap_or_default().trim();
    if name.is_empty() {
        return Err(Reply::invalid("name", "This field may not be blank."));
    }
    let organization = (1..)
        .zip(&state.organizations)
        .find(|(id, _)| body["organization"] == *id);
    let (_, organization) = organization.ok_or_else(|| Reply::invalid("organization", "This field is required."))?;

    let inventory = Inventory {
        organization: organization.clone(),
        ..Inventory::new(name)
    };
    let is_same = |other: &Inventory| other.name == name && other.organization == inventory.organization;
    if state.inventories.values().any(is_same) {
        let message = "Inventory with this Name and Organization already exists.";
        return Err(Reply::invalid("__all__", message));
    }

    let id = state.take_id();
    state.inventories.insert(id, inventory);
    Ok(Reply::json(201, rows::inventory(state, id)))
}
