//! The two results of a request to an outside system: a reply, or the reason why there was none.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::StatusCode;
use reqwest::header::{self, HeaderMap};
use serde::de::DeserializeOwned;

use super::client;
use crate::domain::text::{clipped, joined, printable};
use crate::domain::time::elapsed;
use crate::domain::{Code, Problem, ProblemKind};
use crate::secrets::masking::mask;

const LONGEST_QUOTATION: usize = 400;

/// Makes outside text safe to put in a message: one short, printable line with no known secret.
pub fn quotation(text: &str) -> String {
    let one_line = joined(mask(text).split_whitespace(), " ");
    printable(&clipped(&one_line, LONGEST_QUOTATION)).into_owned()
}

/// The problem for a reply that the backend would not give. It is retryable, because such a reply proves nothing.
pub fn unexpected_reply(message: impl Into<String>) -> Problem {
    Problem::unavailable(message).with_code(Code::BackendUnexpectedReply)
}

/// The problem for a status, such as 502 or 429, with which a server says that it cannot answer now.
pub fn server_error(status: StatusCode, message: impl Into<String>) -> Problem {
    let code = match status {
        StatusCode::TOO_MANY_REQUESTS => Code::BackendRateLimited,
        _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => Code::BackendServerError,
        _ => Code::BackendUnexpectedReply,
    };
    Problem::unavailable(message).with_code(code)
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The proxy that the request went through.
    pub(super) proxy: Option<String>,
}

impl AsRef<Self> for Reply {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Reply {
    /// Returns `None` if the body has another shape. The parser's error is dropped, because it can quote a secret.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }

    /// Proxies and login portals answer with web pages, under any status.
    pub fn is_web_page(&self) -> bool {
        self.body.trim_ascii_start().starts_with(b"<")
    }

    /// The problem for a reply that `product` would not give to `request`. `setting` is the config key of its URL.
    pub fn unexpected(&self, request: &str, product: &str, setting: &str) -> Problem {
        let proxy = match &self.proxy {
            Some(proxy) => format!("the proxy {proxy}"),
            None => "any proxy".into(),
        };

        // The status comes first, because a table has room for only the start of a message.
        let status = self.status;
        unexpected_reply(format!(
            "unexpected {status}: {request} did not answer as {product} does; check {setting} and {proxy}"
        ))
    }

    /// How long a failed reply asks us to wait. The header holds either seconds or a date.
    pub(super) fn retry_after(&self) -> Option<Duration> {
        if !self.status.is_client_error() && !self.status.is_server_error() {
            return None;
        }

        let given = self.headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        if let Ok(seconds) = given.parse() {
            return Some(Duration::from_secs(seconds));
        }

        let until = DateTimeParser::new().parse_timestamp(given).ok()?;
        Some(elapsed(self.date().unwrap_or_else(Timestamp::now), until))
    }

    /// The time of the reply, by the server's clock.
    pub fn date(&self) -> Option<Timestamp> {
        let date = self.headers.get(header::DATE)?;
        DateTimeParser::new().parse_timestamp(date).ok()
    }
}

/// Why a request got no usable reply.
#[derive(Debug, thiserror::Error)]
pub enum NoReply {
    /// Something that the request needs failed first, such as reading the credential.
    #[error(transparent)]
    NotSent(#[from] Problem),

    // A time and not a duration, so that the message stays the same while the pause lasts.
    #[error(
        "{server} asked for a pause in requests (Retry-After); they resume at about {}",
        until.strftime("%H:%M UTC")
    )]
    Paused { server: String, until: Timestamp },

    /// The connection failed. `source` has had its URL removed.
    #[error("{message}")]
    Transport { message: String, source: reqwest::Error },

    #[error("{server} sent a reply over the limit of {limit_mib} MiB; check it and any proxy")]
    TooLarge { server: String, limit_mib: usize },
}

impl NoReply {
    /// Whether the server may have acted on the request.
    pub fn maybe_sent(&self) -> bool {
        match self {
            Self::NotSent(_) | Self::Paused { .. } => false,
            Self::Transport { source, .. } => !source.is_connect() && !source.is_builder(),
            Self::TooLarge { .. } => true,
        }
    }

    /// Whether another try at once may work. After a timeout, for example, it would only take as long again.
    pub(super) fn is_worth_repeating(&self) -> bool {
        match self {
            Self::NotSent(problem) => problem.kind == ProblemKind::Unavailable,
            Self::Transport { source, .. } => !source.is_timeout(),
            Self::Paused { .. } | Self::TooLarge { .. } => false,
        }
    }

    /// The name of the TLS alert with which the server rejected our certificate, if it did.
    pub fn refused_certificate(&self) -> Option<String> {
        match self {
            Self::Transport { source, .. } => client::refused_our_certificate(source),
            _ => None,
        }
    }
}

impl From<NoReply> for Problem {
    fn from(no_reply: NoReply) -> Self {
        let code = match no_reply {
            NoReply::NotSent(problem) => return problem,
            NoReply::Paused { .. } => Code::BackendRateLimited,
            NoReply::TooLarge { .. } => Code::BackendReplyTooLarge,
            NoReply::Transport { ref source, .. } if client::is_certificate_fault(source) => Code::BackendTls,
            NoReply::Transport { ref source, .. } if source.is_timeout() => Code::BackendTimeout,
            NoReply::Transport { .. } => Code::BackendUnreachable,
        };
        Problem::unavailable(no_reply.to_string())
            .with_code(code)
            .caused_by(no_reply)
    }
}
