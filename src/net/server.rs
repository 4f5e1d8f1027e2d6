//! Accepts connections on a port, within limits so that slow or numerous clients cannot exhaust the process.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connections::{Admission, Connections, Slot};
use super::conversation::{LINGER, Rejection, STEP_TIMEOUT, TOO_MANY_CONNECTIONS, refuse_connection};
pub use super::conversation::{converse, read_body};
use super::tls::Identity;
use crate::config::sections::ServerCertificate;
use crate::config::values::BaseUrl;
use crate::domain::{Code, Problem, ProblemKind, Result};
use crate::protocol::Endpoint;

const BACKLOG: u32 = 4096;
/// How many connections over the limit may be waiting for their 503.
const MOST_REFUSALS: usize = 64;
/// How long a port must have had room for every connection before its alert is cleared.
const ALERT_DURATION: Duration = Duration::from_secs(15);
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// Receives the events of a port that never reach a route.
pub trait Observer: Send + Sync + 'static {
    /// `limit` describes the limit that the port has reached. `None` means that the port has room again.
    fn report_full(&self, limit: Option<String>);

    fn refused(&self, _from: IpAddr, _status: StatusCode, _why: &str) {}
}

/// The address at the other end of the socket. Every request carries it as an extension.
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
        let host = gethostname::gethostname();
        return format!("{scheme}://{}:{}", host.display(), address.port());
    }
    format!("{scheme}://{address}")
}

/// The names and addresses that a generated certificate is made for.
fn certificate_names(address: SocketAddr, public_url: Option<&BaseUrl>) -> Vec<String> {
    let mut names = vec!["localhost".to_owned(), "127.0.0.1".to_owned(), "::1".to_owned()];

    if let Ok(own_name) = gethostname::gethostname().into_string()
        && own_name.is_ascii()
    {
        names.push(own_name);
    }
    if !address.ip().is_unspecified() {
        names.push(address.ip().to_string());
    }
    if let Some(host) = public_url.and_then(|url| url.url().host_str()) {
        names.push(host.trim_matches(['[', ']']).to_owned());
    }
    names
}

/// Returns the listener and its address, which tells the port that the system chose for port 0.
fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    socket.set_reuseaddr(crate::platform::REUSE_ADDRESS)?;
    socket.bind(address)?;

    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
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
        let kept_at = Identity::kept_at(state_dir, table);
        let identity = certificate
            .map(|source| Identity::load(&source, &kept_at, certificate_names(address, public_url)))
            .transpose()?;

        let (listener, bound) = listen(address).map_err(|error| {
            Problem::unavailable(format!(
                "cannot listen on {address} ({error}); free the port or change {table}.bind"
            ))
            .with_code(Code::CannotListen)
            .caused_by(error)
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

    /// Serves up to `limit` connections at once, until `stop` is canceled.
    pub async fn serve(self, router: Router, limit: usize, observer: impl Observer, stop: CancellationToken) {
        let port = Arc::new(Port {
            router,
            acceptor: self.identity.map(|identity| identity.acceptor),
            observer,
            connections: Connections::new(limit),
            refusals: Arc::new(Semaphore::new(MOST_REFUSALS)),
        });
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
                // The usual cause is a lack of file descriptors, which ends as connections close.
                tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
                continue;
            };

            let Some(refused) = port.admit(stream, Peer(address.ip().to_canonical())) else {
                continue;
            };
            port.observer
                .refused(refused, StatusCode::SERVICE_UNAVAILABLE, TOO_MANY_CONNECTIONS);
            if alert_until.is_none() {
                port.observer.report_full(Some(port.connections.describe()));
            }
            alert_until = Some(Instant::now() + ALERT_DURATION);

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
    connections: Connections,
    refusals: Arc<Semaphore>,
}

impl<O: Observer> Port<O> {
    /// Starts serving or refusing a new connection. If the port was full, returns the address that lost a connection.
    fn admit(self: &Arc<Self>, stream: TcpStream, peer: Peer) -> Option<IpAddr> {
        let _ = stream.set_nodelay(true);

        match self.connections.admit(peer.0) {
            Admission::Free(slot) => {
                tokio::spawn(self.clone().serve_until_evicted(stream, peer, slot));
                None
            }
            Admission::InPlaceOf { slot, evicted } => {
                tokio::spawn(self.clone().serve_until_evicted(stream, peer, slot));
                Some(evicted)
            }
            Admission::Full => {
                // If too many are already waiting for their 503, this connection is closed without one.
                if let Ok(permit) = self.refusals.clone().try_acquire_owned() {
                    tokio::spawn(self.clone().refuse(stream, permit));
                }
                Some(peer.0)
            }
        }
    }

    async fn serve_until_evicted(self: Arc<Self>, stream: TcpStream, peer: Peer, slot: Slot) {
        let serving = self.serve_connection(stream, peer, &slot);

        if let Some(rejection) = slot.evicted.run_until_cancelled(serving).await.flatten() {
            self.observer.refused(peer.0, rejection.status, &rejection.why);
        }
    }

    async fn serve_connection(&self, stream: TcpStream, peer: Peer, slot: &Slot) -> Option<Rejection> {
        let router = self.router.clone();
        let Some(acceptor) = &self.acceptor else {
            return converse(stream, router, peer, Some(slot)).await;
        };

        match timeout(STEP_TIMEOUT, acceptor.accept(stream)).await.ok()? {
            Ok(stream) => converse(stream, router, peer, Some(slot)).await,
            Err(error) if is_not_tls(&error) => Some(Rejection {
                status: StatusCode::BAD_REQUEST,
                why: "this port speaks only TLS; call it with https://".into(),
            }),
            Err(_) => None,
        }
    }

    async fn refuse(self: Arc<Self>, stream: TcpStream, _permit: OwnedSemaphorePermit) {
        let Some(acceptor) = &self.acceptor else {
            return refuse_connection(stream).await;
        };
        if let Ok(Ok(stream)) = timeout(LINGER, acceptor.accept(stream)).await {
            refuse_connection(stream).await;
        }
    }
}

/// Whether a handshake failed because the client sent something other than TLS.
fn is_not_tls(error: &io::Error) -> bool {
    let tls_error = error.get_ref().and_then(|inner| inner.downcast_ref());
    matches!(tls_error, Some(rustls::Error::InvalidMessage(_)))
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
