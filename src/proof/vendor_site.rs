//! Downloads a vendor's public keys. Callers set that off, so it is done at most once in a while.

use std::path::Path;
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use tokio::sync::{Mutex, MutexGuard};

use crate::config::values::BaseUrl;
use crate::domain::{Code, Problem, Result};
use crate::net::client::Lazy;
use crate::net::upstream::{MIB, Upstream};

const TIMEOUT: Duration = Duration::from_secs(10);
const BETWEEN_TURNS: Duration = Duration::from_secs(10);

pub(super) struct VendorSite {
    pub url: BaseUrl,
    client: Lazy,
    upstream: Upstream,
    last_turn: Mutex<Option<Instant>>,
}

/// The sole right to download. Calls that come meanwhile wait, and then find what it has fetched.
pub(super) struct Turn<'a>(MutexGuard<'a, Option<Instant>>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0 = Some(Instant::now());
    }
}

impl VendorSite {
    pub fn new(url: &BaseUrl) -> Self {
        Self {
            url: url.clone(),
            client: Lazy::new(url, Path::new("."), None, None),
            upstream: Upstream::new(url.authority(), "add its CA to the system's store"),
            last_turn: Mutex::default(),
        }
    }

    /// None if the last turn has only just ended.
    pub async fn turn(&self) -> Option<Turn<'_>> {
        let last_turn = self.last_turn.lock().await;
        let is_due = last_turn.is_none_or(|ended| ended.elapsed() >= BETWEEN_TURNS);
        is_due.then(|| Turn(last_turn))
    }

    /// For a caller whose proof cannot be judged without a download, and who should therefore try again.
    pub fn not_fetched(what: &str) -> Problem {
        Problem::unavailable(format!(
            "{what} could not be fetched yet; see `hostgate doctor` and the log on the server"
        ))
        .with_code(Code::ProofNotSetUp)
    }

    /// `below` is added to the site's URL. No redirect is followed.
    pub async fn get(&self, below: &str) -> Result<Vec<u8>> {
        let request = self.client.get().await?.get(format!("{}{below}", self.url));
        let reply = self.upstream.send(request, TIMEOUT, MIB).await?;
        let refusal = || format!("{} answered {}", self.url, reply.status);
        match reply.status {
            StatusCode::NOT_FOUND => Err(Problem::not_found(refusal())),
            status if status.is_success() => Ok(reply.body),
            _ => Err(Problem::unavailable(refusal())),
        }
    }
}
