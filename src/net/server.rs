//! Serving HTTP within limits, so that slow or numerous clients cannot exhaust the process.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::tls::Identity;
use crate::config::sections::ServerCertificate;
use crate::config::values::BaseUrl;
use crate::domain::{Problem, Result};
use crate::protocol::Endpoint;

/// For the TLS handshake, for the headers, for the body, and for an idle connection: each on its own.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_HEADER_BYTES: usize = 16 * 1024;
const BACKLOG: u32 = 4096;

const TOO_BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 2\r\nConnection: close\r\n\
    Content-Type: application/json\r\n\r\n{\"error\":\"too many connections; try again shortly\"}";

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
        let kept_at = state_dir.join(format!("{table}-tls.pem"));
        let identity = certificate.map(|source| Identity::load(&source, &kept_at, names)).transpose()?;

        let listen = || -> std::io::Result<_> {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // On Windows this option would let another program take the port from us.
            socket.set_reuseaddr(cfg!(unix))?;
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
        let places = Arc::new(Semaphore::new(most_connections));
        while let Some(accepted) = stop.run_until_cancelled(self.listener.accept()).await {
            let Ok((stream, peer)) = accepted else {
                // Usually out of file descriptors, which passes as connections close.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let Ok(place) = places.clone().try_acquire_owned() else {
                if self.identity.is_none() {
                    turn_away(stream);
                }
                continue;
            };
            let _ = stream.set_nodelay(true);
            let acceptor = self.identity.as_ref().map(|identity| identity.acceptor.clone());
            let (router, peer) = (router.clone(), Peer(peer.ip().to_canonical()));
            tokio::spawn(async move {
                match acceptor {
                    None => converse(stream, router, peer).await,
                    Some(acceptor) => {
                        if let Ok(Ok(stream)) = timeout(PATIENCE, acceptor.accept(stream)).await {
                            converse(stream, router, peer).await;
                        }
                    }
                }
                drop(place);
            });
        }
    }
}

/// Answers without reading or waiting, so that it costs no task.
fn turn_away(stream: TcpStream) {
    if let Ok(mut stream) = stream.into_std() {
        let _ = std::io::Write::write(&mut stream, TOO_BUSY);
    }
}

/// Serves one connection to its end.
pub async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router, peer: Peer) {
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MOST_HEADER_BYTES);
    // A client that goes away mid-request is its own affair.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

/// The whole body, or the status and the words with which to refuse it.
pub async fn read_body(body: Body, most_bytes: usize) -> Result<Bytes, (StatusCode, String)> {
    match timeout(PATIENCE, axum::body::to_bytes(body, most_bytes)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => {
            let why = format!("the body is cut short or over {} KiB; send only the known fields", most_bytes / 1024);
            Err((StatusCode::PAYLOAD_TOO_LARGE, why))
        }
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body took over 10s to arrive; send it again".into())),
    }
}
