//! One request to the listener, with the steps that every dialect needs: read its fields, check its token, save its
//! call.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::header;
use axum::http::request::Parts;

use super::body;
use super::fields::Fields;
use super::login::{Login, without_line_ends};
use super::origin::Origin;
use crate::domain::access::Role;
use crate::domain::callback::{Callback, CallbackId, Claims, Source};
use crate::domain::{Code, Problem, Result};
use crate::engine::{Bearer, Call, Engine, LoginFailure, Proved};
use crate::net::server::{Peer, read_body};
use crate::net::throttle::THROTTLED;
use crate::secrets::Secret;

/// cloud-init's call, with four host keys, is about 3 KiB.
const MAX_BODY_BYTES: usize = 64 * 1024;

pub struct Exchange {
    pub engine: Arc<Engine>,
    pub origin: Origin,
    head: Parts,
    /// A failure to read the body is reported only when a dialect asks for the fields.
    body: Result<Bytes>,
}

impl Exchange {
    /// Reads the body first, so that a refusal does not reset the connection of a caller that is still sending.
    pub async fn receive(engine: Arc<Engine>, peer: Peer, request: Request) -> Self {
        let (head, body) = request.into_parts();
        let body = read_body(body, MAX_BODY_BYTES).await;
        let origin = Origin::of(peer.0, &head.headers, &engine.config().listener.trusted_proxies);

        Self {
            engine,
            origin,
            head,
            body,
        }
    }

    pub fn query(&self) -> Fields {
        Fields::from_form(self.head.uri.query().unwrap_or_default())
    }

    /// Parses the body again at each call. Its fields can take a hundred times its size, so they are not kept while a
    /// token is checked.
    pub async fn fields(&self) -> Result<Fields> {
        let bytes = self.body.clone()?;
        let content_type = self.head.headers.get(header::CONTENT_TYPE);
        let content_type = content_type.and_then(|value| value.to_str().ok()).unwrap_or_default();

        body::parse(bytes, content_type).await
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        let lines = self.head.headers.get_all(header::COOKIE);

        lines
            .into_iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'))
            .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
    }

    /// The credential in the Authorization header.
    pub fn login(&self) -> Result<Login> {
        let header = self.head.headers.get(header::AUTHORIZATION);
        let login = header.and_then(|value| Login::from_header(&String::from_utf8_lossy(value.as_bytes())));

        login.ok_or_else(|| {
            let message = "no token came with the call; send `Authorization: Bearer TOKEN`";
            Problem::unauthorized(message).with_code(Code::TokenMissing)
        })
    }

    /// Finds the caller token that has this secret. With `name`, the token must also have that name.
    pub async fn authenticate(&self, secret: Secret, name: Option<&str>) -> Result<Bearer> {
        let secret = without_line_ends(&secret)?;
        let bearer = match self.engine.authenticate(secret, name, self.origin.observed).await {
            Ok(bearer) => bearer,
            Err(LoginFailure::Refused(problem)) => return Err(problem),
            Err(LoginFailure::Throttled) => {
                return Err(Problem::unauthorized(THROTTLED).with_code(Code::LoginThrottled));
            }
        };

        if bearer.token.role != Role::Caller {
            let name = &bearer.token.name;
            let message = format!("token {name} is for a person; make one for machines with `hostgate token create`");
            return Err(Problem::forbidden(message).with_code(Code::TokenWrongRole));
        }
        Ok(bearer)
    }

    /// Checks the token in the Authorization header, whatever the user name beside it.
    pub async fn bearer(&self) -> Result<Bearer> {
        let login = self.login()?;
        self.authenticate(login.secret, None).await
    }

    /// The callback with this id, if `bearer` made it.
    pub async fn own_callback(&self, id: &str, bearer: &Bearer) -> Result<Callback> {
        // No callback has the id 0, so text that is no id gets the same answer as an unknown id.
        let id = id.parse().unwrap_or(CallbackId(0));
        self.engine.own_callback(id, bearer).await
    }

    /// Gives the call to the engine, and returns its callback once that is on disk.
    pub async fn admit(self, source: Source, claims: Claims, bearer: Bearer) -> Result<Callback> {
        self.admit_proved(source, claims, None, bearer).await
    }

    pub async fn admit_proved(
        self,
        source: Source,
        claims: Claims,
        proved: Option<Proved>,
        bearer: Bearer,
    ) -> Result<Callback> {
        let observed = self.origin.observed;
        if self.origin.is_proxy && claims.addresses.is_empty() {
            let message = format!(
                "{observed} is a trusted proxy and did not say who called, so the job would run on the proxy; \
                 have it set X-Forwarded-For, or send ipaddress"
            );
            return Err(Problem::invalid(message).with_code(Code::CallerAddressMissing));
        }

        let call = Call {
            source,
            claims,
            observed,
            via: self.origin.via,
            ignored_forwarding: self.origin.ignored_forwarding,
            proved,
        };
        self.engine.admit(call, bearer).await
    }
}
