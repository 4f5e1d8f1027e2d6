//! Groups: listing and making them, and the two routes that put a host in one or take it out.

use serde_json::{Value, json};

use super::hosts::is_admin;
use crate::support::awx::http::{Answer, Reply, Request, permit};
use crate::support::awx::state::State;
use crate::support::awx::{query, rows};

pub fn of_inventory(state: &mut State, request: &Request, id: u64) -> Answer {
    query::list(&rows::GROUP, request, rows::groups(state, id, &state.group_names(id)))
}

pub fn create(state: &mut State, request: &Request, inventory: u64) -> Answer {
    permit(is_admin(state, inventory))?;
    let body = request.payload()?;
    let name = body["name"]
        .as_str()
        .ok_or_else(|| Reply::invalid("name", "This field is required."))?;

    if !state.inventories[&inventory].kind.is_empty() {
        let refusal = json!({ "inventory": { "detail": "Cannot create Group for Smart or Constructed Inventories" } });
        return Err(Reply::json(400, refusal));
    }
    if ["all", "_meta"].contains(&name) {
        return Err(Reply::invalid("name", "Invalid group name."));
    }
    if state.group_id(inventory, name).is_some() {
        let taken = "Group with this Name and Inventory already exists.";
        return Err(Reply::invalid("__all__", taken));
    }
    if state.hosts_of(inventory).any(|host| host.name == name) {
        return Err(Reply::invalid("__all__", "A Host with that name already exists."));
    }

    state.add_group(inventory, name);
    Ok(Reply::json(201, rows::group(state, inventory, name)))
}

pub fn members(state: &mut State, request: &Request, id: u64) -> Answer {
    let group = &state.groups[&id];
    let members = state
        .hosts_of(group.inventory)
        .filter(|host| host.groups.contains(&group.name));
    query::list(&rows::HOST, request, members.map(|host| rows::host(state, host)))
}

pub fn add_member(state: &mut State, request: &Request, group: u64) -> Answer {
    let body = request.payload()?;
    associate(state, body["id"].as_u64().unwrap_or_default(), group, &body)
}

pub fn join(state: &mut State, request: &Request, host: u64) -> Answer {
    let body = request.payload()?;
    associate(state, host, body["id"].as_u64().unwrap_or_default(), &body)
}

/// It can be repeated, and leaves the host's `modified` as it is.
fn associate(state: &mut State, host: u64, group: u64, body: &Value) -> Answer {
    let missing = |model: &str| Reply::detail(400, &format!("{model} matching query does not exist."));
    let group = state.groups.get(&group).ok_or_else(|| missing("Group"))?.clone();
    permit(is_admin(state, group.inventory))?;
    let host = state.hosts.get_mut(&host).ok_or_else(|| missing("Host"))?;
    if host.inventory != group.inventory {
        let refusal = "Cannot associate two items from different inventories.";
        return Err(Reply::detail(400, refusal));
    }

    if body.get("disassociate").is_some() {
        host.groups.retain(|name| *name != group.name);
    } else if !host.groups.contains(&group.name) {
        host.groups.push(group.name);
    }
    Ok(Reply::empty(204))
}
