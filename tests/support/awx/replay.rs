//! Plays a recording of the real server against the stand-in, and a small client for asking it directly.

use std::collections::{BTreeSet, VecDeque};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::FakeAwx;

/// A missing or extra entry in these maps is itself the finding, so they are compared whole.
const COMPARED_WHOLE: [&str; 3] = ["ignored_fields", "host_status_counts", "hosts"];

/// A client that follows no redirect and uses no proxy.
pub fn client() -> reqwest::blocking::ClientBuilder {
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
}

/// Talks to the stand-in with its current token.
pub struct Caller<'a> {
    awx: &'a FakeAwx,
    client: Client,
}

impl<'a> Caller<'a> {
    pub fn new(awx: &'a FakeAwx) -> Self {
        Self {
            awx,
            client: client().build().expect("a client can be built"),
        }
    }

    /// `line` is a method and a path, which starts at `/api/v2/` unless it is absolute.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').expect("a method and a path");
        let url = format!(
            "{}{}{path}",
            self.awx.url(),
            if path.starts_with('/') { "" } else { "/api/v2/" }
        );
        self.client
            .request(method.parse().expect("a method"), url)
            .bearer_auth(self.awx.token())
    }

    /// The status and the body, which is a string if it is not JSON. A null `body` sends none.
    #[track_caller]
    pub fn send(&self, line: &str, body: &Value) -> (u16, Value) {
        let (status, _, body) = self.exchange(line, body);
        (status, body)
    }

    /// Like `send`, with the sorted names of the `X-API` headers in between.
    #[track_caller]
    fn exchange(&self, line: &str, body: &Value) -> (u16, Value, Value) {
        let request = if body.is_null() {
            self.request(line)
        } else {
            self.request(line).json(body)
        };
        let response = request.send().expect("the stand-in answers");
        let status = response.status().as_u16();
        let names = response.headers().keys().map(ToString::to_string);
        let headers: BTreeSet<String> = names.filter(|name| name.starts_with("x-api")).collect();
        let text = response.text().expect("the body arrives");
        (
            status,
            Value::from_iter(headers),
            serde_json::from_str(&text).unwrap_or(Value::String(text)),
        )
    }

    #[track_caller]
    pub fn status(&self, line: &str) -> u16 {
        self.send(line, &Value::Null).0
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, body) = self.send(&format!("GET {path}"), &Value::Null);
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    /// One field from each row of a list.
    #[track_caller]
    pub fn column(&self, path: &str, field: &str) -> Vec<Value> {
        self.get(path)["results"]
            .as_array()
            .expect("a list")
            .iter()
            .map(|row| row[field].clone())
            .collect()
    }
}

/// The exchanges of one recording that have not been played yet.
pub struct Replay<'a> {
    caller: Caller<'a>,
    exchanges: VecDeque<Value>,
}

impl<'a> Replay<'a> {
    pub fn load(awx: &'a FakeAwx, name: &str) -> Self {
        let path = format!("{}/tests/fixtures/recordings/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).expect("the recording exists");
        Self {
            caller: Caller::new(awx),
            exchanges: serde_json::from_str(&text).expect("the recording is JSON"),
        }
    }

    /// Plays up to and including the next exchange whose note contains `note`.
    #[track_caller]
    pub fn through(&mut self, note: &str) {
        let has_note = |exchange: &Value| exchange["note"].as_str().is_some_and(|text| text.contains(note));
        let last = self
            .exchanges
            .iter()
            .position(has_note)
            .expect("an exchange with that note remains");
        self.play(last + 1);
    }

    #[track_caller]
    pub fn finish(mut self) {
        assert!(!self.exchanges.is_empty(), "nothing is left to play");
        self.play(self.exchanges.len());
    }

    #[track_caller]
    fn play(&mut self, count: usize) {
        for recorded in self.exchanges.drain(..count) {
            let (status, headers, reply) = self
                .caller
                .exchange(recorded["request"].as_str().expect("a request"), &recorded["body"]);
            let mut parts = recorded["text"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            let agrees = recorded["status"] == status
                && recorded.get("headers").is_none_or(|expected| headers == *expected)
                && recorded.get("reply").is_none_or(|expected| covers(&reply, expected))
                && parts.all(|part| reply.as_str().is_some_and(|text| text.contains(part)));
            assert!(agrees, "AWX:      {recorded}\nstand-in: {status} {headers} {reply}");
        }
    }
}

/// Whether `actual` has everything in `expected`.
fn covers(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected.iter().all(|(key, expected)| {
            let whole = COMPARED_WHOLE.contains(&key.as_str());
            actual.get(key).is_some_and(|actual| {
                if whole {
                    actual == expected
                } else {
                    covers(actual, expected)
                }
            })
        }),
        // In any order: the real server builds several of these from sets.
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && expected
                    .iter()
                    .all(|item| actual.iter().any(|found| covers(found, item)))
        }
        // Variables travel as JSON inside a string, where spacing and the order of keys mean nothing.
        (Value::String(actual), Value::String(expected)) if expected.starts_with('{') => {
            let parse = |text| serde_json::from_str::<Value>(text).ok();
            parse(actual).is_some_and(|actual| Some(actual) == parse(expected))
        }
        _ => actual == expected,
    }
}
