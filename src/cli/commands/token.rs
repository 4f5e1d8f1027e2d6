//! `hostgate token` creates, lists and revokes the tokens of machines and remote operators.

use std::num::NonZeroU32;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use ipnet::IpNet;
use serde_json::json;

use crate::app::{Session, token};
use crate::cli::filter::ListArgs;
use crate::cli::table::or_dash;
use crate::cli::{EngineCommand, Exit, Options, input, print};
use crate::domain::access::Role;
use crate::domain::text::joined;
use crate::domain::time::parse_duration;
use crate::domain::{Result, address};
use crate::protocol::{Grant, ListTokens, RevokeToken, TokenRow};
use crate::secrets::ExposeSecret;

/// Create, list and revoke tokens for machines and operators
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate token create rack-7")]
pub enum Token {
    Create(Create),
    /// List tokens; their secrets cannot be shown again
    #[command(after_help = "Example:\n  hostgate token list")]
    List(ListArgs),
    /// Stop a token from working, at once
    #[command(after_help = "Example:\n  hostgate token revoke rack-7")]
    Revoke {
        /// The token's name, from `hostgate token list`
        name: String,
    },
}

/// Create a token and print its secret, which is shown only this once
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate token create rack-7\n  \
    hostgate token create web42 --type RHEL --uses 1 --expires 2h --auto-approve\n  \
    hostgate token create on-call --role operator")]
pub struct Create {
    /// Who or what will use the token; this name appears in the audit trail
    name: String,
    /// Read the secret from standard input, such as a password that your images already contain
    #[arg(long)]
    from_stdin: bool,
    /// Allow only this server type, which is then also the default
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// Let the token expire after this long, such as 2h or 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    expires: Option<Duration>,
    /// Allow only this many different calls; a repeated call does not count
    #[arg(long, value_name = "COUNT")]
    uses: Option<NonZeroU32>,
    /// Accept the token only from these networks
    #[arg(long = "network", value_name = "CIDR", value_delimiter = ',', value_parser = address::network)]
    networks: Vec<IpNet>,
    /// Approve the token's calls without an operator, unless they have warnings
    #[arg(long)]
    auto_approve: bool,
    /// For the relay playbook: trust the address that each call claims, wherever it comes from
    #[arg(long)]
    relay: bool,
    /// Create a token for a person with this role, instead of for a machine
    #[arg(long, value_parser = role_parser())]
    role: Option<Role>,
}

fn role_parser() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["viewer", "operator", "admin"]).try_map(|name| name.parse::<Role>())
}

impl EngineCommand for Token {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        match self {
            Self::Create(create) if create.from_stdin => create.with_given_secret(session, options).await?,
            Self::Create(create) => create.with_new_secret(session, options).await?,
            Self::List(args) => list(session, options, &args).await?,
            Self::Revoke { name } => {
                let row = session.ask(RevokeToken { name }).await?;
                print::outcome(options, &row, &format!("revoked {}", row.token.name))?;
            }
        }
        Ok(Exit::Success)
    }
}

impl Create {
    async fn with_new_secret(self, session: &Session, options: &Options) -> Result<()> {
        let created = token::create(session, self.grant()).await?;
        self.explain_login(session).await?;

        let secret = created.secret.expose_secret();
        let mut value = json!(created.row);
        value["token"] = secret.into();
        print::outcome(options, &value, secret)
    }

    async fn with_given_secret(self, session: &Session, options: &Options) -> Result<()> {
        let secret = input::secret("Secret: ").await?;
        let row = token::create_from(session, self.grant(), secret).await?;
        self.explain_login(session).await?;

        if options.json {
            return print::json(&json!(row));
        }
        print::note(&format!("adopted the secret as token {}", row.token.name));
        Ok(())
    }

    fn grant(&self) -> Grant {
        Grant {
            name: self.name.clone(),
            role: self.role.unwrap_or(Role::Caller),
            server_type: self.server_type.clone(),
            lifetime: self.expires,
            max_uses: self.uses.map(NonZeroU32::get),
            networks: self.networks.clone(),
            auto_approve: self.auto_approve,
            relay: self.relay,
        }
    }

    /// For a person's token, says how to log in with it.
    async fn explain_login(&self, session: &Session) -> Result<()> {
        if self.role.is_none() {
            return Ok(());
        }
        let Some(api) = session.status().await?.api else {
            print::note(
                "the operator API is not running; add an [api] table to the config, and (re)start `hostgate serve`",
            );
            return Ok(());
        };

        let mut command = format!("hostgate login {}", api.url);
        if let Some(fingerprint) = api.fingerprint {
            command += &format!(" --fingerprint {fingerprint}");
        }
        print::note(&format!("to use this token, run `{command}`"));
        Ok(())
    }
}

async fn list(session: &Session, options: &Options, args: &ListArgs) -> Result<()> {
    let rows = args.apply(session.ask(ListTokens {}).await?)?;

    let table = args.table(options, ["NAME", "STATE", "ROLE", "TYPE", "USES", "TERMS"], cells);
    table.print(
        &rows,
        &args.if_empty::<TokenRow>("no tokens yet; make one with `hostgate token create NAME`"),
    )
}

fn cells(row: &TokenRow) -> [String; 6] {
    let token = &row.token;
    let uses = match token.max_uses {
        Some(max_uses) => format!("{}/{max_uses}", token.uses),
        None => token.uses.to_string(),
    };

    let mut terms = Vec::new();
    if let Some(expires_at) = token.expires_at {
        terms.push(format!("until {expires_at:.0}"));
    }
    if !token.networks.is_empty() {
        terms.push(format!("from {}", joined(&token.networks, " ")));
    }
    if token.auto_approve {
        terms.push("pre-approved".into());
    }
    if token.relay {
        terms.push("relay".into());
    }

    [
        token.name.clone(),
        row.state.clone(),
        token.role.to_string(),
        or_dash(token.server_type.as_ref()),
        uses,
        terms.join(", "),
    ]
}
