//! Reads hostgate's account on the controller, and creates a token for it.

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Awx;
use super::http::is_gateway;
use crate::domain::{Code, Problem, Result};
use crate::secrets::Secret;

#[derive(Deserialize)]
pub struct Account {
    pub(super) id: Option<u64>,
    pub username: String,
    #[serde(default)]
    pub is_superuser: bool,
}

impl Awx {
    /// Finds the API without sending a credential, and returns its path.
    pub async fn discover(&self) -> Result<String> {
        self.http.discover().await
    }

    /// Whether it is AAP 2.5 or later, as far as its answers have shown.
    pub fn is_behind_gateway(&self) -> bool {
        self.http.is_behind_gateway()
    }

    pub async fn account(&self) -> Result<Account> {
        let mut accounts: Vec<Account> = self.http.first("me/", &[], 1).await?;

        accounts.pop().ok_or_else(|| {
            Problem::unauthorized("the controller has no account for this credential; run `hostgate login URL` again")
                .with_code(Code::BackendCredentialRefused)
        })
    }

    /// The description of a token that `login` creates. It names this machine, for whoever revokes the token later.
    pub fn token_description() -> String {
        format!("hostgate on {}", gethostname::gethostname().display())
    }

    pub(super) fn tokens_route(&self, api_path: &str) -> String {
        if is_gateway(api_path) {
            self.http.site_path("api/gateway/v1/tokens/")
        } else {
            "tokens/".into()
        }
    }

    /// Creates a token by logging in with the password. Newer controllers cannot do that, and some accounts may not.
    pub async fn create_token(&self) -> Option<Secret> {
        let api_path = self.discover().await.ok()?;
        let body = json!({"description": Self::token_description(), "application": null, "scope": "write"});

        let answer = self.http.post(&self.tokens_route(&api_path), &body).await.ok()?;
        let created: Value = answer.json(StatusCode::CREATED).ok()?;
        created["token"].as_str().map(Secret::from)
    }
}
