//! hostgate's own dialect: `/v1/callbacks`, and `/v1/challenges` for a call with a proof.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::claims;
use super::exchange::Exchange;
use crate::domain::Result;
use crate::domain::callback::{Callback, Source};
use crate::proof::exchange::{ChallengeRequest, FIELD as PROOF_FIELD, Submission};

/// A caller is told only the id and the state, because a reason can quote an operator or a job's output.
pub fn receipt(status: StatusCode, callback: &Callback) -> Response {
    (status, Json(json!({"id": callback.id, "state": callback.state}))).into_response()
}

pub async fn call(exchange: Exchange) -> Result<Response> {
    let bearer = exchange.bearer().await?;
    let fields = exchange.fields().await?;
    let submission = fields.all(PROOF_FIELD).next().map(Submission::read).transpose();
    let submission = submission.map_err(|problem| problem.about(PROOF_FIELD))?;
    let claims = claims::read(fields, exchange.origin.observed)?;

    // A token for one type supplies the only field that a call needs.
    if bearer.token.server_type.is_none() && submission.is_none() {
        claims::refuse_empty(&claims)?;
    }

    let address = claims.addresses.first().copied().unwrap_or(exchange.origin.observed);
    let proved = match submission {
        Some(submission) => Some(exchange.engine.verify_proofs(submission, address, &bearer).await?),
        None => None,
    };

    let callback = exchange.admit_proved(Source::Callback, claims, proved, bearer).await?;
    Ok(receipt(StatusCode::ACCEPTED, &callback))
}

pub async fn challenge(exchange: Exchange) -> Result<Response> {
    let bearer = exchange.bearer().await?;
    let offers = exchange.fields().await?.all("offers").next().cloned();
    let request = offers
        .map(ChallengeRequest::with_offers)
        .transpose()
        .map_err(|problem| problem.about("offers"))?;

    let issued = exchange
        .engine
        .issue_challenge(request.unwrap_or_default(), &bearer)
        .await?;
    Ok(Json(issued).into_response())
}

pub async fn state(exchange: Exchange, id: &str) -> Result<Response> {
    let bearer = exchange.bearer().await?;
    let callback = exchange.own_callback(id, &bearer).await?;
    Ok(receipt(StatusCode::OK, &callback))
}
