//! `login` and `logout`: a credential is checked, kept in the keyring, and only named in the config.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::remote::require_private_transport;
use super::{Exit, Options, input, print};
use crate::api::{Client, Remote, is_hostgate};
use crate::backends::awx::{Awx, Credential};
use crate::config::edit::Draft;
use crate::config::values::{BaseUrl, Fingerprint};
use crate::config::{Config, Home, sections};
use crate::domain::{Problem, ProblemKind, Result};
use crate::net::client::Trust;
use crate::protocol::GetStatus;
use crate::secrets::{ExposeSecret, Secret, SecretRef, keyring};

const AWX: &str = "awx";
const SERVER: &str = "server";
const SECRET_KEYS: [&str; 2] = ["token", "password"];

/// Check a credential for AWX, AAP or a hostgate server, and keep it in the OS keyring
#[derive(Args)]
#[command(
    after_help = "Examples:\n  hostgate login https://aap.example.com\n  hostgate login https://aap.example.com --secret env:AWX_TOKEN\n  hostgate login https://gate.example.com:8471 --fingerprint sha256:…"
)]
pub struct Login {
    /// The server's base URL
    url: BaseUrl,
    /// Read the token from standard input instead of asking
    #[arg(long, conflicts_with_all = ["username", "secret"])]
    token_stdin: bool,
    /// Log in to AWX with this user's password, which is traded for a token where AWX allows that
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// Read the password from standard input instead of asking
    #[arg(long, requires = "username", conflicts_with = "secret")]
    password_stdin: bool,
    /// Use no keyring: the secret is at env:NAME, file:PATH or command:…
    #[arg(long, value_name = "REFERENCE")]
    secret: Option<String>,
    /// Trust this CA bundle as well as the system's roots
    #[arg(long, value_name = "PATH")]
    ca_file: Option<PathBuf>,
    /// Trust exactly the certificate with this SHA-256
    #[arg(long, value_name = "SHA256", env = "HOSTGATE_FINGERPRINT")]
    fingerprint: Option<Fingerprint>,
    /// Allow a hostgate server on plain HTTP off loopback
    #[arg(long)]
    allow_plain_http: bool,
}

/// A credential that worked, and where in the config it belongs.
struct Verified {
    key: &'static str,
    secret: Secret,
    account: String,
}

fn absolute(path: &PathBuf) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Problem::io("find", path, error))
}

impl Login {
    /// What was given now, or else what the config already trusts for this URL.
    fn trust(&self, draft: &Draft, home: &Home) -> Result<Trust> {
        if self.ca_file.is_some() || self.fingerprint.is_some() {
            return Ok(Trust {
                ca_file: self.ca_file.as_ref().map(absolute).transpose()?,
                fingerprint: self.fingerprint.clone(),
            });
        }
        let table = [AWX, SERVER].into_iter().find(|table| self.is_url_of(draft, table));
        let setting = |key| draft.text(table?, key);
        let fingerprint = setting("fingerprint").map(str::parse).transpose()?;
        Ok(Trust::configured(
            &home.config_dir(),
            setting("ca_file").map(AsRef::as_ref),
            fingerprint,
        ))
    }

    fn is_url_of(&self, draft: &Draft, table: &str) -> bool {
        draft
            .text(table, "url")
            .is_some_and(|url| url.parse().as_ref() == Ok(&self.url))
    }

    async fn obtain(&self, reference: Option<&SecretRef>, home: &Home) -> Result<Secret> {
        if let Some(reference) = reference {
            return reference.resolve_line(&home.config_dir()).await;
        }
        if !self.token_stdin && !self.password_stdin && !std::io::stdin().is_terminal() {
            return Err(Problem::invalid(
                "there is no terminal to ask on; pipe the secret in with --token-stdin or --password-stdin",
            ));
        }
        if self.username.is_some() {
            return input::secret("Password: ").await;
        }
        // A token copied from a web page often brings a space with it. A password may really hold one.
        Ok(input::secret("Token: ").await?.expose_secret().trim().into())
    }

    /// The backend's own advice for a refused credential is to log in, which is what just failed.
    fn explain_refusal(&self, problem: Problem) -> Problem {
        let advice = match &self.username {
            _ if problem.kind != ProblemKind::Unauthorized => return problem,
            Some(name) => format!("the password of {name}; check both, or use a token if it takes no passwords"),
            None => "the token; check that it is whole and current, or log in with --username".to_owned(),
        };
        Problem::unauthorized(format!("{} refused {advice}", self.url))
    }

    fn controller(&self, trust: &Trust, home: &Home, credential: Option<Credential>) -> Awx {
        let settings = sections::Awx {
            ca_file: trust.ca_file.clone(),
            fingerprint: trust.fingerprint.clone(),
            ..sections::Awx::at(self.url.clone())
        };
        Awx::with_credential(settings, &home.config_dir(), credential)
    }

    async fn verify_controller(&self, secret: Secret, trust: &Trust, home: &Home) -> Result<Verified> {
        let Some(username) = self.username.clone() else {
            let account = self
                .controller(trust, home, Some(Credential::Token(secret.clone())))
                .account()
                .await?
                .username;
            return Ok(Verified {
                key: "token",
                secret,
                account,
            });
        };
        let controller = self.controller(
            trust,
            home,
            Some(Credential::Password {
                username,
                password: secret.clone(),
            }),
        );
        let account = controller.account().await?.username;
        // A token is quicker for the controller to check, and can be revoked without a change of password.
        let token = if self.secret.is_none() {
            controller.create_token().await
        } else {
            None
        };
        if token.is_some() {
            print::remark(&format!(
                "made a token in AWX, described as \"{}\"",
                Awx::token_description()
            ));
        }
        Ok(token.map_or(
            Verified {
                key: "password",
                secret,
                account: account.clone(),
            },
            |secret| Verified {
                key: "token",
                secret,
                account,
            },
        ))
    }

    async fn verify_server(&self, token: Secret, trust: Trust) -> Result<Verified> {
        let client = Client::remote(
            Remote {
                url: self.url.clone(),
                token: token.clone(),
                trust,
            },
            false,
        )?;
        let actor = client.ask(GetStatus { seen: None }).await?.actor;
        Ok(Verified {
            key: "token",
            secret: token,
            account: format!("{} ({})", actor.name, actor.role),
        })
    }

    fn write_settings(&self, draft: &mut Draft, table: &str, trust: &Trust) -> Result<()> {
        if !self.is_url_of(draft, table) || self.ca_file.is_some() || self.fingerprint.is_some() {
            ["ca_file", "fingerprint", "allow_plain_http"]
                .into_iter()
                .for_each(|key| draft.remove(table, key));
            draft.set(&[table], "url", self.url.to_string())?;
            if let Some(path) = &trust.ca_file {
                draft.set(&[table], "ca_file", path.display().to_string())?;
            }
            if let Some(fingerprint) = &trust.fingerprint {
                draft.set(&[table], "fingerprint", fingerprint.to_string())?;
            }
        }
        if table == SERVER && self.allow_plain_http {
            draft.set(&[table], "allow_plain_http", true)?;
        }
        Ok(())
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

    pub async fn run(mut self, options: &Options) -> Result<Exit> {
        options.require_writable()?;
        let home = options.home()?;
        let reference = match self
            .secret
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|problem: Problem| problem.about("--secret"))?
        {
            Some(SecretRef::File(path)) => Some(SecretRef::File(absolute(&path)?)),
            other => other,
        };
        // Before anyone types a secret, make sure that there is somewhere to keep it.
        if reference.is_none() {
            keyring::probe().await.map_err(|problem| {
                let message = format!("{problem}, as with `login URL --secret env:NAME`");
                problem.with_message(message)
            })?;
        }
        let mut draft = Draft::open(&home)?;
        let trust = self.trust(&draft, &home)?;
        let table = if is_hostgate(&self.url, &trust).await? {
            SERVER
        } else {
            AWX
        };
        if table == SERVER {
            require_private_transport(&sections::Server {
                allow_plain_http: self.allow_plain_http,
                ..sections::Server::at(self.url.clone())
            })?;
        } else if draft.text(SERVER, "url").is_some() {
            return Err(Problem::invalid(
                "this profile is a console for a hostgate server; log in to AWX under another --profile",
            ));
        } else {
            self.find_controller(&trust, &home).await?;
        }
        self.write_settings(&mut draft, table, &trust)?;
        let secret = self.obtain(reference.as_ref(), &home).await?;
        let verified = if table == SERVER {
            self.verify_server(secret, trust).await
        } else {
            self.verify_controller(secret, &trust, &home)
                .await
                .map_err(|problem| self.explain_refusal(problem))
        }?;

        let reference = reference.unwrap_or_else(|| SecretRef::Keyring(home.keyring_name(table)));
        SECRET_KEYS
            .into_iter()
            .chain(["username"])
            .filter(|key| *key != verified.key)
            .for_each(|key| draft.remove(table, key));
        if let Some(username) = self.username.as_deref().filter(|_| verified.key == "password") {
            draft.set(&[table], "username", username)?;
        }
        draft.set(&[table], verified.key, reference.to_string())?;
        draft.check()?;
        if let (SecretRef::Keyring(name), None) = (&reference, &self.secret) {
            keyring::set(name, verified.secret).await?;
        }
        draft.save()?;
        let sentence = format!(
            "logged in to {} as {}; the {} is at {}",
            self.url,
            verified.account,
            verified.key,
            reference.label()
        );
        print::outcome(
            options,
            &json!({"url": self.url, "kind": table, "account": verified.account, "secret": reference}),
            &sentence,
        )
    }
}

/// Forget this profile's credential
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate logout --profile staging")]
pub struct Logout {}

impl Logout {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        options.require_writable()?;
        let home = options.home()?;
        Config::load(&home)?;
        let (mut draft, mut forgotten) = (Draft::open(&home)?, Vec::new());
        let table = if draft.text(SERVER, "url").is_some() {
            SERVER
        } else {
            AWX
        };
        for key in SECRET_KEYS {
            let Some(reference) = draft.text(table, key).and_then(|text| text.parse::<SecretRef>().ok()) else {
                continue;
            };
            if let SecretRef::Keyring(name) = &reference {
                keyring::delete(name).await?;
            }
            draft.remove(table, key);
            draft.save()?;
            forgotten.push(reference);
        }
        let sentence = match forgotten.first() {
            Some(reference) => {
                format!(
                    "forgot {}; it stays valid on the server until it is revoked there",
                    reference.label()
                )
            }
            None => "not logged in".to_owned(),
        };
        print::outcome(options, &json!({"forgotten": forgotten}), &sentence)
    }
}
