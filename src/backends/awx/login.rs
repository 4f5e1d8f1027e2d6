//! Reads hostgate's credential for the controller, reads it again after a refusal, and avoids locking its account.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{RequestBuilder, StatusCode};
use tokio::sync::Mutex;

use super::answer::{Answer, refused_credential};
use crate::config::sections;
use crate::domain::{Code, Problem, Result};
use crate::net::logins::{CredentialKind, RefusedLogin};
use crate::net::upstream::NoReply;
use crate::secrets::{ExposeSecret, Secret, masking};

#[derive(Clone)]
pub enum Credential {
    Token(Secret),
    Password { username: String, password: Secret },
}

impl Credential {
    pub(super) fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Token(token) => request.bearer_auth(token.expose_secret().trim()),
            Self::Password { username, password } => request.basic_auth(username, Some(password.expose_secret())),
        }
    }

    fn secret(&self) -> &Secret {
        match self {
            Self::Token(secret) | Self::Password { password: secret, .. } => secret,
        }
    }

    fn kind(&self) -> CredentialKind {
        match self {
            Self::Token(_) => CredentialKind::Token,
            Self::Password { .. } => CredentialKind::Password,
        }
    }

    /// Has the credential masked in all messages, because a proxy's error page may quote the header that carried it.
    fn mask_from_now_on(&self) {
        masking::remember(self.secret().expose_secret());
        if let Self::Password { username, password } = self {
            masking::remember(&BASE64_STANDARD.encode(format!("{username}:{}", password.expose_secret())));
        }
    }
}

#[derive(Default)]
struct State {
    credential: Option<Credential>,
    has_worked: bool,
    refused: RefusedLogin,
}

impl State {
    /// Records whether the controller accepted the credential.
    fn record(&mut self, credential: &Credential, answer: &Answer) {
        if answer.reply.status.is_success() {
            self.has_worked = true;
            self.refused.note_success();
            return;
        }
        if answer.reply.status != StatusCode::UNAUTHORIZED {
            return;
        }

        // A proxy that asks for no password has checked none. No account is at risk, so the short delays will do.
        let was_checked = answer.refusal().is_some() || answer.reply.headers.contains_key(WWW_AUTHENTICATE);
        let kind = if was_checked {
            credential.kind()
        } else {
            CredentialKind::Token
        };

        self.has_worked = false;
        self.refused.note_refusal(credential.secret(), kind);
    }
}

pub struct Login {
    settings: sections::Awx,
    config_dir: PathBuf,
    /// Used in place of the config's credential.
    given: Option<Credential>,
    state: Mutex<State>,
}

impl Login {
    pub fn new(settings: sections::Awx, config_dir: PathBuf, given: Option<Credential>) -> Self {
        Self {
            settings,
            config_dir,
            given,
            state: Mutex::default(),
        }
    }

    async fn read(&self) -> Result<Credential> {
        let credential = match &self.given {
            Some(given) => given.clone(),
            None => self.read_configured().await?,
        };

        credential.mask_from_now_on();
        Ok(credential)
    }

    async fn read_configured(&self) -> Result<Credential> {
        let settings = &self.settings;
        if let Some(token) = &settings.token {
            return Ok(Credential::Token(token.resolve_line(&self.config_dir).await?));
        }
        if let Some(username) = &settings.username
            && let Some(password) = &settings.password
        {
            return Ok(Credential::Password {
                username: username.clone(),
                password: password.resolve_line(&self.config_dir).await?,
            });
        }

        let message = format!("not logged in; run `hostgate login {}`", settings.url);
        Err(Problem::unauthorized(message).with_code(Code::BackendNotLoggedIn))
    }

    /// The credential that the controller accepted last.
    pub async fn working_credential(&self) -> Result<Credential> {
        let state = self.state.lock().await;
        let working = state.credential.clone().filter(|_| state.has_worked);
        working.ok_or_else(|| Problem::unavailable("the controller has not accepted the credential yet"))
    }

    /// Sends a request with the credential. If that is refused and has been replaced meanwhile, the new one is tried.
    pub async fn send<F>(&self, exchange: impl Fn(Credential) -> F) -> Result<Answer, NoReply>
    where
        F: Future<Output = Result<Answer, NoReply>>,
    {
        let answer = self.send_once(&exchange).await?;
        if answer.refusal() != Some(StatusCode::UNAUTHORIZED) {
            return Ok(answer);
        }
        self.send_once(&exchange).await
    }

    async fn send_once<F>(&self, exchange: &impl Fn(Credential) -> F) -> Result<Answer, NoReply>
    where
        F: Future<Output = Result<Answer, NoReply>>,
    {
        let mut state = self.state.lock().await;

        // After a refusal, someone may have logged in again, or a secret manager may have rotated the token.
        let credential = match &state.credential {
            Some(known) if !state.refused.is_some() => known.clone(),
            _ => state.credential.insert(self.read().await?).clone(),
        };
        if state.refused.holds_back(credential.secret()) {
            return Err(refused_credential().into());
        }

        // Until a password has worked, requests go one at a time, so that a wrong one is tried only once.
        let must_go_alone = credential.kind() == CredentialKind::Password && !state.has_worked;
        let held_lock = must_go_alone.then_some(state);

        let answer = exchange(credential.clone()).await?;
        match held_lock {
            Some(mut state) => state.record(&credential, &answer),
            None => self.state.lock().await.record(&credential, &answer),
        }
        Ok(answer)
    }
}
