//! The listener, which machines call. Each dialect has a file of its own, and all of them give the engine a `Call`.

mod awx_callback;
mod awx_launch;
mod awx_login;
mod awx_rows;
mod body;
mod call_log;
mod claims;
mod exchange;
mod extra_vars;
mod facts;
mod fields;
mod login;
mod native;
mod origin;
mod phone_home;
mod refusal;

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use call_log::{RefusalLog, RequestLine};
use exchange::Exchange;

use crate::domain::{Code, Problem, Result};
use crate::engine::{Engine, Surface};
use crate::net::server::{Bound, NOT_A_LISTENER_ROUTE, Peer};

/// A rack of a thousand machines may call at the same moment.
const MAX_CONNECTIONS: usize = 2048;

/// Starts the listener, which runs until the engine closes.
pub fn start(engine: &Arc<Engine>) -> Result<()> {
    let config = engine.config();
    let bound = Bound::new(
        "listener",
        config.listener.bind,
        config.listener_certificate(),
        config.listener.public_url.as_ref(),
        &engine.home().state_dir(),
    )?;

    let endpoint = &bound.endpoint;
    tracing::info!(
        url = endpoint.url,
        bound = %endpoint.bound,
        fingerprint = endpoint.fingerprint,
        "listening for machines"
    );
    engine.set_endpoint(Surface::Listener, endpoint.clone());

    let router = Router::new().fallback(serve).with_state(engine.clone());
    let limit = crate::platform::connection_allowance(MAX_CONNECTIONS);
    tokio::spawn(bound.serve(router, limit, RefusalLog(engine.clone()), engine.closing()));
    Ok(())
}

/// Answers one request, and logs it.
async fn serve(State(engine): State<Arc<Engine>>, Extension(peer): Extension<Peer>, request: Request) -> Response {
    let started = Instant::now();
    let method = request.method().clone();
    let uri = request.uri().clone();
    let line = RequestLine::new(method.as_str(), uri.path());

    if matches!(line.method, "GET" | "HEAD") && line.segments == ["healthz"] {
        let response = "ok\n".into_response();
        line.log(peer.0, response.status(), None, started);
        return response;
    }

    let exchange = Exchange::receive(engine.clone(), peer, request).await;
    let from = exchange.origin.observed;
    match route(exchange, line.method, &line.segments).await {
        Ok(response) => {
            line.log(from, response.status(), None, started);
            response
        }
        Err(problem) => {
            let response = refusal::response(&problem);
            line.log(from, response.status(), Some(problem.code), started);
            RefusalLog(engine.clone()).note(from, &line, response.status(), &problem);
            if problem.code.is_about_proof() {
                engine.wait_for_turn_to_refuse_proof().await;
            }
            response
        }
    }
}

/// Hands a request to its dialect.
async fn route(exchange: Exchange, method: &str, segments: &[&str]) -> Result<Response> {
    match (method, segments) {
        ("GET" | "HEAD", ["readyz"]) => {
            exchange.engine.check_ready().await?;
            Ok("ready\n".into_response())
        }
        ("POST", ["v1", "callbacks"]) => native::call(exchange).await,
        ("POST", ["v1", "challenges"]) => native::challenge(exchange).await,
        ("GET", ["v1", "callbacks", id]) => native::state(exchange, id).await,
        // With `post: []`, cloud-init sends a GET.
        ("POST" | "GET", ["v1", "phone-home", ..]) => phone_home::call(exchange).await,
        (_, ["v1", "callbacks" | "challenges"]) => {
            Err(Problem::invalid("this route takes only POST").with_code(Code::WrongMethod))
        }
        ("POST", [.., "job_templates", _, "callback"]) => awx_callback::call(exchange).await,
        _ => {
            let Some(start) = awx_launch::route_start(segments) else {
                return Err(Problem::not_found(NOT_A_LISTENER_ROUTE).with_code(Code::UnknownRoute));
            };
            let (prefix, route) = segments.split_at(start);
            awx_launch::route(exchange, method, prefix, route).await
        }
    }
}
