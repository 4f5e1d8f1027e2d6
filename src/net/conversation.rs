//! Serves the requests of one connection, within limits on their size and on the time that they take to arrive.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::FutureExt;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;

use super::connections::Slot;
use super::server::Peer;
use crate::domain::{Code, Problem, ProblemKind, Result};

/// Applies separately to the TLS handshake, the headers, the body, an idle connection and a stalled write.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection that is being closed gets to receive its last response.
pub const LINGER: Duration = Duration::from_secs(2);
const MOST_HEADER_BYTES: usize = 16 * 1024;

pub const TOO_MANY_CONNECTIONS: &str = "too many connections; try again shortly";

/// A request that was refused before it reached the router.
pub struct Rejection {
    pub status: StatusCode,
    pub why: String,
}

/// Serves one connection until it ends.
pub async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send,
    router: Router,
    peer: Peer,
    slot: Option<&Slot>,
) -> Option<Rejection> {
    // Without this, a client that sends requests and never reads would keep its slot forever.
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(STEP_TIMEOUT));
    let mut stream = pin!(stream);

    let routes = TowerToHyperService::new(router);
    let had_request = AtomicBool::new(false);
    let set_answering = |is_answering| {
        if let Some(slot) = slot {
            slot.set_answering(is_answering);
        }
    };
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        had_request.store(true, Ordering::Relaxed);
        set_answering(true);
        request.extensions_mut().insert(peer);
        routes.call(request).inspect(|_| set_answering(false))
    });

    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(STEP_TIMEOUT)
        .max_buf_size(MOST_HEADER_BYTES);
    let served = http.serve_connection(TokioIo::new(&mut stream), service).await;

    let rejection = served
        .err()
        .and_then(|error| rejection_for(&error, had_request.into_inner()));
    let last_response = match &rejection {
        Some(Rejection { status, why }) if *status == StatusCode::REQUEST_TIMEOUT => {
            raw_response(*status, Code::HeadersTooSlow, why)
        }
        // hyper answers the other rejections itself.
        _ => String::new(),
    };
    close_gently(stream, &last_response).await;

    rejection
}

/// Tells a client that the port has no room for its connection.
pub async fn refuse_connection(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    // A client treats a response that arrives before its request was sent as a broken connection.
    let _ = timeout(LINGER, stream.read_u8()).await;

    let response = raw_response(
        StatusCode::SERVICE_UNAVAILABLE,
        Code::TooManyConnections,
        TOO_MANY_CONNECTIONS,
    );
    close_gently(stream, &response).await;
}

/// Why a request could not be read, if `error` means that one was sent or is overdue.
fn rejection_for(error: &hyper::Error, had_request: bool) -> Option<Rejection> {
    if error.is_parse_too_large() {
        return Some(Rejection {
            status: StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            why: format!("the request line and headers are over {} KiB", MOST_HEADER_BYTES / 1024),
        });
    }
    if error.is_parse() {
        return Some(Rejection {
            status: StatusCode::BAD_REQUEST,
            why: "the request is not valid HTTP/1; a caller that uses https:// needs a port with tls = true".into(),
        });
    }

    // A timeout after a request only means that the connection was idle.
    if error.is_timeout() && !had_request {
        return Some(Rejection {
            status: StatusCode::REQUEST_TIMEOUT,
            why: took_too_long("headers"),
        });
    }
    None
}

fn took_too_long(part: &str) -> String {
    format!(
        "the {part} took over {}s to arrive; send the request again",
        STEP_TIMEOUT.as_secs()
    )
}

/// A whole HTTP response, for when there is no request to route. Machines read `error`, and our client reads the rest.
fn raw_response(status: StatusCode, code: Code, why: &str) -> String {
    let body = json!({"error": why, "kind": ProblemKind::Unavailable, "code": code, "message": why}).to_string();
    format!(
        "HTTP/1.1 {status}\r\nRetry-After: 2\r\nConnection: close\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Sends `last_response`, then reads until the client closes its side.
///
/// Closing with input unread resets the connection, and a client that is still sending would never see the response.
async fn close_gently(mut stream: impl AsyncRead + AsyncWrite + Unpin, last_response: &str) {
    let close = async {
        stream.write_all(last_response.as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, close).await;
}

/// Reads a whole body, unless it is too large or takes too long to arrive.
pub async fn read_body(body: Body, most_bytes: usize) -> Result<Bytes> {
    let too_large = |what: &str| {
        let message = format!(
            "the body is {what} {} KiB; send only the known fields",
            most_bytes / 1024
        );
        Problem::invalid(message).with_code(Code::BodyTooLarge)
    };
    if body.size_hint().lower() > most_bytes as u64 {
        return Err(too_large("over"));
    }

    match timeout(STEP_TIMEOUT, axum::body::to_bytes(body, most_bytes)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(error)) => Err(too_large("cut short or over").caused_by(error)),
        Err(_) => Err(Problem::invalid(took_too_long("body")).with_code(Code::BodyTooSlow)),
    }
}
