//! Our credential for the controller: reading it, reading it again when it is refused, and not locking its account.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{RequestBuilder, StatusCode};
use tokio::sync::Mutex;

use super::answer::{Answer, refused_credential};
use crate::config::sections;
use crate::domain::{Problem, Result};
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

    /// A proxy's error page may quote the header that carried it.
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
    fn note(&mut self, credential: &Credential, answer: &Answer) {
        if answer.reply.status == StatusCode::UNAUTHORIZED {
            self.has_worked = false;
            // A proxy that asks for no password has checked none, so no account is at risk.
            let was_checked = answer.refusal().is_some() || answer.reply.headers.contains_key(WWW_AUTHENTICATE);
            let kind = if was_checked {
                credential.kind()
            } else {
                CredentialKind::Token
            };
            self.refused.note_refusal(credential.secret(), kind);
        } else if answer.reply.status.is_success() {
            self.has_worked = true;
            self.refused.note_success();
        }
    }
}

pub struct Login {
    settings: sections::Awx,
    config_dir: PathBuf,
    /// Stands in for the config's credential.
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
        let settings = &self.settings;
        let password = settings.username.clone().zip(settings.password.as_ref());
        let credential = match (&self.given, &settings.token, password) {
            (Some(given), ..) => given.clone(),
            (None, Some(token), _) => Credential::Token(token.resolve_line(&self.config_dir).await?),
            (None, None, Some((username, password))) => Credential::Password {
                username,
                password: password.resolve_line(&self.config_dir).await?,
            },
            (None, None, None) => {
                return Err(Problem::unauthorized(format!(
                    "not logged in; run `hostgate login {}`",
                    settings.url
                )));
            }
        };

        credential.mask_from_now_on();
        Ok(credential)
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
        let credential = match state.credential.clone().filter(|_| !state.refused.is_some()) {
            Some(known) => known,
            None => state.credential.insert(self.read().await?).clone(),
        };
        if state.refused.holds_back(credential.secret()) {
            return Err(refused_credential().into());
        }

        // Until a password has worked, requests go one at a time, so that a wrong one is tried only once.
        let alone = (credential.kind() == CredentialKind::Password && !state.has_worked).then_some(state);
        let answer = exchange(credential.clone()).await?;
        match alone {
            Some(mut state) => state.note(&credential, &answer),
            None => self.state.lock().await.note(&credential, &answer),
        }
        Ok(answer)
    }
}
