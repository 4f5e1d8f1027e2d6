//! Requests to the controller: finding its API, logging in, time-outs, retries and paging.

use std::path::PathBuf;
use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use reqwest::{Method, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::wire::{self, Page};
use crate::backends::LaunchFailure;
use crate::config::sections;
use crate::domain::text::{clipped, printable};
use crate::domain::{Problem, Result};
use crate::net::client;
use crate::secrets::{ExposeSecret, Secret};

/// The most that AWX gives; it caps larger sizes silently.
pub const PAGE_SIZE: usize = 200;
const READ_BACKOFF: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const TRUST_HINT: &str = "set awx.ca_file to your CA's bundle, or awx.fingerprint to pin this certificate";

pub type Query<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub enum Credential {
    Token(Secret),
    Password { username: String, password: Secret },
}

/// A request that got no answer, and whether the controller may still have acted on it.
pub struct Unanswered {
    problem: Problem,
    maybe_sent: bool,
    timed_out: bool,
}

impl From<Problem> for Unanswered {
    fn from(problem: Problem) -> Self {
        Self { problem, maybe_sent: false, timed_out: false }
    }
}

impl From<Unanswered> for Problem {
    fn from(unanswered: Unanswered) -> Self {
        unanswered.problem
    }
}

impl From<Unanswered> for LaunchFailure {
    fn from(Unanswered { problem, maybe_sent, .. }: Unanswered) -> Self {
        if maybe_sent { Self::Unknown(problem) } else { Self::NotLaunched(problem) }
    }
}

pub struct Answer {
    pub status: StatusCode,
    body: Vec<u8>,
    is_json: bool,
    /// Such as `GET aap.example.com/api/v2/me/`.
    request: String,
}

impl Answer {
    /// An unknown route is an HTML 404; an unknown id is a JSON one.
    pub fn is_unknown_route(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && !self.is_json
    }

    /// What the controller said was wrong.
    pub fn complaint(&self) -> String {
        let text = serde_json::from_slice(&self.body).map(|body| wire::error_text(&body));
        printable(&clipped(&text.unwrap_or_else(|_| self.status.to_string()), 400)).into_owned()
    }

    pub fn problem(&self) -> Problem {
        let (request, status) = (&self.request, self.status);
        match status.as_u16() {
            401 => Problem::unauthorized(
                "the controller refused our credential: it is wrong, expired or revoked; run `hostgate login URL` again",
            ),
            403 => Problem::refused(format!("the controller's account may not {request}: {}", self.complaint())),
            404 if self.is_json => Problem::not_found(format!("the controller has nothing at {request}")),
            404 => Problem::unavailable(format!("{request} is not a route of the controller's API; check awx.url")),
            300..=399 => Problem::unavailable(format!("{request} was redirected; set awx.url to the final address")),
            408 | 429 | 500.. => Problem::unavailable(format!("{request} answered {status}; check the controller")),
            _ => Problem::refused(format!("the controller refused {request}: {}", self.complaint())),
        }
    }

    pub fn success(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(self.problem()) }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // serde's own message can quote the body, which may hold a secret.
        serde_json::from_slice(&self.body).map_err(|_| {
            Problem::unavailable(format!("{} did not answer as AWX does; check awx.url and any proxy", self.request))
        })
    }
}

pub struct Http {
    pub settings: sections::Awx,
    config_dir: PathBuf,
    /// Remembers the API's path between runs, which saves each command a request.
    memo: Option<PathBuf>,
    client: client::Lazy,
    api: Mutex<Option<String>>,
    credential: Mutex<Option<Credential>>,
    credential_is_given: bool,
    /// How far the controller's clock is ahead of ours, by its last answer.
    skew: parking_lot::Mutex<SignedDuration>,
}

impl Http {
    pub fn new(settings: sections::Awx, config_dir: PathBuf, memo: Option<PathBuf>, given: Option<Credential>) -> Self {
        let remembered = memo.as_ref().and_then(|memo| std::fs::read_to_string(memo).ok());
        let api = remembered.and_then(|text| Some(text.strip_prefix(&format!("{} ", settings.url))?.to_owned()));
        let (api, credential_is_given, credential) = (api.into(), given.is_some(), given.into());
        let client =
            client::Lazy::new(&settings.url, &config_dir, settings.ca_file.as_deref(), settings.fingerprint.clone());
        let skew = Default::default();
        Self { settings, config_dir, memo, client, api, credential, credential_is_given, skew }
    }

    /// The time by the controller's clock, which is the one that its rows are stamped with.
    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(*self.skew.lock()).unwrap_or(now)
    }

    async fn credential(&self, read_again: bool) -> Result<Credential> {
        let mut known = self.credential.lock().await;
        if let Some(credential) = known.as_ref().filter(|_| !read_again || self.credential_is_given) {
            return Ok(credential.clone());
        }
        let settings = &self.settings;
        let credential = match (&settings.token, settings.username.clone().zip(settings.password.as_ref())) {
            (Some(token), _) => Credential::Token(token.resolve(&self.config_dir).await?),
            (None, Some((username, password))) => {
                Credential::Password { username, password: password.resolve(&self.config_dir).await? }
            }
            (None, None) => {
                return Err(Problem::unauthorized(format!("not logged in; run `hostgate login {}`", settings.url)));
            }
        };
        Ok(known.insert(credential).clone())
    }

    /// `link` is a path from the server's root. Any host in it is dropped, so the credential goes nowhere else.
    fn url(&self, link: &str) -> Url {
        let mut url = self.settings.url.url().clone();
        let linked = url.join(link).unwrap_or_else(|_| url.clone());
        url.set_path(linked.path());
        url.set_query(linked.query());
        url
    }

    async fn exchange(
        &self,
        method: &Method,
        url: Url,
        body: Option<&Value>,
        credential: Option<&Credential>,
    ) -> Result<Answer, Unanswered> {
        let described = format!("{method} {}{}", url.authority(), url.path());
        let mut request = self.client.get().await?.request(method.clone(), url).timeout(self.settings.timeout);
        // Some refusals can be told apart only by their text.
        request = request.header(header::ACCEPT, "application/json").header(header::ACCEPT_LANGUAGE, "en");
        request = match credential {
            Some(Credential::Token(token)) => request.bearer_auth(token.expose_secret().trim()),
            Some(Credential::Password { username, password }) => {
                request.basic_auth(username, Some(password.expose_secret()))
            }
            None => request,
        };
        if let Some(body) = body {
            request = request.json(body);
        }
        let unanswered = |error: reqwest::Error| Unanswered {
            problem: client::describe(&error, self.settings.url.authority(), TRUST_HINT),
            maybe_sent: !error.is_connect() && !error.is_builder(),
            timed_out: error.is_timeout(),
        };
        let response = request.send().await.map_err(unanswered)?;
        let date = response.headers().get(header::DATE).map(|date| DateTimeParser::new().parse_timestamp(date));
        if let Some(Ok(theirs)) = date {
            *self.skew.lock() = theirs.duration_since(Timestamp::now());
        }
        let content_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let (status, is_json) = (response.status(), content_type.is_some_and(|kind| kind.contains("json")));
        Ok(Answer { status, is_json, body: response.bytes().await.map_err(unanswered)?.into(), request: described })
    }

    async fn index(&self, link: &str) -> Result<Value> {
        self.exchange(&Method::GET, self.url(link), None, None).await?.success()?.json()
    }

    /// AWX and AAP 2.4 name their API at `/api/`. The gateway of AAP 2.5 and later points on to the controller's.
    pub async fn discover(&self) -> Result<String> {
        let mut index = self.index(&self.site_path("api/")).await?;
        if let Some(controller) = index["apis"]["controller"].as_str() {
            index = self.index(controller).await?;
        }
        let api = index["current_version"].as_str().ok_or_else(|| {
            Problem::unavailable(format!(
                "{} is not AWX or AAP: its /api/ names no version; check the URL",
                self.settings.url
            ))
        })?;
        if let Some(memo) = &self.memo {
            // Without the memo the next run only asks again.
            let _ = crate::files::replace(memo, format!("{} {api}", self.settings.url).as_bytes());
        }
        Ok(self.api.lock().await.insert(api.to_owned()).clone())
    }

    /// A path under the base URL, which may itself have a prefix.
    pub fn site_path(&self, rest: &str) -> String {
        format!("{}/{rest}", self.settings.url.url().path().trim_end_matches('/'))
    }

    /// `route` is relative to the API, or a link from an earlier answer.
    /// Only requests that the controller certainly did not act on are repeated.
    pub async fn send(
        &self,
        method: Method,
        route: &str,
        query: Query<'_>,
        body: Option<&Value>,
    ) -> Result<Answer, Unanswered> {
        let known = self.api.lock().await.clone();
        let api = match known {
            Some(api) => api,
            None => self.discover().await?,
        };
        let url = |api: &str| {
            let is_link = route.starts_with('/') || route.starts_with("http");
            let mut url = self.url(&if is_link { route.to_owned() } else { format!("{api}{route}") });
            if !query.is_empty() {
                url.query_pairs_mut().extend_pairs(query);
            }
            url
        };
        let mut credential = self.credential(false).await?;
        let mut answer = self.exchange(&method, url(&api), body, Some(&credential)).await?;
        if answer.status == StatusCode::UNAUTHORIZED && !self.credential_is_given {
            // Someone may have logged in again, or a secret manager rotated the token.
            credential = self.credential(true).await?;
            answer = self.exchange(&method, url(&api), body, Some(&credential)).await?;
        }
        if answer.is_unknown_route() {
            // An upgrade to AAP 2.5 moves the API.
            let moved = self.discover().await?;
            if moved != api {
                answer = self.exchange(&method, url(&moved), body, Some(&credential)).await?;
            }
        }
        Ok(answer)
    }

    /// A read, tried again after a fault that may pass. A time-out has used up the caller's patience already.
    pub async fn read(&self, route: &str, query: Query<'_>) -> Result<Answer> {
        let mut pauses = READ_BACKOFF.into_iter();
        loop {
            let result = self.send(Method::GET, route, query, None).await;
            let may_pass = match &result {
                Ok(answer) => answer.status.is_server_error() || answer.status == StatusCode::TOO_MANY_REQUESTS,
                Err(failure) => failure.problem.kind == crate::domain::ProblemKind::Unavailable && !failure.timed_out,
            };
            match pauses.next().filter(|_| may_pass) {
                Some(pause) => tokio::time::sleep(pause.mul_f64(0.75 + fastrand::f64() / 2.0)).await,
                None => return Ok(result?),
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<T> {
        self.read(route, query).await?.success()?.json()
    }

    /// The first `size` rows. Skipping the count saves the controller a query.
    pub async fn first<T: DeserializeOwned>(&self, route: &str, query: Query<'_>, size: usize) -> Result<Vec<T>> {
        let size = size.to_string();
        let query = [query, &[("page_size", &size), ("count_disabled", "1")]].concat();
        Ok(self.get::<Page<T>>(route, &query).await?.results)
    }

    /// Every row, in order of id.
    pub async fn all<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<Vec<T>> {
        let size = PAGE_SIZE.to_string();
        let mut page: Page<T> = self.get(route, &[query, &[("order_by", "id"), ("page_size", &size)]].concat()).await?;
        let mut rows = page.results;
        while let Some(next) = page.next {
            page = self.get(&next, &[]).await.map_err(|problem| match problem.kind {
                crate::domain::ProblemKind::NotFound => {
                    Problem::unavailable("a list shrank while it was read; try again")
                }
                _ => problem,
            })?;
            rows.append(&mut page.results);
        }
        Ok(rows)
    }

    pub async fn post(&self, route: &str, body: &Value) -> Result<Answer, Unanswered> {
        self.send(Method::POST, route, &[], Some(body)).await
    }
}
