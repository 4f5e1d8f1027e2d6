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
use futures_util::FutureExt;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connections::{Admission, Connections, Slot};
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
/// How long a port must have had room for everyone before its alert is cleared.
const ALERT_DURATION: Duration = Duration::from_secs(15);

const TOO_MANY_CONNECTIONS: &str = "too many connections; try again shortly";

/// Hears of a port's troubles that no route sees.
pub trait Observer: Send + Sync + 'static {
    /// The port has reached the limit that is described, or with none, has room again.
    fn report_full(&self, limit: Option<String>);

    fn refused(&self, _from: IpAddr, _status: StatusCode, _why: &str) {}
}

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
        return format!(
            "{scheme}://{}:{}",
            gethostname::gethostname().to_string_lossy(),
            address.port()
        );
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
        names.extend(
            gethostname::gethostname()
                .into_string()
                .ok()
                .filter(|name| name.is_ascii()),
        );
        names.extend((!address.ip().is_unspecified()).then(|| address.ip().to_string()));
        names.extend(
            public_url
                .and_then(|url| url.url().host_str())
                .map(|host| host.trim_matches(['[', ']']).to_owned()),
        );
        let kept_at = Identity::kept_at(state_dir, table);
        let identity = certificate
            .map(|source| Identity::load(&source, &kept_at, names))
            .transpose()?;

        let listen = || -> std::io::Result<_> {
            let socket = if address.is_ipv4() {
                TcpSocket::new_v4()
            } else {
                TcpSocket::new_v6()
            }?;
            socket.set_reuseaddr(crate::platform::REUSE_ADDRESS)?;
            socket.bind(address)?;
            Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
        };
        let (bound, listener) = listen().map_err(|error| {
            Problem::unavailable(format!(
                "cannot listen on {address} ({error}); free the port or change {table}.bind"
            ))
        })?;
        let endpoint = Endpoint {
            bound,
            url: public_url.map_or_else(|| guess_url(bound, identity.is_some()), BaseUrl::to_string),
            fingerprint: identity.as_ref().map(|identity| identity.fingerprint.to_string()),
            generated_certificate: identity.as_ref().and_then(|identity| identity.generated.clone()),
        };
        Ok(Self {
            listener,
            identity,
            endpoint,
        })
    }

    pub async fn serve(self, router: Router, limit: usize, observer: impl Observer, stop: CancellationToken) {
        let port = Arc::new(Port {
            router,
            acceptor: self.identity.map(|identity| identity.acceptor),
            observer,
        });
        let connections = Connections::new(limit);
        let refusals = Arc::new(Semaphore::new(MOST_REFUSALS));
        let mut alert_until: Option<Instant> = None;
        loop {
            let accepted = tokio::select! {
                accepted = self.listener.accept() => accepted,
                () = sleep_until(alert_until.unwrap_or_else(Instant::now)), if alert_until.is_some() => {
                    alert_until = None;
                    port.observer.report_full(None);
                    continue;
                }
                () = stop.cancelled() => return,
            };
            let Ok((stream, address)) = accepted else {
                // Usually out of file descriptors, which passes as connections close.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let peer = Peer(address.ip().to_canonical());

            let loser = match connections.admit(peer.0) {
                Admission::Free(slot) => {
                    tokio::spawn(port.clone().attend(stream, peer, slot));
                    continue;
                }
                Admission::InPlaceOf { slot, evicted } => {
                    tokio::spawn(port.clone().attend(stream, peer, slot));
                    evicted
                }
                Admission::Full => {
                    // With no room even to say no, the connection is closed unanswered.
                    if let Ok(permit) = refusals.clone().try_acquire_owned() {
                        tokio::spawn(port.clone().turn_away(stream, permit));
                    }
                    peer.0
                }
            };

            port.observer
                .refused(loser, StatusCode::SERVICE_UNAVAILABLE, TOO_MANY_CONNECTIONS);
            if alert_until.replace(Instant::now() + ALERT_DURATION).is_none() {
                port.observer.report_full(Some(connections.describe()));
            }
            // Lets an evicted connection close its socket before more are opened.
            tokio::task::yield_now().await;
        }
    }
}

/// What all connections to one port share.
struct Port<O> {
    router: Router,
    acceptor: Option<TlsAcceptor>,
    observer: O,
}

impl<O: Observer> Port<O> {
    /// Serves a connection until it ends or is evicted.
    async fn attend(self: Arc<Self>, stream: TcpStream, peer: Peer, slot: Slot) {
        let serving = async {
            let router = self.router.clone();
            let Some(acceptor) = &self.acceptor else {
                return converse(stream, router, peer, Some(&slot)).await;
            };
            match timeout(PATIENCE, acceptor.accept(stream)).await.ok()? {
                Ok(stream) => converse(stream, router, peer, Some(&slot)).await,
                Err(error) => {
                    let is_not_tls = matches!(error.get_ref()?.downcast_ref()?, rustls::Error::InvalidMessage(_));
                    is_not_tls.then(|| {
                        (
                            StatusCode::BAD_REQUEST,
                            "this port speaks only TLS; call it with https://".into(),
                        )
                    })
                }
            }
        };
        if let Some((status, why)) = slot.evicted.run_until_cancelled(serving).await.flatten() {
            self.observer.refused(peer.0, status, &why);
        }
    }

    /// Tells a connection that there are too many.
    async fn turn_away(self: Arc<Self>, stream: TcpStream, _permit: OwnedSemaphorePermit) {
        async fn refuse(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
            // Clients take an answer that comes before their request for a broken connection.
            let _ = timeout(LINGER, stream.read_u8()).await;
            hang_up(stream, &refusal(StatusCode::SERVICE_UNAVAILABLE, TOO_MANY_CONNECTIONS)).await;
        }

        let Some(acceptor) = &self.acceptor else {
            return refuse(stream).await;
        };
        if let Ok(Ok(stream)) = timeout(LINGER, acceptor.accept(stream)).await {
            refuse(stream).await;
        }
    }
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

/// Serves one connection to its end. Returns the status and the cause if a request on it never reached the router.
pub async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send,
    router: Router,
    peer: Peer,
    slot: Option<&Slot>,
) -> Option<(StatusCode, String)> {
    // Otherwise a client that asks and never reads would keep its place for good.
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(PATIENCE));
    let mut stream = pin!(stream);

    let routes = TowerToHyperService::new(router);
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        has_asked.store(true, Ordering::Relaxed);
        slot.inspect(|slot| slot.set_answering(true));
        request.extensions_mut().insert(peer);
        routes
            .call(request)
            .inspect(|_| slot.into_iter().for_each(|slot| slot.set_answering(false)))
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MOST_HEADER_BYTES);
    let ended = http.serve_connection(TokioIo::new(&mut stream), service).await;

    let refused = ended
        .err()
        .and_then(|error| unread_request(&error, has_asked.into_inner()));
    // hyper has answered the others itself.
    let unanswered = refused
        .as_ref()
        .filter(|(status, _)| *status == StatusCode::REQUEST_TIMEOUT);
    hang_up(
        stream,
        &unanswered
            .map(|(status, why)| refusal(*status, why))
            .unwrap_or_default(),
    )
    .await;
    refused
}

/// Why a request could not be read, if the error means that one was sent or is overdue.
fn unread_request(error: &hyper::Error, has_asked: bool) -> Option<(StatusCode, String)> {
    if error.is_parse_too_large() {
        let why = format!("the request line and headers are over {} KiB", MOST_HEADER_BYTES / 1024);
        Some((StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, why))
    } else if error.is_parse() {
        let why = "the request is not valid HTTP/1; a caller that uses https:// needs a port with tls = true";
        Some((StatusCode::BAD_REQUEST, why.into()))
    } else {
        // After a request, silence is only an idle connection.
        (error.is_timeout() && !has_asked).then(|| (StatusCode::REQUEST_TIMEOUT, took_too_long("headers")))
    }
}

fn took_too_long(part: &str) -> String {
    format!(
        "the {part} took over {}s to arrive; send the request again",
        PATIENCE.as_secs()
    )
}

/// The whole body, or the status and the words with which to refuse it.
pub async fn read_body(body: Body, most_bytes: usize) -> Result<Bytes, (StatusCode, String)> {
    let too_large = |doubt: &str| {
        let why = format!(
            "the body is {doubt}over {} KiB; send only the known fields",
            most_bytes / 1024
        );
        (StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    if body.size_hint().lower() > most_bytes as u64 {
        return Err(too_large(""));
    }
    let read = timeout(PATIENCE, axum::body::to_bytes(body, most_bytes)).await;
    read.map_err(|_| (StatusCode::REQUEST_TIMEOUT, took_too_long("body")))?
        .map_err(|_| too_large("cut short or "))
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
