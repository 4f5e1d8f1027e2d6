//! Writes the one debug event of a request to an outside system.
//!
//! The event has no header, body, query or user name, because any of them may hold a secret.

use std::time::Instant;

use reqwest::{Method, Request, StatusCode};

use super::reply::{NoReply, Reply, quotation};

const HIDDEN_PATH: &str = "(hidden)";

/// Writes the event when it is dropped, so that a request whose caller stopped waiting is logged too.
pub struct RequestLog<'a> {
    system: &'a str,
    method: Method,
    path: String,
    started: Instant,
    outcome: Outcome,
}

enum Outcome {
    Abandoned,
    Replied(StatusCode),
    NoReply(String),
}

impl<'a> RequestLog<'a> {
    /// Returns `None` if debug events are off.
    pub fn start(system: &'a str, request: &Request, shows_path: bool) -> Option<Self> {
        if !tracing::enabled!(tracing::Level::DEBUG) {
            return None;
        }

        let path = if shows_path {
            quotation(request.url().path())
        } else {
            HIDDEN_PATH.into()
        };
        Some(Self {
            system,
            method: request.method().clone(),
            path,
            started: Instant::now(),
            outcome: Outcome::Abandoned,
        })
    }

    pub fn finish(mut self, result: &Result<Reply, NoReply>) {
        self.outcome = match result {
            Ok(reply) => Outcome::Replied(reply.status),
            Err(no_reply) => Outcome::NoReply(quotation(&no_reply.to_string())),
        };
    }
}

impl Drop for RequestLog<'_> {
    fn drop(&mut self) {
        let (status, no_reply) = match &self.outcome {
            Outcome::Replied(status) => (Some(status.as_u16()), None),
            Outcome::NoReply(why) => (None, Some(why.as_str())),
            Outcome::Abandoned => (None, Some("hostgate stopped waiting for it")),
        };

        tracing::debug!(
            system = self.system,
            method = self.method.as_str(),
            path = self.path,
            status,
            no_reply,
            ms = self.started.elapsed().as_millis() as u64,
            "outside request"
        );
    }
}
