//! The listener for machines. Each dialect is a file, and all give the engine the same `Call`.

mod awx_callback;
mod awx_launch;
mod awx_login;
mod awx_rows;
mod body;
mod claims;
mod exchange;
mod native;
mod origin;
mod phone_home;
mod refusals;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use exchange::{Exchange, Refused};
use refusals::Refusals;

use crate::domain::Result;
use crate::engine::{Engine, Surface};
use crate::net::server::{Bound, NOT_A_LISTENER_ROUTE, Peer};

/// A rack of a thousand machines may call at the same moment.
const MOST_CONNECTIONS: usize = 2048;

/// Starts listening, until the engine closes.
pub fn start(engine: &Arc<Engine>) -> Result<()> {
    let (config, state_dir) = (&engine.setup().config, engine.home().state_dir());
    let settings = &config.listener;
    let bound = Bound::new(
        "listener",
        settings.bind,
        config.listener_certificate(),
        settings.public_url.as_ref(),
        &state_dir,
    )?;
    tracing::info!(url = bound.endpoint.url, bound = %bound.endpoint.bound, fingerprint = bound.endpoint.fingerprint, "listening for machines");
    engine.set_endpoint(Surface::Listener, bound.endpoint.clone());
    let router = Router::new().fallback(serve).with_state(engine.clone());
    let limit = crate::platform::connection_allowance(MOST_CONNECTIONS);
    tokio::spawn(bound.serve(router, limit, Refusals(engine.clone()), engine.closing()));
    Ok(())
}

async fn serve(State(engine): State<Arc<Engine>>, Extension(peer): Extension<Peer>, request: Request) -> Response {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    // Matching on segments makes a final slash, or a doubled one, mean nothing.
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    if let ("GET" | "HEAD", ["healthz"]) = (method.as_str(), segments.as_slice()) {
        return "ok\n".into_response();
    }
    let exchange = Exchange::receive(engine.clone(), peer, request).await;
    let from = exchange.origin.observed;
    route(exchange, method.as_str(), &segments)
        .await
        .unwrap_or_else(|refused| {
            Refusals(engine).note(from, method.as_str(), &segments, &refused);
            refused.into_response()
        })
}

async fn route(exchange: Exchange, method: &str, segments: &[&str]) -> Result<Response, Refused> {
    match (method, segments) {
        ("GET" | "HEAD", ["readyz"]) => Ok(exchange.engine.check_ready().await.map(|()| "ready\n")?.into_response()),
        ("POST", ["v1", "callbacks"]) => native::call(exchange).await,
        ("GET", ["v1", "callbacks", id]) => native::state(exchange, id).await,
        // With `post: []`, cloud-init sends a GET.
        ("POST" | "GET", ["v1", "phone-home", ..]) => phone_home::call(exchange).await,
        (_, ["v1", "callbacks"]) => Err(Refused::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route takes only POST",
        )),
        ("POST", [.., "job_templates", _, "callback"]) => awx_callback::call(exchange).await,
        _ => match awx_launch::route_start(segments).map(|start| segments.split_at(start)) {
            Some((prefix, route)) => awx_launch::route(exchange, method, prefix, route).await,
            None => Err(Refused::new(StatusCode::NOT_FOUND, NOT_A_LISTENER_ROUTE)),
        },
    }
}
