//! AWX's own provisioning callback, in which the `host_config_key` is the caller token.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::body::Fields;
use super::exchange::{Exchange, Refused};
use super::{claims, native};
use crate::domain::callback::Source;
use crate::secrets::{self, Secret};

fn key_in(fields: Fields) -> Result<Secret, Refused> {
    fields
        .text("host_config_key")
        .and_then(secrets::text::from_line)
        .ok_or_else(|| {
            Refused::new(
                StatusCode::FORBIDDEN,
                "the call has no host_config_key; send a caller token as that field",
            )
        })
}

pub async fn call(exchange: Exchange) -> Result<Response, Refused> {
    let key = key_in(exchange.fields().await?)?;
    // AWX answers a wrong key with 403.
    let bearer = exchange
        .authenticate(key, None)
        .await
        .map_err(|refused| match refused.status {
            StatusCode::UNAUTHORIZED => {
                Refused::new(StatusCode::FORBIDDEN, format!("host_config_key: {}", refused.error))
            }
            _ => refused,
        })?;
    let claims = claims::read(exchange.fields().await?, exchange.origin.observed)?;
    let callback = exchange.admit(Source::AwxCallback, claims, bearer).await?;
    let location = [(header::LOCATION, format!("/api/v2/jobs/{}/", callback.id))];
    Ok((location, native::receipt(StatusCode::CREATED, &callback)).into_response())
}
