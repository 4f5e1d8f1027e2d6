//! hostgate's own dialect: `/v1/callbacks`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::claims;
use super::exchange::Exchange;
use crate::domain::Result;
use crate::domain::callback::{Callback, Source};

/// A caller is told only the id and the state, because a reason can quote an operator or a job's output.
pub fn receipt(status: StatusCode, callback: &Callback) -> Response {
    (status, Json(json!({"id": callback.id, "state": callback.state}))).into_response()
}

pub async fn call(exchange: Exchange) -> Result<Response> {
    let bearer = exchange.bearer().await?;
    let claims = claims::read(exchange.fields().await?, exchange.origin.observed)?;

    // A token for one type supplies the only field that a call needs.
    if bearer.token.server_type.is_none() {
        claims::refuse_empty(&claims)?;
    }

    let callback = exchange.admit(Source::Callback, claims, bearer).await?;
    Ok(receipt(StatusCode::ACCEPTED, &callback))
}

pub async fn state(exchange: Exchange, id: &str) -> Result<Response> {
    let bearer = exchange.bearer().await?;
    let callback = exchange.own_callback(id, &bearer).await?;
    Ok(receipt(StatusCode::OK, &callback))
}
