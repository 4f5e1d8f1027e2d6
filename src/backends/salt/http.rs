//! Calling salt-api: the login, its renewal, and errors that arrive as HTML or inside a success.

use std::path::{Path, PathBuf};

use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::config::salt::Salt as Settings;
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::net::client;
use crate::net::logins::{CredentialKind, RefusedLogin};
use crate::net::upstream::{LARGEST_REPLY, Upstream, quotation};
use crate::secrets::{ExposeSecret, Secret, masking};

/// How long the master waits for a minion before it asks whether the call is still running there.
const MINION_SECONDS: u32 = 3;

#[derive(Default)]
struct Login {
    token: Option<Secret>,
    refused: RefusedLogin,
}

pub struct Http {
    pub settings: Settings,
    config_dir: PathBuf,
    client: client::Lazy,
    upstream: Upstream,
    login: Mutex<Login>,
}

/// The reason on one of salt-api's error pages.
fn first_paragraph(page: &str) -> String {
    let paragraph = page
        .split_once("<p>")
        .and_then(|(_, rest)| rest.split("</p>").next())
        .unwrap_or_default();
    quotation(paragraph)
}

fn name_of(settings: &Settings) -> String {
    format!("salt-api at {}", settings.url.authority())
}

impl Http {
    pub fn new(settings: Settings, config_dir: &Path) -> Self {
        let client = client::Lazy::new(
            &settings.url,
            config_dir,
            settings.ca_file.as_deref(),
            settings.fingerprint.clone(),
        );
        let upstream = Upstream::new(name_of(&settings), "set salt.ca_file or salt.fingerprint");
        Self {
            settings,
            config_dir: config_dir.into(),
            client,
            upstream,
            login: Mutex::default(),
        }
    }

    fn name(&self) -> String {
        name_of(&self.settings)
    }

    /// Gives none for a 401, and otherwise the one result in the reply.
    async fn post(&self, route: &str, token: Option<&Secret>, body: &Value) -> Result<Option<Value>> {
        let Settings { url, timeout, .. } = &self.settings;
        let request = self.client.get().await?.post(format!("{url}/{route}"));
        let mut request = request.header("Accept", "application/json").json(body);
        if let Some(token) = token {
            request = request.header("X-Auth-Token", token.expose_secret());
        }
        let name = self.name();
        let reply = self.upstream.send(request, *timeout, LARGEST_REPLY).await?;
        let status = reply.status;
        let text = String::from_utf8_lossy(&reply.body);
        let result = serde_json::from_str::<Value>(&text)
            .ok()
            .and_then(|mut all| all.pointer_mut("/return/0").map(Value::take));
        match (status, result, first_paragraph(&text)) {
            (StatusCode::OK, Some(result), _) => Ok(Some(result)),
            (StatusCode::OK, ..) if text.starts_with("{\"return\"") => {
                Err(Problem::refused(format!("{name} sent JSON that is unsound")))
            }
            // A job is published again after a 401, so that must be salt-api's own and not a proxy's.
            (StatusCode::UNAUTHORIZED, ..) if body[0]["client"] != "local_async" || text.contains("CherryPy") => {
                Ok(None)
            }
            (StatusCode::BAD_REQUEST, _, why) if why.starts_with("Client disabled") => Err(Problem::refused(format!(
                "{name} has the client {} switched off; add it to netapi_enable_clients on the master",
                body[0]["client"]
            ))),
            (status, _, why) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => Err(
                Problem::unavailable(format!("{name} answered {status} {why}; check that salt-master runs")),
            ),
            (StatusCode::BAD_REQUEST, _, why) if text.contains("CherryPy") => Err(Problem::refused(format!(
                "{name} answered {status} {why}, with no result; check salt.url"
            ))),
            _ => Err(reply.unexpected(&name, "Salt", "salt.url")),
        }
    }

    /// Gives the account's permissions.
    async fn renew(&self, login: &mut Login) -> Result<(Secret, Value)> {
        let Settings {
            username,
            eauth,
            password: reference,
            ..
        } = &self.settings;
        let password = reference.resolve_line(&self.config_dir).await?;
        let name = self.name();
        let refusal = Problem::unauthorized(format!(
            "{name} refused the login of {username}; check {}, and that external_auth has {eauth}",
            reference.label()
        ));
        if login.refused.holds_back(&password) {
            return Err(refusal);
        }

        login.token = None;
        let body = json!({"username": username, "password": password.expose_secret(), "eauth": eauth});
        let Some(mut granted) = self.post("login", None, &body).await? else {
            login.refused.note_refusal(&password, CredentialKind::Password);
            return Err(refusal);
        };

        let token = granted["token"].as_str().map(Secret::from);
        let token = token.ok_or_else(|| Problem::unavailable(format!("{name} gave no token; check salt.url")))?;
        masking::remember(token.expose_secret());
        login.refused.note_success();
        login.token = Some(token.clone());
        Ok((token, granted["perms"].take()))
    }

    /// Logs in anew, and gives the account's entry in `external_auth`.
    pub async fn permissions(&self) -> Result<Value> {
        Ok(self.renew(&mut *self.login.lock().await).await?.1)
    }

    /// A token other than `dead`. Calls that fail together share one new login.
    async fn token(&self, dead: Option<&Secret>) -> Result<Secret> {
        let mut login = self.login.lock().await;
        match &login.token {
            Some(token) if dead.is_none_or(|dead| dead.expose_secret() != token.expose_secret()) => Ok(token.clone()),
            _ => Ok(self.renew(&mut login).await?.0),
        }
    }

    async fn call(&self, client: &str, function: &str, mut arguments: Value) -> Result<Value> {
        (arguments["client"], arguments["fun"]) = (client.into(), function.into());
        let (body, token) = (json!([arguments]), self.token(None).await?);
        if let Some(result) = self.post("", Some(&token), &body).await? {
            return Ok(result);
        }
        // A 401 did nothing. It means a dead token or a missing permission, and only a new token tells which.
        let result = self.post("", Some(&self.token(Some(&token)).await?), &body).await?;
        let username = &self.settings.username;
        let fix = "allow it in external_auth on the master";
        result.ok_or_else(|| Problem::refused(format!("{username} may not call {function} on Salt; {fix}")))
    }

    /// A function of the master's. Its `success` does not mean that anything happened.
    pub async fn wheel(&self, function: &str, arguments: Value) -> Result<Value> {
        self.try_wheel(function, arguments).await?
    }

    /// The inner error is the function's own.
    pub async fn try_wheel(&self, function: &str, arguments: Value) -> Result<Result<Value>> {
        let mut reply = self.call("wheel", function, arguments).await?;
        let result = reply.pointer_mut("/data/return").map(Value::take).unwrap_or_default();
        if reply["data"]["success"] == true && result.is_object() {
            return Ok(Ok(result));
        }
        let why = result
            .as_str()
            .and_then(|text| text.trim().lines().last())
            .unwrap_or_default();
        Ok(Err(Problem::refused(format!(
            "{function} failed on the Salt master ({}); see its log",
            quoted(&masking::mask(why))
        ))))
    }

    pub async fn runner(&self, function: &str, arguments: Value) -> Result<Value> {
        self.call("runner", function, arguments).await
    }

    /// Publishes to exactly this minion, and does not wait. The default kind of target would be a glob.
    pub async fn publish(&self, minion: &str, function: &str, mut arguments: Value) -> Result<Value> {
        (arguments["tgt"], arguments["tgt_type"]) = (json!([minion]), "list".into());
        self.call("local_async", function, arguments).await
    }

    /// What exactly this minion answers, or none if it stays silent.
    pub async fn ask(&self, minion: &str, function: &str, arguments: &[&str]) -> Result<Option<Value>> {
        let call = json!({"tgt": [minion], "tgt_type": "list", "arg": arguments, "timeout": MINION_SECONDS});
        let answer = self
            .call("local", function, call)
            .await?
            .get_mut(minion)
            .map(Value::take);
        let stands_for_silence =
            |answer: &Value| *answer == false || answer.as_str().is_some_and(|text| text.starts_with("Minion did not"));
        Ok(answer.filter(|answer| !stands_for_silence(answer)))
    }
}
