//! `snippet`: a caller that is ready for this site.

use clap::{Args, ValueEnum};
use serde_json::json;

use super::session::Session;
use super::{Exit, print};
use crate::caller::snippet::{Site, TOKEN_PLACEHOLDER};
use crate::config::Config;
use crate::config::sections::ServerCertificate;
use crate::config::values::BaseUrl;
use crate::domain::text::is_unprintable;
use crate::domain::{Problem, Result};
use crate::net::server::guess_url;
use crate::net::tls::Identity;
use crate::protocol::GetStatus;
use crate::secrets::ExposeSecret;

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
}

/// Print a script with which a new machine calls this site
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate snippet curl --type RHEL > call.sh\n  \
    hostgate token create web42 --uses 1 | hostgate snippet cloud-init --type RHEL --token-stdin")]
pub struct Snippet {
    kind: Kind,
    /// The type to ask for; without it, the token's type or an operator decides
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// Build in the token on standard input, instead of reading HOSTGATE_TOKEN on the machine
    #[arg(long)]
    token_stdin: bool,
    /// The listener as machines reach it
    #[arg(long)]
    url: Option<BaseUrl>,
}

/// The certificate that an engine generated when it last ran here.
fn kept_certificate(session: &Session, config: &Config) -> Result<Option<String>> {
    let kept_at = session.home.state_dir().join("listener-tls.pem");
    match config.listener_certificate() {
        Some(ServerCertificate::Generated) if !kept_at.exists() => {
            Err(Problem::refused("the listener has no certificate to verify yet; run `hostgate serve` once"))
        }
        Some(source @ ServerCertificate::Generated) => Ok(Identity::load(&source, &kept_at, Vec::new())?.generated),
        _ => Ok(None),
    }
}

fn configured_url(config: &Config) -> Result<BaseUrl> {
    match (&config.listener.public_url, config.listener.bind) {
        (Some(url), _) => Ok(url.clone()),
        (None, bind) if bind.port() == 0 => {
            Err(Problem::refused("the listener's port is chosen when it starts; start it, or give --url"))
        }
        (None, bind) => guess_url(bind, config.listener_certificate().is_some()).parse(),
    }
}

impl Snippet {
    async fn site(self, session: &Session) -> Result<Site> {
        // First, so that `token create` at the other end of a pipe has finished.
        let token = if self.token_stdin { Some(print::read_secret("Token: ").await?) } else { None };
        let texts = [token.as_ref().map(ExposeSecret::expose_secret), self.server_type.as_deref()];
        if texts.into_iter().flatten().any(|text| text.contains(is_unprintable)) {
            return Err(Problem::invalid("the token or the type holds a control character; give plain text"));
        }
        // A remote server's config is not ours to read.
        let config = (!session.is_remote()).then(|| Config::load(&session.home).ok()).flatten();
        if let Some((config, name)) = config.as_ref().zip(self.server_type.as_ref()) {
            config.types.require(name)?;
        }
        let (url, certificate) = match (session.ask(GetStatus { seen: None }).await?.listener, &config) {
            (Some(live), _) => (self.url.map_or_else(|| live.url.parse(), Ok)?, live.generated_certificate),
            (None, Some(config)) => {
                (self.url.map_or_else(|| configured_url(config), Ok)?, kept_certificate(session, config)?)
            }
            (None, None) => return Err(Problem::refused("the listener is not running; see `hostgate status`")),
        };
        Ok(Site { certificate: certificate.filter(|_| url.is_tls()), url, server_type: self.server_type, token })
    }

    pub async fn run(self, session: &Session) -> Result<Exit> {
        let kind = self.kind;
        let site = self.site(session).await?;
        let text = match kind {
            Kind::Curl => site.curl(),
            Kind::Powershell => site.powershell(),
            Kind::CloudInit => site.cloud_init(),
            Kind::Systemd => site.systemd(),
        }?;
        if site.url.is_loopback() {
            print::complain(&format!(
                "only this machine can reach {}; set listener.public_url or give --url",
                site.url
            ));
        } else if !site.url.is_tls() {
            print::complain("the token will cross the network in clear; set listener.tls = true");
        }
        if kind == Kind::CloudInit && site.token.is_none() {
            print::complain(&format!("replace {TOKEN_PLACEHOLDER} in the URL with a token, or give --token-stdin"));
        }
        if session.options.json {
            print::json(&json!({"url": site.url, "text": text}))?;
        } else {
            print::raw(&text)?;
        }
        Ok(Exit::Success)
    }
}
