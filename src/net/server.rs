//! Serving HTTP within limits, so that slow or numerous clients cannot exhaust the process.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::tls::Identity;
use crate::config::sections::ServerCertificate;
use crate::config::values::BaseUrl;
use crate::domain::{Problem, ProblemKind, Result};
use crate::protocol::Endpoint;

/// For the TLS handshake, for the headers, for the body, for an idle connection and for a stalled write: each on its own.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_HEADER_BYTES: usize = 16 * 1024;
const BACKLOG: u32 = 4096;
/// How many connections over the limit may be waiting to be told so.
const MOST_REFUSALS: usize = 64;
/// How long a connection that we are done with, or have no room for, gets to hear it.
const LINGER: Duration = Duration::from_secs(2);

/// The address at the other end of the socket, given to every request.
#[derive(Debug, Clone, Copy)]
pub struct Peer(pub IpAddr);

/// A socket that is listening, and its certificate if it speaks TLS.
pub struct Bound {
    listener: TcpListener,
    identity: Option<Identity>,
    pub endpoint: Endpoint,
}

/// The URL under which a socket is likely to be reached.
pub fn guess_url(address: SocketAddr, tls: bool) -> String {
    let scheme = if tls { "https" } else { "http" };
    if address.ip().is_unspecified() {
        return format!("{scheme}://{}:{}", gethostname::gethostname().to_string_lossy(), address.port());
    }
    format!("{scheme}://{address}")
}

impl Bound {
    /// `table` names the config table, in messages and in the file name of a generated certificate.
    pub fn new(
        table: &str,
        address: SocketAddr,
        certificate: Option<ServerCertificate>,
        public_url: Option<&BaseUrl>,
        state_dir: &Path,
    ) -> Result<Self> {
        let mut names = vec!["localhost".to_owned(), "127.0.0.1".to_owned(), "::1".to_owned()];
        names.extend(gethostname::gethostname().into_string().ok().filter(|name| name.is_ascii()));
        names.extend((!address.ip().is_unspecified()).then(|| address.ip().to_string()));
        names.extend(
            public_url.and_then(|url| url.url().host_str()).map(|host| host.trim_matches(['[', ']']).to_owned()),
        );
        let kept_at = Identity::kept_at(state_dir, table);
        let identity = certificate.map(|source| Identity::load(&source, &kept_at, names)).transpose()?;

        let listen = || -> std::io::Result<_> {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(crate::platform::REUSE_ADDRESS)?;
            socket.bind(address)?;
            Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
        };
        let (bound, listener) = listen().map_err(|error| {
            Problem::unavailable(format!("cannot listen on {address} ({error}); free the port or change {table}.bind"))
        })?;
        let endpoint = Endpoint {
            bound,
            url: public_url.map_or_else(|| guess_url(bound, identity.is_some()), BaseUrl::to_string),
            fingerprint: identity.as_ref().map(|identity| identity.fingerprint.to_string()),
            generated_certificate: identity.as_ref().and_then(|identity| identity.generated.clone()),
        };
        Ok(Self { listener, identity, endpoint })
    }

    pub async fn serve(self, router: Router, most_connections: usize, stop: CancellationToken) {
        let (places, overflow) = (Arc::new(Semaphore::new(most_connections)), Arc::new(Semaphore::new(MOST_REFUSALS)));
        while let Some(accepted) = stop.run_until_cancelled(self.listener.accept()).await {
            let Ok((stream, peer)) = accepted else {
                // Usually out of file descriptors, which passes as connections close.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let (place, routes) = match places.clone().try_acquire_owned() {
                Ok(place) => (Ok(place), Some((router.clone(), Peer(peer.ip().to_canonical())))),
                Err(_) => (overflow.clone().try_acquire_owned(), None),
            };
            // With no room even to say no, the connection is closed unanswered.
            let Ok(place) = place else { continue };
            let _ = stream.set_nodelay(true);
            let acceptor = self.identity.as_ref().map(|identity| identity.acceptor.clone());
            tokio::spawn(async move {
                match acceptor {
                    None => attend(stream, routes).await,
                    Some(acceptor) => {
                        let patience = if routes.is_some() { PATIENCE } else { LINGER };
                        if let Ok(Ok(stream)) = timeout(patience, acceptor.accept(stream)).await {
                            attend(stream, routes).await;
                        }
                    }
                }
                drop(place);
            });
        }
    }
}

/// Serves a connection, or with no routes, tells it that there are too many.
async fn attend(mut stream: impl AsyncRead + AsyncWrite + Unpin + Send, routes: Option<(Router, Peer)>) {
    if let Some((router, peer)) = routes {
        return converse(stream, router, peer).await;
    }
    // Clients take an answer that comes before their request for a broken connection.
    let _ = timeout(LINGER, stream.read_u8()).await;
    hang_up(stream, &refusal(StatusCode::SERVICE_UNAVAILABLE, "too many connections; try again shortly")).await;
}

/// A whole response, for when there is no request to route. Machines read `error`, and our own client the rest.
fn refusal(status: StatusCode, why: &str) -> String {
    let body = json!({"error": why, "kind": ProblemKind::Unavailable, "message": why}).to_string();
    format!(
        "HTTP/1.1 {status}\r\nRetry-After: 2\r\nConnection: close\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// Closing with input unread resets the connection, and a client that is still sending never sees why it was refused.
async fn hang_up(mut stream: impl AsyncRead + AsyncWrite + Unpin, last_words: &str) {
    let parting = async {
        stream.write_all(last_words.as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, parting).await;
}

/// Serves one connection to its end.
pub async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send, router: Router, peer: Peer) {
    // Otherwise a client that asks and never reads would keep its place for good.
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(PATIENCE));
    let mut stream = pin!(stream);
    let (routes, has_asked) = (TowerToHyperService::new(router), AtomicBool::new(false));
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        has_asked.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MOST_HEADER_BYTES);
    let ended = http.serve_connection(TokioIo::new(&mut stream), service).await;
    // After a request, silence is only an idle connection.
    let too_slow = ended.is_err_and(|error| error.is_timeout()) && !has_asked.into_inner();
    let last_words = too_slow.then(|| refusal(StatusCode::REQUEST_TIMEOUT, &took_too_long("headers")));
    hang_up(stream, &last_words.unwrap_or_default()).await;
}

fn took_too_long(part: &str) -> String {
    format!("the {part} took over {}s to arrive; send the request again", PATIENCE.as_secs())
}

/// The whole body, or the status and the words with which to refuse it.
pub async fn read_body(body: Body, most_bytes: usize) -> Result<Bytes, (StatusCode, String)> {
    let too_large = |doubt: &str| {
        let why = format!("the body is {doubt}over {} KiB; send only the known fields", most_bytes / 1024);
        (StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    if body.size_hint().lower() > most_bytes as u64 {
        return Err(too_large(""));
    }
    let read = timeout(PATIENCE, axum::body::to_bytes(body, most_bytes)).await;
    read.map_err(|_| (StatusCode::REQUEST_TIMEOUT, took_too_long("body")))?.map_err(|_| too_large("cut short or "))
}

/// By this answer `login` tells the listener from AWX, whose API it imitates.
pub const NOT_A_LISTENER_ROUTE: &str = "there is no such route; machines POST to /v1/callbacks";

pub fn status_of(kind: ProblemKind) -> StatusCode {
    match kind {
        ProblemKind::Invalid => StatusCode::BAD_REQUEST,
        ProblemKind::Unauthorized => StatusCode::UNAUTHORIZED,
        ProblemKind::Forbidden => StatusCode::FORBIDDEN,
        ProblemKind::NotFound => StatusCode::NOT_FOUND,
        ProblemKind::Refused => StatusCode::CONFLICT,
        ProblemKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}
