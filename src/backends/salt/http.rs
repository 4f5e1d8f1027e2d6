//! Calls salt-api: logs in, renews the token, and reads errors that arrive as HTML or inside a successful reply.

use std::path::{Path, PathBuf};

use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tracing::Instrument;

use crate::config::salt::Salt as Settings;
use crate::domain::text::quoted;
use crate::domain::{Code, Problem, Result};
use crate::net::client;
use crate::net::logins::{CredentialKind, RefusedLogin};
use crate::net::upstream::{LARGEST_REPLY, Reply, Upstream, quotation, server_error, unexpected_reply};
use crate::secrets::{ExposeSecret, Secret, masking};

/// How long the master waits for a minion before it asks whether the call is still running there.
const MINION_SECONDS: u32 = 3;
/// The client that publishes a job and does not wait for its result.
const PUBLISH_CLIENT: &str = "local_async";

#[derive(Default)]
struct Login {
    token: Option<Secret>,
    refused: RefusedLogin,
}

/// What salt-api gives for a login.
struct Session {
    token: Secret,
    /// The account's entry in `external_auth`.
    permissions: Value,
}

pub struct Http {
    pub settings: Settings,
    /// What messages call the server.
    name: String,
    config_dir: PathBuf,
    client: client::Lazy,
    upstream: Upstream,
    login: Mutex<Login>,
}

/// The reason that one of salt-api's error pages gives, which is its first paragraph.
fn reason_on_page(page: &str) -> String {
    let (_, rest) = page.split_once("<p>").unwrap_or_default();
    quotation(rest.split("</p>").next().unwrap_or_default())
}

fn first_result(body: &str) -> Option<Value> {
    let mut reply: Value = serde_json::from_str(body).ok()?;
    reply.pointer_mut("/return/0").map(Value::take)
}

/// Depending on its version, the master gives `false` or a message for a minion that did not answer.
fn means_no_answer(answer: &Value) -> bool {
    *answer == false || answer.as_str().is_some_and(|text| text.starts_with("Minion did not"))
}

impl Http {
    pub fn new(settings: Settings, config_dir: &Path) -> Self {
        let name = format!("salt-api at {}", settings.url.authority());
        let client = client::Lazy::new(
            &settings.url,
            config_dir,
            settings.ca_file.as_deref(),
            settings.fingerprint.clone(),
        );
        let upstream = Upstream::new(&name, "set salt.ca_file or salt.fingerprint").logging_paths_as("salt");

        Self {
            settings,
            name,
            config_dir: config_dir.into(),
            client,
            upstream,
            login: Mutex::default(),
        }
    }

    /// Returns the one result in the reply, or `None` for a 401.
    async fn post(&self, route: &str, token: Option<&Secret>, body: &Value) -> Result<Option<Value>> {
        let url = format!("{}/{route}", self.settings.url);
        let client = self.client.get().await?;
        let mut request = client.post(url).header("Accept", "application/json").json(body);
        if let Some(token) = token {
            request = request.header("X-Auth-Token", token.expose_secret());
        }

        let reply = self
            .upstream
            .send(request, self.settings.timeout, LARGEST_REPLY)
            .await?;
        self.read_reply(&reply, &body[0]["client"])
    }

    /// `salt_client` is the client that the request named, such as `wheel`.
    fn read_reply(&self, reply: &Reply, salt_client: &Value) -> Result<Option<Value>> {
        let name = &self.name;
        let status = reply.status;
        let text = String::from_utf8_lossy(&reply.body);
        if status == StatusCode::OK
            && let Some(result) = first_result(&text)
        {
            return Ok(Some(result));
        }

        let is_salt_api_page = text.contains("CherryPy");
        let why = reason_on_page(&text);
        let problem = match status {
            // A job is published again after a 401, so that 401 must be salt-api's own and not a proxy's.
            StatusCode::UNAUTHORIZED if *salt_client != PUBLISH_CLIENT || is_salt_api_page => return Ok(None),
            StatusCode::OK if text.starts_with("{\"return\"") => Problem::refused(format!(
                "{name} sent a reply that is not valid JSON or has no result; see its log"
            ))
            .with_code(Code::BackendUnexpectedReply),
            StatusCode::BAD_REQUEST if why.starts_with("Client disabled") => Problem::refused(format!(
                "{name} has the client {salt_client} switched off; add it to netapi_enable_clients on the master"
            ))
            .with_code(Code::BackendRefused),
            StatusCode::BAD_REQUEST if is_salt_api_page => Problem::refused(format!(
                "{name} answered {status} {why}, with no result; check salt.url"
            ))
            .with_code(Code::BackendRefused),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => server_error(
                status,
                format!("{name} answered {status} {why}; check that salt-master runs"),
            ),
            _ => reply.unexpected(name, "Salt", "salt.url"),
        };
        Err(problem)
    }

    fn login_refused(&self) -> Problem {
        let Settings {
            username,
            eauth,
            password,
            ..
        } = &self.settings;
        let message = format!(
            "{} refused the login of {username}; check {}, and that external_auth has {eauth}",
            self.name,
            password.label()
        );
        Problem::unauthorized(message).with_code(Code::BackendCredentialRefused)
    }

    async fn log_in(&self, login: &mut Login) -> Result<Session> {
        let settings = &self.settings;
        let password = settings.password.resolve_line(&self.config_dir).await?;
        if login.refused.holds_back(&password) {
            return Err(self.login_refused());
        }

        login.token = None;
        let body =
            json!({"username": settings.username, "password": password.expose_secret(), "eauth": settings.eauth});
        let Some(mut granted) = self.post("login", None, &body).await? else {
            login.refused.note_refusal(&password, CredentialKind::Password);
            return Err(self.login_refused());
        };
        let Some(token) = granted["token"].as_str().map(Secret::from) else {
            return Err(unexpected_reply(format!("{} gave no token; check salt.url", self.name)));
        };

        masking::remember(token.expose_secret());
        login.refused.note_success();
        login.token = Some(token.clone());
        Ok(Session {
            token,
            permissions: granted["perms"].take(),
        })
    }

    /// Logs in again, and returns the account's entry in `external_auth`.
    pub async fn permissions(&self) -> Result<Value> {
        let mut login = self.login.lock().await;
        Ok(self.log_in(&mut login).await?.permissions)
    }

    /// Returns a token other than `refused`. Calls that fail together share one new login.
    async fn token(&self, refused: Option<&Secret>) -> Result<Secret> {
        let mut login = self.login.lock().await;

        if let Some(token) = &login.token
            && refused.is_none_or(|refused| refused.expose_secret() != token.expose_secret())
        {
            return Ok(token.clone());
        }
        Ok(self.log_in(&mut login).await?.token)
    }

    async fn call(&self, client: &str, function: &str, mut arguments: Value) -> Result<Value> {
        arguments["client"] = client.into();
        arguments["fun"] = function.into();

        // Every call has the same path, so the debug log needs the function to tell them apart.
        let span = tracing::debug_span!("salt", function);
        let result = self.post_with_token(&json!([arguments])).instrument(span).await?;

        result.ok_or_else(|| {
            let username = &self.settings.username;
            let message =
                format!("{username} may not call {function} on Salt; allow it in external_auth on the master");
            Problem::refused(message).with_code(Code::BackendPermissionMissing)
        })
    }

    /// Returns `None` if the account may not make this call.
    async fn post_with_token(&self, body: &Value) -> Result<Option<Value>> {
        let token = self.token(None).await?;
        if let Some(result) = self.post("", Some(&token), body).await? {
            return Ok(Some(result));
        }

        // After a 401 nothing was done. It means an expired token or a missing permission, and a new token tells which.
        let new_token = self.token(Some(&token)).await?;
        self.post("", Some(&new_token), body).await
    }

    /// Calls one of the master's own functions. Success does not mean that the function changed anything.
    pub async fn wheel(&self, function: &str, arguments: Value) -> Result<Value> {
        self.try_wheel(function, arguments).await?
    }

    /// Like `wheel`, but an error of the function itself is the inner one.
    pub async fn try_wheel(&self, function: &str, arguments: Value) -> Result<Result<Value>> {
        let mut reply = self.call("wheel", function, arguments).await?;
        let result = reply.pointer_mut("/data/return").map(Value::take).unwrap_or_default();
        if reply["data"]["success"] == true && result.is_object() {
            return Ok(Ok(result));
        }

        let traceback = result.as_str().unwrap_or_default();
        let why = quoted(&masking::mask(traceback.trim().lines().last().unwrap_or_default()));
        let failure = Problem::refused(format!("{function} failed on the Salt master ({why}); see its log"));
        Ok(Err(failure.with_code(Code::BackendRefused)))
    }

    pub async fn runner(&self, function: &str, arguments: Value) -> Result<Value> {
        self.call("runner", function, arguments).await
    }

    /// Publishes a job to exactly this minion, and does not wait for its result.
    pub async fn publish(&self, minion: &str, function: &str, mut arguments: Value) -> Result<Value> {
        // The default type of target is a glob, which could match other minions.
        arguments["tgt"] = json!([minion]);
        arguments["tgt_type"] = "list".into();
        self.call(PUBLISH_CLIENT, function, arguments).await
    }

    /// Calls a function on exactly this minion. Returns `None` if the minion does not answer.
    pub async fn ask(&self, minion: &str, function: &str, arguments: &[&str]) -> Result<Option<Value>> {
        let call = json!({"tgt": [minion], "tgt_type": "list", "arg": arguments, "timeout": MINION_SECONDS});
        let mut answers = self.call("local", function, call).await?;

        let answer = answers.get_mut(minion).map(Value::take);
        Ok(answer.filter(|answer| !means_no_answer(answer)))
    }
}
