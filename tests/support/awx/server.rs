//! The socket: a runtime of its own that accepts connections, and that can stop and start again on one port.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, to_bytes};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::http::Request;
use super::{Shared, faults, patience};

pub struct Server {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    tls: Option<TlsAcceptor>,
    accepting: Mutex<Option<(CancellationToken, JoinHandle<()>)>>,
    /// While down, a socket that is bound but not listening. It keeps a parallel test from being given our port.
    parked: Mutex<Option<TcpSocket>>,
    runtime: Runtime,
}

impl Server {
    pub(super) fn start(ip: IpAddr, shared: Arc<Shared>, tls: Option<TlsAcceptor>) -> Self {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .expect("a runtime starts");
        let socket = bind(SocketAddr::new(ip, 0)).expect("a loopback port is free");
        let address = socket.local_addr().expect("a bound socket has an address");
        let server = Self {
            address,
            shared,
            tls,
            accepting: Mutex::new(None),
            parked: Mutex::new(Some(socket)),
            runtime,
        };
        server.come_back();
        server
    }

    pub fn come_back(&self) {
        let socket = self.parked.lock().take().expect("the stand-in is down");
        let _context = self.runtime.enter();
        let listener = socket.listen(1024).expect("a bound socket can listen");
        let stop = CancellationToken::new();
        let task = self
            .runtime
            .spawn(accept(listener, self.shared.clone(), self.tls.clone(), stop.clone()));
        *self.accepting.lock() = Some((stop, task));
    }

    pub fn go_down(&self) {
        let (stop, task) = self.accepting.lock().take().expect("the stand-in is up");
        stop.cancel();
        self.runtime.block_on(task).expect("the listener stops");
        // A process that another test is spawning holds a copy of the listener until it executes.
        let deadline = Instant::now() + patience();
        let socket = loop {
            match bind(self.address) {
                Ok(socket) => break socket,
                Err(error) => assert!(Instant::now() < deadline, "cannot keep {}: {error}", self.address),
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        *self.parked.lock() = Some(socket);
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv6() {
        TcpSocket::new_v6()
    } else {
        TcpSocket::new_v4()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(listener: TcpListener, shared: Arc<Shared>, tls: Option<TlsAcceptor>, stop: CancellationToken) {
    let mut connections = JoinSet::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        if let Ok((stream, _)) = accepted {
            connections.spawn(connect(stream, shared.clone(), tls.clone()));
        }
        while connections.try_join_next().is_some() {}
    }
    connections.shutdown().await;
}

async fn connect(stream: TcpStream, shared: Arc<Shared>, tls: Option<TlsAcceptor>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    match tls {
        Some(tls) => serve(tls.accept(stream).await?, shared).await,
        None => serve(stream, shared).await,
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, shared: Arc<Shared>) -> io::Result<()> {
    let service = service_fn(|request| exchange(request, shared.clone()));
    http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await
        .map_err(io::Error::other)
}

/// An error makes hyper close the connection with no reply.
async fn exchange(request: hyper::Request<Incoming>, shared: Arc<Shared>) -> io::Result<hyper::Response<Body>> {
    if request.uri().path().ends_with("/websocket/") {
        return Ok(super::websocket::answer(request, shared));
    }
    let (head, body) = request.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await.map_err(io::Error::other)?;
    let header = |name: &str| {
        head.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .map(String::from)
    };
    let request = Request {
        method: head.method.to_string(),
        target: head.uri.to_string(),
        authorization: header("authorization"),
        content_type: header("content-type"),
        body: String::from_utf8_lossy(&body).into_owned(),
        arrived: Instant::now(),
    };
    let delivering = shared.clone();
    // A task of its own, because a real server finishes a request whose client has gone.
    let reply = tokio::spawn(async move { faults::deliver(&delivering, request).await }).await?;
    let reply = reply.ok_or(io::ErrorKind::ConnectionAborted)?;
    let clock = shared.state.lock().date_header();
    let mut response = hyper::Response::builder()
        .status(reply.status)
        .header("date", clock.strftime("%a, %d %b %Y %T GMT").to_string());
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    response.body(reply.body.into()).map_err(io::Error::other)
}
