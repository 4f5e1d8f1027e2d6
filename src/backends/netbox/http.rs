//! Calls NetBox's REST API, and reads a list whole.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode, header};
use serde::Deserialize;
use serde_json::Value;

use crate::config::expected::SourceTable;
use crate::config::values::BaseUrl;
use crate::domain::variables::Variables;
use crate::domain::{Code, Problem, Result};
use crate::net::client;
use crate::net::upstream::{LARGEST_REPLY, ListLimit, Reply, Upstream, quotation, read_with_retries, server_error};
use crate::secrets::{ExposeSecret, Secret, SecretRef};

const TIMEOUT: Duration = Duration::from_secs(30);
/// NetBox may give fewer.
const PAGE_SIZE: usize = 1000;
/// How often a list that changes while it is read is started again.
const READS_OF_A_LIST: usize = 3;

pub type Query = Vec<(String, String)>;

#[derive(Deserialize)]
struct Page {
    count: usize,
    next: Option<String>,
    results: Vec<Value>,
}

pub struct Http {
    url: BaseUrl,
    token: Option<SecretRef>,
    config_dir: PathBuf,
    client: client::Lazy,
    upstream: Upstream,
}

impl Http {
    pub fn new(url: &BaseUrl, settings: &SourceTable, config_dir: &Path) -> Self {
        let name = format!("NetBox at {}", url.authority());

        Self {
            url: url.clone(),
            token: settings.token.clone(),
            config_dir: config_dir.into(),
            client: client::Lazy::new(
                url,
                config_dir,
                settings.ca_file.as_deref(),
                settings.fingerprint.clone(),
            ),
            upstream: Upstream::new(name, "set the list's ca_file or fingerprint").logging_paths_as("netbox"),
        }
    }

    async fn token(&self) -> Result<Secret> {
        let reference = self
            .token
            .as_ref()
            .ok_or_else(|| Problem::invalid("the list has no `token`"))?;
        reference.resolve_line(&self.config_dir).await
    }

    async fn request(&self, method: Method, route: &str, token: &Secret) -> Result<RequestBuilder> {
        let request = self
            .client
            .get()
            .await?
            .request(method, format!("{}/api/{route}", self.url));
        let token = token.expose_secret().trim();
        // The tokens of NetBox 4.5 and later have a prefix.
        let scheme = if token.starts_with("nbt_") { "Bearer" } else { "Token" };

        Ok(request
            .header(header::ACCEPT, "application/json")
            .header(header::AUTHORIZATION, format!("{scheme} {token}")))
    }

    /// Sends the request once.
    pub async fn send(&self, method: Method, route: &str, body: Option<&Variables>) -> Result<Value> {
        let mut request = self.request(method, route, &self.token().await?).await?;
        if let Some(body) = body {
            request = request.json(body);
        }

        let reply = self.upstream.send(request, TIMEOUT, LARGEST_REPLY).await?;
        require_success(&reply, route)?;
        reply
            .json()
            .filter(Value::is_object)
            .ok_or_else(|| unexpected(&reply, route))
    }

    /// Every object of a list, by its id.
    ///
    /// Pages are counted by offset, so a change between two requests can repeat one object and leave another out.
    pub async fn all(&self, route: &str, query: &Query) -> Result<BTreeMap<u64, Value>> {
        let token = self.token().await?;

        for _ in 0..READS_OF_A_LIST {
            if let Some(objects) = self.read_once(route, query, &token).await? {
                return Ok(objects);
            }
        }
        let message =
            format!("the list {route} was incomplete {READS_OF_A_LIST} times; it may be changing as it is read");
        Err(Problem::unavailable(message).with_code(Code::BackendUnexpectedReply))
    }

    /// None if the pages do not add up. A page's `next` is never followed, since it could lead the token elsewhere.
    async fn read_once(&self, route: &str, query: &Query, token: &Secret) -> Result<Option<BTreeMap<u64, Value>>> {
        let mut limit = ListLimit::start();
        let mut objects = BTreeMap::new();
        let mut offset = 0;
        let mut first_count = None;

        loop {
            let reply = read_with_retries(|| async {
                let request = self.request(Method::GET, route, token).await?.query(query);
                let request = request
                    .query(&[("ordering", "id")])
                    .query(&[("limit", PAGE_SIZE), ("offset", offset)]);
                self.upstream.send(request, TIMEOUT, LARGEST_REPLY).await
            });
            let reply: Reply = reply.await?;
            require_success(&reply, route)?;
            let Page { count, next, results } = reply.json().ok_or_else(|| unexpected(&reply, route))?;

            let is_last = next.is_none() || results.is_empty();
            offset += results.len();
            for object in results {
                objects.insert(object["id"].as_u64().ok_or_else(|| unexpected(&reply, route))?, object);
            }

            if *first_count.get_or_insert(count) != count || objects.len() != offset {
                return Ok(None);
            }
            if is_last {
                return Ok((objects.len() == count).then_some(objects));
            }
            limit.count(&reply, count, &format!("NetBox's list {route}"))?;
        }
    }
}

fn unexpected(reply: &Reply, route: &str) -> Problem {
    reply.unexpected(&format!("/api/{route}"), "NetBox", "the list's `netbox`")
}

fn require_success(reply: &Reply, route: &str) -> Result<()> {
    let status = reply.status;
    if status.is_success() {
        return Ok(());
    }
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Err(server_error(
            status,
            format!("NetBox answered {status} for {route}; check it and any proxy"),
        ));
    }

    let Some(body) = reply.json::<Value>() else {
        return Err(unexpected(reply, route));
    };
    let detail = body["detail"].as_str();
    let said = quotation(&detail.map_or_else(|| body.to_string(), str::to_owned));

    Err(match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            let fix = "check the list's `token` and its permissions, or narrow the list with `objects`";
            Problem::refused(format!("NetBox refused {route} ({said}); {fix}"))
                .with_code(Code::BackendCredentialRefused)
        }
        StatusCode::NOT_FOUND if detail.is_some() => Problem::not_found(format!("NetBox has no {route} ({said})")),
        StatusCode::BAD_REQUEST => {
            let message = format!("NetBox refused {route} ({said}); check the list's `filter` and `on_done`");
            Problem::refused(message).with_code(Code::BackendRefused)
        }
        _ => unexpected(reply, route),
    })
}
