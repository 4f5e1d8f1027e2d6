//! AWX's own provisioning callback, in which the `host_config_key` is the caller token.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::exchange::{Exchange, Refused};
use super::{claims, native};
use crate::domain::callback::Source;

pub async fn call(mut exchange: Exchange) -> Result<Response, Refused> {
    let fields = exchange.fields().await?;
    let key =
        fields.text("host_config_key").map(|key| key.trim_end_matches(['\r', '\n'])).filter(|key| !key.is_empty());
    let key = key.ok_or_else(|| {
        Refused::new(StatusCode::FORBIDDEN, "the call has no host_config_key; send a caller token as that field")
    })?;
    // AWX answers a wrong key with 403.
    let bearer = exchange.authenticate(key.into(), None).await.map_err(|refused| match refused.status {
        StatusCode::UNAUTHORIZED => Refused::new(StatusCode::FORBIDDEN, format!("host_config_key: {}", refused.error)),
        _ => refused,
    })?;
    let claims = claims::read(fields, exchange.origin.observed)?;
    let callback = exchange.admit(Source::AwxCallback, claims, bearer).await?;
    let location = [(header::LOCATION, format!("/api/v2/jobs/{}/", callback.id))];
    Ok((location, native::receipt(StatusCode::CREATED, &callback)).into_response())
}
