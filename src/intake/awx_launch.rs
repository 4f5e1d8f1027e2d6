//! Just enough of AWX's API for `awx.awx.job_launch`, or curl, to launch "the provisioning template".
//!
//! Every template name and id means the same thing here: ask to be let in. The job that comes back is the callback.

use axum::Json;
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::claims;
use super::exchange::{Exchange, Refused};
use crate::domain::callback::{Callback, CallbackId, Source, State};
use crate::domain::time::elapsed;
use crate::engine::Bearer;

/// The collection warns unless it is talking to AWX.
const PRODUCT: [(HeaderName, &str); 2] = [
    (HeaderName::from_static("x-api-product-name"), "AWX"),
    (HeaderName::from_static("x-api-product-version"), "24.6.1"),
];

/// As in AWX, a password is good only with its user name, which is the token's name.
async fn account(exchange: &Exchange) -> Result<Bearer, Refused> {
    let login = exchange.login()?;
    exchange.authenticate(login.secret, login.user.as_deref().filter(|user| !user.is_empty())).await
}

fn list_of(row: Value) -> Value {
    json!({"count": 1, "next": null, "previous": null, "results": [row]})
}

fn template(api: &str, id: Option<&str>, name: Option<&str>) -> Value {
    let id: u64 = id.and_then(|id| id.parse().ok()).unwrap_or(1);
    json!({
        "id": id,
        "type": "job_template",
        "name": name.unwrap_or("Provision Servers"),
        "url": format!("{api}job_templates/{id}/"),
        "related": {"launch": format!("{api}job_templates/{id}/launch/")},
        "ask_variables_on_launch": true,
        "survey_enabled": false,
    })
}

fn job(api: &str, callback: &Callback) -> Value {
    let status = match callback.state {
        State::Pending | State::Queued => "pending",
        State::Running => "running",
        State::Done => "successful",
        State::Canceled => "canceled",
        State::Failed | State::Denied | State::Expired => "failed",
    };
    let (id, started, ended) = (callback.id.0, callback.evidence.first_seen, !callback.state.is_open());
    json!({
        "id": id,
        "job": id,
        "type": "job",
        "url": format!("{api}jobs/{id}/"),
        "status": status,
        "failed": ended && callback.state != State::Done,
        "job_explanation": format!("hostgate: the callback is {}", callback.state),
        "started": started,
        "finished": callback.closed_at,
        "elapsed": callback.closed_at.map_or(0.0, |closed| elapsed(started, closed).as_secs_f64()),
        "event_processing_finished": ended,
        "ignored_fields": {},
    })
}

pub async fn route(exchange: Exchange, method: &str, segments: &[&str]) -> Result<Response, Refused> {
    // Links keep the prefix that the caller used: `/api/v2/`, `/api/controller/v2/`, or either under a site's own path.
    let split = segments.iter().position(|segment| matches!(*segment, "v1" | "v2")).map_or(segments.len(), |at| at + 1);
    let (prefix, rest) = segments.split_at(split);
    let api = format!("/{}/", prefix.join("/"));
    let (status, body) = match (method, rest) {
        ("GET", []) if !api.ends_with("/v2/") => (StatusCode::OK, json!({"current_version": format!("{api}v2/")})),
        ("GET", [] | ["ping"]) => (StatusCode::OK, json!({"version": PRODUCT[1].1, "active_node": "hostgate"})),
        ("POST", ["tokens"] | ["users", _, "personal_tokens"]) => {
            let id = account(&exchange).await?.id;
            (StatusCode::CREATED, json!({"id": id, "token": exchange.login()?.wrapped(), "scope": "write"}))
        }
        // There is nothing to delete: the token that was handed out is the login itself.
        ("DELETE", ["tokens", _]) => {
            return account(&exchange).await.map(|_| (StatusCode::NO_CONTENT, PRODUCT).into_response());
        }
        ("GET", ["me"]) => {
            let bearer = account(&exchange).await?;
            (StatusCode::OK, list_of(json!({"id": bearer.id, "username": bearer.token.name, "is_superuser": false})))
        }
        ("GET", ["job_templates"]) => {
            account(&exchange).await?;
            let query = exchange.query();
            let (id, name) = (query.text("id").or(query.text("or__id")), query.text("name").or(query.text("or__name")));
            (StatusCode::OK, list_of(template(&api, id, name)))
        }
        ("GET", ["job_templates", id] | ["job_templates", id, "launch"]) => {
            account(&exchange).await?;
            (StatusCode::OK, template(&api, Some(id), None))
        }
        ("POST", ["job_templates", _, "launch"]) => {
            let bearer = account(&exchange).await?;
            let claims = claims::read_some(
                exchange.fields().await?,
                exchange.origin.observed,
                bearer.token.server_type.is_some(),
            )?;
            (StatusCode::CREATED, job(&api, &exchange.admit(Source::AwxLaunch, claims, bearer).await?))
        }
        ("GET", ["jobs", id]) => {
            let bearer = account(&exchange).await?;
            (
                StatusCode::OK,
                job(&api, &exchange.engine.own_callback(id.parse().unwrap_or(CallbackId(0)), &bearer).await?),
            )
        }
        _ => {
            let why = "this is hostgate, not AWX: a caller may only launch a template and read its own job";
            return Err(Refused::new(StatusCode::NOT_FOUND, why));
        }
    };
    Ok((status, PRODUCT, Json(body)).into_response())
}
