//! The one client for every way of reaching an engine.

use std::sync::Arc;

use super::Envelope;
use super::failover::Failover;
use super::http::HttpTransport;
use crate::config::values::BaseUrl;
use crate::domain::access::{Actor, Role, local_only};
use crate::domain::{Code, Problem, Result};
use crate::engine::Engine;
use crate::net::client::Trust;
use crate::platform;
use crate::protocol::{Ask, Reply, Request};
use crate::secrets::Secret;

/// A hostgate server on the network.
pub struct Remote {
    pub url: BaseUrl,
    /// Its other replicas.
    pub fallback_urls: Vec<BaseUrl>,
    pub token: Secret,
    pub trust: Trust,
}

#[derive(Clone)]
enum Transport {
    InProcess(Arc<Engine>),
    Http(Arc<Failover>),
}

#[derive(Clone)]
pub struct Client {
    transport: Transport,
    actor: Actor,
    is_remote: bool,
}

impl Client {
    /// The user who runs this process. As the owner of the home, that user is an admin.
    pub fn local_actor(read_only: bool) -> Actor {
        Actor {
            name: platform::user_name(),
            role: Role::Admin,
            read_only,
            remote: false,
        }
    }

    /// A client of an engine in this process.
    pub fn in_process(engine: Arc<Engine>, actor: Actor) -> Self {
        Self {
            transport: Transport::InProcess(engine),
            actor,
            is_remote: false,
        }
    }

    /// A client of the process that holds this home's lock, and has announced `address`.
    pub fn attached(address: &str, read_only: bool) -> Result<Self> {
        Ok(Self::over_http(vec![HttpTransport::local(address)?], read_only))
    }

    /// A client of a server on the network.
    pub fn remote(remote: Remote, read_only: bool) -> Result<Self> {
        let urls = std::iter::once(&remote.url).chain(&remote.fallback_urls);
        let servers = urls
            .map(|url| HttpTransport::remote(&remote, url))
            .collect::<Result<_>>()?;
        Ok(Self {
            is_remote: true,
            ..Self::over_http(servers, read_only)
        })
    }

    fn over_http(servers: Vec<HttpTransport>, read_only: bool) -> Self {
        Self {
            transport: Transport::Http(Arc::new(Failover::new(servers))),
            actor: Self::local_actor(read_only),
            is_remote: false,
        }
    }

    /// For a use case that changes the home's files itself, where the engine's own check does not reach.
    pub fn require_local_admin(&self) -> Result<()> {
        self.actor.require(Role::Admin)?;
        if self.is_remote {
            return Err(local_only());
        }
        Ok(())
    }

    /// Sends a request, and returns its reply as the type that belongs to that request.
    pub async fn ask<A: Ask>(&self, request: A) -> Result<A::Reply> {
        let reply = self.send(request.into()).await?;

        A::extract(reply).ok_or_else(|| {
            let message =
                "the engine sent a reply to another kind of request; use the same version of hostgate for both";
            Problem::unavailable(message).with_code(Code::VersionMismatch)
        })
    }

    pub async fn send(&self, request: Request) -> Result<Reply> {
        match &self.transport {
            Transport::InProcess(engine) => engine.handle(self.actor.clone(), request).await,
            Transport::Http(transport) => {
                let envelope = Envelope {
                    user: self.actor.name.clone(),
                    read_only: self.actor.read_only,
                    request,
                };
                transport.send(&envelope).await
            }
        }
    }
}
