//! Asking a listener to let this machine in, and following the answer. Only passing faults are tried again.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::route::{self, Route};
use crate::config::values::BaseUrl;
use crate::domain::callback::{CallbackId, State};
use crate::domain::mac::Mac;
use crate::domain::text::clipped;
use crate::domain::variables::{IP_ADDRESS, MAC_ADDRESS, SERVER_TYPE};
use crate::domain::{Problem, ProblemKind, Result};
use crate::net::client::{self, Trust};
use crate::secrets::{ExposeSecret, Secret};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const FIRST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(10);
/// Far more than any answer of a listener, and a bound on what another server can make us hold.
const MOST_ANSWER_BYTES: usize = 64 * 1024;
const TRUST_HINT: &str = "set fingerprint (`hostgate status` on the server shows it) or ca_file in the INI file";

pub enum Verification {
    By(Trust),
    Skipped,
}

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

/// Doubles with each round up to `longest`. The second half is random, so that a rack does not call in step.
fn pause(first: Duration, longest: Duration, round: u32) -> Duration {
    first
        .saturating_mul(2_u32.saturating_pow(round))
        .min(longest)
        .mul_f64(0.5 + fastrand::f64() / 2.0)
}

pub struct Caller {
    pub url: BaseUrl,
    pub secret: Secret,
    pub verification: Verification,
    /// How many times in a row a passing fault is tried again.
    pub retries: u32,
    /// Hears of each retry and each change of state.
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

    fn broken(&self, error: &reqwest::Error) -> Problem {
        let problem = client::describe(error, &self.url.to_string(), TRUST_HINT);
        if client::is_certificate_fault(error) {
            Problem::refused(problem.message)
        } else {
            problem
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Answer, Failure> {
        // Unlike a bearer token, a Basic password may hold any character.
        let request = request.basic_auth("", Some(self.secret.expose_secret()));
        let mut response = request.send().await.map_err(|error| self.broken(&error))?;
        let mut body = Vec::new();
        while body.len() <= MOST_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|error| self.broken(&error))?
        {
            body.extend(chunk);
        }
        let is_too_long = body.len() > MOST_ANSWER_BYTES;
        body.truncate(MOST_ANSWER_BYTES);

        let status = response.status();
        if let (true, Ok(answer)) = (status.is_success(), serde_json::from_slice(&body)) {
            return Ok(answer);
        }
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let excess = if is_too_long {
            format!("it is over the limit of {} KiB; ", MOST_ANSWER_BYTES / 1024)
        } else {
            String::new()
        };
        let advice = format!("{excess}check that hostname names a hostgate listener");
        let why = body["error"].as_str().unwrap_or(&advice);
        let passes =
            status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let kind = if passes {
            ProblemKind::Unavailable
        } else {
            ProblemKind::Refused
        };
        let seconds = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure {
            problem: Problem::new(kind, format!("{} answered {status}: {}", self.url, clipped(why, 500))),
            retry_after: Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_PAUSE),
        })
    }

    async fn persist<T>(&self, attempt: impl AsyncFn() -> Result<T, Failure>) -> Result<T> {
        let mut round = 0;
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(Failure { problem, .. }) if !problem.is_retryable() || round == self.retries => {
                    return Err(problem);
                }
                Err(Failure { problem, retry_after }) => {
                    let pause = retry_after + pause(FIRST_PAUSE, LONGEST_PAUSE, round);
                    round += 1;
                    (self.report)(&format!("{problem} (retry {round} of {} in {pause:.1?})", self.retries));
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }

    /// Safe to repeat: the same claims join the same record.
    pub async fn call(&self, server_type: &str) -> Result<Receipt> {
        self.persist(async || {
            // A bad CA file is told at once, not when the listener comes up.
            let builder = self.builder()?;
            let Route { listener, ip, mac } = route::find(&self.url).await?;
            let mut claims = json!({SERVER_TYPE: server_type, IP_ADDRESS: ip});
            if let Some(mac) = &mac {
                claims[MAC_ADDRESS] = json!(mac);
            }
            // The call takes the route that was found, so the listener sees the address that it claims.
            let http = client::finish(builder.resolve(self.url.url().host_str().unwrap_or_default(), listener))?;
            let Answer { id, state } = self
                .send(http.post(format!("{}/v1/callbacks", self.url)).json(&claims))
                .await?;
            Ok(Receipt {
                id,
                state,
                server_type: server_type.to_owned(),
                ip,
                mac,
            })
        })
        .await
    }

    /// Keeps the receipt's state current until the callback has ended.
    pub async fn follow(&self, receipt: &mut Receipt) -> Result<()> {
        // Provisioning may change this machine's address, so no connection is kept.
        let http = client::finish(self.builder()?.pool_max_idle_per_host(0))?;
        let (url, mut round) = (format!("{}/v1/callbacks/{}", self.url, receipt.id), 0);
        while receipt.state.is_open() {
            if round == 0 {
                (self.report)(&format!("callback {} is {}", receipt.id, receipt.state));
            }
            tokio::time::sleep(pause(FIRST_POLL, LONGEST_POLL, round)).await;
            let state = self.persist(async || self.send(http.get(&url)).await).await?.state;
            round = if state == receipt.state {
                round.saturating_add(1)
            } else {
                0
            };
            receipt.state = state;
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
            let pauses: Vec<_> = (0..20).map(|_| pause(FIRST_PAUSE, LONGEST_PAUSE, round)).collect();
            assert!(
                pauses.iter().all(|pause| (most / 2..=most).contains(pause)),
                "{pauses:?}"
            );
            assert!(pauses.iter().any(|pause| *pause != pauses[0]));
        }
    }
}
