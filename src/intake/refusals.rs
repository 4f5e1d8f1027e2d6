//! What the listener keeps of the requests that it turns away, for `callbacks --refused` and for alerts.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::StatusCode;

use super::awx_launch::route_start;
use super::exchange::Refused;
use crate::domain::text::{clipped, joined};
use crate::engine::Engine;
use crate::net::server::Observer;

const MAX_SEGMENTS: usize = 8;
const MAX_WORD_BYTES: usize = 32;

pub struct Refusals(pub Arc<Engine>);

impl Observer for Refusals {
    fn report_full(&self, limit: Option<String>) {
        let alert = limit.map(|limit| {
            format!("the listener reached {limit}; see `hostgate callbacks --refused`, and block what you do not know")
        });
        self.0.report("listener connections", alert);
    }

    fn refused(&self, from: IpAddr, status: StatusCode, why: &str) {
        self.0.note_refusal(from, status.as_u16(), why);
    }
}

/// What a browser asks for by itself. It would bury the refusals that matter.
fn is_from_browser(method: &str, segments: &[&str]) -> bool {
    let is_icon = |name: &str| name.starts_with("favicon") || name.starts_with("apple-touch-icon");
    let is_usual = segments
        .first()
        .is_none_or(|name| is_icon(name) || matches!(*name, "robots.txt" | ".well-known"));
    matches!(method, "GET" | "HEAD") && is_usual
}

/// A path with `*` for its ids and names. People put tokens in URLs, so only words in a route's own places are kept.
fn route_pattern(segments: &[&str]) -> String {
    let is_version = |segment: &str| matches!(segment, "v1" | "v2");
    let own_start = usize::from(segments.first().is_some_and(|first| is_version(first)));
    let api_start = route_start(segments);
    let is_route_word = |at: usize| api_start.map_or(at <= own_start, |start| at <= start || at == start + 2);
    let is_plain = |segment: &str| {
        segment.len() <= MAX_WORD_BYTES && segment.chars().all(|c| c.is_ascii_lowercase() || "_-.".contains(c))
    };

    let shown = segments.iter().take(MAX_SEGMENTS).enumerate().map(|(at, segment)| {
        if is_version(segment) || is_route_word(at) && is_plain(segment) {
            segment
        } else {
            "*"
        }
    });
    format!("/{}", joined(shown, "/"))
}

impl Refusals {
    pub fn note(&self, from: IpAddr, method: &str, segments: &[&str], refused: &Refused) {
        if !matches!(refused.status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
            self.refused(from, refused.status, &refused.error);
        } else if !is_from_browser(method, segments) {
            let why = format!("{} {}: {}", clipped(method, 10), route_pattern(segments), refused.error);
            self.refused(from, refused.status, &why);
        }
    }
}
