//! The operator API. It never shares a port with the listener for machines.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::json;

use super::{Envelope, HELLO_PATH, PRODUCT, REQUEST_PATH, metrics};
use crate::domain::access::{Actor, Role};
use crate::domain::{Problem, ProblemKind, Result};
use crate::engine::{Engine, HomeLock, LoginFailure, Surface};
use crate::net::server::{Bound, Observer, Peer, converse, read_body};
use crate::net::throttle::THROTTLED;
use crate::platform::LocalListener;
use crate::protocol::Request;

const MOST_CONNECTIONS: usize = 256;
/// The largest request is a purge that names its hosts.
const MOST_BODY_BYTES: usize = 4 * 1024 * 1024;

/// Serves the home's owner. Nobody else can reach the socket, so it asks for no token.
pub fn serve_locally(engine: &Arc<Engine>, lock: &HomeLock) -> Result<()> {
    let folder = engine.home().state_dir();
    let mut listener = LocalListener::bind(&folder).map_err(|error| Problem::io("make a socket in", &folder, error))?;
    lock.announce(&listener.address())?;
    let (router, closing) = (
        Router::new()
            .route(REQUEST_PATH, post(local_request))
            .with_state(engine.clone()),
        engine.closing(),
    );
    tokio::spawn(closing.run_until_cancelled_owned(async move {
        loop {
            match listener.accept().await {
                Ok(stream) => {
                    let peer = Peer(std::net::Ipv4Addr::LOCALHOST.into());
                    tokio::spawn(converse(stream, router.clone(), peer, None));
                }
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
            }
        }
    }));
    Ok(())
}

/// Serves remote operators, if the config has an `[api]` table.
pub fn serve_remotely(engine: &Arc<Engine>) -> Result<()> {
    let config = &engine.setup().config;
    let Some(api) = &config.api else { return Ok(()) };
    let bound = Bound::new(
        "api",
        api.bind,
        config.api_certificate(),
        None,
        &engine.home().state_dir(),
    )?;
    tracing::info!(
        url = bound.endpoint.url,
        fingerprint = bound.endpoint.fingerprint,
        "listening for operators"
    );
    engine.set_endpoint(Surface::Api, bound.endpoint.clone());
    let router = Router::new()
        .route(REQUEST_PATH, post(remote_request))
        .route(
            HELLO_PATH,
            get(async || Json(json!({"product": PRODUCT, "version": env!("CARGO_PKG_VERSION")}))),
        )
        .route("/healthz", get(async || "ok\n"))
        .route(
            "/readyz",
            get(async |State(engine): State<Arc<Engine>>| engine.check_ready().await.map(|()| "ready\n")),
        )
        .route("/metrics", get(scrape))
        .with_state(engine.clone());
    tokio::spawn(bound.serve(router, MOST_CONNECTIONS, Alerts(engine.clone()), engine.closing()));
    Ok(())
}

struct Alerts(Arc<Engine>);

impl Observer for Alerts {
    fn report_full(&self, limit: Option<String>) {
        let alert =
            limit.map(|limit| format!("the operator port reached {limit}; block any address that you do not know"));
        self.0.report("api connections", alert);
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.kind {
            ProblemKind::Unauthorized if self.message == THROTTLED => StatusCode::TOO_MANY_REQUESTS,
            kind => crate::net::server::status_of(kind),
        };
        (status, Json(self)).into_response()
    }
}

async fn open(body: Body) -> Result<Envelope> {
    let bytes = read_body(body, MOST_BODY_BYTES)
        .await
        .map_err(|(_, why)| Problem::invalid(why))?;
    serde_json::from_slice(&bytes).map_err(|_| {
        Problem::invalid(format!(
            "the engine, hostgate {}, does not know this request; use the same version",
            env!("CARGO_PKG_VERSION")
        ))
    })
}

async fn local_request(State(engine): State<Arc<Engine>>, body: Body) -> Result<Response> {
    let Envelope {
        user,
        read_only,
        request,
    } = open(body).await?;
    Ok(Json(
        engine
            .handle(
                Actor {
                    name: user,
                    role: Role::Admin,
                    read_only,
                    remote: false,
                },
                request,
            )
            .await?,
    )
    .into_response())
}

/// Checked for each request, so that revoking a token takes effect on connections that are already open.
async fn identify(engine: &Engine, headers: &HeaderMap, peer: Peer) -> Result<Actor> {
    let secret = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let secret = secret
        .ok_or_else(|| Problem::unauthorized("no token was sent; run `hostgate login URL` or set HOSTGATE_TOKEN"))?;
    match engine.authenticate(secret.into(), None, peer.0).await {
        Ok(bearer) => Ok(Actor {
            name: bearer.token.name,
            role: bearer.token.role,
            read_only: false,
            remote: true,
        }),
        Err(LoginFailure::Refused(problem)) => Err(problem),
        Err(LoginFailure::Throttled) => Err(Problem::unauthorized(THROTTLED)),
    }
}

async fn remote_request(
    State(engine): State<Arc<Engine>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let actor = identify(&engine, &headers, peer).await?;
    actor.require(Role::Viewer)?;
    let Envelope { read_only, request, .. } = open(body).await?;
    let may_wait = matches!(request, Request::GetStatus(_));
    let reply = engine.handle(Actor { read_only, ..actor }, request).await?;
    if may_wait {
        identify(&engine, &headers, peer).await?;
    }
    Ok(Json(reply).into_response())
}

async fn scrape(
    State(engine): State<Arc<Engine>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Result<Response> {
    let text = metrics::render(&engine, identify(&engine, &headers, peer).await?).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response())
}
