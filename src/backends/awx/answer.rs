//! Decides what an answer from the controller proves. One that is not in the controller's own form proves nothing.

use reqwest::StatusCode;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::wire::{self, Page};
use crate::domain::{Code, Problem, Result};
use crate::net::upstream::{Reply, quotation, server_error, unexpected_reply};

/// The controller says one of these when a role is missing, and also to a token that may only read.
const NO_PERMISSION: [&str; 2] = ["You do not have permission to perform this action", "Lack permissions"];

/// Five times the largest page that we ask for. A parsed row takes far more memory than its shortest JSON does.
const MOST_ROWS_PER_PAGE: usize = 1000;

/// AWX sets this header on every answer of its API, and a proxy that answers in its place does not.
pub const NODE_HEADER: &str = "x-api-node";

/// Follows any advice about a role, because a token that may only read has the same effect as a missing role.
pub const WRITE_SCOPE: &str = "and use a token with the write scope";

pub fn refused_credential() -> Problem {
    let message =
        "the controller refused our credential: it is wrong, expired or revoked; run `hostgate login URL` again";
    Problem::unauthorized(message).with_code(Code::BackendCredentialRefused)
}

pub struct Answer {
    pub reply: Reply,
    /// Such as `GET aap.example.com/api/v2/me/`.
    pub request: String,
    /// Whether this controller is known to set [`NODE_HEADER`] on every answer of its own.
    pub expects_node_header: bool,
}

impl AsRef<Reply> for Answer {
    fn as_ref(&self) -> &Reply {
        &self.reply
    }
}

impl Answer {
    /// The status, if the controller itself refused the request and therefore did nothing.
    ///
    /// A proxy can answer with any status after it has passed the request on, and some do that in JSON.
    pub fn refusal(&self) -> Option<StatusCode> {
        let status = self.reply.status;
        if !matches!(status.as_u16(), 400..=405 | 409 | 415) {
            return None;
        }
        let body: Value = self.reply.json()?;

        // The gateway of AAP 2.5 refuses some requests itself, under the key `details`.
        if self.reply.headers.contains_key(NODE_HEADER) || body["details"].is_string() {
            return Some(status);
        }
        if self.expects_node_header {
            return None;
        }

        // This site strips the header, so only the body can tell. That of a 400 or 409 may have any field as its key.
        let has_detail = body.get("detail").is_some() || body.get("details").is_some();
        let may_have_any_key = matches!(status.as_u16(), 400 | 409);
        (has_detail || may_have_any_key).then_some(status)
    }

    /// An unknown route gets a 404 in HTML, and an unknown id gets one in JSON.
    pub fn is_unknown_route(&self) -> bool {
        self.reply.status == StatusCode::NOT_FOUND && self.refusal().is_none()
    }

    /// What the controller said was wrong.
    pub fn error_text(&self) -> String {
        let text = match self.reply.json() {
            Some(body) => wire::error_text(&body),
            None => self.reply.status.to_string(),
        };
        quotation(&text)
    }

    fn says_no_permission(&self) -> bool {
        let said = self.error_text();
        NO_PERMISSION.iter().any(|phrase| said.contains(phrase))
    }

    /// The problem for a 403. If the controller only says that a permission is missing, `missing_role` says which.
    pub fn forbidden(&self, missing_role: &str) -> Problem {
        if !self.says_no_permission() {
            return self.problem();
        }

        let message = format!("{missing_role}, {WRITE_SCOPE} (it said: {})", self.error_text());
        Problem::refused(message).with_code(Code::BackendPermissionMissing)
    }

    /// The problem for an answer that is not the one that was wanted.
    pub fn problem(&self) -> Problem {
        let request = &self.request;
        let status = self.reply.status;
        if status == StatusCode::UNAUTHORIZED {
            return refused_credential();
        }
        if self.refusal().is_some() {
            return self.refusal_problem();
        }

        match status.as_u16() {
            404 => unexpected_reply(format!(
                "{request} is not a route of the controller's API; check awx.url"
            )),
            300..=399 => unexpected_reply(format!("{request} was redirected; set awx.url to the final address")),
            408 | 429 | 500.. => server_error(status, format!("{request} answered {status}; check the controller")),
            _ => self.unexpected(),
        }
    }

    fn refusal_problem(&self) -> Problem {
        let request = &self.request;
        let said = self.error_text();

        match self.reply.status {
            StatusCode::NOT_FOUND => Problem::not_found(format!("the controller has nothing at {request}")),
            StatusCode::FORBIDDEN => {
                // A host limit or an expired subscription is a 403 too.
                let code = if self.says_no_permission() {
                    Code::BackendPermissionMissing
                } else {
                    Code::BackendRefused
                };
                Problem::refused(format!("the controller's account may not {request}: {said}")).with_code(code)
            }
            _ => Problem::refused(format!("the controller refused {request}: {said}")).with_code(Code::BackendRefused),
        }
    }

    fn unexpected(&self) -> Problem {
        self.reply.unexpected(&self.request, "AWX", "awx.url")
    }

    /// Parses the body, whatever the status.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        self.reply.json().ok_or_else(|| self.unexpected())
    }

    /// Parses the body of an answer that must have the `expected` status.
    pub fn json<T: DeserializeOwned>(&self, expected: StatusCode) -> Result<T> {
        if self.reply.status != expected {
            return Err(self.problem());
        }
        self.body()
    }

    /// Parses one page of a list. The rows are counted first, so that too many of them cannot fill the memory.
    pub fn page<T: DeserializeOwned>(&self) -> Result<Page<T>> {
        let unparsed: Page<IgnoredAny> = self.json(StatusCode::OK)?;
        if unparsed.results.len() > MOST_ROWS_PER_PAGE {
            let message = format!(
                "{} gave a page over the limit of {MOST_ROWS_PER_PAGE} rows; check the controller and any proxy",
                self.request
            );
            return Err(Problem::unavailable(message).with_code(Code::BackendReplyTooLarge));
        }

        self.body()
    }

    /// Checks that the answer has the `expected` status and no body.
    pub fn empty(&self, expected: StatusCode) -> Result<()> {
        if self.reply.status != expected || !self.reply.body.is_empty() {
            return Err(self.problem());
        }
        Ok(())
    }
}
