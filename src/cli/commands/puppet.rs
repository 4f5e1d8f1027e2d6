//! `hostgate puppet` makes autosign tokens, and removes certificates from the Puppet CA.

use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use crate::app::Session;
use crate::app::puppet::{self, CleanOutcome};
use crate::cli::{Command, EngineCommand, Exit, Options, input, print};
use crate::config::puppet::parse_token_lifetime;
use crate::domain::puppet::Certname;
use crate::domain::{Problem, Result};
use crate::secrets::ExposeSecret;

/// Create Puppet autosign tokens, and clean certificates from the Puppet CA
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate puppet token web1.example.com")]
pub enum Puppet {
    Token(Token),
    Clean(Clean),
}

/// Print a single-use token that gets one certname's certificate request signed
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate puppet token web1.example.com --valid-for 1h")]
pub struct Token {
    /// The certname that the agent will request
    certname: Certname,
    /// How long the token is valid [default: puppet.token_lifetime]
    #[arg(long, value_name = "DURATION", value_parser = parse_token_lifetime)]
    valid_for: Option<Duration>,
}

/// Revoke and remove the certificate of a rebuilt or destroyed host, once you confirm
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate puppet clean web1.example.com --reason rebuilt")]
pub struct Clean {
    /// The exact certname; patterns are not accepted
    certname: Certname,
    /// Clean without asking
    #[arg(long, short)]
    yes: bool,
    /// Exit 0 if the name has no certificate
    #[arg(long)]
    missing_ok: bool,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl Command for Puppet {
    async fn run(self, options: &Options) -> Result<Exit> {
        options.context().require_writable()?;
        match self {
            Self::Token(token) => token.run(options).await,
            Self::Clean(clean) => Command::run(clean, options).await,
        }
    }
}

impl Command for Token {
    async fn run(self, options: &Options) -> Result<Exit> {
        let token = puppet::make_token(&options.context(), &self.certname, self.valid_for).await?;
        if let Some(warning) = &token.warning {
            print::warning(warning);
        }

        let text = token.text.expose_secret();
        let value = json!({
            "certname": self.certname,
            "token": text,
            "expires_at": token.expires_at,
            "warning": token.warning,
        });
        print::outcome(options, &value, text)?;
        Ok(Exit::Success)
    }
}

impl EngineCommand for Clean {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let name = &self.certname;
        let confirm = async |fingerprint: &str| self.confirm(fingerprint, options).await;
        let outcome = puppet::clean(session, name, self.reason.clone(), confirm).await?;

        let value = |action, fingerprint| json!({"certname": name, "action": action, "fingerprint": fingerprint});
        match &outcome {
            CleanOutcome::Cleaned { fingerprint } => {
                let sentence = format!("revoked and removed {name} ({fingerprint})");
                print::outcome(options, &value("cleaned", Some(fingerprint)), &sentence)?;
                Ok(Exit::Success)
            }
            CleanOutcome::NoCertificate if self.missing_ok => {
                let sentence = format!("{name} has no certificate on the Puppet CA");
                print::outcome(options, &value("missing", None), &sentence)?;
                Ok(Exit::Success)
            }
            CleanOutcome::NoCertificate => Err(Problem::not_found(format!(
                "{name} has no certificate on the Puppet CA; check the name, or deny its request if one waits"
            ))),
            CleanOutcome::NotConfirmed { fingerprint } => {
                if options.json {
                    print::json(&value("kept", Some(fingerprint)))?;
                }
                Err(Problem::refused("nothing was cleaned; --yes cleans without asking"))
            }
        }
    }
}

impl Clean {
    async fn confirm(&self, fingerprint: &str, options: &Options) -> Result<bool> {
        if self.yes {
            return Ok(true);
        }

        let name = &self.certname;
        print::note(&format!("{name} has the certificate {fingerprint}"));
        if !input::can_ask(options) {
            return Ok(false);
        }

        print::note("A machine that still uses it will be shut out. Type the name and press Enter to revoke it.");
        Ok(input::line().await?.trim().eq_ignore_ascii_case(name))
    }
}
