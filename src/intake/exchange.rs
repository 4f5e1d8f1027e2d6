//! One request from a machine: who sent it, what it holds, and how it is refused.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::json;

use super::body::{self, Fields};
use super::origin::Origin;
use crate::domain::access::Role;
use crate::domain::callback::{Callback, Claims, Source};
use crate::domain::{Problem, ProblemKind};
use crate::engine::{Bearer, Call, Engine, LoginFailure};
use crate::net::server::{Peer, read_body};
use crate::net::throttle::THROTTLED;
use crate::secrets::hashing::looks_generated;
use crate::secrets::text::filled_lines;
use crate::secrets::{ExposeSecret, Secret};

/// cloud-init's call, with four host keys, is about 3 KiB.
const MOST_BODY_BYTES: usize = 64 * 1024;

/// Marks a bearer token that is only a user name and password in another wrapping.
const WRAPPED_LOGIN: &str = "hgb_";

#[derive(Debug, Clone)]
pub struct Refused {
    pub status: StatusCode,
    pub error: String,
}

impl Refused {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self {
            status,
            error: error.into(),
        }
    }
}

impl From<Problem> for Refused {
    fn from(problem: Problem) -> Self {
        let status = match problem.kind {
            // The only thing that the engine refuses a well-formed call for is a limit.
            ProblemKind::Refused => StatusCode::TOO_MANY_REQUESTS,
            kind => crate::net::server::status_of(kind),
        };
        Self::new(status, problem.message)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({"error": self.error}))).into_response();
        let hint = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Basic realm=\"hostgate\""),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "10"),
            _ => return response,
        };
        response.headers_mut().insert(hint.0, HeaderValue::from_static(hint.1));
        response
    }
}

/// A credential as it was presented.
pub struct Login {
    pub user: Option<String>,
    pub secret: Secret,
}

impl Login {
    fn from_basic(decoded: Vec<u8>) -> Option<Self> {
        // Some clients encode a password as Latin-1.
        let text = String::from_utf8(decoded)
            .unwrap_or_else(|error| error.as_bytes().iter().map(|byte| char::from(*byte)).collect());
        let (user, password) = text.split_once(':')?;
        Some(Self {
            user: Some(user.into()),
            secret: password.into(),
        })
    }

    /// A bearer token that stands for this login. It needs no state, so it outlives a restart and dies with the token.
    pub fn wrapped(&self) -> String {
        let pair = format!(
            "{}:{}",
            self.user.as_deref().unwrap_or_default(),
            self.secret.expose_secret()
        );
        format!("{WRAPPED_LOGIN}{}", BASE64_URL_SAFE_NO_PAD.encode(pair))
    }

    pub fn from_wrapped(token: &str) -> Option<Self> {
        Self::from_basic(BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix(WRAPPED_LOGIN)?).ok()?)
    }
}

/// Scripts read their token from a file, and send its line ends along. No stored secret holds one.
fn without_line_ends(secret: &Secret) -> Result<Secret, Problem> {
    let mut lines = filled_lines(secret.expose_secret().trim_start_matches('\u{feff}'));
    let Some(line) = lines.next() else {
        return Ok(secret.clone());
    };
    if lines.next().is_some() {
        return Err(Problem::unauthorized(
            "the token has more than one line; send only the line with the token",
        ));
    }

    // A password may really start or end with a space.
    Ok(Some(line.trim().into())
        .filter(looks_generated)
        .unwrap_or_else(|| line.into()))
}

pub struct Exchange {
    pub engine: Arc<Engine>,
    pub origin: Origin,
    head: Parts,
    body: Result<Bytes, Refused>,
}

impl Exchange {
    /// The body is read first, so that a refusal does not reset the connection under a caller that is still sending.
    pub async fn receive(engine: Arc<Engine>, peer: Peer, request: Request) -> Self {
        let (head, body) = request.into_parts();
        let body = read_body(body, MOST_BODY_BYTES)
            .await
            .map_err(|(status, why)| Refused::new(status, why));
        let origin = Origin::of(peer.0, &head.headers, &engine.setup().config.listener.trusted_proxies);
        Self {
            engine,
            origin,
            head,
            body,
        }
    }

    pub fn query(&self) -> Fields {
        body::form(self.head.uri.query().unwrap_or_default())
    }

    /// Parsed fields can be a hundred times the size of the body, so they are not held while a token is checked.
    pub async fn fields(&self) -> Result<Fields, Refused> {
        let content_type = self
            .head
            .headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok());
        Ok(body::parse(self.body.clone()?, content_type.unwrap_or_default()).await?)
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        let lines = self
            .head
            .headers
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|line| line.to_str().ok());
        lines
            .flat_map(|line| line.split(';'))
            .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
    }

    pub fn login(&self) -> Result<Login, Refused> {
        let value = self
            .head
            .headers
            .get(header::AUTHORIZATION)
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        let login = value.as_deref().and_then(|value| {
            let (scheme, rest) = value
                .trim()
                .split_once(' ')
                .map(|(scheme, rest)| (scheme.to_lowercase(), rest.trim()))?;
            match scheme.as_str() {
                "basic" => Login::from_basic(BASE64_STANDARD.decode(rest).ok()?),
                "bearer" if rest.starts_with(WRAPPED_LOGIN) => Login::from_wrapped(rest),
                "bearer" => Some(Login {
                    user: None,
                    secret: rest.into(),
                }),
                _ => None,
            }
        });
        login.ok_or_else(|| {
            Problem::unauthorized("no token came with the call; send `Authorization: Bearer TOKEN`").into()
        })
    }

    /// Checks a secret. With `name`, the token must also be called that.
    pub async fn authenticate(&self, secret: Secret, name: Option<&str>) -> Result<Bearer, Refused> {
        match self
            .engine
            .authenticate(without_line_ends(&secret)?, name, self.origin.observed)
            .await
        {
            Ok(bearer) if bearer.token.role == Role::Caller => Ok(bearer),
            Ok(Bearer { token, .. }) => {
                let fix = "make one for machines with `hostgate token create`";
                Err(Refused::new(
                    StatusCode::FORBIDDEN,
                    format!("token {} is for a person; {fix}", token.name),
                ))
            }
            Err(LoginFailure::Refused(problem)) => Err(problem.into()),
            Err(LoginFailure::Throttled) => Err(Refused::new(StatusCode::TOO_MANY_REQUESTS, THROTTLED)),
        }
    }

    /// The token in the Authorization header, whatever the user name beside it.
    pub async fn bearer(&self) -> Result<Bearer, Refused> {
        self.authenticate(self.login()?.secret, None).await
    }

    pub async fn admit(self, source: Source, claims: Claims, bearer: Bearer) -> Result<Callback, Refused> {
        let Origin {
            observed,
            via,
            ignored_forwarding,
            is_proxy,
        } = self.origin;
        if is_proxy && claims.addresses.is_empty() {
            let why = format!(
                "{observed} is a trusted proxy and did not say who called, so the job would aim at the proxy; \
                 have it set X-Forwarded-For, or send ipaddress"
            );
            return Err(Problem::invalid(why).into());
        }
        Ok(self
            .engine
            .admit(
                Call {
                    source,
                    claims,
                    observed,
                    via,
                    ignored_forwarding,
                },
                bearer,
            )
            .await?)
    }
}
