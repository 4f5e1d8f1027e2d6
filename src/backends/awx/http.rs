//! Sends requests to the controller: finds its API, adds the credential, and reads lists page by page.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use reqwest::{Method, RequestBuilder, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::answer::{Answer, NODE_HEADER};
use super::clock::ControllerClock;
use super::login::{Credential, Login};
use super::wire::Page;
use crate::config::sections;
use crate::domain::{Problem, ProblemKind, Result};
use crate::files;
use crate::net::client;
use crate::net::upstream::{self, LARGEST_REPLY, ListLimit, MIB, NoReply, Reply, Upstream, unexpected_reply};

/// The largest page that AWX gives. It silently reduces a larger size to this.
pub const PAGE_SIZE: usize = 200;
/// A whole inventory comes as one reply.
const LARGEST_INVENTORY: usize = 128 * MIB;
const TRUST_HINT: &str = "set awx.ca_file to your CA's bundle, or awx.fingerprint to pin this certificate";

pub type Query<'a> = &'a [(&'a str, &'a str)];

/// Whether a path of the API is behind the gateway of AAP 2.5 and later.
pub fn is_gateway(path: &str) -> bool {
    path.contains("/api/controller/") || path.contains("/api/gateway/")
}

pub struct Http {
    pub settings: sections::Awx,
    pub clock: ControllerClock,
    client: client::Lazy,
    upstream: Upstream,
    login: Login,
    /// Such as `/api/v2/`, once it is known.
    api_path: Mutex<Option<String>>,
    /// Keeps `api_path` between runs, which saves each command a request.
    api_path_file: Option<PathBuf>,
    has_seen_node_header: AtomicBool,
    is_behind_gateway: AtomicBool,
}

/// The file holds the controller's URL and then the path. A path that was saved for another controller is ignored.
fn saved_api_path(file: &Path, settings: &sections::Awx) -> Option<String> {
    let text = files::read(file).ok()?;
    text.strip_prefix(&format!("{} ", settings.url)).map(str::to_owned)
}

impl Http {
    /// `credential`, if given, is used in place of the one in the config.
    pub fn new(
        settings: sections::Awx,
        config_dir: PathBuf,
        api_path_file: Option<PathBuf>,
        credential: Option<Credential>,
    ) -> Self {
        let api_path = api_path_file.as_ref().and_then(|file| saved_api_path(file, &settings));
        let client = client::Lazy::new(
            &settings.url,
            &config_dir,
            settings.ca_file.as_deref(),
            settings.fingerprint.clone(),
        );

        Self {
            clock: ControllerClock::default(),
            client,
            upstream: Upstream::new(settings.url.authority(), TRUST_HINT).logging_paths_as("awx"),
            login: Login::new(settings.clone(), config_dir, credential),
            api_path: api_path.into(),
            api_path_file,
            has_seen_node_header: AtomicBool::new(false),
            is_behind_gateway: AtomicBool::new(false),
            settings,
        }
    }

    /// `link` is a path from the server's root. Any host in it is dropped, so that the credential goes nowhere else.
    fn url(&self, link: &str) -> Url {
        let mut url = self.settings.url.url().clone();
        let linked = url.join(link).unwrap_or_else(|_| url.clone());

        url.set_path(linked.path());
        url.set_query(linked.query());
        url
    }

    fn route_url(&self, api_path: &str, route: &str, query: Query<'_>) -> Url {
        let is_link = route.starts_with('/') || route.starts_with("http");
        let mut url = if is_link {
            self.url(route)
        } else {
            self.url(&format!("{api_path}{route}"))
        };

        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    /// A path under the base URL, which may itself have a prefix.
    pub fn site_path(&self, rest: &str) -> String {
        format!("{}/{rest}", self.settings.url.url().path().trim_end_matches('/'))
    }

    async fn build_request(
        &self,
        method: &Method,
        url: Url,
        body: Option<&Value>,
        credential: Option<Credential>,
    ) -> Result<RequestBuilder> {
        let client = self.client.get().await?;
        let mut request = client
            .request(method.clone(), url)
            .header(header::ACCEPT, "application/json")
            // Some refusals can be told apart only by their English text.
            .header(header::ACCEPT_LANGUAGE, "en");

        if let Some(credential) = credential {
            request = credential.add_to(request);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        Ok(request)
    }

    /// Sends one request, once.
    async fn exchange(
        &self,
        method: &Method,
        url: Url,
        body: Option<&Value>,
        credential: Option<Credential>,
    ) -> Result<Answer, NoReply> {
        let description = upstream::quotation(&format!("{method} {}{}", url.authority(), url.path()));
        let is_behind_gateway = is_gateway(url.path());
        let largest = if url.path().ends_with("/script/") {
            LARGEST_INVENTORY
        } else {
            LARGEST_REPLY
        };
        let request = self.build_request(method, url, body, credential).await?;

        let sent_at = Timestamp::now();
        let reply = self.upstream.send(request, self.settings.timeout, largest).await?;
        self.observe_clock(&reply, sent_at);
        if reply.status.is_success() {
            self.is_behind_gateway.store(is_behind_gateway, Ordering::Relaxed);
        }

        let has_node_header = reply.headers.contains_key(NODE_HEADER);
        let had_seen_node_header = self.has_seen_node_header.fetch_or(has_node_header, Ordering::Relaxed);
        Ok(Answer {
            reply,
            request: description,
            expects_node_header: had_seen_node_header && !is_behind_gateway,
        })
    }

    fn observe_clock(&self, reply: &Reply, sent_at: Timestamp) {
        // A proxy's own pages carry the proxy's time.
        let is_from_controller = reply.status.is_success() && reply.body.starts_with(b"{");
        if is_from_controller && let Some(date) = reply.date() {
            self.clock.observe(date, sent_at, Timestamp::now());
        }
    }

    async fn get_without_credential(&self, link: &str) -> Result<Value> {
        let answer = self.exchange(&Method::GET, self.url(link), None, None).await?;
        answer.json(StatusCode::OK)
    }

    /// Finds the path of the API. AWX and AAP 2.4 name it at `/api/`, and the gateway of AAP 2.5 links on from there.
    pub async fn discover(&self) -> Result<String> {
        let url = &self.settings.url;
        let mut index = self.get_without_credential(&self.site_path("api/")).await?;
        if let Some(controller) = index["apis"]["controller"].as_str() {
            index = self.get_without_credential(controller).await?;
        }
        let Some(api_path) = index["current_version"].as_str() else {
            return Err(unexpected_reply(format!(
                "{url} is not AWX or AAP: its /api/ names no version; check the URL"
            )));
        };

        if let Some(file) = &self.api_path_file {
            // If this fails, the next run only has to ask again.
            let _ = files::replace(file, format!("{url} {api_path}").as_bytes());
        }
        *self.api_path.lock().await = Some(api_path.to_owned());
        Ok(api_path.to_owned())
    }

    async fn api_path(&self) -> Result<String> {
        let known = self.api_path.lock().await.clone();
        match known {
            Some(api_path) => Ok(api_path),
            None => self.discover().await,
        }
    }

    /// Sends a request with the credential. `route` is relative to the API, or is a link from an earlier answer.
    ///
    /// A request is repeated only if it changes nothing, or if the controller certainly did not act on it.
    pub async fn send(
        &self,
        method: Method,
        route: &str,
        query: Query<'_>,
        body: Option<&Value>,
    ) -> Result<Answer, NoReply> {
        let send_to = async |api_path: &str| {
            let url = self.route_url(api_path, route, query);
            let exchange = |credential| self.exchange(&method, url.clone(), body, Some(credential));
            self.login.send(exchange).await
        };

        let api_path = self.api_path().await?;
        let answer = send_to(&api_path).await?;

        // An upgrade to AAP 2.5 moves the API. A write is not repeated there, because this 404 may be a proxy's.
        if answer.is_unknown_route()
            && let Ok(new_path) = self.discover().await
            && new_path != api_path
            && method == Method::GET
        {
            return send_to(&new_path).await;
        }
        Ok(answer)
    }

    /// The start of a request to open the websocket. Its credential has worked before, so it cannot lock the account.
    pub async fn websocket_request(&self) -> Result<RequestBuilder> {
        let api_path = self.api_path().await?;
        let link = if is_gateway(&api_path) {
            format!("{api_path}websocket/")
        } else {
            self.site_path("websocket/")
        };

        let credential = self.login.working_credential().await?;
        self.build_request(&Method::GET, self.url(&link), None, Some(credential))
            .await
    }

    /// False until the API has been found.
    pub fn is_behind_gateway(&self) -> bool {
        self.is_behind_gateway.load(Ordering::Relaxed)
    }

    pub async fn post(&self, route: &str, body: &Value) -> Result<Answer, NoReply> {
        self.send(Method::POST, route, &[], Some(body)).await
    }

    /// Sends a GET, and repeats it after a brief failure.
    pub async fn read(&self, route: &str, query: Query<'_>) -> Result<Answer> {
        upstream::read_with_retries(|| self.send(Method::GET, route, query, None)).await
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<T> {
        self.read(route, query).await?.json(StatusCode::OK)
    }

    /// Reads one page of `size` rows. It asks for no count, which saves the controller a query.
    pub async fn first_page(&self, route: &str, query: Query<'_>, size: usize) -> Result<Answer> {
        let size = size.to_string();
        let paging = [("page_size", size.as_str()), ("count_disabled", "1")];
        self.read(route, &[query, &paging].concat()).await
    }

    /// Reads the first `size` rows.
    pub async fn first<T: DeserializeOwned>(&self, route: &str, query: Query<'_>, size: usize) -> Result<Vec<T>> {
        Ok(self.first_page(route, query, size).await?.page()?.results)
    }

    /// Reads every row, in order of id.
    pub async fn all<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<Vec<T>> {
        let size = PAGE_SIZE.to_string();
        let paging = [("order_by", "id"), ("page_size", size.as_str())];
        let mut answer = self.read(route, &[query, &paging].concat()).await?;

        let mut limit = ListLimit::start();
        let mut rows = Vec::new();
        let mut current_link: Option<String> = None;
        loop {
            let page: Page<T> = match answer.page() {
                Err(problem) if problem.kind == ProblemKind::NotFound && current_link.is_some() => {
                    return Err(Problem::unavailable(
                        "a list on the controller got shorter while hostgate was reading it; try again",
                    )
                    .caused_by(problem));
                }
                page => page?,
            };

            // Some controllers link each empty page to another, without end.
            let next_link = page.next.filter(|_| !page.results.is_empty());
            rows.extend(page.results);
            let Some(next_link) = next_link else { return Ok(rows) };

            limit.count(&answer.reply, rows.len(), &answer.request)?;
            if current_link.as_ref() == Some(&next_link) {
                return Err(unexpected_reply(format!(
                    "{} names itself as its next page, so no page limit would end it; \
                     check the controller and any proxy",
                    answer.request
                )));
            }

            answer = self.read(&next_link, &[]).await?;
            current_link = Some(next_link);
        }
    }
}
