//! Requests to the controller: finding its API, logging in, and paging.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use reqwest::{Method, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::answer::{Answer, NODE_HEADER};
use super::clock::Clock;
use super::login::{Credential, Login};
use super::wire::Page;
use crate::config::sections;
use crate::domain::{Problem, ProblemKind, Result};
use crate::net::client;
use crate::net::upstream::{self, LARGEST_REPLY, ListLimit, MIB, NoReply, Upstream};

/// The most that AWX gives; it caps larger sizes silently.
pub const PAGE_SIZE: usize = 200;
/// A whole inventory comes as one reply.
const LARGEST_INVENTORY: usize = 128 * MIB;
const TRUST_HINT: &str = "set awx.ca_file to your CA's bundle, or awx.fingerprint to pin this certificate";

pub type Query<'a> = &'a [(&'a str, &'a str)];

/// Whether a path of the API lies behind the gateway of AAP 2.5 and later.
pub fn is_gateway(path: &str) -> bool {
    path.contains("/api/controller/") || path.contains("/api/gateway/")
}

pub struct Http {
    pub settings: sections::Awx,
    pub clock: Clock,
    /// Remembers the API's path between runs, which saves each command a request.
    memo: Option<PathBuf>,
    client: client::Lazy,
    upstream: Upstream,
    api: Mutex<Option<String>>,
    login: Login,
    has_named_node: AtomicBool,
}

impl Http {
    pub fn new(settings: sections::Awx, config_dir: PathBuf, memo: Option<PathBuf>, given: Option<Credential>) -> Self {
        let remembered = memo.as_ref().and_then(|memo| crate::files::read(memo).ok());
        let api = remembered.and_then(|text| Some(text.strip_prefix(&format!("{} ", settings.url))?.to_owned()));
        let client = client::Lazy::new(
            &settings.url,
            &config_dir,
            settings.ca_file.as_deref(),
            settings.fingerprint.clone(),
        );
        Self {
            clock: Clock::default(),
            memo,
            client,
            upstream: Upstream::new(settings.url.authority(), TRUST_HINT),
            api: api.into(),
            has_named_node: AtomicBool::new(false),
            login: Login::new(settings.clone(), config_dir, given),
            settings,
        }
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
        credential: Option<Credential>,
    ) -> Result<Answer, NoReply> {
        let described = upstream::quotation(&format!("{method} {}{}", url.authority(), url.path()));
        let is_behind_gateway = is_gateway(url.path());
        let largest = if url.path().ends_with("/script/") {
            LARGEST_INVENTORY
        } else {
            LARGEST_REPLY
        };
        let mut request = self.client.get().await?.request(method.clone(), url);
        // Some refusals can be told apart only by their text.
        request = request
            .header(header::ACCEPT, "application/json")
            .header(header::ACCEPT_LANGUAGE, "en");
        if let Some(credential) = credential {
            request = credential.add_to(request);
        }
        if let Some(body) = body {
            request = request.json(body);
        }

        let sent = Timestamp::now();
        let reply = self.upstream.send(request, self.settings.timeout, largest).await?;
        // A proxy's own pages bear the proxy's time.
        if let Some(date) = reply
            .date()
            .filter(|_| reply.status.is_success() && reply.body.starts_with(b"{"))
        {
            self.clock.observe(date, sent, Timestamp::now());
        }
        let had_named_node = self
            .has_named_node
            .fetch_or(reply.headers.contains_key(NODE_HEADER), Ordering::Relaxed);
        Ok(Answer {
            reply,
            request: described,
            must_name_node: had_named_node && !is_behind_gateway,
        })
    }

    async fn index(&self, link: &str) -> Result<Value> {
        self.exchange(&Method::GET, self.url(link), None, None)
            .await?
            .json(StatusCode::OK)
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
    /// Only requests that the controller certainly did not act on, or that change nothing, are repeated.
    pub async fn send(
        &self,
        method: Method,
        route: &str,
        query: Query<'_>,
        body: Option<&Value>,
    ) -> Result<Answer, NoReply> {
        let known = self.api.lock().await.clone();
        let api = match known {
            Some(api) => api,
            None => self.discover().await?,
        };
        let send_to = async |api: &str| {
            let is_link = route.starts_with('/') || route.starts_with("http");
            let mut url = self.url(&if is_link {
                route.to_owned()
            } else {
                format!("{api}{route}")
            });
            if !query.is_empty() {
                url.query_pairs_mut().extend_pairs(query);
            }
            self.login
                .send(|credential| self.exchange(&method, url.clone(), body, Some(credential)))
                .await
        };

        let answer = send_to(&api).await?;
        // An upgrade to AAP 2.5 moves the API. A write is not repeated there, since this 404 may be a proxy's.
        if answer.is_unknown_route()
            && let Ok(moved) = self.discover().await
            && moved != api
            && method == Method::GET
        {
            return send_to(&moved).await;
        }
        Ok(answer)
    }

    pub async fn read(&self, route: &str, query: Query<'_>) -> Result<Answer> {
        upstream::read_with_retries(|| self.send(Method::GET, route, query, None)).await
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<T> {
        self.read(route, query).await?.json(StatusCode::OK)
    }

    /// One page of `size` rows. Skipping the count saves the controller a query.
    pub async fn first_page(&self, route: &str, query: Query<'_>, size: usize) -> Result<Answer> {
        let size = size.to_string();
        self.read(
            route,
            &[query, &[("page_size", &size), ("count_disabled", "1")]].concat(),
        )
        .await
    }

    /// The first `size` rows.
    pub async fn first<T: DeserializeOwned>(&self, route: &str, query: Query<'_>, size: usize) -> Result<Vec<T>> {
        Ok(self.first_page(route, query, size).await?.page()?.results)
    }

    /// Every row, in order of id.
    pub async fn all<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<Vec<T>> {
        let size = PAGE_SIZE.to_string();
        let mut answer = self
            .read(route, &[query, &[("order_by", "id"), ("page_size", &size)]].concat())
            .await?;
        let mut limit = ListLimit::start();
        let mut rows = Vec::new();
        let mut last_link = None;

        loop {
            let page: Page<T> = answer.page().map_err(|problem| match problem.kind {
                ProblemKind::NotFound if last_link.is_some() => {
                    Problem::unavailable("a list shrank while it was read; try again")
                }
                _ => problem,
            })?;
            // Some controllers link one empty page to the next without end.
            let next = page.next.filter(|_| !page.results.is_empty());
            rows.extend(page.results);
            let Some(next) = next else { return Ok(rows) };

            limit.count(&answer.reply, rows.len(), &answer.request)?;
            if last_link.replace(next.clone()).is_some_and(|last| last == next) {
                let why =
                    "names itself as its next page, so it would pass any limit; check the controller and any proxy";
                return Err(Problem::unavailable(format!("{} {why}", answer.request)));
            }
            answer = self.read(&next, &[]).await?;
        }
    }

    pub async fn post(&self, route: &str, body: &Value) -> Result<Answer, NoReply> {
        self.send(Method::POST, route, &[], Some(body)).await
    }
}
