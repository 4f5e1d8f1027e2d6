//! The ways in which AWX's clients log in. What each hands out is the login itself, wrapped, so nothing is stored.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::exchange::{Exchange, Login, Refused};
use crate::domain::Problem;
use crate::engine::Bearer;

/// The name that the `awx` command expects unless it is told another.
const SESSION_COOKIE: &str = "sessionid";

/// As in AWX, a password is good only with its user name, which is the token's name.
async fn check(exchange: &Exchange, login: &Login) -> Result<Bearer, Refused> {
    exchange
        .authenticate(
            login.secret.clone(),
            login.user.as_deref().filter(|user| !user.is_empty()),
        )
        .await
}

fn presented(exchange: &Exchange) -> Result<Login, Refused> {
    exchange.login().or_else(|missing| {
        exchange
            .cookie(SESSION_COOKIE)
            .and_then(Login::from_wrapped)
            .ok_or(missing)
    })
}

/// The token that the Authorization header or the session cookie stands for.
pub async fn account(exchange: &Exchange) -> Result<Bearer, Refused> {
    check(exchange, &presented(exchange)?).await
}

async fn form_login(exchange: &Exchange) -> Result<Login, Refused> {
    let given = exchange.fields().await.map(|form| {
        Some(Login {
            user: Some(form.text("username")?.into()),
            secret: form.text("password")?.into(),
        })
    })?;
    let login = given.ok_or_else(|| Problem::unauthorized("the login has no username and password; send both"))?;

    check(exchange, &login).await?;
    Ok(login)
}

pub async fn create_token(exchange: &Exchange) -> Result<Response, Refused> {
    let login = presented(exchange)?;
    let id = check(exchange, &login).await?.id;
    Ok((
        StatusCode::CREATED,
        Json(json!({"id": id, "token": login.wrapped(), "scope": "write"})),
    )
        .into_response())
}

/// OAuth's password grant.
pub async fn grant_token(exchange: &Exchange) -> Result<Response, Refused> {
    let token = form_login(exchange).await?.wrapped();
    Ok(Json(json!({"access_token": token, "token_type": "Bearer", "scope": "write"})).into_response())
}

/// The login form, which the `awx` command posts when it has a password.
pub async fn start_session(exchange: &Exchange) -> Result<Response, Refused> {
    let session = form_login(exchange).await?.wrapped();
    let cookie = format!("{SESSION_COOKIE}={session}; Path=/; HttpOnly; SameSite=Strict");
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({}))).into_response())
}
