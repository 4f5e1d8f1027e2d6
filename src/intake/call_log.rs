//! Records the listener's requests: each one in the debug log, and the refused ones for `callbacks --refused`.
//!
//! People put tokens in URLs, so neither record holds a query, or a path as it was sent.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::http::StatusCode;

use super::awx_launch::route_start;
use super::awx_rows::Lookup;
use crate::domain::text::{clipped, joined};
use crate::domain::{Code, Problem};
use crate::engine::Engine;
use crate::net::server::Observer;

const MAX_METHOD_CHARS: usize = 10;
const MAX_SEGMENTS: usize = 8;
const MAX_WORD_BYTES: usize = 32;

/// The fixed words of the listener's routes. The debug log shows any other part of a path as `*`.
const ROUTE_WORDS: &str = "healthz readyz v1 callbacks challenges phone-home api controller gateway v2 ping config me o token \
    login tokens users personal_tokens job_templates workflow_job_templates launch callback survey_spec bulk \
    job_launch jobs workflow_jobs unified_jobs job_events workflow_nodes stdout";

/// The method and the path of a request.
pub struct RequestLine<'a> {
    pub method: &'a str,
    /// The parts of the path between slashes. A final slash or a doubled one adds none, and so makes no difference.
    pub segments: Vec<&'a str>,
}

impl<'a> RequestLine<'a> {
    pub fn new(method: &'a str, path: &'a str) -> Self {
        Self {
            method,
            segments: path.split('/').filter(|segment| !segment.is_empty()).collect(),
        }
    }

    /// Writes the request's debug event. `code` is that of a refusal.
    pub fn log(&self, from: IpAddr, status: StatusCode, code: Option<Code>, started: Instant) {
        tracing::debug!(
            method = clipped(self.method, MAX_METHOD_CHARS),
            route = self.known_route(),
            %from,
            status = status.as_u16(),
            code = code.map(tracing::field::display),
            ms = started.elapsed().as_millis() as u64,
            "listener request"
        );
    }

    /// The path with only the words of the listener's own routes.
    fn known_route(&self) -> String {
        self.path_keeping(|_, segment| {
            ROUTE_WORDS.split(' ').any(|word| word == segment) || Lookup::of(segment).is_some()
        })
    }

    /// The path of a route that does not exist. It keeps plain words where a route has its words, so that an operator
    /// can spot a misspelling, and hides the places of ids and names.
    fn attempted_route(&self) -> String {
        let starts_with_version = self.segments.first().is_some_and(|first| is_version(first));
        let api_start = route_start(&self.segments);
        let is_place_of_word = |index: usize| match api_start {
            // AWX's routes read LIST/ID/ACTION.
            Some(start) => index <= start || index == start + 2,
            None => index <= usize::from(starts_with_version),
        };

        self.path_keeping(|index, segment| is_version(segment) || (is_place_of_word(index) && is_plain_word(segment)))
    }

    /// The start of the path, with `*` for each segment that `keep` does not accept.
    fn path_keeping(&self, keep: impl Fn(usize, &str) -> bool) -> String {
        let segments = self.segments.iter().take(MAX_SEGMENTS).enumerate();
        let shown = segments.map(|(index, segment)| if keep(index, segment) { segment } else { "*" });
        format!("/{}", joined(shown, "/"))
    }

    /// Whether it is a request that a browser makes by itself.
    fn is_from_browser(&self) -> bool {
        if !matches!(self.method, "GET" | "HEAD") {
            return false;
        }
        let Some(first) = self.segments.first() else {
            return true;
        };

        first.starts_with("favicon")
            || first.starts_with("apple-touch-icon")
            || matches!(*first, "robots.txt" | ".well-known")
    }
}

fn is_version(segment: &str) -> bool {
    matches!(segment, "v1" | "v2")
}

fn is_plain_word(segment: &str) -> bool {
    segment.len() <= MAX_WORD_BYTES && segment.chars().all(|c| c.is_ascii_lowercase() || "_-.".contains(c))
}

/// Tells the engine of refused requests and connections.
pub struct RefusalLog(pub Arc<Engine>);

impl RefusalLog {
    pub fn note(&self, from: IpAddr, line: &RequestLine, status: StatusCode, problem: &Problem) {
        if !matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
            self.refused(from, status, &problem.message);
            return;
        }
        // A browser's own requests would bury the refusals that matter.
        if line.is_from_browser() {
            return;
        }

        let method = clipped(line.method, MAX_METHOD_CHARS);
        self.refused(from, status, &format!("{method} {}: {problem}", line.attempted_route()));
    }
}

impl Observer for RefusalLog {
    fn report_full(&self, limit: Option<String>) {
        let alert = limit.map(|limit| {
            format!("the listener reached {limit}; see `hostgate callbacks --refused`, and block what you do not know")
        });
        self.0.set_alert("listener connections", alert);
    }

    fn refused(&self, from: IpAddr, status: StatusCode, why: &str) {
        self.0.count_refusal(from, status.as_u16(), why);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logged_route_has_only_the_words_of_known_routes() {
        for (path, expected) in [
            ("/v1/callbacks/", "/v1/callbacks"),
            ("/v1/callbacks/12", "/v1/callbacks/*"),
            ("/v1/phone-home/hunter", "/v1/phone-home/*"),
            ("/hunter/api/v2/inventories/hunter", "/*/api/v2/inventories/*"),
            ("/api/v2/job_templates/7/launch/", "/api/v2/job_templates/*/launch"),
        ] {
            assert_eq!(RequestLine::new("POST", path).known_route(), expected);
        }
    }
}
