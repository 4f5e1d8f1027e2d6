//! Hosts: listing, writing, and the two ways to delete them.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::launch::NOT_A_MAPPING;
use crate::support::awx::catalog::parse_variables;
use crate::support::awx::http::{Answer, Reply, Request, permit};
use crate::support::awx::state::State;
use crate::support::awx::{Access, Host, query, rows};

const BULK_DELETE_LIMIT: usize = 250;
/// How long after its end a job with unsaved events still blocks a delete.
const EVENT_GRACE: Duration = Duration::from_secs(60);

pub fn of_inventory(state: &mut State, request: &Request, id: u64) -> Answer {
    query::list(
        &rows::HOST,
        request,
        state.hosts_of(id).map(|host| rows::host(state, host)),
    )
}

pub fn everywhere(state: &mut State, request: &Request, _: u64) -> Answer {
    let readable = state
        .hosts
        .values()
        .filter(|host| state.inventories[&host.inventory].access >= Access::Read);
    query::list(&rows::HOST, request, readable.map(|host| rows::host(state, host)))
}

pub fn read(state: &mut State, _: &Request, id: u64) -> Answer {
    Ok(Reply::ok(rows::host(state, &state.hosts[&id])))
}

pub fn variable_data(state: &mut State, _: &Request, id: u64) -> Answer {
    Ok(Reply::ok(json!(
        parse_variables(&state.hosts[&id].variables).unwrap_or_default()
    )))
}

pub fn groups(state: &mut State, request: &Request, id: u64) -> Answer {
    let host = &state.hosts[&id];
    query::list(&rows::GROUP, request, rows::groups(state, host.inventory, &host.groups))
}

pub fn all_groups(state: &mut State, request: &Request, id: u64) -> Answer {
    let host = &state.hosts[&id];
    query::list(
        &rows::GROUP,
        request,
        rows::groups(state, host.inventory, &state.all_groups(host)),
    )
}

/// A host that has a group is listed under that group only, and not under `all`.
pub fn script(state: &mut State, request: &Request, id: u64) -> Answer {
    let (all, hostvars, towervars) = (request.flag("all"), request.flag("hostvars"), request.flag("towervars"));
    let mut hosts: Vec<&Host> = state.hosts_of(id).filter(|host| all || host.enabled).collect();
    hosts.sort_by_key(|host| &host.name);
    let ungrouped: Vec<_> = hosts
        .iter()
        .filter(|host| host.groups.is_empty())
        .map(|host| &host.name)
        .collect();
    let mut script = json!({ "all": { "hosts": ungrouped } });

    let mut members: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for host in &hosts {
        for group in &host.groups {
            members.entry(group).or_default().push(&host.name);
        }
    }
    let mut children: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (parent, child) in &state.inventories[&id].nested_groups {
        children.entry(parent).or_default().push(child);
    }
    // An empty group is named here, and has no entry of its own.
    let mut groups = state.group_names(id);
    groups.sort();
    if !groups.is_empty() {
        script["all"]["children"] = json!(groups);
    }
    for (group, names) in members {
        script[group] = json!({ "hosts": names });
    }
    for (group, names) in children {
        script[group]["children"] = json!(names);
    }
    if hostvars {
        let variables = hosts.iter().map(|host| {
            let mut variables = parse_variables(&host.variables).unwrap_or_default();
            for prefix in ["remote_host", "remote_tower"].iter().filter(|_| towervars) {
                variables.insert(format!("{prefix}_enabled"), host.enabled.to_string().into());
                variables.insert(format!("{prefix}_id"), host.id.into());
            }
            (host.name.clone(), variables)
        });
        script["_meta"] = json!({ "hostvars": variables.collect::<Value>() });
    }
    Ok(Reply::ok(script))
}

pub fn create(state: &mut State, request: &Request, inventory: u64) -> Answer {
    permit(is_admin(state, inventory))?;
    let body = request.payload()?;
    if body.get("name").is_none() {
        return Err(Reply::invalid("name", "This field is required."));
    }
    if !state.inventories[&inventory].kind.is_empty() {
        let refusal = json!({ "inventory": { "detail": "Cannot create Host for Smart or Constructed Inventories" } });
        return Err(Reply::json(400, refusal));
    }
    let host = edited(
        state,
        Host {
            inventory,
            ..Host::new("")
        },
        &body,
    )?;
    let id = state.add_host(inventory, host);
    Ok(Reply::json(201, rows::host(state, &state.hosts[&id])))
}

pub fn update(state: &mut State, request: &Request, id: u64) -> Answer {
    let host = state.hosts[&id].clone();
    permit(is_admin(state, host.inventory))?;
    let body = request.payload()?;
    if body
        .get("inventory")
        .is_some_and(|inventory| *inventory != host.inventory)
    {
        return Err(Reply::detail(403, "Unable to change inventory on a host."));
    }
    let host = Host {
        modified: Timestamp::now(),
        ..edited(state, host, &body)?
    };
    state.hosts.insert(id, host);
    read(state, request, id)
}

fn edited(state: &State, mut host: Host, body: &Value) -> Result<Host, Reply> {
    let fields = [
        ("name", &mut host.name),
        ("description", &mut host.description),
        ("variables", &mut host.variables),
    ];
    for (name, field) in fields {
        if let Some(value) = body.get(name) {
            *field = value
                .as_str()
                .ok_or_else(|| Reply::invalid(name, "Not a valid string."))?
                .trim()
                .into();
        }
    }
    host.enabled = body["enabled"].as_bool().unwrap_or(host.enabled);
    let mut variables = parse_variables(&host.variables).ok_or_else(|| Reply::invalid("variables", NOT_A_MAPPING))?;
    if host.name.is_empty() {
        return Err(Reply::invalid("name", "This field may not be blank."));
    }
    if host.name.chars().count() > 512 {
        return Err(Reply::invalid(
            "name",
            "Ensure this field has no more than 512 characters.",
        ));
    }
    if let [name, port] = host.name.clone().split(':').collect::<Vec<_>>()[..] {
        let refusal = |_| Reply::invalid("name", &format!("Invalid port specification: {port}"));
        variables.insert("ansible_ssh_port".into(), port.parse::<u16>().map_err(refusal)?.into());
        (host.name, host.variables) = (name.into(), Value::from(variables).to_string());
    }
    if state
        .hosts_of(host.inventory)
        .any(|other| other.id != host.id && other.name == host.name)
    {
        return Err(Reply::invalid(
            "__all__",
            "Host with this Name and Inventory already exists.",
        ));
    }
    if state.group_id(host.inventory, &host.name).is_some() {
        return Err(Reply::invalid("__all__", "A Group with that name already exists."));
    }
    Ok(host)
}

/// The lock covers the whole inventory, whatever a job's limit and whether or not the account can read it.
pub fn delete(state: &mut State, _: &Request, id: u64) -> Answer {
    let inventory = state.hosts[&id].inventory;
    permit(is_admin(state, inventory))?;
    let mut jobs = state
        .jobs
        .values()
        .filter(|job| job.order.kind.runs_on_hosts() && job.order.inventory == Some(inventory));
    let active = jobs.clone().filter(|job| job.is_active());
    let active: Vec<Value> = active
        .map(|job| json!({ "id": job.id, "type": job.order.kind.name() }))
        .collect();
    if !active.is_empty() {
        let conflict = json!({ "error": "Resource is being used by running jobs.", "active_jobs": active });
        return Err(Reply::json(409, conflict));
    }
    let recently = Some(Timestamp::now() - EVENT_GRACE);
    if let Some(job) = jobs.find(|job| !job.events_saved && job.finished > recently) {
        let job = format!("{} {} ({})", job.order.kind.name(), job.id, job.status);
        return Err(Reply::detail(
            403,
            &format!("Related job {job} is still processing events."),
        ));
    }
    state.delete_host(id);
    Ok(Reply::empty(204))
}

/// All or nothing, and with no look at jobs.
pub fn bulk_delete(state: &mut State, request: &Request, _: u64) -> Answer {
    let ids: Vec<u64> = serde_json::from_value(request.payload()?["hosts"].take())
        .map_err(|_| Reply::invalid("hosts", "A valid list of integers is required."))?;
    if ids.is_empty() {
        return Err(Reply::invalid("hosts", "This list may not be empty."));
    }
    if ids.len() > BULK_DELETE_LIMIT {
        return Err(Reply::invalid(
            "ERROR",
            "Number of hosts exceeds system setting BULK_HOST_MAX_DELETE",
        ));
    }
    let found: BTreeMap<u64, &Host> = ids.iter().filter_map(|id| Some((*id, state.hosts.get(id)?))).collect();
    if found.len() != ids.len() {
        let gone = ids.iter().filter(|id| !found.contains_key(id));
        let gone = gone.map(|id| (id.to_string(), "Hosts do not exist or you lack permission to delete it"));
        return Err(Reply::json(400, json!({ "hosts": gone.collect::<Value>() })));
    }
    if let Some(host) = found.values().find(|host| !is_admin(state, host.inventory)) {
        let name = &state.inventories[&host.inventory].name;
        let refusal = json!({ "inventories": { name: "Lack permissions to delete hosts from this inventory." } });
        return Err(Reply::json(403, refusal));
    }
    let deleted = ids.iter().filter_map(|id| state.delete_host(*id));
    let deleted = deleted.map(|host| {
        (
            host.id.to_string(),
            format!("The host {} was deleted", host.name).into(),
        )
    });
    Ok(Reply::json(201, json!({ "hosts": deleted.collect::<Map<_, _>>() })))
}

pub fn is_admin(state: &State, inventory: u64) -> bool {
    state.inventories[&inventory].access == Access::Admin
}
