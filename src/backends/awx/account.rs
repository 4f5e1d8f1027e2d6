//! The controller itself and our account on it, for `login` and `doctor`.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Awx;
use super::http::is_gateway;
use crate::domain::health::{Finding, Level};
use crate::domain::text::quoted;
use crate::domain::time::{brief, elapsed};
use crate::domain::{Problem, Result};
use crate::secrets::Secret;

/// Less than this changes no decision.
const NOTABLE_SKEW: Duration = Duration::from_secs(30);
const TOKEN_NOTICE: Duration = Duration::from_secs(30 * 24 * 3600);
const MANAGED_NODES: &str = "AAP counts each temporary host name as a managed node for 12 months; \
                             delete those names under Host Metrics to get them back";

#[derive(Deserialize)]
struct Token {
    #[serde(default)]
    description: String,
    user: Option<u64>,
    expires: Timestamp,
}

#[derive(Deserialize)]
pub struct Account {
    id: Option<u64>,
    pub username: String,
    #[serde(default)]
    pub is_superuser: bool,
}

impl Awx {
    /// Finds the API with no credential, and returns its path.
    pub async fn discover(&self) -> Result<String> {
        self.http.discover().await
    }

    pub async fn account(&self) -> Result<Account> {
        let found = self.http.first::<Account>("me/", &[], 1).await?.pop();
        found.ok_or_else(|| Problem::unauthorized("the controller knows no account for this credential"))
    }

    /// Says which login a token is, for whoever revokes it later.
    pub fn token_description() -> String {
        format!("hostgate on {}", gethostname::gethostname().display())
    }

    fn tokens_route(&self, api: &str) -> String {
        if is_gateway(api) {
            self.http.site_path("api/gateway/v1/tokens/")
        } else {
            "tokens/".into()
        }
    }

    /// Trades a password for a token. Newer controllers have no such route, and some accounts are refused one.
    pub async fn create_token(&self) -> Option<Secret> {
        let route = self.tokens_route(&self.discover().await.ok()?);
        let body = json!({"description": Self::token_description(), "application": null, "scope": "write"});
        let created: Value = self
            .http
            .post(&route, &body)
            .await
            .ok()?
            .json(StatusCode::CREATED)
            .ok()?;
        created["token"].as_str().map(Secret::from)
    }

    pub async fn diagnose_link(&self) -> Vec<Finding> {
        let url = &self.http.settings.url;
        let api = match self.discover().await {
            Ok(api) => api,
            Err(problem) => {
                let check = if problem.message.contains("certificate") {
                    "tls"
                } else {
                    "controller"
                };
                return vec![Finding::from_result(check, Err(problem))];
            }
        };
        let (level, transport) = match () {
            () if url.is_tls() => (Level::Ok, "the controller's certificate is trusted"),
            () if url.is_loopback() => (Level::Ok, "plain HTTP, on loopback"),
            () => (
                Level::Warning,
                "awx.url is plain HTTP, so the credential crosses the network in clear; use https://",
            ),
        };
        let account = self.account().await;
        let login = account.as_ref().map_err(Clone::clone).map(|account| {
            let rank = if account.is_superuser {
                ", a superuser; hostgate needs less"
            } else {
                ""
            };
            format!("logged in as {}{rank}", account.username)
        });

        let mut findings = vec![
            Finding::new(Level::Ok, "controller", format!("{url}, with its API at {api}")),
            Finding::new(level, "tls", transport),
            Finding::from_result("login", login),
        ];
        findings.extend(self.diagnose_clock());
        findings.extend(self.diagnose_heartbeat().await);
        if let Ok(account) = account {
            findings.extend(self.diagnose_token(&api, &account).await);
            findings.extend(self.diagnose_subscription(&api).await);
        }
        findings
    }

    fn diagnose_clock(&self) -> Option<Finding> {
        let skew = self.http.clock.skew();
        let side = if skew.is_negative() { "behind" } else { "ahead of" };
        // An estimate is a moment short as often as not, and 25h for 26h would mislead.
        let amount = brief(skew.unsigned_abs() + Duration::from_secs(2));
        let advice = format!(
            "the controller's clock is {amount} {side} this machine's; hostgate allows for that, but set both by NTP"
        );
        (skew.unsigned_abs() >= NOTABLE_SKEW).then(|| Finding::new(Level::Warning, "clock", advice))
    }

    async fn diagnose_heartbeat(&self) -> Option<Finding> {
        let lag = brief(self.hidden_clock_lag().await.ok().filter(|lag| !lag.is_zero())?);
        let why = format!(
            "the controller's last heartbeat is {lag} old: its nodes are down, or its clock is behind its proxy's; \
             hosts count as stale that much later"
        );
        Some(Finding::new(Level::Warning, "clock", why))
    }

    /// The API does not say which of the account's tokens is ours, so the first to end is reported.
    async fn diagnose_token(&self, api: &str, account: &Account) -> Option<Finding> {
        self.http.settings.token.as_ref()?;
        let query = [("user__username", account.username.as_str())];
        let tokens = match self.http.all::<Token>(&self.tokens_route(api), &query).await {
            Ok(tokens) => tokens,
            Err(problem) if is_gateway(api) => {
                let why = format!("the gateway's tokens end after a year, and ours could not be checked: {problem}");
                return Some(Finding::new(Level::Warning, "token", why));
            }
            Err(_) => return None,
        };

        let now = self.http.clock.now();
        // The gateway numbers its users itself.
        let is_ours = |token: &&Token| is_gateway(api) || token.user.is_none() || token.user == account.id;
        let live = tokens.iter().filter(is_ours).filter(|token| token.expires > now);
        let first = live.min_by_key(|token| token.expires)?;
        let ends = format!(
            "the account's token {} ends on {}",
            quoted(&first.description),
            first.expires.strftime("%F")
        );
        if elapsed(now, first.expires) < TOKEN_NOTICE {
            let advice = format!("{ends}; if hostgate uses that one, make another and run `hostgate login URL`");
            return Some(Finding::new(Level::Warning, "token", advice));
        }
        is_gateway(api).then(|| Finding::new(Level::Ok, "token", ends))
    }

    async fn diagnose_subscription(&self, api: &str) -> Option<Finding> {
        let is_aap = is_gateway(api) || {
            let answer = self.http.read("ping/", &[]).await.ok()?;
            answer.reply.headers.get("x-api-product-name")? != "AWX"
        };
        is_aap.then(|| Finding::new(Level::Warning, "subscription", MANAGED_NODES))
    }
}
