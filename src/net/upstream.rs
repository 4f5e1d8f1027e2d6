//! The one way to ask AWX, Salt, Puppet or a webhook for something: within limits, and with pauses when it asks for them.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap};
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;

use super::client;
use crate::domain::text::{clipped, joined, printable};
use crate::domain::time::{backoff, brief, elapsed};
use crate::domain::{Problem, ProblemKind, Result};
use crate::secrets::masking::mask;

pub const MIB: usize = 1024 * 1024;
pub const LARGEST_REPLY: usize = 32 * MIB;
/// A longer `Retry-After` is more likely a mistake than a plan.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
/// For a 429 that does not say how long to wait.
const LONGEST_GUESSED_PAUSE: Duration = Duration::from_secs(60);
/// A request waits for a pause this short to end. During a longer one, it fails at once.
const SHORT_PAUSE: Duration = Duration::from_secs(2);
const PAUSES_BETWEEN_READS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const LONGEST_QUOTATION: usize = 400;

/// Outside text, made safe to put in a message.
pub fn quotation(text: &str) -> String {
    printable(&clipped(&joined(mask(text).split_whitespace(), " "), LONGEST_QUOTATION)).into_owned()
}

/// A request that got no usable reply.
pub struct NoReply {
    pub problem: Problem,
    /// Whether the server may have acted on it all the same.
    pub maybe_sent: bool,
    /// False where another try would only take as long, and fail in the same way.
    worth_repeating: bool,
    /// The TLS alert with which the server turned down our own certificate.
    pub refused_certificate: Option<String>,
}

/// For a fault that came before anything was sent.
impl From<Problem> for NoReply {
    fn from(problem: Problem) -> Self {
        let worth_repeating = problem.kind == ProblemKind::Unavailable;
        Self {
            problem,
            maybe_sent: false,
            worth_repeating,
            refused_certificate: None,
        }
    }
}

impl From<NoReply> for Problem {
    fn from(no_reply: NoReply) -> Self {
        no_reply.problem
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The proxy that we sent the request through.
    proxy: Option<String>,
}

impl Reply {
    /// None if the body has another shape. The parser's message is dropped, since it can quote a secret in the body.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }

    /// Proxies and login portals answer with web pages, under any status.
    pub fn is_web_page(&self) -> bool {
        self.body.trim_ascii_start().starts_with(b"<")
    }

    /// For a reply that `product` would not give to `request`. It proves nothing, so work waits as in an outage.
    pub fn unexpected(&self, request: &str, product: &str, setting: &str) -> Problem {
        let proxy = self
            .proxy
            .as_ref()
            .map_or("any proxy".into(), |proxy| format!("the proxy {proxy}"));
        // The cause comes first, since a table has room for only the start of a message.
        let answered = format!("unexpected {}: {request} did not answer as {product} does", self.status);
        Problem::unavailable(format!("{answered}; check {setting} and {proxy}"))
    }

    fn retry_after(&self) -> Option<Duration> {
        let given = self.headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        if let Ok(seconds) = given.parse() {
            return Some(Duration::from_secs(seconds));
        }
        let until = DateTimeParser::new().parse_timestamp(given).ok()?;
        Some(elapsed(self.date().unwrap_or_else(Timestamp::now), until))
    }

    /// The time by the server's clock.
    pub fn date(&self) -> Option<Timestamp> {
        DateTimeParser::new()
            .parse_timestamp(self.headers.get(header::DATE)?)
            .ok()
    }
}

#[derive(Default)]
struct Pause {
    until: Option<Instant>,
    /// How many replies in a row were 429.
    refusals: u32,
}

/// One outside server. All requests to it share this value, so that all of them wait when it asks one to.
pub struct Upstream {
    /// What messages call it.
    name: String,
    /// The settings that would make its certificate trusted.
    trust_hint: &'static str,
    pause: Mutex<Pause>,
}

impl Upstream {
    pub fn new(name: impl Into<String>, trust_hint: &'static str) -> Self {
        Self {
            name: name.into(),
            trust_hint,
            pause: Mutex::default(),
        }
    }

    /// Sends the request once. `timeout` covers the reply's body too, and `largest` is the most bytes that it may have.
    pub async fn send(&self, request: RequestBuilder, timeout: Duration, largest: usize) -> Result<Reply, NoReply> {
        self.wait_out_pause().await?;

        let mut response = request
            .timeout(timeout)
            .send()
            .await
            .map_err(|error| self.broken(&error))?;
        let proxy = client::proxy_for(response.url());
        let headers = std::mem::take(response.headers_mut());
        let mut reply = Reply {
            status: response.status(),
            headers,
            body: Vec::new(),
            proxy,
        };
        self.note_wish_for_pause(&reply);

        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(&error))? {
            if reply.body.len() + chunk.len() > largest {
                return Err(self.too_large(largest));
            }
            reply.body.extend_from_slice(&chunk);
        }
        Ok(reply)
    }

    async fn wait_out_pause(&self) -> Result<(), NoReply> {
        let until = self.pause.lock().until;
        let Some(left) = until.and_then(|until| until.checked_duration_since(Instant::now())) else {
            return Ok(());
        };
        if left <= SHORT_PAUSE {
            tokio::time::sleep(left).await;
            return Ok(());
        }

        // A time and not a duration, so that the message stays the same while the pause lasts.
        let end = crate::domain::time::later(Timestamp::now(), left).strftime("%H:%M UTC");
        let why = format!(
            "{} asked for a pause in requests (Retry-After); they go on at about {end}",
            self.name
        );
        Err(NoReply {
            worth_repeating: false,
            ..Problem::unavailable(why).into()
        })
    }

    fn note_wish_for_pause(&self, reply: &Reply) {
        let mut pause = self.pause.lock();
        let is_too_many = reply.status == StatusCode::TOO_MANY_REQUESTS;
        let asked = reply
            .retry_after()
            .filter(|_| reply.status.is_client_error() || reply.status.is_server_error());
        let guessed = is_too_many.then(|| backoff(pause.refusals, LONGEST_GUESSED_PAUSE));

        let now = Instant::now();
        if let Some(length) = asked.or(guessed) {
            // Requests that were sent together are refused together, and count as one refusal.
            pause.refusals += u32::from(is_too_many && pause.until.is_none_or(|until| until <= now));
            pause.until = pause.until.max(Some(now + length.min(LONGEST_PAUSE)));
        } else {
            pause.refusals = 0;
        }
    }

    fn broken(&self, error: &reqwest::Error) -> NoReply {
        NoReply {
            problem: client::describe(error, &self.name, self.trust_hint),
            maybe_sent: !error.is_connect() && !error.is_builder(),
            worth_repeating: !error.is_timeout(),
            refused_certificate: client::refused_our_certificate(error),
        }
    }

    fn too_large(&self, largest: usize) -> NoReply {
        let why = format!(
            "{} sent a reply over the limit of {} MiB; check it and any proxy",
            self.name,
            largest / MIB
        );
        NoReply {
            maybe_sent: true,
            worth_repeating: false,
            ..Problem::unavailable(why).into()
        }
    }
}

/// Makes a request that changes nothing, and repeats it after a fault that may pass at once.
pub async fn read_with_retries<T: AsRef<Reply>, F>(send: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T, NoReply>>,
{
    let mut pauses = PAUSES_BETWEEN_READS.into_iter();
    loop {
        let result = send().await;
        let may_pass = match result.as_ref().map(|reply| reply.as_ref().status) {
            Ok(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
            Err(no_reply) => no_reply.worth_repeating,
        };

        match pauses.next().filter(|_| may_pass) {
            Some(pause) => tokio::time::sleep(pause.mul_f64(0.75 + fastrand::f64() / 2.0)).await,
            None => return Ok(result?),
        }
    }
}

/// How much of one list may still be read. A server decides when its list ends, so we must be able to as well.
pub struct ListLimit {
    started: Instant,
    pages: usize,
    bytes: usize,
}

impl ListLimit {
    const PAGES: usize = 500;
    const ROWS: usize = 100_000;
    const BYTES: usize = 256 * MIB;
    const TIME: Duration = Duration::from_secs(300);

    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            pages: 0,
            bytes: 0,
        }
    }

    /// Counts a page after which there is more to read.
    pub fn count(&mut self, page: &Reply, rows_so_far: usize, list: &str) -> Result<()> {
        self.pages += 1;
        self.bytes += page.body.len();

        let limit = if self.pages >= Self::PAGES {
            format!("{} pages", Self::PAGES)
        } else if rows_so_far > Self::ROWS {
            format!("{} rows", Self::ROWS)
        } else if self.bytes > Self::BYTES {
            format!("{} MiB", Self::BYTES / MIB)
        } else if self.started.elapsed() > Self::TIME {
            brief(Self::TIME)
        } else {
            return Ok(());
        };
        Err(Problem::unavailable(format!(
            "{list} goes on past the limit of {limit}; check the server and any proxy"
        )))
    }
}
