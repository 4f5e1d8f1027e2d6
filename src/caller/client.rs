//! Asks a listener to let this machine in, and follows the answer. Only a temporary failure is retried.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::{RequestBuilder, Response, StatusCode, header};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::proving::Proving;
use super::{facts, route};
use crate::config::values::BaseUrl;
use crate::domain::backoff::Backoff;
use crate::domain::callback::{CallbackId, State};
use crate::domain::mac::Mac;
use crate::domain::proof::ProofKind;
use crate::domain::text::clipped;
use crate::domain::variables::{IP_ADDRESS, MAC_ADDRESS, SERVER_TYPE};
use crate::domain::{Problem, ProblemKind, Result};
use crate::net::client::{self, Trust};
use crate::proof::{Machine, exchange};
use crate::secrets::{ExposeSecret, Secret};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const BETWEEN_RETRIES: Backoff = Backoff::seconds(1, 60);
const BETWEEN_POLLS: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
/// The most that a server's `Retry-After` adds to a delay.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// Far more than any answer of a listener, and a bound on what another server can make us hold.
const MOST_ANSWER_BYTES: usize = 64 * 1024;
const TRUST_HINT: &str = "set fingerprint (`hostgate status` on the server shows it) or ca_file in the INI file";

/// How the listener's certificate is checked.
pub enum Verification {
    By(Trust),
    Skipped,
}

/// What this machine claimed, and what the listener made of it.
#[derive(Debug, Serialize)]
pub struct Receipt {
    pub id: CallbackId,
    pub state: State,
    pub server_type: String,
    pub ip: IpAddr,
    pub mac: Option<Mac>,
}

#[derive(Deserialize)]
struct Answer {
    id: CallbackId,
    state: State,
}

/// A problem, and how long the server asked us to wait before the next try.
struct Failure {
    problem: Problem,
    retry_after: Duration,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self {
            problem,
            retry_after: Duration::ZERO,
        }
    }
}

/// The second half of each delay is random, so that the machines of a rack do not all call at the same moment.
fn jittered_delay(backoff: Backoff, round: u32) -> Duration {
    backoff.delay(round).mul_f64(0.5 + fastrand::f64() / 2.0)
}

struct Body {
    /// At most `MOST_ANSWER_BYTES`.
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Body {
    async fn read(response: &mut Response) -> reqwest::Result<Self> {
        let mut bytes = Vec::new();
        while bytes.len() <= MOST_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            bytes.extend(chunk);
        }

        let is_cut = bytes.len() > MOST_ANSWER_BYTES;
        bytes.truncate(MOST_ANSWER_BYTES);
        Ok(Self { bytes, is_cut })
    }

    /// The listener's own reason for a failure, or advice if the answer is not a listener's.
    fn explanation(&self) -> String {
        const ADVICE: &str = "check that hostname names a hostgate listener";

        let json: Value = serde_json::from_slice(&self.bytes).unwrap_or_default();
        match json["error"].as_str() {
            Some(error) => clipped(error, 500),
            None if self.is_cut => format!("it is over the limit of {} KiB; {ADVICE}", MOST_ANSWER_BYTES / 1024),
            None => ADVICE.to_owned(),
        }
    }
}

fn kind_of(status: StatusCode) -> ProblemKind {
    let is_busy = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    if status.is_server_error() || is_busy {
        ProblemKind::Unavailable
    } else {
        ProblemKind::Refused
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response
        .headers()
        .get(header::RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
}

pub struct Caller {
    pub url: BaseUrl,
    pub secret: Secret,
    pub verification: Verification,
    /// How many times in a row a temporary failure is retried.
    pub retries: u32,
    pub proofs: Vec<ProofKind>,
    pub machine: Machine,
    /// Is told of each retry and each change of state.
    pub report: fn(&str),
}

impl Caller {
    fn builder(&self) -> Result<reqwest::ClientBuilder> {
        let builder = match &self.verification {
            Verification::By(trust) => client::builder(&self.url, trust)?,
            Verification::Skipped => client::bare_builder().tls_danger_accept_invalid_certs(true),
        };
        // Through a proxy, the listener would see the proxy's address instead of ours.
        Ok(builder.no_proxy().timeout(REQUEST_TIMEOUT))
    }

    fn request_failed(&self, error: reqwest::Error) -> Problem {
        let problem = client::describe(&error, &self.url.to_string(), TRUST_HINT);
        // Waiting does not make a certificate trusted.
        if client::is_certificate_fault(&error) {
            return Problem::refused(problem.message).caused_by(error);
        }
        problem.caused_by(error)
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        // Unlike a bearer token, a Basic password may hold any character.
        let request = request.basic_auth("", Some(self.secret.expose_secret()));
        let mut response = request.send().await.map_err(|error| self.request_failed(error))?;
        let body = Body::read(&mut response)
            .await
            .map_err(|error| self.request_failed(error))?;

        let status = response.status();
        if status.is_success()
            && let Ok(answer) = serde_json::from_slice(&body.bytes)
        {
            return Ok(answer);
        }

        let message = format!("{} answered {status}: {}", self.url, body.explanation());
        Err(Failure {
            problem: Problem::new(kind_of(status), message),
            retry_after: retry_after(&response).unwrap_or_default(),
        })
    }

    async fn with_retries<T>(&self, try_once: impl AsyncFn() -> Result<T, Failure>) -> Result<T> {
        let mut retries = 0;
        loop {
            let Failure { problem, retry_after } = match try_once().await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            if !problem.is_retryable() || retries == self.retries {
                return Err(problem);
            }

            let delay = retry_after + jittered_delay(BETWEEN_RETRIES, retries);
            retries += 1;
            (self.report)(&format!(
                "{problem} (retry {retries} of {} in {delay:.1?})",
                self.retries
            ));
            tokio::time::sleep(delay).await;
        }
    }

    /// A call is safe to repeat, since the same claims join the same callback. Each try has a new challenge.
    pub async fn call(&self, server_type: &str) -> Result<Receipt> {
        self.with_retries(async || self.call_once(server_type).await).await
    }

    async fn call_once(&self, server_type: &str) -> Result<Receipt, Failure> {
        // This comes first so that a bad CA file is reported at once, and not only when the listener comes up.
        let builder = self.builder()?;

        let route = route::find(&self.url).await?;
        let mut claims = json!({SERVER_TYPE: server_type, IP_ADDRESS: route.ip, "facts": facts::of_this_machine()});
        if let Some(mac) = &route.mac {
            claims[MAC_ADDRESS] = json!(mac);
        }

        // The call takes the route that was found, so that the listener sees the address that the call claims.
        let host = self.url.url().host_str().unwrap_or_default();
        let http = client::finish(builder.resolve(host, route.listener))?;
        if !self.proofs.is_empty() {
            let (proving, request) = Proving::prepare(&self.machine, &self.proofs).await?;
            let issued = self
                .send(http.post(format!("{}/v1/challenges", self.url)).json(&request))
                .await?;
            claims[exchange::FIELD] = json!(proving.answer(issued, &self.url, route.ip).await?);
        }
        let request = http.post(format!("{}/v1/callbacks", self.url)).json(&claims);
        let answer: Answer = self.send(request).await?;

        Ok(Receipt {
            id: answer.id,
            state: answer.state,
            server_type: server_type.to_owned(),
            ip: route.ip,
            mac: route.mac,
        })
    }

    /// Keeps the receipt's state current until the callback has ended.
    pub async fn follow(&self, receipt: &mut Receipt) -> Result<()> {
        // Provisioning may change this machine's address, so no connection is kept.
        let http = client::finish(self.builder()?.pool_max_idle_per_host(0))?;
        let url = format!("{}/v1/callbacks/{}", self.url, receipt.id);

        let mut polls_in_state: u32 = 0;
        while receipt.state.is_open() {
            if polls_in_state == 0 {
                (self.report)(&format!("callback {} is {}", receipt.id, receipt.state));
            }
            tokio::time::sleep(jittered_delay(BETWEEN_POLLS, polls_in_state)).await;

            let answer: Answer = self.with_retries(async || self.send(http.get(&url)).await).await?;
            if answer.state == receipt.state {
                polls_in_state = polls_in_state.saturating_add(1);
            } else {
                receipt.state = answer.state;
                polls_in_state = 0;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_differ_between_machines() {
        for (round, most) in [(0, 1), (1, 2), (5, 32), (6, 60), (u32::MAX, 60)] {
            let most = Duration::from_secs(most);
            let pauses: Vec<_> = (0..20).map(|_| jittered_delay(BETWEEN_RETRIES, round)).collect();
            assert!(
                pauses.iter().all(|pause| (most / 2..=most).contains(pause)),
                "{pauses:?}"
            );
            assert!(pauses.iter().any(|pause| *pause != pauses[0]));
        }
    }
}
