//! The checks that `hostgate doctor` makes of the controller: connection, login, clock, token and templates.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::Awx;
use super::account::Account;
use super::check::Target;
use super::http::is_gateway;
use super::offered::Offered;
use crate::domain::health::{Finding, Level};
use crate::domain::plan::JobSpec;
use crate::domain::text::{joined, quoted};
use crate::domain::time::{brief, elapsed};
use crate::domain::{Code, Problem, Result};

/// A smaller difference between the clocks changes no decision.
const NOTABLE_SKEW: Duration = Duration::from_secs(30);
/// The estimate is often a moment short, and printing 25h for 26h would mislead.
const SKEW_ROUNDING: Duration = Duration::from_secs(2);
const WARN_OF_EXPIRY_WITHIN: Duration = Duration::from_secs(30 * 24 * 3600);
const MANAGED_NODES: &str = "AAP counts each temporary host name as a managed node for 12 months; \
                             delete those names under Host Metrics to get them back";

#[derive(Deserialize)]
struct Token {
    #[serde(default)]
    description: String,
    user: Option<u64>,
    expires: Timestamp,
}

fn connection_failure(problem: Problem) -> Finding {
    let check = match problem.code {
        Code::BackendTls | Code::CertificateUnusable => "tls",
        _ => "controller",
    };
    Finding::from_result(check, Err(problem))
}

fn login_finding(account: &Account) -> Finding {
    let logged_in = format!("logged in as {}", account.username);
    if account.is_superuser {
        return Finding::advice("login", format!("{logged_in}, a superuser; hostgate needs less"));
    }
    Finding::new(Level::Ok, "login", logged_in)
}

impl Awx {
    async fn diagnose_websocket(&self) -> Option<Finding> {
        if !self.http.settings.websocket {
            return None;
        }
        Some(match self.open_websocket().await {
            Ok(_) => Finding::new(Level::Ok, "websocket", "it opens, so jobs show as soon as they change"),
            Err(problem) => Finding::advice(
                "websocket",
                format!(
                    "{problem}, so jobs are polled every few seconds; let any proxy pass /websocket/, or set awx.websocket = false"
                ),
            ),
        })
    }

    /// Checks all that does not depend on a server type.
    pub async fn diagnose_link(&self) -> Vec<Finding> {
        let api_path = match self.discover().await {
            Ok(api_path) => api_path,
            Err(problem) => return vec![connection_failure(problem)],
        };
        let url = &self.http.settings.url;
        let mut findings = vec![
            Finding::new(Level::Ok, "controller", format!("{url}, with its API at {api_path}")),
            self.diagnose_transport(),
        ];

        let account = self.account().await;
        findings.push(match &account {
            Ok(account) => login_finding(account),
            Err(problem) => Finding::new(Level::Error, "login", &problem.message),
        });

        findings.extend(self.diagnose_clock());
        findings.extend(self.diagnose_heartbeat().await);
        if let Ok(account) = account {
            findings.extend(self.diagnose_token(&api_path, &account).await);
            findings.extend(self.diagnose_subscription(&api_path).await);
            findings.extend(self.diagnose_websocket().await);
        }
        findings
    }

    fn diagnose_transport(&self) -> Finding {
        let url = &self.http.settings.url;
        if url.is_tls() {
            return Finding::new(Level::Ok, "tls", "the controller's certificate is trusted");
        }
        if url.is_loopback() {
            return Finding::new(Level::Ok, "tls", "plain HTTP, on loopback");
        }

        let advice = "awx.url is plain HTTP, so the credential crosses the network in clear; use https://";
        Finding::new(Level::Warning, "tls", advice)
    }

    fn diagnose_clock(&self) -> Option<Finding> {
        let skew = self.http.clock.skew();
        if skew.unsigned_abs() < NOTABLE_SKEW {
            return None;
        }

        let side = if skew.is_negative() { "behind" } else { "ahead of" };
        let amount = brief(skew.unsigned_abs() + SKEW_ROUNDING);
        let advice = format!(
            "the controller's clock is {amount} {side} this machine's; hostgate allows for that, but set both by NTP"
        );
        Some(Finding::new(Level::Warning, "clock", advice))
    }

    async fn diagnose_heartbeat(&self) -> Option<Finding> {
        let lag = self.hidden_clock_lag().await.ok()?;
        if lag.is_zero() {
            return None;
        }

        let why = format!(
            "the controller's last heartbeat is {} old: its nodes are down, or its clock is behind its proxy's; \
             hosts count as stale that much later",
            brief(lag)
        );
        Some(Finding::new(Level::Warning, "clock", why))
    }

    /// The API does not say which of the account's tokens is ours, so this reports the first to expire.
    async fn diagnose_token(&self, api_path: &str, account: &Account) -> Option<Finding> {
        self.http.settings.token.as_ref()?;
        let is_gateway = is_gateway(api_path);

        let query = [("user__username", account.username.as_str())];
        let tokens: Vec<Token> = match self.http.all(&self.tokens_route(api_path), &query).await {
            Ok(tokens) => tokens,
            Err(problem) if is_gateway => {
                let why = format!("gateway tokens expire after a year, and hostgate's could not be checked: {problem}");
                return Some(Finding::new(Level::Warning, "token", why));
            }
            Err(_) => return None,
        };

        let now = self.http.clock.now();
        // The gateway has its own user ids, which differ from the controller's.
        let is_ours = |token: &Token| is_gateway || token.user.is_none() || token.user == account.id;
        let first = tokens
            .iter()
            .filter(|token| is_ours(token) && token.expires > now)
            .min_by_key(|token| token.expires)?;

        let expiry = format!(
            "the account's token {} expires on {}",
            quoted(&first.description),
            first.expires.strftime("%F")
        );
        if elapsed(now, first.expires) < WARN_OF_EXPIRY_WITHIN {
            let advice = format!("{expiry}; if hostgate uses that one, make another and run `hostgate login URL`");
            return Some(Finding::new(Level::Warning, "token", advice));
        }
        is_gateway.then(|| Finding::new(Level::Ok, "token", expiry))
    }

    async fn diagnose_subscription(&self, api_path: &str) -> Option<Finding> {
        if !is_gateway(api_path) {
            let ping = self.http.read("ping/", &[]).await.ok()?;
            if ping.reply.headers.get("x-api-product-name")? == "AWX" {
                return None;
            }
        }
        Some(Finding::new(Level::Warning, "subscription", MANAGED_NODES))
    }

    /// Checks the template or workflow of one server type.
    pub(super) async fn diagnose_template(&self, job_spec: &JobSpec) -> Result<Vec<Finding>> {
        let target = Target::of(job_spec)?;
        let name = &target.name.name;
        self.names.find_afresh(&self.http, target.kind, target.name).await?;
        let checked = self.check_template(job_spec, &Offered::by_type(job_spec), None).await?;

        let how = match checked.survey_variables {
            Some(_) => "takes its variables by survey",
            None => "prompts for all that hostgate sends",
        };
        let mut findings = vec![Finding::new(Level::Ok, "template", format!("{name} {how}"))];

        if !checked.credentials.is_empty() {
            let names = joined(checked.credentials.iter().map(|credential| &credential.name), ", ");
            findings.push(Finding::new(Level::Ok, "credentials", names));
        }
        if !checked.template.allow_simultaneous {
            let why = format!("{name} runs one machine at a time; tick \"Concurrent Jobs\" (allow_simultaneous)");
            findings.push(Finding::new(Level::Warning, "concurrency", why));
        }

        let default_limit = checked.prompts.defaults.limit.unwrap_or_default();
        if default_limit.trim().is_empty() {
            let tip = "the default limit is empty; one that matches nothing, such as no_such_host, \
                       keeps a launch harmless if the prompt is ever switched off";
            findings.push(Finding::advice("default limit", tip));
        }
        Ok(findings)
    }
}
