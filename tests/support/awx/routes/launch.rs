//! Launching a template: which fields are taken, which are refused, and which are dropped while the job starts anyway.

use serde_json::{Map, Value, json};

use crate::support::awx::catalog::parse_variables;
use crate::support::awx::http::{Answer, Reply, Request, permit};
use crate::support::awx::job::{Kind, Order};
use crate::support::awx::state::State;
use crate::support::awx::{Access, Node, Template, USERNAME, job_rows, survey};

pub const NOT_A_MAPPING: &str = "Cannot parse as JSON (error: Input type `list` is not a dictionary) \
                                 or YAML (error: Input type `list` is not a dictionary).";

pub fn launch(state: &mut State, request: &Request, id: u64) -> Answer {
    let template = &state.templates[&id];
    permit(template.access >= Access::Use)?;
    let body = request.payload()?;
    let (order, ignored) = prepare(state, id, &body)?;

    // What the template already holds needs no role.
    let inventory = order.inventory.filter(|_| order.inventory != template.inventory);
    permit(inventory.is_none_or(|id| state.inventories[&id].access >= Access::Use))?;
    let mut added = order.credentials.iter().filter(|id| !template.credentials.contains(id));
    permit(added.all(|id| state.credentials[id].access >= Access::Use))?;

    let mut row = create(state, order, "manual", body);
    row["ignored_fields"] = ignored.into();
    Ok(Reply::json(201, row))
}

/// Creates a job for the account and returns the body of the 201.
pub fn create(state: &mut State, order: Order, launch_type: &'static str, body: Value) -> Value {
    let job = state.create_job(order, launch_type, USERNAME);
    job.request = Some(body);
    let (id, kind) = (job.id, job.order.kind);
    let mut row = job_rows::detail(state, &state.jobs[&id]);
    row[kind.name()] = id.into();
    row
}

/// What would run, and the fields that were ignored. A value equal to the template's own is never listed as ignored.
pub fn prepare(state: &State, id: u64, body: &Value) -> Result<(Order, Map<String, Value>), Reply> {
    let (template, mut order) = (&state.templates[&id], state.order_from(id));
    let mut ignored = Map::new();
    let mut takes = |prompted: bool, field: &str, value: Value| {
        if !prompted {
            ignored.insert(field.into(), value);
        }
        prompted
    };

    if let Some(given) = body.get("inventory") {
        let inventory = primary_key("inventory", given, |id| state.inventories.contains_key(&id))?;
        if Some(inventory) != order.inventory && takes(template.ask_inventory, "inventory", given.clone()) {
            order.inventory = Some(inventory);
        }
    }
    if let Some(given) = body.get("limit") {
        let problem = if given.is_null() {
            "This field may not be null."
        } else {
            "Not a valid string."
        };
        let limit = given.as_str().ok_or_else(|| Reply::invalid("limit", problem))?;
        if limit != order.limit && takes(template.ask_limit, "limit", given.clone()) {
            order.limit = limit.into();
        }
    }
    if let Some(given) = body.get("job_tags") {
        takes(template.ask_tags, "job_tags", given.clone());
    }
    if body["job_type"] == "check" && !order.check_mode {
        order.check_mode = takes(template.ask_job_type, "job_type", "check".into());
    }
    // To a workflow this is an unknown key, and those are dropped without a word.
    if let Some(given) = body.get("credentials").filter(|_| !template.is_workflow()) {
        let added = added_credentials(state, template, given)?;
        if !added.is_empty() && takes(template.ask_credential, "credentials", json!(added)) {
            let slot = |id: &u64| state.credentials[id].slot();
            order
                .credentials
                .retain(|own| added.iter().all(|new| slot(new) != slot(own)));
            order.credentials.extend(added);
        }
    }

    let mut variables = match &body["extra_vars"] {
        Value::Null => Some(Map::new()),
        Value::String(text) => parse_variables(text),
        other => other.as_object().cloned(),
    }
    .ok_or_else(|| Reply::invalid("extra_vars", NOT_A_MAPPING))?;
    order.extra_vars = survey::take_answers(&template.survey, &mut variables)
        .map_err(|problems| Reply::json(400, json!({ "variables_needed_to_start": problems })))?;
    if !variables.is_empty() && takes(template.ask_variables, "extra_vars", json!(variables)) {
        order.extra_vars.extend(variables);
    }

    if order.kind == Kind::Job && order.inventory.is_none() {
        return Err(Reply::invalid(
            "resources_needed_to_start",
            "Job Template 'inventory' is missing or undefined.",
        ));
    }
    let needed = order
        .credentials
        .iter()
        .filter_map(|id| state.credentials[id].password_needed());
    let needed: Vec<String> = needed
        .filter(|name| body["credential_passwords"][name].is_null())
        .collect();
    if !needed.is_empty() {
        return Err(Reply::json(400, json!({ "passwords_needed_to_start": needed })));
    }
    if template.slices > 1 {
        order.kind = Kind::Workflow;
        order.nodes = vec![Node::Template(id); template.slices];
    }
    Ok((order, ignored))
}

/// The given credentials that are not the template's own, provided that the list still fills each of its slots.
fn added_credentials(state: &State, template: &Template, given: &Value) -> Result<Vec<u64>, Reply> {
    let given = given
        .as_array()
        .ok_or_else(|| Reply::invalid("credentials", "Expected a list of items."))?;
    let given = given
        .iter()
        .map(|id| primary_key("credentials", id, |id| state.credentials.contains_key(&id)));
    let given = given.collect::<Result<Vec<_>, _>>()?;
    let slot = |id: &u64| state.credentials[id].slot();
    let added: Vec<u64> = given
        .iter()
        .copied()
        .filter(|id| !template.credentials.contains(id))
        .collect();
    let removed: Vec<&u64> = template.credentials.iter().filter(|id| !given.contains(id)).collect();

    let mut problems = Vec::new();
    for (index, id) in added.iter().enumerate() {
        if added[..index].iter().any(|earlier| slot(earlier) == slot(id)) {
            problems.push(format!("Cannot assign multiple {} credentials.", slot(id)));
        }
    }
    let lacked: Vec<String> = removed
        .iter()
        .map(|id| format!("{}-{id}", state.credentials[id].name))
        .collect();
    for id in removed
        .iter()
        .filter(|id| given.iter().all(|other| slot(other) != slot(id)))
    {
        problems.push(format!(
            "Removing {} credential at launch time without replacement is not supported. \
             Provided list lacked credential(s): {}.",
            slot(id),
            lacked.join(", ")
        ));
    }
    if problems.is_empty() {
        Ok(added)
    } else {
        Err(Reply::json(400, json!({ "credentials": problems })))
    }
}

fn primary_key(field: &str, value: &Value, exists: impl Fn(u64) -> bool) -> Result<u64, Reply> {
    match value.as_u64() {
        Some(id) if exists(id) => Ok(id),
        Some(id) => Err(Reply::invalid(
            field,
            &format!("Invalid pk \"{id}\" - object does not exist."),
        )),
        None if value.is_null() => Err(Reply::invalid(field, "This field may not be null.")),
        None => Err(Reply::invalid(
            field,
            "Incorrect type. Expected pk value, received str.",
        )),
    }
}
