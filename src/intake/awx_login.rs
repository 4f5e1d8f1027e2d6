//! The ways in which AWX's clients log in. Each returns the caller's own login, encoded, so that nothing is stored.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::exchange::Exchange;
use super::login::Login;
use crate::domain::{Code, Problem, Result};
use crate::engine::Bearer;

/// The name that the `awx` command expects unless it is told another.
const SESSION_COOKIE: &str = "sessionid";

/// The caller token that the Authorization header or the session cookie stands for.
pub async fn account(exchange: &Exchange) -> Result<Bearer> {
    let login = presented_login(exchange)?;
    check(exchange, &login).await
}

/// Answers a request for a personal access token.
pub async fn create_token(exchange: &Exchange) -> Result<Response> {
    let login = presented_login(exchange)?;
    let bearer = check(exchange, &login).await?;

    let body = json!({"id": bearer.id, "token": login.wrapped(), "scope": "write"});
    Ok((StatusCode::CREATED, Json(body)).into_response())
}

/// Answers OAuth's password grant.
pub async fn grant_token(exchange: &Exchange) -> Result<Response> {
    let login = login_in_form(exchange).await?;
    check(exchange, &login).await?;

    let body = json!({"access_token": login.wrapped(), "token_type": "Bearer", "scope": "write"});
    Ok(Json(body).into_response())
}

/// Answers the login form, which the `awx` command posts when it has a password.
pub async fn start_session(exchange: &Exchange) -> Result<Response> {
    let login = login_in_form(exchange).await?;
    check(exchange, &login).await?;

    let cookie = format!(
        "{SESSION_COOKIE}={}; Path=/; HttpOnly; SameSite=Strict",
        login.wrapped()
    );
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({}))).into_response())
}

/// As in AWX, a password is valid only with its user name, which here is the token's name.
async fn check(exchange: &Exchange, login: &Login) -> Result<Bearer> {
    let user = login.user.as_deref().filter(|user| !user.is_empty());
    exchange.authenticate(login.secret.clone(), user).await
}

/// The login in the Authorization header, or else in the session cookie.
fn presented_login(exchange: &Exchange) -> Result<Login> {
    exchange.login().or_else(|missing| {
        let session = exchange.cookie(SESSION_COOKIE);
        session.and_then(Login::from_wrapped).ok_or(missing)
    })
}

async fn login_in_form(exchange: &Exchange) -> Result<Login> {
    let form = exchange.fields().await?;
    let Some((user, password)) = form.text("username").zip(form.text("password")) else {
        let message = "the login has no username and password; send both";
        return Err(Problem::unauthorized(message).with_code(Code::TokenMissing));
    };

    Ok(Login {
        user: Some(user.into()),
        secret: password.into(),
    })
}
