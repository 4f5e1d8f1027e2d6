//! `hostgate login` checks and saves a credential for AWX, AAP or a hostgate server.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::app::login::{self, SecretKind};
use crate::cli::{Command, Exit, Options, input, print};
use crate::config::values::{BaseUrl, Fingerprint};
use crate::domain::{Problem, Result};
use crate::secrets::{ExposeSecret, Secret, SecretRef};

/// Check a credential for AWX, AAP or a hostgate server, and keep it in the OS keyring
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate login https://aap.example.com\n  \
    hostgate login https://aap.example.com --secret env:AWX_TOKEN\n  \
    hostgate login https://gate.example.com:8471 --fingerprint sha256:…")]
pub struct Login {
    /// The server's base URL
    url: BaseUrl,
    /// Read the token from standard input instead of asking
    #[arg(long, conflicts_with_all = ["username", "secret"])]
    token_stdin: bool,
    /// Log in to AWX with this user's password; if AWX allows it, a token is created and saved instead
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// Read the password from standard input instead of asking
    #[arg(long, requires = "username", conflicts_with = "secret")]
    password_stdin: bool,
    /// Read the secret from env:NAME, file:PATH or command:… each time, instead of keeping it in the keyring
    #[arg(long, value_name = "REFERENCE")]
    secret: Option<String>,
    /// Trust this CA bundle as well as the system's roots
    #[arg(long, value_name = "PATH")]
    ca_file: Option<PathBuf>,
    /// Trust exactly the certificate with this SHA-256
    #[arg(long, value_name = "SHA256", env = "HOSTGATE_FINGERPRINT")]
    fingerprint: Option<Fingerprint>,
    /// Allow plain HTTP to a hostgate server on another machine
    #[arg(long)]
    allow_plain_http: bool,
}

impl Command for Login {
    async fn run(self, options: &Options) -> Result<Exit> {
        // clap does not parse this, because its error would print a secret that was given in place of a reference.
        let reference = self.secret.as_deref().map(str::parse::<SecretRef>).transpose();
        let login = login::Login {
            url: self.url,
            username: self.username,
            reference: reference.map_err(|problem| problem.about("--secret"))?,
            ca_file: self.ca_file,
            fingerprint: self.fingerprint,
            allow_plain_http: self.allow_plain_http,
        };

        let is_piped = self.token_stdin || self.password_stdin;
        let done = login
            .run(&options.context(), async |kind| read_secret(kind, is_piped).await)
            .await?;

        let value = json!({
            "url": done.url,
            "kind": done.target.table(),
            "account": done.account,
            "secret": done.reference,
        });
        let sentence = format!(
            "logged in to {} as {}; the {} is at {}",
            done.url,
            done.account,
            done.secret_kind.key(),
            done.reference.label()
        );
        print::outcome(options, &value, &sentence)?;
        Ok(Exit::Success)
    }
}

async fn read_secret(kind: SecretKind, is_piped: bool) -> Result<Secret> {
    if !is_piped && !input::is_terminal() {
        return Err(Problem::invalid(
            "there is no terminal to ask on; pipe the secret in with --token-stdin or --password-stdin",
        ));
    }

    match kind {
        SecretKind::Password => input::secret("Password: ").await,
        // A token copied from a web page often brings a space with it. A password may really hold one.
        SecretKind::Token => {
            if input::is_terminal() {
                print::note("Paste a token. To log in to a controller with a password, add --username NAME.");
            }
            Ok(input::secret("Token: ").await?.expose_secret().trim().into())
        }
    }
}
