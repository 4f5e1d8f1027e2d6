//! One client for every way of reaching an engine.

use std::sync::Arc;
use std::time::Duration;

use super::{Envelope, HELLO_PATH, PRODUCT, REQUEST_PATH};
use crate::config::values::BaseUrl;
use crate::domain::access::{Actor, Role};
use crate::domain::{Problem, Result};
use crate::engine::Engine;
use crate::net::client::{self, Trust};
use crate::platform;
use crate::protocol::{Ask, Reply, Request};
use crate::secrets::{ExposeSecret, Secret};

/// The engine answers a status request within five seconds, so silence for this long means it is gone.
const STATUS_TIMEOUT: Duration = Duration::from_secs(12);
/// A large purge waits on the controller many times.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
/// Under the server's own limit, so that a request never goes out on a connection that is being closed.
const IDLE_CONNECTION: Duration = Duration::from_secs(5);
/// The largest replies list every host of an inventory, with its variables.
const LARGEST_REPLY_MIB: usize = 128;
const LARGEST_HELLO_MIB: usize = 1;
const TRUST_HINT: &str = "pin it with HOSTGATE_FINGERPRINT or server.fingerprint, or set server.ca_file";

/// A hostgate server on the network.
pub struct Remote {
    pub url: BaseUrl,
    pub token: Secret,
    pub trust: Trust,
}

enum Transport {
    InProcess(Arc<Engine>),
    Http {
        http: reqwest::Client,
        base: String,
        token: Option<Secret>,
        name: String,
    },
}

#[derive(Clone)]
pub struct Client {
    transport: Arc<Transport>,
    actor: Actor,
}

impl Client {
    /// Whoever runs this process, as the owner of the home.
    pub fn local_actor(read_only: bool) -> Actor {
        Actor {
            name: platform::user_name(),
            role: Role::Admin,
            read_only,
            remote: false,
        }
    }

    pub fn in_process(engine: Arc<Engine>, actor: Actor) -> Self {
        Self {
            transport: Arc::new(Transport::InProcess(engine)),
            actor,
        }
    }

    fn over_http(
        builder: reqwest::ClientBuilder,
        base: String,
        token: Option<Secret>,
        name: String,
        read_only: bool,
    ) -> Result<Self> {
        let http = client::finish(builder.pool_idle_timeout(IDLE_CONNECTION))?;
        Ok(Self {
            transport: Arc::new(Transport::Http {
                http,
                base,
                token,
                name,
            }),
            actor: Self::local_actor(read_only),
        })
    }

    /// To the process that holds this home's lock.
    pub fn attached(address: &str, read_only: bool) -> Result<Self> {
        let builder = platform::connect_locally(client::bare_builder().no_proxy(), address);
        Self::over_http(
            builder,
            "http://localhost".into(),
            None,
            "the running hostgate".into(),
            read_only,
        )
    }

    pub fn remote(Remote { url, token, trust }: Remote, read_only: bool) -> Result<Self> {
        let name = format!("the hostgate server {}", url.authority());
        Self::over_http(
            client::builder(&url, &trust)?,
            url.to_string(),
            Some(token),
            name,
            read_only,
        )
    }

    pub async fn ask<A: Ask>(&self, request: A) -> Result<A::Reply> {
        let reply = self.send(request.into()).await?;
        A::extract(reply).ok_or_else(|| {
            Problem::unavailable("the engine answered another question; use the same version of hostgate")
        })
    }

    pub async fn send(&self, request: Request) -> Result<Reply> {
        let (http, base, token, name) = match &*self.transport {
            Transport::InProcess(engine) => return engine.handle(self.actor.clone(), request).await,
            Transport::Http {
                http,
                base,
                token,
                name,
            } => (http, base, token, name),
        };
        let timeout = if matches!(request, Request::GetStatus(_)) {
            STATUS_TIMEOUT
        } else {
            REQUEST_TIMEOUT
        };
        let envelope = Envelope {
            user: self.actor.name.clone(),
            read_only: self.actor.read_only,
            request,
        };
        let mut post = http
            .post(format!("{base}{REQUEST_PATH}"))
            .json(&envelope)
            .timeout(timeout);
        if let Some(token) = token {
            post = post.bearer_auth(token.expose_secret().trim());
        }
        let unreachable = |error: reqwest::Error| client::describe(&error, name, TRUST_HINT);
        let response = post.send().await.map_err(unreachable)?;
        let status = response.status();
        let body = read_body(response, LARGEST_REPLY_MIB).await.map_err(unreachable)?.ok_or_else(|| {
            Problem::refused(format!(
                "{name} sent a reply larger than the limit of {LARGEST_REPLY_MIB} MiB; check its address and version"
            ))
        })?;
        let garbled = |_| {
            Problem::unavailable(format!(
                "{name} answered {status}, not as an operator API does; check its address and version"
            ))
        };
        if status.is_success() {
            serde_json::from_slice(&body).map_err(garbled)
        } else {
            Err(serde_json::from_slice(&body).map_err(garbled)?)
        }
    }
}

/// None for a body past the limit, of which no more is then read.
async fn read_body(mut response: reqwest::Response, most_mib: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > most_mib << 20 {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// Null for any answer that is not a small piece of JSON.
async fn read_hello(response: reqwest::Response) -> serde_json::Value {
    let body = read_body(response, LARGEST_HELLO_MIB)
        .await
        .ok()
        .flatten()
        .unwrap_or_default();
    serde_json::from_slice(&body).unwrap_or_default()
}

/// Whether a hostgate server answers at `url`. No credential is sent.
pub async fn is_hostgate(url: &BaseUrl, trust: &Trust) -> Result<bool> {
    let http = client::finish(client::builder(url, trust)?)?;
    match http
        .get(format!("{url}{HELLO_PATH}"))
        .timeout(STATUS_TIMEOUT)
        .send()
        .await
    {
        Ok(response) => match read_hello(response).await {
            hello if hello["error"] == crate::net::server::NOT_A_LISTENER_ROUTE => Err(Problem::invalid(format!(
                "{url} is hostgate's port for machines; operators use the one that an [api] table opens, \
                 which `hostgate status` shows on the server"
            ))),
            hello => Ok(hello["product"] == PRODUCT),
        },
        Err(error) => {
            let mut hint = "give your CA's bundle with --ca-file".to_owned();
            if client::is_certificate_fault(&error)
                && let Some(shown) = client::shown_fingerprint(url).await
            {
                hint += &format!(
                    ", or, once you have compared it with the server's own, pin it with --fingerprint {shown}"
                );
            }
            Err(client::describe(&error, url.authority(), &hint))
        }
    }
}
