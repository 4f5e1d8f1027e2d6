//! The websocket, which announces each change of a job's status. It is off until `Settings::websocket` is set.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::{SinkExt, StreamExt};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::{Kind, Shared};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Websocket {
    /// A 404, as from a proxy that does not pass it on. Open connections are closed.
    Blocked,
    Working,
    /// It takes subscriptions and announces nothing, as on a cluster whose relay is down.
    Silent,
}

type Socket = WebSocketStream<TokioIo<hyper::upgrade::Upgraded>>;

pub fn answer(mut request: hyper::Request<Incoming>, shared: Arc<Shared>) -> hyper::Response<Body> {
    let header = |name| {
        request
            .headers()
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
            .to_owned()
    };
    let (authorization, cookie, key) = (header("authorization"), header("cookie"), header("sec-websocket-key"));
    let response = hyper::Response::builder();

    let state = shared.state.lock();
    let path = if state.gateway {
        "/api/controller/v2/websocket/"
    } else {
        "/websocket/"
    };
    if state.settings.websocket == Websocket::Blocked || request.uri().path() != path {
        return response.status(404).body(Body::empty()).unwrap();
    }
    if !state
        .valid_tokens
        .values()
        .any(|token| authorization == format!("Bearer {token}"))
    {
        return response.status(403).body(Body::empty()).unwrap();
    }
    drop(state);

    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let Ok(stream) = upgrade.await else { return };
        let socket = WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, None).await;
        let _ = converse(socket, &cookie, &shared).await;
    });
    response
        .status(101)
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-accept", derive_accept_key(key.as_bytes()))
        .body(Body::empty())
        .unwrap()
}

async fn send(socket: &mut Socket, message: Value) -> Result<(), Error> {
    socket.send(Message::text(message.to_string())).await
}

/// Each job's kind and status, also of the jobs that the account cannot read.
fn statuses(shared: &Shared) -> BTreeMap<u64, (&'static str, &'static str)> {
    let mut state = shared.state.lock();
    state.advance();

    let kind = |kind| match kind {
        Kind::Workflow => "workflow_job",
        Kind::Approval => "workflow_approval",
        _ => "job",
    };
    state
        .jobs
        .values()
        .map(|job| (job.id, (kind(job.order.kind), job.status)))
        .collect()
}

async fn converse(mut socket: Socket, cookie: &str, shared: &Shared) -> Result<(), Error> {
    send(&mut socket, json!({"accept": true, "user": 1})).await?;
    let Some(first) = socket.next().await else {
        return Ok(());
    };
    let subscription: Value = serde_json::from_str(first?.to_text()?).unwrap();
    if cookie.strip_prefix("csrftoken=") != Some(subscription["xrftoken"].as_str().unwrap_or("none")) {
        return send(&mut socket, json!({"error": "access denied to channel"})).await;
    }

    let mut known = statuses(shared);
    send(&mut socket, json!({"groups_current": ["jobs-status_changed"]})).await?;
    loop {
        // Reading is what answers pings.
        if let Ok(None | Some(Err(_))) = tokio::time::timeout(Duration::from_millis(20), socket.next()).await {
            return Ok(());
        }
        let mode = shared.state.lock().settings.websocket;
        if mode == Websocket::Blocked {
            return Ok(());
        }

        for (id, (kind, status)) in statuses(shared) {
            if known.insert(id, (kind, status)) != Some((kind, status)) && mode == Websocket::Working {
                let message = json!({"unified_job_id": id, "status": status, "type": kind, "group_name": "jobs"});
                send(&mut socket, message).await?;
            }
        }
    }
}
