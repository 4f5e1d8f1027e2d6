//! Reads of inventories, credentials and templates. A list leaves out what the account may not read.

use serde_json::json;

use crate::support::awx::http::{Answer, Reply, Request, permit};
use crate::support::awx::state::State;
use crate::support::awx::{Access, query, rows};

pub fn inventories(state: &mut State, request: &Request, _: u64) -> Answer {
    let readable = state
        .inventories
        .iter()
        .filter(|(_, inventory)| inventory.access >= Access::Read);
    query::list(
        &rows::INVENTORY,
        request,
        readable.map(|(&id, _)| rows::inventory(state, id)),
    )
}

pub fn inventory(state: &mut State, _: &Request, id: u64) -> Answer {
    Ok(Reply::ok(rows::inventory(state, id)))
}

pub fn inventory_sources(state: &mut State, request: &Request, id: u64) -> Answer {
    let rows = state.inventories[&id].sources.iter().zip(1..).map(|(source, number)| {
        json!({
            "id": number,
            "name": source.name,
            "inventory": id,
            "overwrite": source.overwrite,
            "overwrite_vars": source.overwrite_vars,
        })
    });
    query::list(&rows::INVENTORY_SOURCE, request, rows)
}

pub fn job_settings(state: &mut State, _: &Request, _: u64) -> Answer {
    permit(state.settings.superuser)?;
    Ok(Reply::ok(
        json!({ "ALLOW_JINJA_IN_EXTRA_VARS": state.settings.jinja_in_extra_vars }),
    ))
}

pub fn credentials(state: &mut State, request: &Request, _: u64) -> Answer {
    let readable = state
        .credentials
        .iter()
        .filter(|(_, credential)| credential.access >= Access::Read);
    query::list(
        &rows::CREDENTIAL,
        request,
        readable.map(|(&id, _)| rows::credential(state, id)),
    )
}

pub fn credential(state: &mut State, _: &Request, id: u64) -> Answer {
    Ok(Reply::ok(rows::credential(state, id)))
}

pub fn templates(state: &State, request: &Request, workflows: bool) -> Answer {
    let of_kind = state
        .templates
        .iter()
        .filter(|(_, template)| template.is_workflow() == workflows);
    let readable = of_kind.filter(|(_, template)| template.access >= Access::Read);
    query::list(
        &rows::TEMPLATE,
        request,
        readable.map(|(&id, _)| rows::template(state, id)),
    )
}

pub fn template(state: &mut State, _: &Request, id: u64) -> Answer {
    Ok(Reply::ok(rows::template(state, id)))
}

pub fn launch_form(state: &mut State, _: &Request, id: u64) -> Answer {
    Ok(Reply::ok(rows::launch_form(state, id)))
}

pub fn survey(state: &mut State, _: &Request, id: u64) -> Answer {
    let survey = &state.templates[&id].survey;
    Ok(Reply::ok(if survey.is_empty() {
        json!({})
    } else {
        json!({ "name": "", "description": "", "spec": survey })
    }))
}

pub fn nodes(state: &mut State, request: &Request, id: u64) -> Answer {
    query::list(
        &rows::NODE,
        request,
        rows::nodes(state, id, state.templates[&id].nodes.as_deref().unwrap_or_default()),
    )
}
