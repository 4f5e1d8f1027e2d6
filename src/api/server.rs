//! Serves the operator API, on the home's private socket and on the network. It never shares a port with the listener.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};

use super::refusal::Refusal;
use super::{Envelope, HELLO_PATH, IMPORT_PATH, PRODUCT, REQUEST_PATH, metrics};
use crate::domain::access::{Actor, Role};
use crate::domain::{Code, Problem, Result};
use crate::engine::{Engine, HomeLock, LoginFailure, Surface};
use crate::net::server::{Bound, Observer, Peer, converse, read_body};
use crate::net::throttle::THROTTLED;
use crate::platform::LocalListener;
use crate::protocol::{Reply, Request};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAX_CONNECTIONS: usize = 256;
/// The largest of these requests is a purge that names its hosts.
const FOR_ANY_OPERATOR: Allowance = Allowance {
    role: Role::Viewer,
    max_bytes: 4 * 1024 * 1024,
};
const FOR_IMPORTS: Allowance = Allowance {
    role: Role::Admin,
    max_bytes: 64 * 1024 * 1024,
};
/// Accepting usually fails for lack of file descriptors, which passes as connections close.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// Who may make the server read how large a body.
#[derive(Clone, Copy)]
struct Allowance {
    role: Role,
    max_bytes: usize,
}

/// Serves the home's owner. Nobody else can reach the socket, so it asks for no token.
pub fn serve_locally(engine: &Arc<Engine>, lock: &HomeLock) -> Result<()> {
    let folder = engine.home().state_dir();
    let listener = LocalListener::bind(&folder).map_err(|error| Problem::io("make a socket in", &folder, error))?;
    lock.announce(&listener.address())?;

    let router = Router::new()
        .route(REQUEST_PATH, post(local_request).layer(Extension(FOR_ANY_OPERATOR)))
        .route(IMPORT_PATH, post(local_request).layer(Extension(FOR_IMPORTS)))
        .with_state(engine.clone());
    tokio::spawn(
        engine
            .closing()
            .run_until_cancelled_owned(accept_locally(listener, router)),
    );
    Ok(())
}

async fn accept_locally(mut listener: LocalListener, router: Router) {
    let peer = Peer(Ipv4Addr::LOCALHOST.into());

    loop {
        match listener.accept().await {
            Ok(stream) => {
                tokio::spawn(converse(stream, router.clone(), peer, None));
            }
            Err(_) => tokio::time::sleep(ACCEPT_AGAIN_AFTER).await,
        }
    }
}

/// Serves remote operators, if the config has an `[api]` table.
pub fn serve_remotely(engine: &Arc<Engine>) -> Result<()> {
    let config = engine.config();
    let Some(api) = &config.api else { return Ok(()) };

    let state_dir = engine.home().state_dir();
    let bound = Bound::new("api", api.bind, config.api_certificate(), None, &state_dir)?;

    let endpoint = &bound.endpoint;
    tracing::info!(
        url = endpoint.url,
        fingerprint = endpoint.fingerprint,
        "listening for operators"
    );
    engine.set_endpoint(Surface::Api, endpoint.clone());

    let router = Router::new()
        .route(REQUEST_PATH, post(remote_request).layer(Extension(FOR_ANY_OPERATOR)))
        .route(IMPORT_PATH, post(remote_request).layer(Extension(FOR_IMPORTS)))
        .route(HELLO_PATH, get(hello))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .with_state(engine.clone());
    tokio::spawn(bound.serve(
        router,
        MAX_CONNECTIONS,
        ConnectionAlert(engine.clone()),
        engine.closing(),
    ));
    Ok(())
}

/// Keeps an alert up while the port has no room for more connections.
struct ConnectionAlert(Arc<Engine>);

impl Observer for ConnectionAlert {
    fn report_full(&self, limit: Option<String>) {
        let alert =
            limit.map(|limit| format!("the operator port reached {limit}; block any address that you do not know"));
        self.0.set_alert("api connections", alert);
    }
}

async fn hello() -> Json<Value> {
    Json(json!({"product": PRODUCT, "version": VERSION}))
}

async fn ready(State(engine): State<Arc<Engine>>) -> Result<&'static str, Refusal> {
    engine.check_ready().await?;
    Ok("ready\n")
}

async fn local_request(
    State(engine): State<Arc<Engine>>,
    Extension(allowance): Extension<Allowance>,
    body: Body,
) -> Result<Json<Reply>, Refusal> {
    let envelope = read_envelope(body, allowance).await?;
    let actor = Actor {
        name: envelope.user,
        role: Role::Admin,
        read_only: envelope.read_only,
        remote: false,
    };

    Ok(Json(engine.handle(actor, envelope.request).await?))
}

async fn remote_request(
    State(engine): State<Arc<Engine>>,
    Extension(peer): Extension<Peer>,
    Extension(allowance): Extension<Allowance>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Reply>, Refusal> {
    // The token is checked first, so that only an operator can make the server read a large body.
    let mut actor = identify(&engine, &headers, peer).await?;
    actor.require(allowance.role)?;

    let envelope = read_envelope(body, allowance).await?;
    actor.read_only = envelope.read_only;

    let may_wait = matches!(envelope.request, Request::GetStatus(_));
    let reply = engine.handle(actor, envelope.request).await?;

    // The token may have been revoked while the request waited for a change.
    if may_wait {
        identify(&engine, &headers, peer).await?;
    }
    Ok(Json(reply))
}

async fn scrape(
    State(engine): State<Arc<Engine>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let actor = identify(&engine, &headers, peer).await?;
    let text = metrics::render(&engine, actor).await?;

    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response())
}

async fn read_envelope(body: Body, allowance: Allowance) -> Result<Envelope> {
    let bytes = read_body(body, allowance.max_bytes).await?;

    // The parser's error is not kept, because it can quote a value from the request.
    serde_json::from_slice(&bytes).map_err(|_| {
        let message =
            format!("the engine, hostgate {VERSION}, does not know this request; use the same version for the client");
        Problem::invalid(message).with_code(Code::VersionMismatch)
    })
}

/// Checks the token of each request, so that revoking a token takes effect on connections that are already open.
async fn identify(engine: &Engine, headers: &HeaderMap, peer: Peer) -> Result<Actor> {
    let Some(secret) = bearer_token(headers) else {
        let message = "no token was sent; run `hostgate login URL` or set HOSTGATE_TOKEN";
        return Err(Problem::unauthorized(message).with_code(Code::TokenMissing));
    };

    let bearer = match engine.authenticate(secret.into(), None, peer.0).await {
        Ok(bearer) => bearer,
        Err(LoginFailure::Refused(problem)) => return Err(problem),
        Err(LoginFailure::Throttled) => return Err(Problem::unauthorized(THROTTLED).with_code(Code::LoginThrottled)),
    };
    Ok(Actor {
        name: bearer.token.name,
        role: bearer.token.role,
        read_only: false,
        remote: true,
    })
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let value = headers.get(header::AUTHORIZATION)?;
    value.to_str().ok()?.strip_prefix("Bearer ")
}
