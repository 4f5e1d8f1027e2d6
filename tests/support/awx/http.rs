//! Requests and replies as plain values, so that routes need neither sockets nor async.

use std::time::Instant;

use serde_json::{Value, json};

pub(super) const VERSION: &str = "24.6.1";

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and query, still percent-encoded.
    pub target: String,
    pub authorization: Option<String>,
    pub content_type: Option<String>,
    pub body: String,
    pub arrived: Instant,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    pub fn query(&self) -> Vec<(String, String)> {
        let query = self.target.split_once('?').map_or("", |(_, query)| query);
        form_urlencoded::parse(query.as_bytes()).into_owned().collect()
    }

    pub fn param(&self, name: &str) -> Option<String> {
        self.query()
            .into_iter()
            .rfind(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// `method` may be `*`. `part` is any part of the path and query.
    pub fn matches(&self, method: &str, part: &str) -> bool {
        (method == "*" || method == self.method) && self.target.contains(part)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.param(name)
            .is_some_and(|value| !matches!(value.as_str(), "" | "0" | "false"))
    }

    /// The body of a write, refused as AWX refuses it.
    pub(super) fn payload(&self) -> Result<Value, Reply> {
        if self.body.is_empty() {
            return Ok(json!({}));
        }
        if !self
            .content_type
            .as_deref()
            .is_some_and(|given| given.starts_with("application/json"))
        {
            let advice = "You did not use correct Content-Type in your HTTP request. \
                          If you are using our REST API, the Content-Type must be application/json";
            return Err(Reply::detail(415, advice));
        }
        match serde_json::from_str(&self.body) {
            Ok(Value::Object(fields)) => Ok(fields.into()),
            Ok(_) => Err(Reply::detail(400, "JSON parse error - not a JSON object")),
            Err(error) => Err(Reply::detail(400, &format!("JSON parse error - {error}"))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// Both sides are sent. The split lets a route refuse with `?`.
pub type Answer = Result<Reply, Reply>;

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: String::new(),
        }
    }

    pub fn text(status: u16, content_type: &str, body: String) -> Self {
        Self {
            body,
            ..Self::empty(status)
        }
        .with_header("content-type", content_type)
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, "application/json", body.to_string())
    }

    pub fn html(status: u16, title: &str, content: &str) -> Self {
        let page = format!(
            "\n<!doctype html>\n<html lang=\"en\">\n<head>\n  <title>{title}</title>\n</head>\n\
             <body>\n  <h1>{title}</h1><p>{content}</p>\n</body>\n</html>\n"
        );
        Self::text(status, "text/html; charset=utf-8", page)
    }

    /// A page from a proxy, a firewall or a login portal in front of the controller.
    pub fn proxy_page(status: u16) -> Self {
        let page = Self::html(status, &format!("{status} {}", reason_phrase(status)), "nginx");
        if (300..400).contains(&status) {
            page.with_header("location", "/sso/login")
        } else {
            page
        }
    }

    /// Adds the headers that the controller sets on its own answers, errors included. A route that it does not have
    /// never reaches the API's views, and so gets only two of them.
    pub fn signed_by_controller(self) -> Self {
        let is_unknown_route = self.status == 404 && self.body.contains("<html");
        let reply = self
            .with_header("x-api-total-time", "0.033s")
            .with_header("x-api-request-id", &format!("{:032x}", fastrand::u128(..)));
        if is_unknown_route {
            return reply;
        }

        let reply = reply
            .with_header("x-api-product-name", "AWX")
            .with_header("x-api-node", "awx-1")
            .with_header("x-api-time", "0.018s");
        if reply.status == 401 {
            reply
        } else {
            reply.with_header("x-api-product-version", VERSION)
        }
    }

    pub fn ok(body: Value) -> Self {
        Self::json(200, body)
    }

    pub fn detail(status: u16, message: &str) -> Self {
        Self::json(status, json!({ "detail": message }))
    }

    pub fn invalid(field: &str, message: &str) -> Self {
        Self::json(400, json!({ field: [message] }))
    }

    pub fn unauthorized() -> Self {
        let text = "Authentication credentials were not provided. To establish a login session, visit /api/login/.";
        Self::detail(401, text).with_header(
            "www-authenticate",
            "Bearer realm=api authorization_url=/api/o/authorize/",
        )
    }

    pub fn forbidden() -> Self {
        Self::detail(403, "You do not have permission to perform this action.")
    }

    pub fn no_such(model: &str) -> Self {
        Self::detail(404, &format!("No {model} matches the given query."))
    }

    pub fn no_route() -> Self {
        Self::html(404, "Not Found", "The requested resource was not found on this server.")
    }

    pub fn not_allowed(method: &str) -> Self {
        Self::detail(405, &format!("Method \"{method}\" not allowed."))
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

pub(super) fn reason_phrase(status: u16) -> &'static str {
    hyper::StatusCode::from_u16(status)
        .ok()
        .and_then(|code| code.canonical_reason())
        .unwrap_or("Error")
}

/// A 403 unless `allowed`.
pub fn permit(allowed: bool) -> Result<(), Reply> {
    if allowed { Ok(()) } else { Err(Reply::forbidden()) }
}
