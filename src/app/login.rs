//! Logs in to AWX or a hostgate server: checks a credential, keeps it in the keyring, and names it in the config.

use std::path::{Path, PathBuf};

use super::Context;
use super::remote::require_private_transport;
use crate::api::{Client, Remote, is_hostgate};
use crate::backends::awx::{Awx, Credential};
use crate::config::edit::Draft;
use crate::config::values::{BaseUrl, Fingerprint};
use crate::config::{Home, sections};
use crate::domain::{Problem, ProblemKind, Result};
use crate::net::client::Trust;
use crate::protocol::GetStatus;
use crate::secrets::{Secret, SecretRef, keyring};

/// What a profile logs in to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Awx,
    /// Another hostgate's operator API.
    Server,
}

impl Target {
    /// The config table that holds its settings.
    pub fn table(self) -> &'static str {
        match self {
            Self::Awx => "awx",
            Self::Server => "server",
        }
    }

    pub(super) fn is_configured_in(self, draft: &Draft) -> bool {
        draft.text(self.table(), "url").is_some()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SecretKind {
    Token,
    Password,
}

impl SecretKind {
    /// The config key that refers to such a secret.
    pub fn key(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::Password => "password",
        }
    }
}

pub struct Login {
    pub url: BaseUrl,
    /// With a user name the secret is a password, and without one it is a token.
    pub username: Option<String>,
    /// Where the secret is kept already. With one, the keyring is not written to.
    pub reference: Option<SecretRef>,
    pub ca_file: Option<PathBuf>,
    pub fingerprint: Option<Fingerprint>,
    pub allow_plain_http: bool,
}

pub struct LoggedIn {
    /// This may be shorter than the URL that was given.
    pub url: BaseUrl,
    pub target: Target,
    pub account: String,
    pub secret_kind: SecretKind,
    pub reference: SecretRef,
}

/// A credential that the server has accepted.
struct Verified {
    kind: SecretKind,
    secret: Secret,
    account: String,
}

impl Login {
    /// `ask_for_secret` is called only if there is no `reference`, and only once the server has been found.
    pub async fn run(
        mut self,
        context: &Context,
        ask_for_secret: impl AsyncFnOnce(SecretKind) -> Result<Secret>,
    ) -> Result<LoggedIn> {
        context.require_writable()?;
        let home = context.home()?;
        match &mut self.reference {
            Some(SecretRef::File(path)) => *path = absolute(path)?,
            Some(_) => {}
            None => require_keyring().await?,
        }

        let mut draft = Draft::open(&home)?;
        let trust = self.trust(&draft, &home)?;
        let target = self.find_target(&draft, &trust, &home).await?;
        self.write_connection(&mut draft, target, &trust)?;

        let secret = match &self.reference {
            Some(reference) => reference.resolve_line(&home.config_dir()).await?,
            None if self.username.is_some() => ask_for_secret(SecretKind::Password).await?,
            None => ask_for_secret(SecretKind::Token).await?,
        };
        let verified = match target {
            Target::Server => self.verify_on_server(secret, trust).await?,
            Target::Awx => self
                .verify_on_controller(context, secret, &trust, &home)
                .await
                .map_err(|problem| self.explain_refusal(problem))?,
        };

        self.save(draft, &home, target, verified).await
    }

    /// The trust that was given now, or else what the config already trusts for this URL.
    fn trust(&self, draft: &Draft, home: &Home) -> Result<Trust> {
        if self.gives_trust() {
            return Ok(Trust {
                ca_file: self.ca_file.as_deref().map(absolute).transpose()?,
                fingerprint: self.fingerprint.clone(),
            });
        }

        let mut targets = [Target::Awx, Target::Server].into_iter();
        let configured = targets.find(|target| self.has_url_of(*target, draft));
        let setting = |key| draft.text(configured?.table(), key);

        let ca_file = setting("ca_file").map(Path::new);
        let fingerprint = setting("fingerprint").map(str::parse).transpose()?;
        Ok(Trust::configured(&home.config_dir(), ca_file, fingerprint))
    }

    fn gives_trust(&self) -> bool {
        self.ca_file.is_some() || self.fingerprint.is_some()
    }

    fn has_url_of(&self, target: Target, draft: &Draft) -> bool {
        let configured = draft.text(target.table(), "url");
        configured.is_some_and(|url| url.parse().as_ref() == Ok(&self.url))
    }

    /// Finds out what answers at the URL, and checks that this profile may log in to it.
    async fn find_target(&mut self, draft: &Draft<'_>, trust: &Trust, home: &Home) -> Result<Target> {
        if is_hostgate(&self.url, trust).await? {
            require_private_transport(&sections::Server {
                allow_plain_http: self.allow_plain_http,
                ..sections::Server::at(self.url.clone())
            })?;
            return Ok(Target::Server);
        }

        if Target::Server.is_configured_in(draft) {
            return Err(Problem::invalid(
                "this profile is a console for a hostgate server; log in to AWX under another --profile",
            ));
        }
        self.find_controller(trust, home).await?;
        Ok(Target::Awx)
    }

    /// People paste the address of a page of the web UI, so the API is looked for under each shorter path as well.
    async fn find_controller(&mut self, trust: &Trust, home: &Home) -> Result<()> {
        let Err(problem) = self.controller(trust, home, None).discover().await else {
            return Ok(());
        };

        while let Some(parent) = self.url.parent() {
            self.url = parent;
            if self.controller(trust, home, None).discover().await.is_ok() {
                return Ok(());
            }
        }
        Err(problem)
    }

    fn controller(&self, trust: &Trust, home: &Home, credential: Option<Credential>) -> Awx {
        let settings = sections::Awx {
            ca_file: trust.ca_file.clone(),
            fingerprint: trust.fingerprint.clone(),
            ..sections::Awx::at(self.url.clone())
        };
        Awx::with_credential(settings, &home.config_dir(), credential)
    }

    async fn verify_on_controller(
        &self,
        context: &Context,
        secret: Secret,
        trust: &Trust,
        home: &Home,
    ) -> Result<Verified> {
        let credential = match self.username.clone() {
            None => Credential::Token(secret.clone()),
            Some(username) => Credential::Password {
                username,
                password: secret.clone(),
            },
        };
        let controller = self.controller(trust, home, Some(credential));
        let account = controller.account().await?.username;
        let verified = |kind, secret| Ok(Verified { kind, secret, account });

        if self.username.is_none() {
            return verified(SecretKind::Token, secret);
        }

        // A token is quicker for the controller to check, and can be revoked without a change of password.
        if self.reference.is_none()
            && let Some(token) = controller.create_token().await
        {
            let description = Awx::token_description();
            context.note(&format!("made a token in AWX, described as \"{description}\""));
            return verified(SecretKind::Token, token);
        }
        verified(SecretKind::Password, secret)
    }

    async fn verify_on_server(&self, token: Secret, trust: Trust) -> Result<Verified> {
        let remote = Remote {
            url: self.url.clone(),
            fallback_urls: Vec::new(),
            token: token.clone(),
            trust,
        };
        let client = Client::remote(remote, false)?;
        let actor = client.ask(GetStatus { seen: None }).await?.actor;

        Ok(Verified {
            kind: SecretKind::Token,
            secret: token,
            account: format!("{} ({})", actor.name, actor.role),
        })
    }

    /// Replaces the backend's advice for a refused credential, which is to log in.
    fn explain_refusal(&self, problem: Problem) -> Problem {
        if problem.kind != ProblemKind::Unauthorized {
            return problem;
        }

        let url = &self.url;
        let message = match &self.username {
            Some(name) => {
                format!(
                    "{url} refused the password of {name}; check the name and the password, \
                     or use a token if the controller takes no passwords"
                )
            }
            None => format!(
                "{url} refused the token; check that it was copied in full and has not expired, \
                 or log in with --username"
            ),
        };
        problem.with_message(message)
    }

    /// Writes the URL and how to trust it. A repeated login to the same URL keeps the trust that is configured.
    fn write_connection(&self, draft: &mut Draft, target: Target, trust: &Trust) -> Result<()> {
        let table = target.table();

        // The new token must not be sent to the replicas of the old server.
        if !self.has_url_of(target, draft) {
            draft.remove(table, "fallback_urls");
        }
        if self.gives_trust() || !self.has_url_of(target, draft) {
            for key in ["ca_file", "fingerprint", "allow_plain_http"] {
                draft.remove(table, key);
            }
            draft.set(&[table], "url", self.url.to_string())?;
            if let Some(path) = &trust.ca_file {
                draft.set(&[table], "ca_file", path.display().to_string())?;
            }
            if let Some(fingerprint) = &trust.fingerprint {
                draft.set(&[table], "fingerprint", fingerprint.to_string())?;
            }
        }

        if target == Target::Server && self.allow_plain_http {
            draft.set(&[table], "allow_plain_http", true)?;
        }
        Ok(())
    }

    /// Stores the secret and saves the config. The keyring is written only once the new config is known to be valid.
    async fn save(self, mut draft: Draft<'_>, home: &Home, target: Target, verified: Verified) -> Result<LoggedIn> {
        let table = target.table();
        let key = verified.kind.key();
        let keyring_name = home.keyring_name(table);
        let needs_keyring = self.reference.is_none();
        let reference = self
            .reference
            .unwrap_or_else(|| SecretRef::Keyring(keyring_name.clone()));

        for old_key in ["token", "password", "username"] {
            if old_key != key {
                draft.remove(table, old_key);
            }
        }
        if let Some(username) = self.username.as_deref()
            && verified.kind == SecretKind::Password
        {
            draft.set(&[table], "username", username)?;
        }
        draft.set(&[table], key, reference.to_string())?;
        draft.check()?;

        if needs_keyring {
            keyring::set(&keyring_name, verified.secret).await?;
        }
        draft.save()?;

        Ok(LoggedIn {
            url: self.url,
            target,
            account: verified.account,
            secret_kind: verified.kind,
            reference,
        })
    }
}

/// Before anyone types a secret, makes sure that there is somewhere to keep it.
async fn require_keyring() -> Result<()> {
    keyring::probe().await.map_err(|problem| {
        let message = format!("{problem}, as with `login URL --secret env:NAME`");
        problem.with_message(message)
    })
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Problem::io("find", path, error))
}
