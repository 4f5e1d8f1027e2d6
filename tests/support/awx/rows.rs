//! The JSON of inventories, hosts, credentials and templates.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::query::Model;
use super::state::State;
use super::{Access, Host, Node, Template};

pub const INVENTORY: Model = Model {
    name: "Inventory",
    fields: "name description organization kind",
    default_order: "name",
};
pub const HOST: Model = Model {
    name: "Host",
    fields: "name description inventory enabled variables",
    default_order: "name",
};
pub const GROUP: Model = Model {
    name: "Group",
    fields: "name inventory",
    default_order: "name",
};
pub const INVENTORY_SOURCE: Model = Model {
    name: "InventorySource",
    fields: "name inventory overwrite overwrite_vars",
    default_order: "id",
};
pub const CREDENTIAL: Model = Model {
    name: "Credential",
    fields: "name description organization credential_type !inputs",
    default_order: "name",
};
pub const TEMPLATE: Model = Model {
    name: "JobTemplate",
    fields: "name description organization inventory limit !extra_vars",
    default_order: "name",
};
pub const TOKEN: Model = Model {
    name: "OAuth2AccessToken",
    fields: "user description scope expires application",
    default_order: "id",
};
pub const NODE: Model = Model {
    name: "WorkflowJobNode",
    fields: "job unified_job_template do_not_run",
    default_order: "id",
};

/// Always six decimals, so that times sort as text.
pub fn time(at: Timestamp) -> String {
    format!("{at:.6}")
}

/// Adds the fields of `more` to the object `row`.
pub fn extend(row: &mut Value, more: Value) {
    if let (Some(row), Value::Object(more)) = (row.as_object_mut(), more) {
        row.extend(more);
    }
}

/// AWX leaves a relation out of `summary_fields` instead of showing null.
pub fn summary(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}

pub fn group(state: &State, inventory: u64, name: &str) -> Value {
    json!({ "id": state.group_id(inventory, name), "type": "group", "name": name, "inventory": inventory })
}

pub fn groups(state: &State, inventory: u64, names: &[String]) -> Vec<Value> {
    names.iter().map(|name| group(state, inventory, name)).collect()
}

fn organization(state: &State, name: &str) -> Value {
    json!({ "id": state.organizations.iter().position(|known| known == name).map(|index| index + 1), "name": name })
}

pub fn inventory_summary(state: &State, id: Option<u64>) -> Option<Value> {
    let inventory = state.inventories.get(&id?)?;
    Some(json!({ "id": id, "name": inventory.name, "kind": inventory.kind }))
}

pub fn inventory(state: &State, id: u64) -> Value {
    let inventory = &state.inventories[&id];
    let organization = organization(state, &inventory.organization);
    let admin = inventory.access == Access::Admin && state.settings.write_scope;
    json!({
        "id": id,
        "type": "inventory",
        "url": format!("{}inventories/{id}/", state.root()),
        "name": inventory.name,
        "description": "",
        "organization": organization["id"],
        "kind": inventory.kind,
        "variables": "",
        "total_hosts": state.hosts_of(id).count(),
        "summary_fields": { "organization": organization, "user_capabilities": { "edit": admin, "delete": admin } },
    })
}

pub fn host(state: &State, host: &Host) -> Value {
    let time = |at| state.time(at);
    let last_job = host.last_job.and_then(|id| state.jobs.get(&id)).map(|job| {
        json!({
            "id": job.id,
            "name": job.order.name,
            "status": job.status,
            "failed": job.failed(),
            "finished": job.finished.map(time),
        })
    });
    // The summary names five groups at most; the rest takes `all_groups/`.
    let shown: Vec<Value> = groups(state, host.inventory, &host.groups)
        .into_iter()
        .take(5)
        .collect();
    json!({
        "id": host.id,
        "type": "host",
        "url": format!("{}hosts/{}/", state.root(), host.id),
        "created": time(host.created),
        "modified": time(host.modified),
        "name": host.name,
        "description": host.description,
        "inventory": host.inventory,
        "enabled": host.enabled,
        "variables": host.variables,
        "last_job": host.last_job,
        "summary_fields": summary(json!({
            "inventory": inventory_summary(state, Some(host.inventory)),
            "last_job": last_job,
            "groups": { "count": host.groups.len(), "results": shown },
        })),
    })
}

pub fn credential(state: &State, id: u64) -> Value {
    let credential = &state.credentials[&id];
    let organization = organization(state, &credential.organization);
    let (type_id, type_name) = credential.credential_type();
    let password_field = if credential.kind == "vault" {
        "vault_password"
    } else {
        "password"
    };
    let password = if credential.asks_password { "ASK" } else { "$encrypted$" };
    json!({
        "id": id,
        "type": "credential",
        "url": format!("{}credentials/{id}/", state.root()),
        "name": credential.name,
        "description": "",
        "organization": organization["id"],
        "credential_type": type_id,
        "kind": credential.kind,
        "inputs": summary(json!({ password_field: password, "vault_id": credential.vault_id })),
        "summary_fields": {
            "organization": organization,
            "credential_type": { "id": type_id, "name": type_name },
            "user_capabilities": { "use": credential.access >= Access::Use },
        },
    })
}

pub fn credential_summaries(state: &State, ids: &[u64]) -> Value {
    let one = |id| json!({ "id": id, "name": state.credentials[id].name, "kind": state.credentials[id].kind });
    ids.iter().map(one).collect()
}

/// The fields that a template's row and its launch route share.
fn prompts(template: &Template) -> Value {
    let shown = |flag: bool| flag || template.claims_all_prompts;
    summary(json!({
        "ask_inventory_on_launch": shown(template.ask_inventory),
        "ask_limit_on_launch": shown(template.ask_limit),
        "ask_variables_on_launch": shown(template.ask_variables),
        "ask_credential_on_launch": (!template.is_workflow()).then(|| shown(template.ask_credential)),
        "ask_job_type_on_launch": (!template.is_workflow()).then_some(template.ask_job_type),
        "ask_tags_on_launch": template.ask_tags,
        "survey_enabled": !template.survey.is_empty(),
    }))
}

/// No limit is an empty string on a job and its template, but null on a workflow.
pub fn limit(limit: &str, is_workflow: bool) -> Value {
    if is_workflow && limit.is_empty() {
        Value::Null
    } else {
        limit.into()
    }
}

pub fn job_type(check_mode: bool) -> &'static str {
    if check_mode { "check" } else { "run" }
}

pub fn template(state: &State, id: u64) -> Value {
    let template = &state.templates[&id];
    let organization = organization(state, &template.organization);
    let kind = if template.is_workflow() {
        "workflow_job_template"
    } else {
        "job_template"
    };
    let can = |access| template.access >= access && state.settings.write_scope;
    let url = format!("{}{kind}s/{id}/", state.root());
    let mut row = json!({
        "id": id,
        "type": kind,
        "url": url,
        "related": { "launch": format!("{url}launch/") },
        "name": template.name,
        "description": "",
        "organization": organization["id"],
        "inventory": template.inventory,
        "limit": limit(&template.limit, template.is_workflow()),
        "extra_vars": "",
        "allow_simultaneous": template.allow_simultaneous,
        "summary_fields": summary(json!({
            "organization": organization,
            "inventory": inventory_summary(state, template.inventory),
            "credentials": (!template.is_workflow()).then(|| credential_summaries(state, &template.credentials)),
            "user_capabilities": { "start": can(Access::Use), "edit": can(Access::Admin) },
        })),
    });
    extend(&mut row, prompts(template));
    if !template.is_workflow() {
        extend(
            &mut row,
            json!({ "job_type": job_type(template.check_mode), "job_slice_count": template.slices }),
        );
    }
    row
}

/// The answer to a GET of `launch/`.
pub fn launch_form(state: &State, id: u64) -> Value {
    let template = &state.templates[&id];
    let required = template.survey.iter().filter(|question| question["required"] == true);
    let inventory = template.inventory.and_then(|id| state.inventories.get(&id));
    let mut form = json!({
        "variables_needed_to_start": required.map(|question| &question["variable"]).collect::<Vec<_>>(),
        "defaults": {
            "inventory": { "id": template.inventory, "name": inventory.map(|inventory| &inventory.name) },
            "limit": limit(&template.limit, template.is_workflow()),
            "extra_vars": "",
        },
    });
    extend(&mut form, prompts(template));
    let key = if template.is_workflow() {
        "workflow_job_template_data"
    } else {
        "job_template_data"
    };
    form[key] = json!({ "id": id, "name": template.name, "description": "" });
    if template.is_workflow() {
        extend(
            &mut form,
            json!({ "node_templates_missing": [], "node_prompts_rejected": [] }),
        );
        return form;
    }
    let credentials = template.credentials.iter().map(|id| (id, &state.credentials[id]));
    let passwords: Vec<_> = credentials
        .clone()
        .filter_map(|(_, credential)| credential.password_needed())
        .collect();
    extend(
        &mut form,
        json!({ "passwords_needed_to_start": passwords, "inventory_needed_to_start": inventory.is_none() }),
    );
    let defaults = &mut form["defaults"];
    extend(
        defaults,
        json!({ "job_type": job_type(template.check_mode), "job_slice_count": template.slices }),
    );
    // With no default credentials the real answer has no such key.
    if !template.credentials.is_empty() {
        let rows = credentials.map(|(id, credential)| {
            let mut row = json!({
                "id": id,
                "name": credential.name,
                "credential_type": credential.credential_type().0,
                "passwords_needed": Vec::from_iter(credential.password_needed()),
            });
            if credential.kind == "vault" {
                row["vault_id"] = json!(credential.vault_id);
            }
            row
        });
        defaults["credentials"] = rows.collect();
    }
    form
}

pub fn template_summary(state: &State, id: u64) -> Value {
    let template = &state.templates[&id];
    let kind = if template.is_workflow() { "workflow_job" } else { "job" };
    json!({ "id": id, "name": template.name, "unified_job_type": kind })
}

/// The nodes of the workflow template or workflow job `owner`.
pub fn nodes(state: &State, owner: u64, nodes: &[Node]) -> Vec<Value> {
    let row = |(index, node): (usize, &Node)| {
        let id = owner * 1000 + index as u64;
        let template = match node {
            Node::Template(template) | Node::OnFailure(template) => template_summary(state, *template),
            Node::Approval(name) => json!({ "id": id, "name": name, "unified_job_type": "workflow_approval" }),
            Node::ProjectSync(name) => json!({ "id": id, "name": name, "unified_job_type": "project_update" }),
        };
        let is_handler = |node: &Node| matches!(node, Node::OnFailure(_));
        let later = if is_handler(node) { &[] } else { &nodes[index + 1..] };
        let on_success = later
            .iter()
            .position(|next| !is_handler(next))
            .map(|gap| id + 1 + gap as u64);
        let on_failure = later.first().is_some_and(is_handler).then_some(id + 1);
        json!({
            "id": id,
            "unified_job_template": template["id"],
            "inventory": null,
            "limit": null,
            "success_nodes": Vec::from_iter(on_success),
            "failure_nodes": Vec::from_iter(on_failure),
            "always_nodes": [],
            "summary_fields": { "unified_job_template": template },
        })
    };
    nodes.iter().enumerate().map(row).collect()
}
