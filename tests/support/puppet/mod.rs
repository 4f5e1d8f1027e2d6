//! A stand-in for a Puppet CA, over TLS with client certificates, and a home that is set up for one.

mod request;
mod routes;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use rcgen::{BasicConstraints, IsCa, Issuer, KeyPair};
pub use request::*;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use super::eventually;
use super::site::Site;

pub const TOKEN_SECRET: &str = "planted-secret-for-autosign-tokens";
/// How every token starts.
pub const TOKEN_START: &str = "eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzUxMiJ9";

/// Writes a home's files for a CA, and its config. `more` goes on from `[puppet]`.
pub fn set_up(site: &Site, port: u16, [authority, certificate, key]: [&str; 3], more: &str) {
    for (name, text) in [
        ("ca.pem", authority),
        ("cert.pem", certificate),
        ("key.pem", key),
        ("secret", TOKEN_SECRET),
    ] {
        site.write(&format!("puppet/{name}"), text);
    }
    site.configure(&format!(
        "[puppet]\nurl = \"https://localhost:{port}\"\nca_file = \"puppet/ca.pem\"\ncert_file = \"puppet/cert.pem\"\n\
         private_key = \"file:puppet/key.pem\"\ntoken_secret = \"file:puppet/secret\"\n{more}"
    ));
}

pub fn mint(site: &Site, name: &str) -> String {
    site.run(&["puppet", "token", name])
        .expect(0, TOKEN_START)
        .out
        .trim()
        .to_owned()
}

/// Waits for the newest record of the request with this fingerprint, and returns its id.
pub fn queued(site: &Site, fingerprint: &str) -> String {
    eventually(|| {
        let rows = site.json(&["callbacks", "--all"]);
        let ours = rows
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["fingerprint"] == fingerprint);
        let id = |row: &Value| row["id"].as_str().unwrap().parse::<u64>().unwrap();
        ours.map(id)
            .max()
            .map(|id| id.to_string())
            .ok_or(format!("{fingerprint} is not in {rows:#}"))
    })
}

/// The files under `folder` that hold a token or its secret.
pub fn leaks(folder: &std::path::Path) -> String {
    let mut grep = std::process::Command::new("grep");
    grep.args(["-rlF", "--exclude=secret", "-e", TOKEN_START, "-e", TOKEN_SECRET])
        .arg(folder);
    super::site::finish(&mut grep, "").out
}

pub struct Held {
    pub pem: String,
    pub revoked: bool,
}

pub struct State {
    issuer: Issuer<'static, KeyPair>,
    pub requests: BTreeMap<String, Request>,
    pub certificates: BTreeMap<String, Held>,
    /// The fingerprints that would be on the revocation list.
    pub revoked: Vec<String>,
    /// Calls that start with one of these, such as `PUT certificate_status`, get that status.
    pub refusals: Vec<(&'static str, u16)>,
    /// Takes its name's place just before the next signing.
    pub usurper: Option<Request>,
    /// Served at `/packages/current/install.bash`.
    pub installer: String,
}

impl State {
    fn issue(&self, name: &str, key: &KeyPair) -> rcgen::Certificate {
        subject(name, &[name]).signed_by(key, &self.issuer).unwrap()
    }

    /// As `puppetserver ca sign` would.
    pub fn sign(&mut self, name: &str) {
        let key = KeyPair::from_pem(&self.requests.remove(name).unwrap().key_pem).unwrap();
        self.certificates.insert(
            name.into(),
            Held {
                pem: self.issue(name, &key).pem(),
                revoked: false,
            },
        );
    }
}

pub struct FakeCa {
    pub port: u16,
    pub authority: String,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

impl FakeCa {
    pub fn start() -> Self {
        // Each has a name of its own, as real ones do.
        let (mut params, key) = (
            subject(&format!("Puppet CA {}", fastrand::u64(..)), &[]),
            KeyPair::generate().unwrap(),
        );
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let root = params.self_signed(&key).unwrap();
        let mut state = State {
            issuer: Issuer::new(params, key),
            requests: BTreeMap::new(),
            certificates: BTreeMap::new(),
            revoked: Vec::new(),
            refusals: Vec::new(),
            usurper: None,
            installer: String::new(),
        };
        let (key, provider) = (
            KeyPair::generate().unwrap(),
            Arc::new(crypto::aws_lc_rs::default_provider()),
        );
        let (own, mut roots) = (state.issue("localhost", &key), RootCertStore::empty());
        state.certificates.insert(
            "localhost".into(),
            Held {
                pem: own.pem(),
                revoked: false,
            },
        );
        roots.add(root.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap())
            .with_single_cert(
                vec![own.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            );
        let (tls, state) = (
            TlsAcceptor::from(Arc::new(config.unwrap())),
            Arc::new(Mutex::new(state)),
        );

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), state.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, tls.clone(), shared.clone()));
            }
        });
        Self {
            port,
            authority: root.pem(),
            state,
            _runtime: runtime,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Puts a request in the list whatever holds its name, and returns its fingerprint.
    pub fn submit(&self, request: Request) -> String {
        let fingerprint = request.fingerprint();
        self.state().requests.insert(request.name.clone(), request);
        fingerprint
    }

    /// Gives a name a certificate, and returns it with its key.
    pub fn admit(&self, name: &str) -> (String, String) {
        let request = Request::plain(name);
        self.submit(request.clone());
        self.state().sign(name);
        (self.state().certificates[name].pem.clone(), request.key_pem)
    }

    pub fn has_signed(&self, name: &str) -> bool {
        self.state().certificates.contains_key(name)
    }

    pub fn set_up(&self, site: &Site, more: &str) {
        let (certificate, key) = self.admit("hostgate.test");
        set_up(site, self.port, [&self.authority, &certificate, &key], more);
    }

    pub fn site(&self, more: &str) -> Site {
        let site = Site::without_config();
        self.set_up(&site, more);
        site
    }
}

async fn serve(stream: TcpStream, tls: TlsAcceptor, state: Arc<Mutex<State>>) -> std::io::Result<()> {
    let stream = tls.accept(stream).await?;
    let is_known = stream.get_ref().1.peer_certificates().is_some();
    let service = service_fn(async |request: hyper::Request<hyper::body::Incoming>| {
        let (head, body) = request.into_parts();
        let body = serde_json::from_slice(&to_bytes(Body::new(body), usize::MAX).await.unwrap()).unwrap_or_default();
        let (status, text) = state
            .lock()
            .answer(head.method.as_str(), head.uri.path(), &body, is_known);
        hyper::Response::builder().status(status).body(text)
    });
    http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(std::io::Error::other)
}
