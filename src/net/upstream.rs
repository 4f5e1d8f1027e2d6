//! Sends every request to AWX, Salt, Puppet and the webhook: within limits, logged, and paused when the server asks.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::{Client, Request, RequestBuilder, StatusCode};

use super::client;
pub use super::reply::{NoReply, Reply, quotation, server_error, unexpected_reply};
use super::request_log::RequestLog;
use crate::domain::backoff::Backoff;
use crate::domain::time::{brief, later};
use crate::domain::{Code, Problem, Result};

pub const MIB: usize = 1024 * 1024;
pub const LARGEST_REPLY: usize = 32 * MIB;
/// A longer `Retry-After` is probably a mistake.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
/// For a 429 that does not say how long to wait.
const RATE_LIMIT_BACKOFF: Backoff = Backoff::seconds(1, 60);
/// A request waits for a pause this short to end. During a longer one, it fails at once.
const SHORT_PAUSE: Duration = Duration::from_secs(2);
const READ_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

/// The pause in requests that a server has asked for.
#[derive(Default)]
struct Pause {
    until: Option<Instant>,
    /// How many replies in a row were 429.
    rate_limited_replies: u32,
}

impl Pause {
    fn update(&mut self, reply: &Reply) {
        let is_rate_limited = reply.status == StatusCode::TOO_MANY_REQUESTS;
        let length = match reply.retry_after() {
            Some(asked) => asked,
            None if is_rate_limited => RATE_LIMIT_BACKOFF.delay(self.rate_limited_replies),
            None => {
                self.rate_limited_replies = 0;
                return;
            }
        };

        // Requests that were sent together are refused together, and count as one refusal.
        let now = Instant::now();
        let was_paused = self.until.is_some_and(|until| until > now);
        if is_rate_limited && !was_paused {
            self.rate_limited_replies += 1;
        }

        self.until = self.until.max(Some(now + length.min(LONGEST_PAUSE)));
    }

    fn remaining(&self) -> Option<Duration> {
        self.until?.checked_duration_since(Instant::now())
    }
}

/// One outside server. All requests to it share this value, so that all of them wait when it asks for a pause.
pub struct Upstream {
    /// What messages call the server.
    name: String,
    /// The settings that would make its certificate trusted.
    trust_hint: &'static str,
    /// What the debug log calls the server, if the log may show its paths.
    log_name: Option<&'static str>,
    pause: Mutex<Pause>,
}

impl Upstream {
    /// The debug log hides this server's paths, because a path can be a credential, as a webhook's is.
    pub fn new(name: impl Into<String>, trust_hint: &'static str) -> Self {
        Self {
            name: name.into(),
            trust_hint,
            log_name: None,
            pause: Mutex::default(),
        }
    }

    /// Lets the debug log show the path of each request, under a short name such as `awx`.
    pub fn logging_paths_as(self, system: &'static str) -> Self {
        Self {
            log_name: Some(system),
            ..self
        }
    }

    /// Sends the request once. `timeout` covers the reply's body too, and `largest` is the most bytes that it may have.
    pub async fn send(&self, request: RequestBuilder, timeout: Duration, largest: usize) -> Result<Reply, NoReply> {
        let (client, request) = request.timeout(timeout).build_split();
        let request = request.map_err(|error| self.transport_failure(error))?;

        let system = self.log_name.unwrap_or(&self.name);
        let log = RequestLog::start(system, &request, self.log_name.is_some());

        let result = self.exchange(&client, request, largest).await;
        if let Some(log) = log {
            log.finish(&result);
        }
        result
    }

    async fn exchange(&self, client: &Client, request: Request, largest: usize) -> Result<Reply, NoReply> {
        self.wait_out_pause().await?;

        let mut response = client
            .execute(request)
            .await
            .map_err(|error| self.transport_failure(error))?;
        let mut reply = Reply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: Vec::new(),
            proxy: super::proxy::proxy_for(response.url()),
        };
        self.pause.lock().update(&reply);

        while let Some(chunk) = response.chunk().await.map_err(|error| self.transport_failure(error))? {
            if reply.body.len() + chunk.len() > largest {
                return Err(NoReply::TooLarge {
                    server: self.name.clone(),
                    limit_mib: largest / MIB,
                });
            }
            reply.body.extend_from_slice(&chunk);
        }
        Ok(reply)
    }

    async fn wait_out_pause(&self) -> Result<(), NoReply> {
        let Some(remaining) = self.pause.lock().remaining() else {
            return Ok(());
        };
        if remaining > SHORT_PAUSE {
            return Err(NoReply::Paused {
                server: self.name.clone(),
                until: later(Timestamp::now(), remaining),
            });
        }

        tokio::time::sleep(remaining).await;
        Ok(())
    }

    fn transport_failure(&self, error: reqwest::Error) -> NoReply {
        NoReply::Transport {
            message: client::describe(&error, &self.name, self.trust_hint).message,
            source: error.without_url(),
        }
    }
}

/// Makes a request that changes nothing, and repeats it after a failure that may be brief.
pub async fn read_with_retries<T: AsRef<Reply>, F>(send: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T, NoReply>>,
{
    for delay in READ_RETRY_DELAYS {
        let result = send().await;
        if !may_be_brief_failure(&result) {
            return Ok(result?);
        }

        // Requests that failed together should not all come back together.
        let jitter = 0.75 + fastrand::f64() / 2.0;
        tokio::time::sleep(delay.mul_f64(jitter)).await;
    }
    Ok(send().await?)
}

fn may_be_brief_failure(result: &Result<impl AsRef<Reply>, NoReply>) -> bool {
    match result {
        Ok(reply) => {
            let status = reply.as_ref().status;
            status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
        }
        Err(no_reply) => no_reply.is_worth_repeating(),
    }
}

/// Limits how much of one paged list is read, so that a server cannot keep us reading forever.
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

    /// Counts a page that is not the last one, and fails if the list has passed a limit.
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

        let message = format!("{list} goes on past the limit of {limit}; check the server and any proxy");
        Err(Problem::unavailable(message).with_code(Code::BackendReplyTooLarge))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    /// Starts a server that gives one request this response, and returns a request for it with a secret in its URL.
    async fn request_answered_with(response: &'static str) -> RequestBuilder {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hooks/s3cret?key=s3cret", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            let _ = stream.read(&mut [0; 4096]).await;
            let _ = stream.write_all(response.as_bytes()).await;
        });

        client::finish(client::bare_builder().no_proxy()).unwrap().get(url)
    }

    async fn failure(upstream: &Upstream, response: &'static str) -> NoReply {
        let request = request_answered_with(response).await;
        upstream.send(request, TIMEOUT, 4).await.err().unwrap()
    }

    #[tokio::test]
    async fn a_broken_connection_keeps_its_cause_without_the_url() {
        let no_reply = failure(&Upstream::new("the webhook", ""), "").await;
        assert!(no_reply.maybe_sent());

        let problem = Problem::from(no_reply);
        assert_eq!(problem.code, Code::BackendUnreachable);
        assert!(problem.causes().any(|cause| cause.is::<reqwest::Error>()));
        assert!(!format!("{problem:?}").contains("s3cret"), "{problem:?}");
    }

    #[tokio::test]
    async fn a_reply_over_the_limit_has_its_own_code() {
        let response = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n12345";

        let no_reply = failure(&Upstream::new("the server", ""), response).await;

        assert_eq!(Problem::from(no_reply).code, Code::BackendReplyTooLarge);
    }

    #[tokio::test]
    async fn no_request_is_sent_during_a_long_pause() {
        let upstream = Upstream::new("the server", "");
        let response = "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 600\r\nContent-Length: 0\r\n\r\n";
        let first = upstream.send(request_answered_with(response).await, TIMEOUT, 4).await;
        assert!(first.is_ok());

        let no_reply = failure(&upstream, response).await;

        assert!(!no_reply.maybe_sent());
        assert_eq!(Problem::from(no_reply).code, Code::BackendRateLimited);
    }
}
