//! The dialect of AWX's clients: enough of AWX's API to launch "the provisioning template", and to follow its job.
//!
//! Launching any template, by any name or id, makes a callback, and the job that the client gets is that callback.
//! Only the three claims of a launch are read, so a caller cannot choose an inventory, a limit or a credential.

use axum::Json;
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::awx_login::{self, account};
use super::awx_rows::{self as rows, Kind, Lookup, Wanted};
use super::claims;
use super::exchange::Exchange;
use super::fields::{Fields, invalid_field};
use crate::domain::callback::{Callback, Source};
use crate::domain::{Code, Problem, Result};

/// The version of AWX that the listener reports.
const VERSION: &str = "24.6.1";

/// The awx.awx collection warns unless these headers say that it is talking to AWX.
const PRODUCT_HEADERS: [(HeaderName, &str); 2] = [
    (HeaderName::from_static("x-api-product-name"), "AWX"),
    (HeaderName::from_static("x-api-product-version"), VERSION),
];

/// The index of the first segment of a route of AWX's API: the one after the version, or with no version, after `api`.
pub fn route_start(segments: &[&str]) -> Option<usize> {
    let api = segments.iter().position(|segment| *segment == "api")?;
    let after_api = &segments[api + 1..];

    if let Some(version) = after_api.iter().position(|segment| matches!(*segment, "v1" | "v2")) {
        return Some(api + version + 2);
    }
    let names_product = matches!(after_api.first(), Some(&("controller" | "gateway")));
    Some(if names_product { api + 2 } else { api + 1 })
}

/// Answers a request whose path `route_start` has split into `prefix` and `route`.
pub async fn route(exchange: Exchange, method: &str, prefix: &[&str], route: &[&str]) -> Result<Response> {
    // Links keep the prefix that the caller used: `/api/v2/`, `/api/controller/v2/`, or either under a site's own path.
    let api = format!("/{}/", prefix.join("/"));

    let response = match (method, route) {
        ("GET", []) => json_response(index(&api)),
        ("GET", ["ping" | "config"]) => json_response(about()),
        // Clients ask this to learn whether there are tokens.
        ("GET" | "HEAD", ["o"]) => json_response(json!({})),
        ("GET", _) => read(&exchange, &api, route).await?,
        ("OPTIONS", _) => json_response(options(route)),

        ("POST", ["o", "token"]) => awx_login::grant_token(&exchange).await?,
        ("POST", ["login"]) => awx_login::start_session(&exchange).await?,
        ("POST", ["tokens"] | ["users", _, "personal_tokens"]) => awx_login::create_token(&exchange).await?,
        // There is nothing to delete, because the token that the client got is its own login.
        ("DELETE", ["tokens", _]) => {
            account(&exchange).await?;
            StatusCode::NO_CONTENT.into_response()
        }

        ("POST", [list, _, "launch"]) if is_template_list(list) => launch(exchange, &api, list).await?,
        ("POST", [list @ "bulk", "job_launch"]) => launch(exchange, &api, list).await?,
        _ => return Err(not_served()),
    };
    Ok((PRODUCT_HEADERS, response).into_response())
}

fn json_response(body: Value) -> Response {
    Json(body).into_response()
}

fn not_served() -> Problem {
    let message = "this is hostgate, not AWX: a caller may only launch a template and read its own job";
    Problem::not_found(message).with_code(Code::UnknownRoute)
}

fn is_template_list(list: &str) -> bool {
    matches!(list, "job_templates" | "workflow_job_templates")
}

fn is_job_list(list: &str) -> bool {
    matches!(list, "jobs" | "workflow_jobs")
}

fn about() -> Value {
    json!({"version": VERSION, "active_node": "hostgate"})
}

/// The root of the API, which links to its versions, or the root of a version, which links to its lists.
fn index(api: &str) -> Value {
    if !api.ends_with("/v2/") {
        let current = format!("{api}v2/");
        return json!({"current_version": current, "available_versions": {"v2": current}});
    }

    let mut index = rows::index(api);
    index.extend(about().as_object().cloned().unwrap_or_default());
    index.into()
}

fn options(route: &[&str]) -> Value {
    match route {
        [_, _, "launch"] | ["bulk", "job_launch"] => rows::launch_options(),
        // The `awx` command asks about every action on a list before it runs one.
        ["bulk", _, ..] => json!({"actions": {"POST": {}}}),
        _ => json!({"actions": {"GET": {}}}),
    }
}

/// Makes a callback. AWX accepts a launch with no variables, so here that is a call that names no type.
async fn launch(exchange: Exchange, api: &str, list: &str) -> Result<Response> {
    let bearer = account(&exchange).await?;
    let is_bulk = list == "bulk";

    let mut fields = exchange.fields().await?;
    if is_bulk {
        let variables = bulk_variables(&fields)?;
        fields.push("extra_vars", variables);
    }
    let claims = claims::read(fields, exchange.origin.observed)?;
    let callback = exchange.admit(Source::AwxLaunch, claims, bearer).await?;

    let kind = if is_bulk { Kind::Workflow } else { Kind::of(list) };
    Ok((StatusCode::CREATED, Json(rows::job(api, kind, &callback))).into_response())
}

/// A bulk launch has the variables of each job in that job's `extra_data`.
fn bulk_variables(fields: &Fields) -> Result<Value> {
    let jobs = fields.all("jobs").next().and_then(Value::as_array);

    match jobs.map(Vec::as_slice) {
        Some([job]) => Ok(job["extra_data"].clone()),
        _ => Err(invalid_field(
            "a call is for one machine; give a bulk launch exactly one job",
        )),
    }
}

/// Answers a GET that needs a login. `api` is the prefix of links.
async fn read(exchange: &Exchange, api: &str, route: &[&str]) -> Result<Response> {
    let query = exchange.query();
    let wanted = Wanted {
        id: filter(&query, "id"),
        name: filter(&query, "name").or(filter(&query, "search")),
    };

    let body = match *route {
        ["me"] => {
            let bearer = account(exchange).await?;
            rows::list([json!({"id": bearer.id, "username": bearer.token.name, "is_superuser": false})])
        }
        ["bulk"] => json!({"job_launch": format!("{api}bulk/job_launch/")}),

        [list] if is_template_list(list) => rows::list([rows::template(api, Kind::of(list), &wanted)]),
        [list, id] | [list, id, "launch"] if is_template_list(list) => {
            rows::template(api, Kind::of(list), &Wanted::by_id(id))
        }
        [list, _, "credentials"] if is_template_list(list) => rows::list([]),
        [list, _, "survey_spec"] if is_template_list(list) => json!({}),

        [list] | ["job_templates" | "workflow_job_templates", _, list] if is_job_list(list) => {
            let callback = own_callback(exchange, wanted.id.ok_or_else(not_served)?).await?;
            rows::list([rows::job(api, Kind::of(list), &callback)])
        }
        [list, id] if is_job_list(list) => rows::job(api, Kind::of(list), &own_callback(exchange, id).await?),
        // Clients that wait for a job also ask for its output. That is only for operators, so these lists are empty.
        [list, id, "job_events" | "workflow_nodes"] if is_job_list(list) => {
            own_callback(exchange, id).await?;
            rows::list([])
        }
        ["unified_jobs"] if filter(&query, "unified_job_node").is_some() => rows::list([]),
        ["jobs", id, "stdout"] => return stdout(exchange, id, &query).await,

        [list] if wanted.id.is_some() || wanted.name.is_some() => {
            let lookup = Lookup::of(list).ok_or_else(not_served)?;
            rows::list([lookup.row(api, &wanted)])
        }
        [list, id] => Lookup::of(list).ok_or_else(not_served)?.row(api, &Wanted::by_id(id)),
        _ => return Err(not_served()),
    };

    // The login is checked last, so that an unknown route is refused as unknown, with or without a login.
    account(exchange).await?;
    Ok(json_response(body))
}

/// A job's output, which is one line that says how its callback ended.
async fn stdout(exchange: &Exchange, id: &str, query: &Fields) -> Result<Response> {
    let format = query.text("format").ok_or_else(not_served)?;
    let callback = own_callback(exchange, id).await?;

    let text = if callback.state.is_open() {
        String::new()
    } else {
        rows::explanation(&callback) + "\n"
    };
    if format != "json" {
        return Ok(text.into_response());
    }

    let content = match query.text("content_encoding") {
        Some("base64") => BASE64_STANDARD.encode(text),
        _ => text,
    };
    Ok(json_response(json!({"content": content})))
}

async fn own_callback(exchange: &Exchange, id: &str) -> Result<Callback> {
    let bearer = account(exchange).await?;
    exchange.own_callback(id, &bearer).await
}

/// The value by which a list is filtered on `field`, as in `name=`, `or__name=` or `name__iexact=`.
fn filter<'a>(query: &'a Fields, field: &str) -> Option<&'a str> {
    let is_on_field = |key: &str| key.trim_start_matches("or__").split("__").next() == Some(field);

    let (_, value) = query.iter().find(|(key, _)| is_on_field(key))?;
    value.as_str()
}
