//! What an answer from the controller proves. Anything that is not in the controller's own form proves nothing.

use reqwest::StatusCode;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::wire::{self, Page};
use crate::domain::{Problem, Result};
use crate::net::upstream::{Reply, quotation};

/// The controller says this when a role is missing, and also to a token that may only read.
const NO_PERMISSION: &str = "You do not have permission to perform this action";

/// Five times what we ever ask for. A row takes far more memory than its shortest JSON does.
const MOST_ROWS_PER_PAGE: usize = 1000;

/// AWX sets this header on every answer of its API, and a proxy that answers in its place does not.
pub const NODE_HEADER: &str = "x-api-node";

/// Follows any advice about a role, since a token that may only read has the same effect as a missing one.
pub const WRITE_SCOPE: &str = "and use a token with the write scope";

pub fn refused_credential() -> Problem {
    Problem::unauthorized(
        "the controller refused our credential: it is wrong, expired or revoked; run `hostgate login URL` again",
    )
}

pub struct Answer {
    pub reply: Reply,
    /// Such as `GET aap.example.com/api/v2/me/`.
    pub request: String,
    /// Whether this controller is known to name its node in every answer of its own.
    pub must_name_node: bool,
}

impl AsRef<Reply> for Answer {
    fn as_ref(&self) -> &Reply {
        &self.reply
    }
}

impl Answer {
    /// The status, if the controller itself refused the request and so did nothing.
    ///
    /// A proxy can answer with any status after it has passed the request on, and some do that in JSON.
    pub fn refusal(&self) -> Option<StatusCode> {
        let status = self.reply.status;
        if !matches!(status.as_u16(), 400..=405 | 409 | 415) {
            return None;
        }

        let body: Value = self.reply.json()?;
        // The gateway of AAP 2.5 refuses some requests itself, under the key `details`.
        let is_certain = self.reply.headers.contains_key(NODE_HEADER) || body["details"].is_string();
        // Where the header never arrives, the body is all that there is to go by. A 400 or 409 names a field.
        let is_likely = body.get("detail").or(body.get("details")).is_some() || matches!(status.as_u16(), 400 | 409);
        (is_certain || (is_likely && !self.must_name_node)).then_some(status)
    }

    /// An unknown route is an HTML 404; an unknown id is a JSON one.
    pub fn is_unknown_route(&self) -> bool {
        self.reply.status == StatusCode::NOT_FOUND && self.refusal().is_none()
    }

    /// What the controller said was wrong.
    pub fn complaint(&self) -> String {
        quotation(
            &self
                .reply
                .json()
                .map_or_else(|| self.reply.status.to_string(), |body| wire::error_text(&body)),
        )
    }

    /// For a 403. Where the controller names no cause, the likely one is `missing_role`.
    pub fn forbidden(&self, missing_role: &str) -> Problem {
        let complaint = self.complaint();
        if complaint.contains(NO_PERMISSION) || complaint.contains("Lack permissions") {
            return Problem::refused(format!("{missing_role}, {WRITE_SCOPE} (it said: {complaint})"));
        }
        self.problem()
    }

    fn unexpected(&self) -> Problem {
        self.reply.unexpected(&self.request, "AWX", "awx.url")
    }

    pub fn problem(&self) -> Problem {
        let request = &self.request;
        let status = self.reply.status;
        match (self.refusal().is_some(), status.as_u16()) {
            (_, 401) => refused_credential(),
            (true, 403) => Problem::refused(format!(
                "the controller's account may not {request}: {}",
                self.complaint()
            )),
            (true, 404) => Problem::not_found(format!("the controller has nothing at {request}")),
            (true, _) => Problem::refused(format!("the controller refused {request}: {}", self.complaint())),
            (_, 404) => Problem::unavailable(format!(
                "{request} is not a route of the controller's API; check awx.url"
            )),
            (_, 300..=399) => {
                Problem::unavailable(format!("{request} was redirected; set awx.url to the final address"))
            }
            (_, 408 | 429 | 500..) => {
                Problem::unavailable(format!("{request} answered {status}; check the controller"))
            }
            _ => self.unexpected(),
        }
    }

    /// The body, whatever the status.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        self.reply.json().ok_or_else(|| self.unexpected())
    }

    /// The body of an answer that must have this status.
    pub fn json<T: DeserializeOwned>(&self, expected: StatusCode) -> Result<T> {
        if self.reply.status == expected {
            self.body()
        } else {
            Err(self.problem())
        }
    }

    pub fn page<T: DeserializeOwned>(&self) -> Result<Page<T>> {
        if self.json::<Page<IgnoredAny>>(StatusCode::OK)?.results.len() > MOST_ROWS_PER_PAGE {
            let why = format!(
                "{} gave a page over the limit of {MOST_ROWS_PER_PAGE} rows",
                self.request
            );
            return Err(Problem::unavailable(format!(
                "{why}; check the controller and any proxy"
            )));
        }
        self.body()
    }

    /// For an answer that must have this status and no body.
    pub fn empty(&self, expected: StatusCode) -> Result<()> {
        if self.reply.status == expected && self.reply.body.is_empty() {
            Ok(())
        } else {
            Err(self.problem())
        }
    }
}
