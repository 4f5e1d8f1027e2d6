//! From a request to its route: discovery, authentication and the table of paths.

mod account;
mod catalog;
mod groups;
mod hosts;
mod jobs;
pub mod launch;
mod organizations;
mod output;

use serde_json::json;

use super::http::{Answer, Reply, Request, VERSION};
use super::job::Kind;
use super::state::State;

pub fn answer(state: &mut State, request: &Request) -> Reply {
    state.advance();
    let (Ok(reply) | Err(reply)) = discover(state, request);
    state.advance();
    reply.signed_by_controller()
}

fn discover(state: &mut State, request: &Request) -> Answer {
    let (path, root) = (request.path(), state.root());
    if !path.ends_with('/') && path.starts_with("/api") && request.method == "GET" {
        return Ok(Reply::empty(301).with_header("location", &request.target.replacen(path, &format!("{path}/"), 1)));
    }
    let versions =
        json!({ "description": "AWX REST API", "current_version": root, "available_versions": { "v2": root } });
    match (state.gateway, path) {
        (false, "/api/") | (true, "/api/controller/") => Ok(Reply::ok(versions)),
        (true, "/api/") => Ok(Reply::ok(json!({
            "description": "AAP gateway REST API",
            "apis": { "gateway": "/api/gateway/", "controller": "/api/controller/" },
        }))),
        (true, _) if path.starts_with("/api/gateway/v1/tokens/") => {
            route(state, request, &path["/api/gateway/v1/".len()..])
        }
        _ => route(state, request, path.strip_prefix(root).ok_or_else(Reply::no_route)?),
    }
}

type Handler = fn(&mut State, &Request, u64) -> Answer;

fn route(state: &mut State, request: &Request, path: &str) -> Answer {
    let mut parts: Vec<&str> = path.trim_end_matches('/').split('/').collect();
    let id = parts.get(1).and_then(|part| part.parse::<u64>().ok());
    if id.is_some() {
        parts[1] = "N";
    }
    let pattern = parts.join("/");
    match pattern.as_str() {
        "" => return Ok(Reply::ok(json!({ "ping": format!("{}ping/", state.root()) }))),
        "ping" => {
            return Ok(Reply::ok(
                json!({ "ha": false, "version": VERSION, "active_node": "awx-1" }),
            ));
        }
        "bulk/host_delete" if !state.settings.bulk_delete => return Err(Reply::no_route()),
        "tokens" | "tokens/N" if state.settings.tokens == super::Tokens::NoRoute => return Err(Reply::no_route()),
        _ => {}
    }
    if ["GET", "POST", "DELETE"]
        .iter()
        .all(|method| handler(method, &pattern).is_none())
    {
        return Err(Reply::no_route());
    }
    account::authenticate(state, request)?;
    super::http::permit(request.method == "GET" || state.settings.write_scope)?;
    let handler = handler(&request.method, &pattern).ok_or_else(|| Reply::not_allowed(&request.method))?;
    if let Some(id) = id {
        check_object(state, parts[0], id)?;
    }
    handler(state, request, id.unwrap_or_default())
}

/// 404 or 403 unless the object that a path names exists and is readable. Handlers rely on this.
fn check_object(state: &State, collection: &str, id: u64) -> Result<(), Reply> {
    let template = |workflow| state.templates.get(&id).filter(|found| found.is_workflow() == workflow);
    let readable = |access| access >= super::Access::Read;
    let (model, found) = match collection {
        "tokens" => ("OAuth2AccessToken", state.valid_tokens.get(&id).map(|_| true)),
        "inventories" => (
            "Inventory",
            state.inventories.get(&id).map(|found| readable(found.access)),
        ),
        "hosts" => (
            "Host",
            state
                .hosts
                .get(&id)
                .map(|found| readable(state.inventories[&found.inventory].access)),
        ),
        "groups" => (
            "Group",
            state
                .groups
                .get(&id)
                .map(|found| readable(state.inventories[&found.inventory].access)),
        ),
        "credentials" => (
            "Credential",
            state.credentials.get(&id).map(|found| readable(found.access)),
        ),
        "job_templates" => ("JobTemplate", template(false).map(|found| readable(found.access))),
        "workflow_job_templates" => (
            "WorkflowJobTemplate",
            template(true).map(|found| readable(found.access)),
        ),
        _ => {
            let kind = job_kind(collection);
            (
                kind.model(),
                state
                    .jobs
                    .get(&id)
                    .filter(|job| job.order.kind == kind)
                    .map(|job| state.can_read(job)),
            )
        }
    };
    super::http::permit(found.ok_or_else(|| Reply::no_such(model))?)
}

fn job_kind(collection: &str) -> Kind {
    match collection {
        "workflow_jobs" => Kind::Workflow,
        "ad_hoc_commands" => Kind::AdHoc,
        "workflow_approvals" => Kind::Approval,
        _ => Kind::Job,
    }
}

fn handler(method: &str, pattern: &str) -> Option<Handler> {
    Some(match (method, pattern) {
        ("GET", "me") => account::me,
        ("GET", "tokens") => account::tokens,
        ("POST", "tokens") => account::create_token,
        ("DELETE", "tokens/N") => account::revoke_token,

        ("GET", "organizations") => organizations::list,
        ("POST", "inventories") => organizations::create_inventory,
        ("GET", "inventories") => catalog::inventories,
        ("GET", "inventories/N") => catalog::inventory,
        ("GET", "inventories/N/script") => hosts::script,
        ("GET", "inventories/N/hosts") => hosts::of_inventory,
        ("POST", "inventories/N/hosts") => hosts::create,
        ("GET", "hosts") => hosts::everywhere,
        ("GET", "hosts/N") => hosts::read,
        ("PATCH", "hosts/N") => hosts::update,
        ("DELETE", "hosts/N") => hosts::delete,
        ("GET", "hosts/N/groups") => hosts::groups,
        ("GET", "hosts/N/all_groups") => hosts::all_groups,
        ("GET", "hosts/N/variable_data") => hosts::variable_data,
        ("POST", "bulk/host_delete") => hosts::bulk_delete,

        ("GET", "inventories/N/groups") => groups::of_inventory,
        ("POST", "inventories/N/groups") => groups::create,
        ("GET", "groups/N/hosts") => groups::members,
        ("POST", "groups/N/hosts") => groups::add_member,
        ("POST", "hosts/N/groups") => groups::join,
        ("GET", "inventories/N/inventory_sources") => catalog::inventory_sources,
        ("GET", "settings/jobs") => catalog::job_settings,

        ("GET", "credentials") => catalog::credentials,
        ("GET", "credentials/N") => catalog::credential,
        ("GET", "job_templates") => |state, request, _| catalog::templates(state, request, false),
        ("GET", "workflow_job_templates") => |state, request, _| catalog::templates(state, request, true),
        ("GET", "job_templates/N" | "workflow_job_templates/N") => catalog::template,
        ("GET", "job_templates/N/survey_spec" | "workflow_job_templates/N/survey_spec") => catalog::survey,
        ("GET", "job_templates/N/launch" | "workflow_job_templates/N/launch") => catalog::launch_form,
        ("POST", "job_templates/N/launch" | "workflow_job_templates/N/launch") => launch::launch,
        ("GET", "workflow_job_templates/N/workflow_nodes") => catalog::nodes,

        ("GET", "unified_jobs") => |state, request, _| jobs::list(state, request, None),
        ("GET", "jobs") => |state, request, _| jobs::list(state, request, Some(Kind::Job)),
        ("GET", "workflow_jobs") => |state, request, _| jobs::list(state, request, Some(Kind::Workflow)),
        ("GET", "ad_hoc_commands") => |state, request, _| jobs::list(state, request, Some(Kind::AdHoc)),
        ("GET", "workflow_approvals") => |state, request, _| jobs::list(state, request, Some(Kind::Approval)),
        ("GET", "jobs/N" | "workflow_jobs/N" | "ad_hoc_commands/N" | "workflow_approvals/N") => jobs::read,
        ("GET", "jobs/N/job_host_summaries") => jobs::host_summaries,
        ("GET", "workflow_jobs/N/workflow_nodes") => jobs::nodes,
        ("GET", "jobs/N/job_events" | "ad_hoc_commands/N/events") => output::events,
        ("GET", "jobs/N/stdout" | "ad_hoc_commands/N/stdout") => output::stdout,
        ("GET", "jobs/N/cancel" | "workflow_jobs/N/cancel" | "ad_hoc_commands/N/cancel") => jobs::can_cancel,
        ("POST", "jobs/N/cancel" | "workflow_jobs/N/cancel" | "ad_hoc_commands/N/cancel") => jobs::cancel,
        ("POST", "jobs/N/relaunch" | "workflow_jobs/N/relaunch" | "ad_hoc_commands/N/relaunch") => jobs::relaunch,
        ("POST", "workflow_approvals/N/approve") => |state, _, id| jobs::decide(state, id, true),
        ("POST", "workflow_approvals/N/deny") => |state, _, id| jobs::decide(state, id, false),
        _ => return None,
    })
}
