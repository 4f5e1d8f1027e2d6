//! `token`: tokens for machines and for remote operators.

use std::num::NonZeroU32;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use ipnet::IpNet;
use serde_json::json;

use super::print::{self, or_dash};
use super::session::Session;
use super::{Exit, input};
use crate::config::values::parse_duration;
use crate::domain::access::Role;
use crate::domain::text::joined;
use crate::domain::{Result, address};
use crate::protocol::{CreateToken, GetStatus, GetTokenSalt, Grant, ListTokens, RevokeToken, TokenRow};
use crate::secrets::hashing::{generate_token, token_hash};
use crate::secrets::{ExposeSecret, Secret};

/// Make, list and revoke tokens
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate token create rack-7")]
pub enum Token {
    Create(Create),
    /// List tokens; their secrets are not kept
    #[command(after_help = "Example:\n  hostgate token list")]
    List,
    /// Stop a token from working, at once
    #[command(after_help = "Example:\n  hostgate token revoke rack-7")]
    Revoke {
        /// As `hostgate token list` shows it
        name: String,
    },
}

/// Make a token and print it, once
#[derive(Args)]
#[command(
    after_help = "Examples:\n  hostgate token create rack-7\n  hostgate token create web42 --type RHEL --uses 1 --expires 2h --auto-approve\n  hostgate token create on-call --role operator"
)]
pub struct Create {
    /// Who or what will hold it; the audit trail shows this
    name: String,
    /// Adopt the secret on standard input, such as a password that images already hold
    #[arg(long)]
    from_stdin: bool,
    /// Allow only this server type, which is then also the default
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// Stop working after this long, such as 2h or 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    expires: Option<Duration>,
    /// Allow this many different calls; a repeat is free
    #[arg(long, value_name = "COUNT")]
    uses: Option<NonZeroU32>,
    /// Work only from these networks
    #[arg(long = "network", value_name = "CIDR", value_delimiter = ',', value_parser = address::network)]
    networks: Vec<IpNet>,
    /// Approve its calls without an operator, unless they have warnings
    #[arg(long)]
    auto_approve: bool,
    /// For the relay playbook: believe the address that each call claims
    #[arg(long)]
    relay: bool,
    /// Make a token for a person instead of a machine
    #[arg(long, value_parser = PossibleValuesParser::new(["viewer", "operator", "admin"]).try_map(|name| name.parse::<Role>()))]
    role: Option<Role>,
}

/// The secret is hashed here, so that it never travels to the engine.
pub async fn issue(session: &Session, grant: Grant, secret: &Secret) -> Result<TokenRow> {
    let (salt, secret) = (session.ask(GetTokenSalt {}).await?, secret.clone());
    let hash = crate::files::blocking(move || Ok(token_hash(&secret, &salt))).await?;
    session.ask(CreateToken { grant, hash }).await
}

fn terms(row: &TokenRow) -> String {
    let token = &row.token;
    let terms = [
        token.expires_at.map(|at| format!("until {at:.0}")),
        (!token.networks.is_empty()).then(|| format!("from {}", joined(&token.networks, " "))),
        token.auto_approve.then(|| "pre-approved".into()),
        token.relay.then(|| "relay".into()),
    ];
    joined(terms.into_iter().flatten(), ", ")
}

impl Create {
    async fn run(self, session: &Session) -> Result<Exit> {
        let secret = if self.from_stdin {
            input::secret("Secret: ").await?
        } else {
            generate_token()?
        };
        let grant = Grant {
            role: self.role.unwrap_or(Role::Caller),
            server_type: self.server_type,
            lifetime: self.expires,
            max_uses: self.uses.map(NonZeroU32::get),
            networks: self.networks,
            auto_approve: self.auto_approve,
            relay: self.relay,
            name: self.name,
        };
        let row = issue(session, grant, &secret).await?;
        if self.role.is_some() {
            print::remark(&match session.ask(GetStatus { seen: None }).await?.api {
                Some(api) => {
                    let pin = api
                        .fingerprint
                        .map(|pin| format!(" --fingerprint {pin}"))
                        .unwrap_or_default();
                    format!("its holder logs in with `hostgate login {}{pin}`", api.url)
                }
                None => {
                    "no operator port is open; add an [api] table to the config, and (re)start `hostgate serve`".into()
                }
            });
        }
        let mut value = json!(row);
        if !self.from_stdin {
            value["token"] = secret.expose_secret().into();
        }
        match (session.options.json, self.from_stdin) {
            (true, _) => print::json(&value)?,
            (false, true) => print::remark(&format!("adopted the secret as token {}", row.token.name)),
            (false, false) => print::line(secret.expose_secret())?,
        }
        Ok(Exit::Success)
    }
}

impl Token {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        match self {
            Self::Create(create) => create.run(session).await,
            Self::Revoke { name } => {
                let row = session.ask(RevokeToken { name }).await?;
                print::outcome(&session.options, &row, &format!("revoked {}", row.token.name))
            }
            Self::List => {
                let (rows, header) = (
                    session.ask(ListTokens {}).await?,
                    ["NAME", "STATE", "ROLE", "TYPE", "USES", "TERMS"],
                );
                print::list(
                    &session.options,
                    &rows,
                    "no tokens yet; make one with `hostgate token create NAME`",
                    header,
                    |row| {
                        let token = &row.token;
                        let uses = joined([token.uses].into_iter().chain(token.max_uses), "/");
                        [
                            token.name.clone(),
                            row.state.clone(),
                            token.role.to_string(),
                            or_dash(token.server_type.as_ref()),
                            uses,
                            terms(row),
                        ]
                    },
                )?;
                Ok(Exit::Success)
            }
        }
    }
}
