//! Sends operator requests to an engine in another process, over HTTP.

use std::time::{Duration, Instant};

use reqwest::{ClientBuilder, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Envelope, HELLO_PATH, IMPORT_PATH, PRODUCT, REQUEST_PATH, Remote};
use crate::config::values::BaseUrl;
use crate::domain::{Code, Problem, Result};
use crate::net::client::{self, Trust};
use crate::net::server::NOT_A_LISTENER_ROUTE;
use crate::platform;
use crate::protocol::{Reply, Request};
use crate::secrets::{ExposeSecret, Secret};

/// The engine answers a status request within five seconds, so silence for this long means that it is gone.
const STATUS_TIMEOUT: Duration = Duration::from_secs(12);
const HELLO_TIMEOUT: Duration = Duration::from_secs(3);
/// A large purge waits on the controller many times.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
/// It is below the server's own limit, so that a request never goes out on a connection that the server is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// The largest replies list every host of an inventory, with its variables.
const MAX_REPLY_MIB: usize = 128;
const MAX_HELLO_MIB: usize = 1;
const TRUST_HINT: &str = "pin it with HOSTGATE_FINGERPRINT or server.fingerprint, or set server.ca_file";

pub struct HttpTransport {
    http: reqwest::Client,
    base_url: String,
    token: Option<Secret>,
    /// What messages call the other end.
    name: String,
}

impl HttpTransport {
    /// To the home's private socket.
    pub fn local(address: &str) -> Result<Self> {
        let builder = platform::connect_locally(client::bare_builder().no_proxy(), address);

        Ok(Self {
            http: build(builder)?,
            base_url: "http://localhost".into(),
            token: None,
            name: "the running hostgate".into(),
        })
    }

    /// To one of the remote's URLs.
    pub fn remote(remote: &Remote, url: &BaseUrl) -> Result<Self> {
        Ok(Self {
            http: build(client::builder(url, &remote.trust)?)?,
            base_url: url.to_string(),
            token: Some(remote.token.clone()),
            name: format!("the hostgate server {}", url.authority()),
        })
    }

    /// A problem if the server does not react at all. One that refuses new connections may be finishing its requests.
    pub async fn silence(&self) -> Option<Problem> {
        let hello = self.http.get(format!("{}{HELLO_PATH}", self.base_url));
        let error = hello.timeout(HELLO_TIMEOUT).send().await.err()?;
        error.is_timeout().then(|| self.unreachable(error))
    }

    pub async fn send(&self, envelope: &Envelope) -> Result<Reply> {
        let mut log = RequestLog::start(envelope.request.kind());

        let response = self
            .post(envelope)
            .send()
            .await
            .map_err(|error| self.unreachable(error))?;
        let status = response.status();
        log.status = Some(status);

        let body = self.read_reply(response).await?;
        if !status.is_success() {
            let problem: Problem = self.parse(status, &body)?;
            return Err(problem);
        }
        self.parse(status, &body)
    }

    fn post(&self, envelope: &Envelope) -> RequestBuilder {
        let timeout = match envelope.request {
            Request::GetStatus(_) => STATUS_TIMEOUT,
            _ => REQUEST_TIMEOUT,
        };
        let path = match envelope.request {
            Request::ImportExpected(_) => IMPORT_PATH,
            _ => REQUEST_PATH,
        };
        let url = format!("{}{path}", self.base_url);
        let post = self.http.post(url).json(envelope).timeout(timeout);

        match &self.token {
            Some(token) => post.bearer_auth(token.expose_secret().trim()),
            None => post,
        }
    }

    async fn read_reply(&self, response: Response) -> Result<Vec<u8>> {
        let body = read_up_to(response, MAX_REPLY_MIB)
            .await
            .map_err(|error| self.unreachable(error))?;

        body.ok_or_else(|| {
            let message = format!(
                "{} sent a reply larger than the limit of {MAX_REPLY_MIB} MiB; check its address and version",
                self.name
            );
            Problem::refused(message).with_code(Code::ServerUnexpectedReply)
        })
    }

    fn parse<T: DeserializeOwned>(&self, status: StatusCode, body: &[u8]) -> Result<T> {
        // The parser's error is not kept, because it can quote a reply that echoes the token.
        serde_json::from_slice(body).map_err(|_| {
            let message = format!(
                "{} answered {status} with a reply that is not from hostgate's operator API; \
                 check its address and version",
                self.name
            );
            Problem::unavailable(message).with_code(Code::ServerUnexpectedReply)
        })
    }

    fn unreachable(&self, error: reqwest::Error) -> Problem {
        unreachable_server(error, &self.name, TRUST_HINT)
    }
}

fn build(builder: ClientBuilder) -> Result<reqwest::Client> {
    client::finish(builder.pool_idle_timeout(IDLE_TIMEOUT))
}

fn unreachable_server(error: reqwest::Error, server: &str, trust_hint: &str) -> Problem {
    client::describe(&error, server, trust_hint)
        .with_code(Code::ServerUnreachable)
        .caused_by(error)
}

/// Reads a body, but stops and returns None once it is over the limit.
async fn read_up_to(mut response: Response, max_mib: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let max_bytes = max_mib * 1024 * 1024;
    let mut body = Vec::new();

    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// Writes a request's debug event when it is dropped, so that a request that failed or was abandoned is logged too.
struct RequestLog {
    kind: &'static str,
    started: Instant,
    /// None until a response has arrived.
    status: Option<StatusCode>,
}

impl RequestLog {
    fn start(kind: &'static str) -> Self {
        Self {
            kind,
            started: Instant::now(),
            status: None,
        }
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        tracing::debug!(
            request = self.kind,
            status = self.status.map(|status| status.as_u16()),
            ms = self.started.elapsed().as_millis() as u64,
            "request to the engine"
        );
    }
}

/// Whether hostgate's operator API answers at `url`. No credential is sent.
pub async fn is_hostgate(url: &BaseUrl, trust: &Trust) -> Result<bool> {
    let hello = fetch_hello(url, trust).await?;

    // A listener from before errors had codes sends only the message.
    let is_listener = hello["code"] == Code::UnknownRoute.to_string() || hello["error"] == NOT_A_LISTENER_ROUTE;
    if is_listener {
        let message = format!(
            "{url} is hostgate's port for machines; operators use the one that an [api] table opens, \
             which `hostgate status` shows on the server"
        );
        return Err(Problem::invalid(message).with_code(Code::ServerUnexpectedReply));
    }
    Ok(hello["product"] == PRODUCT)
}

/// Returns null for any answer that is not a small piece of JSON.
async fn fetch_hello(url: &BaseUrl, trust: &Trust) -> Result<Value> {
    let http = client::finish(client::builder(url, trust)?)?;
    let request = http.get(format!("{url}{HELLO_PATH}")).timeout(STATUS_TIMEOUT);

    let mut log = RequestLog::start("hello");
    let response = match request.send().await {
        Ok(response) => response,
        Err(error) => {
            let hint = first_contact_hint(url, &error).await;
            return Err(unreachable_server(error, url.authority(), &hint));
        }
    };
    log.status = Some(response.status());

    let Ok(Some(body)) = read_up_to(response, MAX_HELLO_MIB).await else {
        return Ok(Value::Null);
    };
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}

/// How to trust a server that is not in the config yet.
async fn first_contact_hint(url: &BaseUrl, error: &reqwest::Error) -> String {
    let mut hint = "give your CA's bundle with --ca-file".to_owned();

    if client::is_certificate_fault(error)
        && let Some(shown) = client::shown_fingerprint(url).await
    {
        hint += &format!(", or, once you have compared it with the server's own, pin it with --fingerprint {shown}");
    }
    hint
}
