//! `hostgate snippet` prints a script or template that makes a new machine call this site.

use clap::{Args, ValueEnum};
use serde_json::json;

use crate::app::Session;
use crate::app::snippet::{self, Format};
use crate::cli::{EngineCommand, Exit, Options, input, print};
use crate::config::salt::DottedName;
use crate::config::values::BaseUrl;
use crate::domain::connection::Address;
use crate::domain::proof::ProofKind;
use crate::domain::{Problem, Result};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    /// A POSIX shell script
    Curl,
    /// A PowerShell script
    Powershell,
    /// User data for the phone_home module
    CloudInit,
    /// A unit that runs the curl script at first boot
    Systemd,
    /// A cloud-init template for Terraform, for a Salt minion with keys from `salt keygen`
    Salt,
}

/// Print a script that makes a new machine call this hostgate
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate snippet curl --type RHEL > call.sh\n  \
    hostgate token create web42 --uses 1 | hostgate snippet cloud-init --type RHEL --token-stdin\n  \
    hostgate snippet salt --master salt.example.com > cloud-config.tpl")]
pub struct Snippet {
    /// What the machine will run
    kind: Kind,
    /// The server type to ask for; without it, the token's type applies or an operator picks one
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// Read a token from standard input and put it in the script, which otherwise reads HOSTGATE_TOKEN
    #[arg(long)]
    token_stdin: bool,
    /// Have the machine prove who it is, by tpm, ssh, aws, gcp or azure; repeatable. Its image then needs hostgate
    #[arg(long, value_name = "KIND", value_delimiter = ',', requires = "server_type")]
    prove: Vec<ProofKind>,
    /// The URL at which machines reach the listener
    #[arg(long)]
    url: Option<BaseUrl>,
    /// For salt: the address at which minions reach the master [default: the host in salt.url]
    #[arg(long, value_name = "ADDRESS")]
    master: Option<Address>,
    /// For salt: add this host's overrides, which for web12 are in ./cloud-config-web.tpl
    #[arg(long, value_name = "NAME")]
    host: Option<DottedName>,
}

impl EngineCommand for Snippet {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        match self.kind {
            Kind::Curl => self.print_caller(Format::Curl, session, options).await?,
            Kind::Powershell => self.print_caller(Format::Powershell, session, options).await?,
            Kind::CloudInit => self.print_caller(Format::CloudInit, session, options).await?,
            Kind::Systemd => self.print_caller(Format::Systemd, session, options).await?,
            Kind::Salt => self.print_minion_template(session, options)?,
        }
        Ok(Exit::Success)
    }
}

impl Snippet {
    async fn print_caller(self, format: Format, session: &Session, options: &Options) -> Result<()> {
        if self.master.is_some() || self.host.is_some() {
            return Err(Problem::invalid(
                "--master and --host are for `snippet salt`; leave them out",
            ));
        }

        // The token is read first, so that a `token create` at the other end of the pipe has finished.
        let token = if self.token_stdin {
            Some(input::secret("Token: ").await?)
        } else {
            None
        };
        let request = snippet::Request {
            format,
            server_type: self.server_type,
            token,
            url: self.url,
            proofs: self.prove,
        };
        let snippet = snippet::for_listener(session, request).await?;

        print::document(
            options,
            &json!({"url": snippet.url, "text": snippet.text}),
            &snippet.text,
        )
    }

    fn print_minion_template(self, session: &Session, options: &Options) -> Result<()> {
        if self.server_type.is_some() || self.token_stdin || self.url.is_some() {
            return Err(Problem::invalid(
                "a minion calls its master, not hostgate; leave out --type, --token-stdin and --url",
            ));
        }

        let template = snippet::for_salt_minion(session, self.master, self.host)?;
        let value = json!({"master": template.master, "text": template.text});
        print::document(options, &value, &template.text)
    }
}
