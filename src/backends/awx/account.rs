//! The controller itself and our account on it, for `login` and `doctor`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Awx;
use crate::domain::health::{Finding, Level};
use crate::domain::{Problem, Result};
use crate::secrets::Secret;

#[derive(Deserialize)]
pub struct Account {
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

    /// Trades a password for a token. Newer controllers have no such route, and some accounts are refused one.
    pub async fn create_token(&self) -> Option<Secret> {
        let behind_gateway = self.discover().await.ok()?.contains("/controller/");
        let route = if behind_gateway { self.http.site_path("api/gateway/v1/tokens/") } else { "tokens/".into() };
        let body = json!({"description": Self::token_description(), "application": null, "scope": "write"});
        let created: Value = self.http.post(&route, &body).await.ok()?.success().ok()?.json().ok()?;
        created["token"].as_str().map(Secret::from)
    }

    pub async fn diagnose_link(&self) -> Vec<Finding> {
        let url = &self.http.settings.url;
        let api = match self.discover().await {
            Ok(api) => api,
            Err(problem) => {
                let check = if problem.message.contains("certificate") { "tls" } else { "controller" };
                return vec![Finding::from_result(check, Err(problem))];
            }
        };
        let (level, transport) = match () {
            () if url.is_tls() => (Level::Ok, "the controller's certificate is trusted"),
            () if url.is_loopback() => (Level::Ok, "plain HTTP, on loopback"),
            () => {
                (Level::Warning, "awx.url is plain HTTP, so the credential crosses the network in clear; use https://")
            }
        };
        let login = self.account().await.map(|account| {
            let rank = if account.is_superuser { ", a superuser; hostgate needs less" } else { "" };
            format!("logged in as {}{rank}", account.username)
        });
        vec![
            Finding::new(Level::Ok, "controller", format!("{url}, with its API at {api}")),
            Finding::new(level, "tls", transport),
            Finding::from_result("login", login),
        ]
    }
}
