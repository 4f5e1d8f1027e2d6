//! Turns a problem into the operator API's response. It is the one place that picks the HTTP status of a refused
//! request.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::domain::{Code, Problem};
use crate::net::server::status_of;

/// The error of a handler. Its JSON has the problem's `kind`, `code` and `message`.
pub struct Refusal(Problem);

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(problem) = self;
        let status = status(&problem);
        let retry_after = (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "10")]);
        (status, retry_after, Json(problem)).into_response()
    }
}

/// Follows from the code, or for a code with no status of its own, from the kind.
fn status(problem: &Problem) -> StatusCode {
    match problem.code {
        Code::LoginThrottled => StatusCode::TOO_MANY_REQUESTS,
        _ => status_of(problem.kind),
    }
}
