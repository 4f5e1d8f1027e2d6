//! hostgate's own dialect: `/v1/callbacks`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::claims;
use super::exchange::{Exchange, Refused};
use crate::domain::callback::{Callback, CallbackId, Source};

/// All that a caller is told: reasons can quote an operator or a job's output.
pub fn receipt(status: StatusCode, callback: &Callback) -> Response {
    (status, Json(json!({"id": callback.id, "state": callback.state}))).into_response()
}

pub async fn call(exchange: Exchange) -> Result<Response, Refused> {
    let bearer = exchange.bearer().await?;
    let claims = claims::read_some(
        exchange.fields().await?,
        exchange.origin.observed,
        bearer.token.server_type.is_some(),
    )?;
    Ok(receipt(
        StatusCode::ACCEPTED,
        &exchange.admit(Source::Callback, claims, bearer).await?,
    ))
}

pub async fn state(exchange: Exchange, id: &str) -> Result<Response, Refused> {
    let bearer = exchange.bearer().await?;
    Ok(receipt(
        StatusCode::OK,
        &exchange
            .engine
            .own_callback(id.parse().unwrap_or(CallbackId(0)), &bearer)
            .await?,
    ))
}
