//! Turns a problem into the listener's response. It is the one place that picks the HTTP status of a refused call.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::domain::{Code, Problem, ProblemKind};
use crate::net::server::status_of;

const RETRY_AFTER_SECONDS: &str = "10";

/// The same JSON in every dialect: `error` for a person, and `code` for a script.
pub fn response(problem: &Problem) -> Response {
    let status = status(problem);
    let body = Json(json!({"error": problem.message, "code": problem.code}));

    match status {
        StatusCode::UNAUTHORIZED => {
            (status, [(header::WWW_AUTHENTICATE, "Basic realm=\"hostgate\"")], body).into_response()
        }
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            (status, [(header::RETRY_AFTER, RETRY_AFTER_SECONDS)], body).into_response()
        }
        _ => (status, body).into_response(),
    }
}

/// Follows from the code, or for a code with no status of its own, from the kind.
fn status(problem: &Problem) -> StatusCode {
    match problem.code {
        Code::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
        Code::BodyTooSlow => StatusCode::REQUEST_TIMEOUT,
        Code::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::LoginThrottled | Code::TooManyOpenCallbacks => StatusCode::TOO_MANY_REQUESTS,
        // The engine refuses a well-formed call only at a limit, so the machine should call again later.
        _ if problem.kind == ProblemKind::Refused => StatusCode::TOO_MANY_REQUESTS,
        _ => status_of(problem.kind),
    }
}
