//! `puppet`: autosign tokens, and taking a certificate back.

use std::io::IsTerminal;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::session::Session;
use super::{Exit, Options, input, print};
use crate::backends::puppet::Puppet;
use crate::config::Config;
use crate::config::puppet::parse_token_lifetime;
use crate::domain::callback::Source;
use crate::domain::puppet::Certname;
use crate::domain::{Problem, Result};
use crate::platform;
use crate::protocol::{FindAdmitted, Revoke};
use crate::secrets::ExposeSecret;

/// A token needs no CA, so one that is down must not hold it up.
const GLANCE: Duration = Duration::from_secs(5);

/// Mint autosign tokens, and clean certificates
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate puppet token web1.example.com")]
pub enum Command {
    Token(Token),
    Clean(Clean),
}

/// Print a single-use token that gets one name's request signed
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate puppet token web1.example.com --valid-for 1h")]
pub struct Token {
    /// The name that the agent will ask for
    certname: Certname,
    /// How long it lasts, instead of puppet.token_lifetime
    #[arg(long, value_name = "DURATION", value_parser = parse_token_lifetime)]
    valid_for: Option<Duration>,
}

/// Revoke and remove the certificate of a rebuilt or destroyed host, once you confirm
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate puppet clean web1.example.com --reason rebuilt")]
pub struct Clean {
    /// The exact name; never a pattern
    certname: Certname,
    /// Clean without asking
    #[arg(long, short)]
    yes: bool,
    /// Exit 0 if the name has no certificate
    #[arg(long)]
    missing_ok: bool,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl Command {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        options.require_writable()?;
        match self {
            Self::Token(command) => command.run(options).await,
            Self::Clean(command) => super::in_session(options, async |session| command.run(session).await).await,
        }
    }
}

impl Token {
    async fn run(self, options: &Options) -> Result<Exit> {
        let home = options.home()?;
        let (config, name) = (Config::load(&home)?, &self.certname);
        let settings = config.puppet.ok_or_else(|| {
            let path = home.config_file();
            Problem::invalid(format!(
                "tokens are made on this machine; add a [puppet] table to {}",
                path.display()
            ))
        })?;
        let puppet = Puppet::new(settings, config.directory);
        let token = puppet.mint(name, &platform::user_name(), self.valid_for).await?;
        let silent = |_| Problem::unavailable("the CA did not answer in time");
        let warning = match tokio::time::timeout(GLANCE, puppet.obstacle(name))
            .await
            .map_err(silent)
            .flatten()
        {
            Ok(obstacle) => obstacle.map(|obstacle| format!("the CA will refuse a new request: {obstacle}")),
            Err(problem) => Some(format!("whether {name} is free was not checked: {problem}")),
        };
        if let Some(warning) = &warning {
            print::complain(warning);
        }
        let text = token.text.expose_secret();
        let row = json!({"certname": name, "token": text, "expires_at": token.expires_at, "warning": warning});
        print::outcome(options, &row, text)
    }
}

impl Clean {
    async fn is_confirmed(&self, options: &Options, fingerprint: &str) -> Result<bool> {
        let name = &self.certname;
        print::remark(&format!("{name} has the certificate {fingerprint}"));
        if options.json || !std::io::stdin().is_terminal() {
            return Ok(false);
        }
        print::remark("A machine that still uses it will be shut out. Type the name and press Enter to revoke it.");
        Ok(input::line().await?.trim().eq_ignore_ascii_case(name))
    }

    async fn run(self, session: &Session) -> Result<Exit> {
        let (options, source, name) = (&session.options, Source::Puppet, self.certname.to_string());
        let row = |action: &str, fingerprint| json!({"certname": name, "action": action, "fingerprint": fingerprint});
        let found = print::patiently(
            session,
            "looking",
            FindAdmitted {
                source,
                name: name.clone(),
            },
        )
        .await?;
        let Some(fingerprint) = &found else {
            let sentence = format!("{name} has no certificate on the Puppet CA");
            if self.missing_ok {
                return print::outcome(options, &row("missing", None), &sentence);
            }
            return Err(Problem::not_found(format!(
                "{sentence}; check the name, or deny its request if one waits"
            )));
        };
        if !self.yes && !self.is_confirmed(options, fingerprint).await? {
            if options.json {
                print::json(&row("kept", Some(fingerprint)))?;
            }
            return Err(Problem::refused("nothing was cleaned; --yes cleans without asking"));
        }
        let revoke = Revoke {
            source,
            name: name.clone(),
            fingerprint: found.clone(),
            reason: self.reason,
        };
        print::patiently(session, "cleaning", revoke).await?;
        print::outcome(
            options,
            &row("cleaned", Some(fingerprint)),
            &format!("revoked and removed {name} ({fingerprint})"),
        )
    }
}
