//! Just enough of AWX's API for its clients to launch "the provisioning template", and to follow the job.
//!
//! Every template name and id means the same thing here: ask to be let in. The job that comes back is the callback.
//! Of a launch, only the three claims are read, so a caller cannot choose an inventory, a limit or a credential.

use axum::Json;
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::awx_login::{self, account};
use super::awx_rows::{self as rows, Kind, LOOKUPS, Sought};
use super::body::Fields;
use super::claims;
use super::exchange::{Exchange, Refused};
use crate::domain::Problem;
use crate::domain::callback::{Callback, CallbackId, Source};

const VERSION: &str = "24.6.1";

/// The collection warns unless it is talking to AWX.
const PRODUCT: [(HeaderName, &str); 2] = [
    (HeaderName::from_static("x-api-product-name"), "AWX"),
    (HeaderName::from_static("x-api-product-version"), VERSION),
];

fn not_served() -> Refused {
    let why = "this is hostgate, not AWX: a caller may only launch a template and read its own job";
    Refused::new(StatusCode::NOT_FOUND, why)
}

fn is_template_list(list: &str) -> bool {
    matches!(list, "job_templates" | "workflow_job_templates")
}

fn is_job_list(list: &str) -> bool {
    matches!(list, "jobs" | "workflow_jobs")
}

/// The value by which a list is filtered on `field`, as in `name=`, `or__name=` or `name__iexact=`.
fn filter<'a>(query: &'a Fields, field: &str) -> Option<&'a str> {
    let is_on_field = |key: &str| key.trim_start_matches("or__").split("__").next() == Some(field);
    query
        .0
        .iter()
        .find(|(key, _)| is_on_field(key))
        .and_then(|(_, value)| value.as_str())
}

async fn own_callback(exchange: &Exchange, id: &str) -> Result<Callback, Refused> {
    let bearer = account(exchange).await?;
    Ok(exchange
        .engine
        .own_callback(id.parse().unwrap_or(CallbackId(0)), &bearer)
        .await?)
}

/// Answers a GET that needs a login. `api` is the prefix of links.
async fn read(exchange: &Exchange, api: &str, route: &[&str]) -> Result<Response, Refused> {
    let query = exchange.query();
    let sought = Sought {
        id: filter(&query, "id"),
        name: filter(&query, "name").or(filter(&query, "search")),
    };
    let lookup_in = |list: &str| {
        LOOKUPS
            .into_iter()
            .find(|(known, _)| *known == list)
            .ok_or_else(not_served)
    };

    let body = match *route {
        ["me"] => {
            let bearer = account(exchange).await?;
            rows::list([json!({"id": bearer.id, "username": bearer.token.name, "is_superuser": false})])
        }
        ["bulk"] => json!({"job_launch": format!("{api}bulk/job_launch/")}),
        [list] if is_template_list(list) => rows::list([rows::template(api, Kind::of(list), &sought)]),
        [list, id] | [list, id, "launch"] if is_template_list(list) => {
            rows::template(api, Kind::of(list), &Sought::by_id(id))
        }
        [list, _, "credentials"] if is_template_list(list) => rows::list([]),
        [list, _, "survey_spec"] if is_template_list(list) => json!({}),
        [list] | ["job_templates" | "workflow_job_templates", _, list] if is_job_list(list) => {
            let callback = own_callback(exchange, sought.id.ok_or_else(not_served)?).await?;
            rows::list([rows::job(api, Kind::of(list), &callback)])
        }
        [list, id] if is_job_list(list) => rows::job(api, Kind::of(list), &own_callback(exchange, id).await?),
        // Clients that wait also ask for output. That is for operators, so there is none.
        [list, id, "job_events" | "workflow_nodes"] if is_job_list(list) => {
            own_callback(exchange, id).await.map(|_| rows::list([]))?
        }
        ["unified_jobs"] if filter(&query, "unified_job_node").is_some() => rows::list([]),
        ["jobs", id, "stdout"] => {
            let format = query.text("format").ok_or_else(not_served)?;
            let callback = own_callback(exchange, id).await?;
            let text = if callback.state.is_open() {
                String::new()
            } else {
                rows::explanation(&callback) + "\n"
            };
            match (format, query.text("content_encoding")) {
                ("json", Some("base64")) => json!({"content": BASE64_STANDARD.encode(text)}),
                ("json", _) => json!({"content": text}),
                _ => return Ok(text.into_response()),
            }
        }
        [list] if sought.id.or(sought.name).is_some() => rows::list([rows::lookup(api, lookup_in(list)?, &sought)]),
        [list, id] => rows::lookup(api, lookup_in(list)?, &Sought::by_id(id)),
        _ => return Err(not_served()),
    };

    // Checked last, so that an unknown route is refused as that, with or without a login.
    account(exchange).await?;
    Ok(Json(body).into_response())
}

/// A bulk launch has the variables of each job in that job's `extra_data`.
fn with_bulk_variables(mut fields: Fields) -> Result<Fields, Problem> {
    let variables = match fields.all("jobs").next().and_then(Value::as_array).map(Vec::as_slice) {
        Some([job]) => job["extra_data"].clone(),
        _ => {
            return Err(Problem::invalid(
                "a call is for one machine; give a bulk launch exactly one job",
            ));
        }
    };
    fields.0.push(("extra_vars".into(), variables));
    Ok(fields)
}

/// AWX takes a launch with no variables, so one is held here as a call that names no type.
async fn launch(exchange: Exchange, api: &str, list: &str) -> Result<Response, Refused> {
    let bearer = account(&exchange).await?;
    let fields = exchange.fields().await?;
    let (kind, fields) = if list == "bulk" {
        (Kind::Workflow, with_bulk_variables(fields)?)
    } else {
        (Kind::of(list), fields)
    };

    let claims = claims::read(fields, exchange.origin.observed)?;
    let callback = exchange.admit(Source::AwxLaunch, claims, bearer).await?;
    Ok((StatusCode::CREATED, Json(rows::job(api, kind, &callback))).into_response())
}

/// Where the API's own routes start: after its version, or with none, after `api`.
pub fn route_start(segments: &[&str]) -> Option<usize> {
    let api = segments.iter().position(|segment| *segment == "api")?;
    let version = segments[api..]
        .iter()
        .position(|segment| matches!(*segment, "v1" | "v2"));
    let product = matches!(segments.get(api + 1), Some(&("controller" | "gateway")));
    Some(api + version.unwrap_or(product.into()) + 1)
}

pub async fn route(exchange: Exchange, method: &str, prefix: &[&str], route: &[&str]) -> Result<Response, Refused> {
    // Links keep the prefix that the caller used: `/api/v2/`, `/api/controller/v2/`, or either under a site's own path.
    let api = format!("/{}/", prefix.join("/"));
    let about = json!({"version": VERSION, "active_node": "hostgate"});
    let response = match (method, route) {
        ("GET", []) if !api.ends_with("/v2/") => {
            let current = format!("{api}v2/");
            Json(json!({"current_version": current, "available_versions": {"v2": current}})).into_response()
        }
        ("GET", []) => {
            let mut index = rows::index(&api);
            index.extend(about.as_object().cloned().unwrap_or_default());
            Json(index).into_response()
        }
        ("GET", ["ping" | "config"]) => Json(about).into_response(),
        // Clients ask this to learn whether there are tokens.
        ("GET" | "HEAD", ["o"]) => Json(json!({})).into_response(),
        ("POST", ["o", "token"]) => awx_login::grant_token(&exchange).await?,
        ("POST", ["login"]) => awx_login::start_session(&exchange).await?,
        ("POST", ["tokens"] | ["users", _, "personal_tokens"]) => awx_login::create_token(&exchange).await?,
        // There is nothing to delete: the token that was handed out is the login itself.
        ("DELETE", ["tokens", _]) => account(&exchange)
            .await
            .map(|_| StatusCode::NO_CONTENT.into_response())?,
        ("OPTIONS", [_, _, "launch"] | ["bulk", "job_launch"]) => Json(rows::launch_options()).into_response(),
        // The `awx` command asks about every action on a list before it runs one.
        ("OPTIONS", ["bulk", ..]) if route.len() > 1 => Json(json!({"actions": {"POST": {}}})).into_response(),
        ("OPTIONS", _) => Json(json!({"actions": {"GET": {}}})).into_response(),
        ("POST", [list, _, "launch"]) if is_template_list(list) => launch(exchange, &api, list).await?,
        ("POST", [list @ "bulk", "job_launch"]) => launch(exchange, &api, list).await?,
        ("GET", _) => read(&exchange, &api, route).await?,
        _ => return Err(not_served()),
    };
    Ok((PRODUCT, response).into_response())
}
