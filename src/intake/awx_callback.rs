//! The dialect of AWX's provisioning callback, in which `host_config_key` holds the caller token.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::exchange::Exchange;
use super::{claims, native};
use crate::domain::callback::Source;
use crate::domain::{Code, Problem, ProblemKind, Result};
use crate::secrets::{self, Secret};

pub async fn call(exchange: Exchange) -> Result<Response> {
    let key = host_config_key(&exchange).await?;
    let bearer = exchange.authenticate(key, None).await.map_err(as_awx_refuses)?;

    let claims = claims::read(exchange.fields().await?, exchange.origin.observed)?;
    let callback = exchange.admit(Source::AwxCallback, claims, bearer).await?;

    let location = [(header::LOCATION, format!("/api/v2/jobs/{}/", callback.id))];
    Ok((location, native::receipt(StatusCode::CREATED, &callback)).into_response())
}

async fn host_config_key(exchange: &Exchange) -> Result<Secret> {
    let fields = exchange.fields().await?;
    let key = fields.text("host_config_key").and_then(secrets::text::from_line);

    key.ok_or_else(|| {
        let message = "the call has no host_config_key; send a caller token as that field";
        Problem::forbidden(message).with_code(Code::TokenMissing)
    })
}

/// AWX answers a wrong key with 403 instead of 401, and its callers expect that. The code stays the same.
fn as_awx_refuses(problem: Problem) -> Problem {
    if problem.kind != ProblemKind::Unauthorized || problem.code == Code::LoginThrottled {
        return problem;
    }

    Problem::forbidden(format!("host_config_key: {problem}"))
        .with_code(problem.code)
        .caused_by(problem)
}
